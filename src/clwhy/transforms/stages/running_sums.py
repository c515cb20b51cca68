"""Shows that a trip only adds to the values that it is handed, whatever else it does with them.

Then a run of trips that starts from zero gives what they add to any other start.
"""

from typing import NamedTuple

from clwhy.analysis import effects
from clwhy.analysis.builtins import does
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.lookahead import statements_of
from clwhy.analysis.origins import origins
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.ndrange.ids import item
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages.strides import StridedLoop, first_value


class _Dependence(NamedTuple):
    """The sum that it started from, plus terms that do not depend on any."""

    start: Variable | None = None
    is_mixed: bool = False  # it depends on a sum in another way
    source: str = "own"  # "group": it is one work-item's, as broadcast; "partly": more was added


_FREE, _MIXED = _Dependence(), _Dependence(is_mixed=True)
_State = dict[tuple[Variable, str], _Dependence]  # by variable, and by lane where one was set alone


def running_sums(setting: Setting, loop: StridedLoop) -> tuple[list[Variable], set[Variable]]:
    """The private variables that trips hand on, and the local ones that they broadcast through."""
    counters = {one.variable for one in loop.counters}
    changed = set().union(*map(effects.changed_variables, loop.trip_parts))
    handed = changed & _read_first(loop) - counters
    sums = sorted((v for v in handed if v.type.space == "private"), key=lambda v: v.start)
    for one in sums:
        is_plain = one.type.is_number and one.type.width == 1 and one.type.size >= 4
        if not is_plain or one in setting.escaped:
            raise CannotRewriteError(f"the loop hands {one.name} on, and it is no sum", loop.node)
    flow = _Flow(setting, loop)
    state: _State = {(one, ""): _Dependence(one) for one in sums}
    for part in loop.trip_parts:
        flow.run(part, state)
    for one in sums:
        value = state[one, ""]
        is_uniform = value.source == "group" and _starts_alike(setting, one, loop.node)
        if value.start is not one or not (value.source == "own" or is_uniform):
            raise CannotRewriteError(f"the loop does more than add to {one.name}", loop.node)
    return sums, flow.broadcast


def _read_first(loop: StridedLoop) -> set[Variable]:
    return effects.read_before_set(Node("block", 0, 0, children=loop.trip_parts))


def _starts_alike(setting: Setting, variable: Variable, loop: Node) -> bool:
    if (first := first_value(setting, variable, loop)) is None:
        return False
    behind, accesses = origins(setting.survey, [first]), setting.survey.access_at
    is_local = any(accesses[node].space != "global" for node in behind if node in accesses)
    lanes = ("get_local_id", "get_global_id")
    return not (is_local or any(n.op in lanes or does(n, "varying", "collective") for n in behind))


