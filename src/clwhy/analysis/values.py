"""Integer values at a place in a kernel, in terms of ids, arguments and the rounds of loops.

`Indexes` stops at a variable that is set twice. Here such a variable is replaced by the value
that it was last given, plus a symbol for what loops have added since.
"""

import itertools
import operator
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cached_property

from clwhy.analysis import paths
from clwhy.analysis.accesses import Access
from clwhy.analysis.indexes import Indexes
from clwhy.analysis.paths import Guard
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.polynomial import Opaque, Polynomial, Symbol, WorkItem, is_id
from clwhy.analysis.taint import LANE, Taint
from clwhy.frontend.tree import LOOPS, VOID, Node, Variable

_DEEPEST = 6  # assignments that are followed back
_MOST_TERMS = 12
_COMPARISONS: dict[str, Callable[[int, int], int]] = {
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
}  # fmt: skip
_OPERATORS: dict[str, Callable[[int, int], int]] = {
    **_COMPARISONS,
    "/": operator.floordiv, "%": operator.mod, ">>": operator.rshift, "&": operator.and_,
    "|": operator.or_, "^": operator.xor, "call min int None": min, "call max int None": max,
}  # fmt: skip


class Values:
    def __init__(self, indexes: Indexes, known: Mapping[Symbol, int]):
        self.indexes, self.survey = indexes, indexes.survey
        self.known = {s: n for s, n in known.items() if s not in indexes.changed}
        self.changes: defaultdict[Variable, list[Node]] = defaultdict(list)
        self._found: dict[tuple[Node, int], Polynomial] = {}
        self._offsets: dict[Access, Polynomial | None] = {}
        for node in self.survey.nodes:
            if node.kind == "variable" and node.variable and node.children:
                self.changes[node.variable].append(node)
            elif node.changes_operand and (root := root_lvalue(node.children[0]).variable):
                self.changes[root].append(node)

    @cached_property
    def _taint(self) -> Taint:
        return Taint(self.survey, direct=True)

    def of(self, node: Node, depth: int = _DEEPEST) -> Polynomial:
        if (node, depth) not in self._found:
            self._found[node, depth] = self._resolved(self.indexes.of(node), node, depth)
        return self._found[node, depth]

    def offset(self, access: Access) -> Polynomial | None:
        if access not in self._offsets:
            found = self.indexes.offset(access)
            self._offsets[access] = found and self._resolved(found, access.node, _DEEPEST)
        return self._offsets[access]

    def varies(self, symbol: Symbol) -> bool:
        """Whether it may differ among a group's work-items, other than by the paths they take."""
        if isinstance(symbol, WorkItem):
            return is_id(symbol)
        if isinstance(symbol, Variable):
            return LANE in self._taint.held_by(symbol)
        inner = (s for operand in symbol.operands for term, _ in operand.terms for s, _ in term)
        unseen = symbol.reads_memory and not symbol.name.startswith("index")
        return unseen or any(map(self.varies, inner))

    def guards(self, node: Node) -> list[Guard]:
        """Those of `paths.guards`, innermost first, and split into their parts."""
        found = [guard for guard in paths.guards(self.survey, node) if guard.test.type is not VOID]
        return [part for guard in reversed(found) for part in paths.conjuncts(guard)]

    def outcome(self, test: Node, given: Mapping[Symbol, int]) -> bool | None:
        """Loops are in their first round, unless `given` says otherwise."""

        def number(node: Node) -> int | None:
            value = self.of(node)
            return evaluate(value, {**dict.fromkeys(filter(is_rounds, value.symbols), 0), **given})

        def of_part(part: Node) -> bool | None:
            if part.op in _COMPARISONS and all(side.type.scalar == "int" for side in part.children):
                left, right = map(number, part.children)
                if left is None or right is None:
                    return None
                return bool(_COMPARISONS[part.op](left, right))
            found = number(part)
            return None if found is None else found != 0

        return paths.outcome(test, of_part)

    def doubles(self, symbol: Symbol) -> bool:
        """A loop doubles or halves it, as those of tree reductions and scans do."""
        steps = self.changes.get(symbol, []) if isinstance(symbol, Variable) else []
        return any(map(is_doubling, steps))

    def _resolved(self, value: Polynomial, at: Node, depth: int) -> Polynomial:
        found: dict[Symbol, int | Polynomial] = {}
        for symbol in value.symbols:
            if symbol in self.known:
                found[symbol] = self.known[symbol]
            elif isinstance(symbol, Variable) and symbol.type.kind == "int":
                found[symbol] = self._variable(symbol, at, depth)
        return value.substituted(found) if found else value

    def _variable(self, variable: Variable, at: Node, depth: int) -> Polynomial:
        given, since = self._last_given(variable, at)
        is_plain = variable.type.width == 1 and variable not in self.survey.escaped
        if given and depth and is_plain and all(map(self._adds_alike, since)):
            start = self.of(given, depth - 1)
            if len(start.terms) <= _MOST_TERMS:
                return start + Polynomial.of(rounds_of(variable)) if since else start
        return Polynomial.of(variable)

    def _adds_alike(self, step: Node) -> bool:
        """It adds the same amount in all work-items."""
        adds = step.op.strip("x") in ("++", "--", "+=", "-=")
        return adds and not any(LANE in self._taint.of(amount) for amount in step.children[1:])

    def _last_given(self, variable: Variable, at: Node) -> tuple[Node | None, list[Node]]:
        """The value that it got on every way to `at`, and the changes that may have come since."""
        chain, changes = paths.enclosing(self.survey, at), self.changes.get(variable, [])
        for inner, outer in itertools.pairwise(chain):
            if outer.kind not in ("block", "declare", "for"):
                continue
            earlier = [c for c in changes if _precedes(c, inner, outer)]
            if earlier:
                last = earlier[-1]
                return last.children[-1], _between(changes, last, chain[: chain.index(outer) + 1])
        passed = self.survey.passed(variable)
        return (passed[0] if len(passed) == 1 else None), changes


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
