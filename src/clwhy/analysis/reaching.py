"""Which assignments each read of a private variable may see, in a kernel's own body.

A step is a declarator, an expression that stands alone, a test, a jump, or a whole `switch`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from clwhy.analysis.effects import with_callees
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.pointers import Pointers, Targets, inner_lvalue, root_lvalue
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import JUMPS, LOOPS, Node, Variable

_MOVING = ("cast", "convert", "binary")


class Definition(NamedTuple):
    step: Node
    carried: Node | None = None  # the outermost loop from an earlier trip of which it comes


State = dict[Variable, frozenset[Definition]]


def is_structured(body: Node) -> bool:
    """It has no goto, and nothing jumps out of a switch or of an expression."""
    return not any(
        node.kind in ("goto", "label") or (node.kind in ("switch", "other") and has_jump(node))
        for node in body.walk()
    )


class Reaching:
    """The body must be structured. Nothing is known of a variable that is `loose`."""

    def __init__(self, survey: Survey, body: Node):
        self._survey = survey
        self._pointers = Pointers(survey.unit, survey.kernel)
        self.loose: set[Variable] = set()  # a pointer to it is kept somewhere
        self.before: dict[Node, State] = {}  # of each step that is reached
        self.after: dict[Node, State] = {}  # of each statement of a block
        self.writes: dict[Node, dict[Variable, bool]] = {}  # True: all of it, on every path
        self.lent: dict[Node, Node] = {}  # a name, and the argument that is its address
        self._exits: dict[str, list[State]] = {"break": [], "continue": []}
        self._run(body, {})

    def step_of(self, node: Node) -> Node:
        return next(one for one in (node, *node.ancestors()) if one in self.before)

    def reads(self, code: Node) -> Iterator[tuple[Node, Variable]]:
        """The names of private variables. To set a part of one keeps the rest, so it is a read."""
        for node in code.walk():
            if node.kind == "name" and node.variable and node.variable.type.space == "private":
                user = node.parent
                if not (user and _replaces(user) and user.children[0] is node):
                    yield node, node.variable

    def _run(self, node: Node, state: State | None) -> State | None:
        if state is None or node.kind == "empty":
            return state
        if node.kind in ("block", "declare"):
            for child in node.children:
                if (state := self._run(child, state)) is not None:
                    self.after[child] = state
            return state
        if node.kind == "if":
            tested = self._run(node.test, state)
            arms = [self._run(arm, tested) for arm in node.children[1:]]
            return _joined(*arms, *[tested][: 2 - len(arms)])
        if node.kind in LOOPS:
            return self._loop(node, state)
        self.before[node] = state
        if node not in self.writes:
            self.writes[node] = self._written(node)
        if node.kind in JUMPS:
            self._exits.get(node.kind, []).append(state)
            return None
        own = frozenset([Definition(node)])
        changed = {
            v: own if whole else state.get(v, own) | own for v, whole in self.writes[node].items()
        }
        return state | changed if changed else state

    def _loop(self, loop: Node, state: State) -> State | None:
        entry = self._run(loop.children[0], state) if loop.kind == "for" else state
        outer, head, left = self._exits, entry, None
        first = loop.children[0].end if loop.kind == "for" and entry is not state else loop.start
        for _ in range(2):  # a definition needs one trip to come round
            self._exits = {"break": [], "continue": []}
            if loop.kind == "do":
                end = _joined(self._run(loop.children[0], head), *self._exits["continue"])
                end = left = self._run(loop.test, end)
            else:
                left = self._run(loop.test, head)
                end = _joined(self._run(loop.children[-1], left), *self._exits["continue"])
                end = self._run(loop.children[2], end) if loop.kind == "for" else end
            again = {
                variable: frozenset(_come_round(one, loop, first) for one in definitions)
                for variable, definitions in (end or {}).items()
            }
            head, left = _joined(entry, again), _joined(left, *self._exits["break"])
        self._exits = outer
        return left

    def _written(self, step: Node) -> dict[Variable, bool]:
        found: dict[Variable, bool] = {}
        for node in step.walk():
            if node.kind == "variable" and node.variable:
                found[node.variable] = True
            elif node.changes_operand and (variable := root_lvalue(node.children[0]).variable):
                is_whole = _replaces(node) and node.children[0].kind == "name"
                found[variable] = found.get(variable, False) or is_whole
            elif node.kind == "name" and node.variable and (address := _address_of(node)):
                call = address.parent
                if call and call.kind == "call" and not self._keeps_pointers(call):
                    self.lent[node] = address
                    if not self._stored_by(call).isdisjoint([node.variable, None]):
                        found.setdefault(node.variable, False)
                elif node.variable.type.space == "private":
                    self.loose.add(node.variable)
        return {v: whole for v, whole in found.items() if v.type.space == "private"}

    def _stored_by(self, call: Node) -> Targets:
        found: Targets = set()
        for node in with_callees(self._survey, call):
            if node.changes_operand and root_lvalue(node.children[0]).kind != "name":
                found |= self._pointers.owners(node.children[0])
            elif node.kind == "call" and not self._survey.unit.callee(node):
                pointers = (child for child in node.children if child.type.is_address)
                found = found.union(*map(self._pointers.targets, pointers))
        return found

    def _keeps_pointers(self, call: Node) -> bool:
        """Whether an address that it is given may outlive the call."""
        return (
            any(
                (node.kind == "return" and node.children and node.children[0].type.is_address)
                or (
                    node.kind == "assign"
                    and node.type.is_address
                    and node.children[0].kind != "name"
                )
                or (node.kind == "list" and any(child.type.is_address for child in node.children))
                or (
                    node.kind == "cast" and node.children[0].type.is_address and node.type.is_number
                )
                for node in with_callees(self._survey, call)
            )
            or call.type.is_address
        )


def _replaces(node: Node) -> bool:
    """An `=` that is made whenever its step is."""
    if (node.kind, node.op) != ("assign", "=") or not node.is_statement:
        return False
    return not any(outer.kind in ("switch", "other") for outer in node.ancestors())


def _address_of(name: Node) -> Node | None:
    """The largest expression that points into the variable, if this use makes one."""
    node = name
    while node.parent and inner_lvalue(node.parent) is node:
        node = node.parent
    if node.parent and node.parent.takes_address:
        node = node.parent
    elif node.type.kind != "array":
        return None
    while (user := node.parent) and user.type.is_address and user.kind in _MOVING:
        node = user
    return node


def _come_round(definition: Definition, loop: Node, first: int) -> Definition:
    step, carried = definition
    is_inside = first <= step.start < loop.end
    return Definition(step, loop) if is_inside and not _is_around(carried, loop) else definition


def _is_around(outer: Node | None, loop: Node) -> bool:
    return outer is not None and outer in loop.ancestors()


def _joined(*paths: State | None) -> State | None:
    """None is a path that nobody takes."""
    taken = [path for path in paths if path is not None]
    if not taken:
        return None
    joined = dict(taken[0])
    for path in taken[1:]:
        for variable, definitions in path.items():
            if (known := joined.get(variable)) is not definitions:
                joined[variable] = (known or definitions) | definitions
    return joined