class _Flow:
    def __init__(self, setting: Setting, loop: StridedLoop):
        self._setting, self._steps = setting, statements_of(loop.body)
        self.broadcast: set[Variable] = set()

    def run(self, node: Node, state: _State) -> None:
        if node.kind in ("block", "declare"):
            for child in node.children:
                self.run(child, state)
        elif node.kind == "variable" and node.variable:
            self._set(node, self._of(node.children[0], state) if node.children else _FREE, state)
        elif shared := self._broadcast(node):
            value = self._of(shared.children[1], state)
            self._set(
                shared.children[0], value._replace(source="group") if value.start else value, state
            )
        elif node.kind == "if" and not has_jump(node):
            self._require_free(node.test, state)
            arms = [dict(state), dict(state)]
            for arm, own in zip(node.children[1:], arms, strict=False):
                self.run(arm, own)
            for key in arms[0] | arms[1]:
                first, second = (self._held(*key, own) for own in arms)
                state[key] = first if first == second else _MIXED
        elif node.kind == "assign":
            self._assign(node, state)
        elif node.kind == "unary" and node.changes_operand:
            self._require_free_address(node.children[0], state)
            if self._of(node.children[0], state).source != "own":
                self._set(node.children[0], _MIXED, state)
        elif has_jump(node):
            raise CannotRewriteError("a trip may end early", node)
        else:
            self._require_free(node, state)

    def _assign(self, node: Node, state: _State) -> None:
        target, term = node.children
        value = self._of(term, state)
        if node.op != "=":
            fits = term.type.scalar == target.type.scalar or (term.type.kind, target.type.kind) != (
                "float",
                "int",
            )
            value = _combined(node.op[:-1] if fits else "", self._of(target, state), value)
        self._require_free_address(target, state)
        access = self._setting.survey.access_at.get(target)
        if access is None:
            self._set(target, value, state)
        elif access.space != "global" and (value != _FREE or self.broadcast & {*access.objects}):
            raise CannotRewriteError("the running sum goes through memory", target)

    def _set(self, target: Node, value: _Dependence, state: _State) -> None:
        variable = (target if target.kind == "variable" else root_lvalue(target)).variable
        if variable is None:
            raise CannotRewriteError("the loop changes a variable through a pointer", target)
        is_lane = target.kind == "swizzle" and target.op in "xyzw" and target.children[0].variable
        if target.variable:
            for key in [key for key in state if key[0] is variable]:
                del state[key]
            state[variable, ""] = value
        elif is_lane and target.type.width == 1:
            state[variable, target.op] = value
        elif value != _FREE or self._whole(variable, state) != _FREE:
            self._set(Node("name", 0, 0, variable=variable), _MIXED, state)

    def _of(self, node: Node, state: _State) -> _Dependence:
        if node.changes_operand:
            self._require_free(node, state)
            return _FREE
        if node.kind == "name" and node.variable:
            return self._whole(node.variable, state)
        if node.kind == "swizzle" and node.op in ("x", "y", "z", "w") and node.children[0].variable:
            return self._held(node.children[0].variable, node.op, state)
        leaves = node.takes_address or node.kind == "other" or does(node, "collective", "sub-group")
        if leaves or node in self._setting.survey.access_at or self._setting.unit.callee(node):
            self._require_free(node, state)
            return _FREE
        values = [self._of(child, state) for child in node.children]
        if all(value == _FREE for value in values):
            return _FREE
        if node.kind in ("cast", "convert") and node.type.scalar == node.children[0].type.scalar:
            return values[0]
        if node.kind == "conditional" or node.op in ("&&", "||"):
            self._require_free(node.test, state)
        return _combined(node.op, *values) if node.kind == "binary" else _MIXED

    def _held(self, variable: Variable, lane: str, state: _State) -> _Dependence:
        return state.get((variable, lane), state.get((variable, ""), _FREE))

    def _whole(self, variable: Variable, state: _State) -> _Dependence:
        lanes = "xyzw"[: variable.type.width] if 1 < variable.type.width <= 4 else ["", *"xyzw"]
        values = {self._held(variable, lane, state) for lane in lanes}
        return values.pop() if len(values) == 1 else _MIXED

    def _require_free(self, code: Node, state: _State) -> None:
        for variable in effects.used_variables(code):
            if self._whole(variable, state) != _FREE:
                raise CannotRewriteError(f"more than a sum depends on {variable.name}", code)

    def _require_free_address(self, target: Node, state: _State) -> None:
        if target in self._setting.survey.access_at:
            self._require_free(target, state)

    def _broadcast(self, node: Node) -> Node | None:
        """The assignment of `if (one of the group) shared = value;`, ahead of a barrier."""
        if node.kind != "if" or node.children[2:] or node not in self._steps[:-1]:
            return None
        step, *others = statements_of(node.children[1]) or [node]
        test, setting = node.test.bare, self._setting
        shared = step.children[0].variable if (step.kind, step.op) == ("assign", "=") else None
        at = self._steps.index(node)
        if others or not (shared and shared.type.space == "local" and test.op == "=="):
            return None
        left, right = map(setting.polynomial, test.children)
        picked = item("get_local_id", 0) - left + right
        is_one = picked in (Polynomial(), item("get_local_size", 0) - Polynomial.of(1)) or (
            picked.constant is not None
            and picked.constant >= 0
            and setting.prover.is_nonnegative(item("get_local_size", 0) - picked - Polynomial.of(1))
        )
        earlier = set().union(
            *map(effects.used_variables, self._steps[:at]), effects.used_variables(step.children[1])
        )
        is_exact = all(map(setting.prover.is_exact, test.children))
        is_alone = shared not in earlier and shared not in setting.escaped
        if not (is_one and is_exact and is_alone and does(self._steps[at + 1], "barrier")):
            return None
        later = set().union(*map(effects.changed_variables, self._steps[at + 1 :]))
        if shared in later:
            return None
        self.broadcast.add(shared)
        return step


def _combined(operator: str, left: _Dependence, right: _Dependence) -> _Dependence:
    if left == right == _FREE:
        return _FREE
    if operator == "+" and left == _FREE:
        left, right = right, left
    if operator not in ("+", "-") or right.start or right.is_mixed or left.is_mixed:
        return _MIXED
    return left._replace(source="own" if left.source == "own" else "partly")
