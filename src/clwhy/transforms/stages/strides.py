"""A `for` or `while` loop whose counters all step evenly, so that any trip can be started cold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from clwhy.analysis.effects import (
    changed_variables,
    declared_variables,
    has_effects,
    set_variables,
    used_variables,
)
from clwhy.analysis.jumps import continues, exits
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.values.polynomial import Polynomial, Symbol
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.ndrange.ids import operand
from clwhy.transforms.preconditions import INT_MAX
from clwhy.transforms.setting import Setting

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "!=": "!="}


@dataclass(frozen=True)
class Counter:
    variable: Variable
    change: Node  # each trip makes it once
    first: Node | None  # None: it is not known
    sign: str
    step: Node | None  # None: one

    def step_size(self, setting: Setting) -> Polynomial:
        return setting.exact.polynomial(self.step) if self.step else Polynomial.of(1)

    def moved(self, editor: Editor, texts: dict[Node, str], trips: str) -> str:
        """How far that many trips take it."""
        return f"{trips} * {operand(editor, self.step, texts)}" if self.step else trips


@dataclass(frozen=True)
class StridedLoop:
    node: Node
    counters: tuple[Counter, ...]
    tested: Counter
    comparison: str  # of the tested counter with the bound. "!=" is given as "<" or ">".
    bound: Node
    lead: Node | None = None  # what the test adds to the counter, as in `i + 3 < n`

    @property
    def body(self) -> Node:
        return self.node.children[-1]

    @property
    def test(self) -> Node:
        return self.node.test.bare

    @property
    def trip_parts(self) -> list[Node]:
        """What each trip runs, in order."""
        return [self.node.test, self.body, *self.node.children[2:3] * (self.node.kind == "for")]


def strided_loop(setting: Setting, node: Node) -> StridedLoop:
    if node.kind not in ("for", "while") or setting.has_goto or exits(node):
        raise CannotRewriteError("the loop does not run to a bound", node)
    test = node.test.bare
    counters = {one.variable: one for one in _counters(setting, node)}
    if test.kind == "binary" and test.op in _MIRRORED:
        left, right = test.children
        for side, bound, op in ((left, right, test.op), (right, left, _MIRRORED[test.op])):
            own, lead = side.bare, None
            if (own.kind, own.op, own.type.kind, op[0]) == ("binary", "+", "int", "<"):
                own, lead = own.children[0].bare, own.children[1]
            counter = counters.get(own.variable) if own.variable else None
            if counter and all(_holds_still(setting, one, node) for one in (bound, lead or bound)):
                toward = "<" if counter.sign == "+" else ">"
                if op[0] == toward or (op == "!=" and counter.step is None):
                    comparison, each = toward if op == "!=" else op, (*counters.values(),)
                    return StridedLoop(node, each, counter, comparison, bound, lead)
    raise CannotRewriteError("the loop does not step evenly to a bound", node)


def has_headroom(
    setting: Setting, loop: StridedLoop, trips: int, pinned: Mapping[Symbol, int]
) -> bool:
    """Whether no counter overflows, or turns back, if it goes that many trips past the end.

    If not, the loop has one counter, which may saturate. Else it raises CannotRewriteError.
    """

    def proves(*values: Polynomial | None) -> bool:
        ask = setting.prover.is_nonnegative
        return all(value is not None and ask(value.substituted(pinned)) for value in values)

    read, most = setting.exact.polynomial, Polynomial.of(INT_MAX)
    for counter in loop.counters:
        step, sign = counter.step_size(setting), Polynomial.of(1 if counter.sign == "+" else -1)
        room = most - step * Polynomial.of(trips)
        first = sign * read(counter.first) if counter.first else None
        scalar, bound = counter.variable.type.scalar, sign * read(loop.bound)
        fits = proves(step, room)
        if counter is loop.tested and counter.variable.type.kind == "int":
            is_unsigned = "u" in (scalar[0], loop.bound.type.scalar[0])
            keeps_sign = not is_unsigned or (counter.sign == "+" and proves(first))
            meets_bound = loop.test.op != "!=" or proves(first and bound - first)
            lead = read(loop.lead) if loop.lead else Polynomial()
            has_room = proves(lead, first and room - first - lead, room - bound)
            has_room = has_room and (not loop.lead or proves(first))
            if not (keeps_sign and meets_bound and has_room):
                is_plain = len(loop.counters) == 1 and scalar == loop.bound.type.scalar
                ends = loop.comparison == "<" and loop.test.op != "!=" and not loop.lead
                if fits and is_plain and ends and not (is_unsigned and counter.step):
                    return False
                fits = False
        elif counter.variable.type.kind == "int" and scalar[0] != "u":
            start = read(loop.tested.first) if loop.tested.first else None
            span = read(loop.bound) + Polynomial.of(1)
            is_rising = loop.tested.sign == "+" and loop.tested.variable.type.kind == "int"
            fits &= is_rising and proves(start, span, first and room - first - step * span)
        if not fits:
            name = counter.variable.name
            raise CannotRewriteError(f"{name} may overflow in longer strides", counter.change)
    return True


def _counters(setting: Setting, loop: Node) -> Iterator[Counter]:
    parts = loop.children[loop.kind == "for" :]
    inside = [node for part in parts for node in part.walk()]
    changed = set().union(*map(changed_variables, parts)) - declared_variables(loop.children[-1])
    for variable in sorted(changed - setting.escaped, key=lambda one: one.start):
        ctype = variable.type
        is_integer = ctype.is_integer and ctype.size >= 4
        if (
            ctype.space != "private"
            or ctype.volatile
            or not (is_integer or ctype.kind == "pointer")
        ):
            continue
        change, *others = (
            node
            for node in inside
            if node.changes_operand and root_lvalue(node.children[0]).variable is variable
        )
        sign, step = _stepping(change, variable)
        is_even = not step or (step.bare.type.kind == "int" and _holds_still(setting, step, loop))
        if sign in ("+", "-") and is_even and not others and _is_once_a_trip(setting, change, loop):
            yield Counter(variable, change, first_value(setting, variable, loop), sign, step)


def _stepping(change: Node, variable: Variable) -> tuple[str, Node | None]:
    """The operator and the operand of `i++`, `i += 4` or `i = i + 4`."""
    if change.kind == "unary":
        return change.op.strip("x")[0], None
    value = change.children[1]
    if change.op != "=":
        return change.op[:-1], value
    is_own = value.bare.kind == "binary" and value.bare.children[0].bare.variable is variable
    return (value.bare.op, value.bare.children[1]) if is_own else ("", None)


def _holds_still(setting: Setting, node: Node, loop: Node) -> bool:
    """It may read memory, which the caller must keep the loop from writing."""
    moving = set().union(*map(set_variables, loop.children[loop.kind == "for" :]))
    uses_moving = used_variables(node) & (moving | setting.escaped)
    return not (uses_moving or has_effects(setting.unit, node))


def _is_once_a_trip(setting: Setting, change: Node, loop: Node) -> bool:
    around = [*change.ancestors()]
    around = around[: around.index(loop)]
    if loop.kind == "for" and loop.children[2] in (change, *around):
        return all(outer.op == "," for outer in around)
    if loop.children[-1] not in (change, *around) or continues(loop):
        return False
    is_nested = any(outer.kind in ("for", "while", "do", "other") for outer in around)
    return not is_nested and setting.always_runs(change, loop)


def first_value(setting: Setting, variable: Variable, loop: Node) -> Node | None:
    """The value that the last statement ahead of the loop to set it gives it, as a whole."""
    earlier = [loop.children[0]] if loop.kind == "for" else []
    inner = loop
    for outer in loop.ancestors():
        if outer.kind == "block":
            earlier += outer.children[: outer.children.index(inner)][::-1]
        inner = outer
    setter = next((one for one in earlier if variable in set_variables(one)), None)
    for part in setter.walk() if setter else ():
        if part.kind == "variable" and part.variable is variable and part.parent is setter:
            return part.children[0] if part.children else None
        if (part.kind, part.op) == ("assign", "=") and part.children[0].variable is variable:
            assert setter
            changes = [
                n for n in setter.walk() if n.changes_operand and n.children[0].variable is variable
            ]
            is_plain = part is setter or (part.parent is setter and setter.op == ",")
            return part.children[1] if is_plain and len(changes) == 1 else None
    return None
