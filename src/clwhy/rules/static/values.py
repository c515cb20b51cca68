"""Integer values at a place in a kernel, in terms of ids, arguments and the rounds of loops.

`Indexes` stops at a variable that is set twice. Here such a variable is replaced by the value
that it was last given, plus a symbol for what loops have added since.
"""

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.indexes import Indexes
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.polynomial import Opaque, Polynomial, Symbol, WorkItem, is_id
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import LOOPS, Node, Variable

_DEEPEST = 6  # assignments that are followed back
_MOST_TERMS = 12
COMPARISONS: dict[str, Callable[[int, int], int]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    **COMPARISONS,
    "/": operator.floordiv, "%": operator.mod, ">>": operator.rshift, "&": operator.and_,
    "|": operator.or_, "^": operator.xor, "call min int None": min, "call max int None": max,
}  # fmt: skip


class Values:
    def __init__(self, survey: Survey, nodes: list[Node], known: Mapping[Symbol, int]):
        self.indexes = Indexes(survey)
        self.known = {s: n for s, n in known.items() if s not in self.indexes.changed}
        self.changes: defaultdict[Variable, list[Node]] = defaultdict(list)
        self._calls: defaultdict[Node, list[Node]] = defaultdict(list)  # by the callee's body
        functions = survey.unit.functions
        self._functions = functions
        self._starts: dict[tuple[Node, int], Polynomial] = {}
        for node in nodes:
            if node.kind == "call" and node.op in functions:
                self._calls[functions[node.op].body or node].append(node)
            elif node.kind == "variable" and node.variable and node.children:
                self.changes[node.variable].append(node)
            elif node.changes_operand or node.takes_address:
                root = root_lvalue(node.children[0])
                if root.kind == "name" and root.variable:
                    self.changes[root.variable].append(node)
        self._passed = {
            parameter: [call.children[index] for call in self._calls[function.body]]
            for function in survey.unit.reachable(survey.kernel)[1:]
            for index, parameter in enumerate(function.parameters)
            if function.body
        }
        self._varying = self._find_varying()

    def of(self, node: Node) -> Polynomial:
        return self._resolved(self.indexes.of(node), node, _DEEPEST)

    def offset(self, access: Access) -> Polynomial | None:
        found = self.indexes.offset(access)
        return found and self._resolved(found, access.node, _DEEPEST)

    def varies(self, symbol: Symbol) -> bool:
        """Whether it may differ among a group's work-items, other than by the paths they take."""
        if isinstance(symbol, WorkItem):
            return is_id(symbol)
        if isinstance(symbol, Variable):
            return symbol in self._varying
        inner = (part for operand in symbol.operands for part in operand.symbols)
        unseen = symbol.reads_memory and not symbol.name.startswith("index")
        return unseen or any(map(self.varies, inner))

    def callers(self, body: Node) -> list[Node]:
        return self._calls[body]

    def enclosing(self, node: Node) -> list[Node]:
        """The node and all around it, outwards, through each helper that has one caller."""
        chain = [node, *node.ancestors()]
        while len(calls := self._calls[chain[-1]]) == 1 and calls[0] not in chain:
            chain += [calls[0], *calls[0].ancestors()]
        return chain

    def doubles(self, symbol: Symbol) -> bool:
        """A loop doubles or halves it, as those of tree reductions and scans do."""
        steps = self.changes.get(symbol, []) if isinstance(symbol, Variable) else []
        return any(map(is_doubling, steps))

    def _resolved(self, value: Polynomial, at: Node, depth: int) -> Polynomial:
        found: dict[Symbol, int | Polynomial] = {}
        for symbol in value.symbols:
            is_set = symbol in self.changes or symbol in self._passed
            if symbol in self.known:
                found[symbol] = self.known[symbol]
            elif isinstance(symbol, Variable) and symbol.type.kind == "int" and is_set:
                found[symbol] = self._variable(symbol, at, depth)
        return value.substituted(found) if found else value

    def _variable(self, variable: Variable, at: Node, depth: int) -> Polynomial:
        if any(change.op == "&" for change in self.changes.get(variable, [])):
            return Polynomial.of(variable)  # a pointer may change it anywhere
        given, since = self._last_given(variable, at)
        added = all(step.op.strip("x") in ("++", "--", "+=", "-=") for step in since)
        alike = not any(map(self._expression_varies, (c for s in since for c in s.children[1:])))
        if given and depth and added and alike and variable.type.width == 1:
            if (given, depth) not in self._starts:
                self._starts[given, depth] = self._resolved(
                    self.indexes.of(given), given, depth - 1
                )
            start = self._starts[given, depth]
            if len(start.terms) > _MOST_TERMS:
                return Polynomial.of(variable)
            return start + Polynomial.of(rounds_of(variable)) if since else start
        return Polynomial.of(variable)

    def _last_given(self, variable: Variable, at: Node) -> tuple[Node | None, list[Node]]:
        """The value that it got on every way to `at`, and the changes that may have come since."""
        chain, changes = self.enclosing(at), self.changes.get(variable, [])
        for inner, outer in itertools.pairwise(chain):
            if outer.kind not in ("block", "declare", "for"):
                continue
            earlier = [c for c in changes if _precedes(c, inner, outer)]
            if earlier:
                last = earlier[-1]
                return last.children[-1], _between(changes, last, chain[: chain.index(outer) + 1])
        passed = self._passed.get(variable, [])
        return (passed[0] if len(passed) == 1 else None), changes

    def _find_varying(self) -> set[Variable]:
        sources = {v: [c for n in nodes for c in _inputs(n)] for v, nodes in self.changes.items()}
        for parameter, arguments in self._passed.items():
            sources[parameter] = [*sources.get(parameter, []), *arguments]
        self._varying = {v for v, nodes in self.changes.items() if any(n.op == "&" for n in nodes)}
        pending = {v: given for v, given in sources.items() if v.type.space == "private"}
        while found := [
            v for v, given in pending.items() if any(map(self._expression_varies, given))
        ]:
            self._varying.update(found)
            pending = {v: given for v, given in pending.items() if v not in self._varying}
        return self._varying

    def _expression_varies(self, node: Node) -> bool:
        return any(
            part.variable in self._varying
            or (part.kind == "call" and part.op in self._functions)
            or does(part, "varying")
            for part in node.walk()
        )


