"""Along which ids, and in which loops, each value varies, and what it is made of.

Unlike `Taint`, it follows the order of statements and each call of a helper. A value is taken among
the work-items that compute it, so a guard around it does not make it vary. That serves findings,
never proofs.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import with_callees
from clwhy.analysis.pointers import Pointers, Targets, inner_lvalue, root_lvalue
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.polynomial import WorkItem
from clwhy.analysis.values.windows import window_loops
from clwhy.frontend.tree import JUMPS, LOOPS, Function, Node, Variable
from clwhy.records.launch import in_three

_MOST_STEPS = 150_000


class Axis(NamedTuple):
    """An id; or the quotient or the remainder of the global id by a period."""

    part: Literal["local", "group", "quotient", "remainder"]
    dimension: int
    period: int = 0


MEMORY, GEOMETRY = "memory", "the launch's sizes"
Source = Axis | Node | Variable | str  # a node is a loop, and a variable a kernel's argument
Sources = frozenset[Source]
Calls = tuple[Node, ...]  # of helpers, the outermost first
_NONE: Sources = frozenset()
_GROUPS: Sources = frozenset(Axis("group", d) for d in range(3))
_IDS: Sources = _GROUPS | {Axis("local", d) for d in range(3)}


class _UnreadableError(Exception):
    pass


@dataclass
class _Scope:
    """Code that may be skipped, repeated or left early."""

    node: Node
    test: Sources = _NONE
    exits: Sources = _NONE  # what decides its breaks, or its returns
    skips: Sources = _NONE  # and its continues
    result: Sources = _NONE
    written: dict[Variable, Sources] = field(default_factory=dict)  # all that they held in it


class Variation:
    def __init__(self, facts: Facts):
        self._facts, self._survey, self._unit = facts, facts.survey, facts.unit
        self._pointers = Pointers(facts.unit, facts.survey.kernel)
        self._held = {p: frozenset[Source]([p]) for p in facts.parameters if not p.type.is_address}
        self._scopes: list[_Scope] = []
        self._calls: Calls = ()
        self._steps = 0
        self._stored: dict[Node, set[Variable]] = {}
        self._seen: dict[tuple[Calls, Node], Sources] = {}
        self.contexts: dict[Node, dict[Calls, Sources]] = {}  # empty: a goto, or too much code
        with suppress(_UnreadableError):
            self._function(facts.kernel)
            for (calls, node), sources in self._seen.items():
                self.contexts.setdefault(node, {})[calls] = sources

    def of(self, node: Node, calls: Calls | None = None) -> Sources:
        """As those calls reach it; without them, as any does."""
        contexts = self.contexts.get(node)
        if not contexts:
            return _IDS | {MEMORY}
        return contexts[calls] if calls in contexts else _NONE.union(*contexts.values())

    def sharers(self, sources: Sources) -> int:
        """How many work-items of the launch have one such value."""
        launch, count = self._facts.launch, 1
        sides = in_three(launch.local_size or launch.global_size)
        for d, (size, side) in enumerate(zip(self._facts.sizes, sides, strict=True)):
            values = 1
            for axis in sources:
                if isinstance(axis, Axis) and axis.dimension == d:
                    period = axis.period or side
                    values *= period if axis.part in ("local", "remainder") else -(-size // period)
            count *= max(size // values, 1)
        return count

    def _function(self, function: Function) -> Sources:
        assert function.body
        with self._scope(function.body) as scope:
            self._run(function.body)
        return scope.result | scope.exits

    @contextmanager
    def _scope(self, node: Node, test: Sources = _NONE) -> Iterator[_Scope]:
        self._scopes.append(scope := _Scope(node, test))
        yield scope
        self._scopes.pop()
        for variable, held in scope.written.items():
            self._set(variable, (held | scope.test | scope.exits | scope.skips) - {node})

    def _set(self, variable: Variable, sources: Sources) -> None:
        if self._scopes:
            written = self._scopes[-1].written
            written[variable] = written.get(variable, self._held.get(variable, _NONE)) | sources
        self._held[variable] = sources

    def _run(self, node: Node) -> Sources:
        self._steps += 1
        if self._steps > _MOST_STEPS or node.kind == "goto":
            raise _UnreadableError
        found = self._seen[self._calls, node] = _NONE if node.value is not None else self._do(node)
        return found

    def _all(self, nodes: list[Node]) -> Sources:
        return _NONE.union(*[self._run(node) for node in nodes])

    def _do(self, node: Node) -> Sources:
        if node.kind in LOOPS:
            return self._loop(node)
        if node.kind in ("if", "switch", "conditional") or node.op in ("&&", "||"):
            return self._branch(node)
        if node.kind in JUMPS:
            return self._jump(node)
        if node.kind == "call":
            return self._call(node)
        if node.kind == "variable" and node.variable:
            self._held[node.variable] = found = self._all(node.children)
            return found
        if node.changes_operand:
            target, *values = node.children
            found = self._all(values) | (self._place(target) if node.op == "=" else _NONE)
            found |= _NONE if node.op == "=" else self._run(target)
            self._assign(target, found)
            return found
        if node.takes_address:
            return self._place(node.children[0])
        if node.kind == "swizzle" and (lane := self._survey.definitions.lane(node)):
            whole = self._run(node.children[0])
            return self._seen.get((self._calls, lane), whole)
        if node.kind in ("name", "index", "member", "swizzle") or _is_dereference(node):
            return self._place(node) | (_NONE if node.type.kind == "array" else self._read(node))
        if node.kind == "other":
            return self._unknown(node, self._all(node.children))
        found = self._all(node.children)
        if found & _IDS and (loops := window_loops(self._facts, node, as_if_unclamped=True)):
            return frozenset[Source]([*loops, *arguments_in(found)])
        return self._part_of_id(node) or found

    def _loop(self, node: Node) -> Sources:
        parts = node.children
        if node.kind == "for":
            self._run(parts[0])
            parts = [parts[1], parts[3], parts[2]]
        with self._scope(node) as scope:
            before = None
            while before != (state := (dict(scope.written), scope.skips)):
                before = state
                for variable, held in state[0].items():
                    self._set(variable, held | scope.skips | {node})
                for part in parts:
                    found = self._run(part)
                    scope.test |= found if part is node.test else _NONE
        return scope.test | scope.exits

    def _branch(self, node: Node) -> Sources:
        test, arms = self._run(node.children[0]), node.children[1:]
        found = test
        with self._scope(node, test):
            for arm in arms[0].children if node.kind == "switch" else arms:
                with self._scope(arm):
                    found |= self._run(arm)
        return found

    def _jump(self, node: Node) -> Sources:
        value, tests = self._all(node.children), _NONE
        kinds = {"break": (*LOOPS, "switch"), "continue": LOOPS}.get(node.kind, ())
        target = next(o for o in node.ancestors() if o.kind in kinds or o.parent is None)
        for scope in reversed(self._scopes):
            if scope.node is target:
                scope.result |= value
                scope.skips |= tests if node.kind == "continue" else _NONE
                scope.exits |= _NONE if node.kind == "continue" else tests
                break
            tests |= scope.test | scope.exits | scope.skips
        return value

    def _call(self, node: Node) -> Sources:
        passed = [self._run(child) for child in node.children]
        found = _NONE.union(*passed)
        if callee := self._unit.callee(node):
            self._held |= dict(zip(callee.parameters, passed, strict=False))
            self._calls += (node,)
            result = self._function(callee)
            self._calls = self._calls[:-1]
            result -= set(self._unit.nodes_of(callee)).intersection(result)
            return result | found if node.type.kind == "void" else result
        if node.op in ("get_global_id", "get_local_id", "get_group_id"):
            return found | self._id(node)
        if does(node, "varying", "external"):
            return self._unknown(node, found)
        if does(node, "query"):
            return found | {GEOMETRY}
        if does(node, "image"):
            return found | {MEMORY}
        if (access := self._survey.access_at.get(node)) and access.space != "private":
            return found | self._loaded(access)
        for pointer in (child for child in node.children if child.type.is_address):
            targets = self._private(self._pointers.targets(pointer))
            found = found.union(*(self._held.get(target, _NONE) for target in targets))
            for target in () if does(node, "load") else targets:
                self._set(target, found)
        return found | ({MEMORY} if node in self._survey.unseen else _NONE)

    def _id(self, call: Node) -> Sources:
        dimension = call.children[0].value
        parts = {"get_local_id": _IDS - _GROUPS, "get_group_id": _GROUPS}.get(call.op, _IDS)
        return frozenset(a for a in parts if isinstance(a, Axis) and dimension in (None, a[1]))

    def _part_of_id(self, node: Node) -> Sources:
        """`id / width` and `id % width` are the row and the column of a launch in one dimension."""
        if node.kind != "binary" or node.op not in ("/", "%", ">>", "&") or node.type.kind != "int":
            return _NONE
        left, right = map(self._facts.value, node.children)
        symbol, number = left.symbol, right.constant
        if not (isinstance(symbol, WorkItem) and symbol.function == "get_global_id" and number):
            return _NONE
        period = {">>": 1 << number % 64, "&": 1 << number.bit_length()}.get(node.op, abs(number))
        part: Literal["quotient", "remainder"] = "quotient" if node.op in "/>>" else "remainder"
        return self._seen[self._calls, node.children[1]] | {Axis(part, symbol.dimension, period)}

    def _unknown(self, node: Node, found: Sources) -> Sources:
        found |= _IDS | {MEMORY} | {s.node for s in self._scopes if s.node.kind in LOOPS}
        for operand in node.children if node.kind == "other" else ():  # assembly sets its operands
            if variable := root_lvalue(operand).variable:
                self._set(variable, found)
        return found

    def _place(self, lvalue: Node) -> Sources:
        inner = inner_lvalue(lvalue)
        parts = [self._place(c) if c is inner else self._run(c) for c in lvalue.children]
        place = self._seen[self._calls, lvalue] = _NONE.union(*parts)
        return place

    def _read(self, lvalue: Node) -> Sources:
        access = self._survey.access_at.get(lvalue)
        if access and access.space != "private":
            return self._loaded(access)
        if lvalue in self._survey.unseen:
            return self._unknown(lvalue, _NONE)
        return _NONE.union(*(self._held.get(owner, _NONE) for owner in self._owners(lvalue)))

    def _loaded(self, access: Access) -> Sources:
        if access.operand_type.volatile:
            return self._unknown(access.node, _NONE)
        loops = (scope.node for scope in self._scopes if scope.node.kind in LOOPS)
        changing = {loop for loop in loops if not self._stores(loop).isdisjoint(access.objects)}
        return (_GROUPS if access.space == "local" else _NONE) | {MEMORY} | changing

    def _stores(self, loop: Node) -> set[Variable]:
        if loop not in self._stored:
            inside = set(with_callees(self._survey, loop))
            copies = any(does(node, "collective") for node in inside)
            stores = (a for a in self._survey.accesses if copies or (a.stores and a.node in inside))
            self._stored[loop] = {owner for access in stores for owner in access.objects}
        return self._stored[loop]

    def _assign(self, lvalue: Node, value: Sources) -> None:
        for owner in self._owners(lvalue):
            kept = _NONE if lvalue.variable is owner else self._held.get(owner, _NONE)
            self._set(owner, value | kept)

    def _owners(self, lvalue: Node) -> list[Variable]:
        """The private variables that it may lie in."""
        if lvalue.type.space not in ("private", "generic") and lvalue in self._survey.access_at:
            return []
        root = root_lvalue(lvalue)
        if root.kind == "name":
            return [root.variable] if root.variable else []
        return self._private(self._pointers.owners(lvalue))

    def _private(self, targets: Targets) -> list[Variable]:
        if None in targets:
            return [v for v in self._held if v in self._survey.escaped or v.type.kind == "array"]
        buffers = self._facts.parameters
        return [v for v in targets if v and v.type.space == "private" and v not in buffers]


def arguments_in(sources: Sources) -> set[Variable]:
    return {source for source in sources if isinstance(source, Variable)}


def _is_dereference(node: Node) -> bool:
    return node.kind == "unary" and node.op == "*"