def rounds_of(variable: Variable) -> Symbol:
    """What has been added to the variable since it was last set."""
    return Opaque("rounds", (Polynomial.of(variable.start), Polynomial.of(variable.end)))


def is_rounds(symbol: Symbol) -> bool:
    return isinstance(symbol, Opaque) and symbol.name == "rounds"


def is_doubling(step: Node) -> bool:
    amount = step.children[-1].value if step.children else None
    return (step.op, amount) in (("*=", 2), ("/=", 2), ("<<=", 1), (">>=", 1))


def evaluate(value: Polynomial, given: Mapping[Symbol, int]) -> int | None:
    total = 0
    for monomial, factor in value.terms:
        for symbol, power in monomial:
            number = given.get(symbol)
            if number is None and isinstance(symbol, Opaque):
                number = _operate(symbol, given)
            if number is None:
                return None
            factor *= number**power
        total += factor
    return total


def _operate(operation: Opaque, given: Mapping[Symbol, int]) -> int | None:
    if operation.name not in _OPERATORS or len(operation.operands) != 2:
        return None
    left, right = (evaluate(operand, given) for operand in operation.operands)
    # Below zero, the result depends on whether the type is signed.
    if left is None or right is None or min(left, right) < 0:
        return None
    undefined = right == 0 and operation.name in ("/", "%")
    return None if undefined else int(_OPERATORS[operation.name](left, right))


def _inputs(change: Node) -> list[Node]:
    whole = change.kind == "variable" or change.children[0].kind == "name"
    return change.children[change.kind != "variable" :] if whole else change.children


def _precedes(change: Node, inner: Node, outer: Node) -> bool:
    """It sets the whole variable, in a part of `outer` that always runs before `inner`."""
    if change.kind != "variable" and (change.op != "=" or change.children[0].kind != "name"):
        return False
    if change.end > inner.start or inner.parent is not outer:
        return False
    while change.parent is not outer:
        if change.parent is None or (change.parent.kind != "declare" and change.parent.op != ","):
            return False
        change = change.parent
    return outer.kind in ("block", "declare") or (outer.kind, outer.children[0]) == ("for", change)


def _between(changes: list[Node], given: Node, chain: list[Node]) -> list[Node]:
    """Those after `given`, up to the place or to the end of the outermost loop around it."""
    *inside, outer = chain
    here = [node for node in inside if outer.start <= node.start and node.end <= outer.end]
    loops = [node for node in (*here, outer) if node.kind in LOOPS]
    end = loops[-1].end if loops else here[0].start
    return [change for change in changes if given.end <= change.start and change.end <= end]
