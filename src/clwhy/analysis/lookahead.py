"""What can be worked out of a loop's next trips before they run.

A scout runs through them on copies of the loop's variables. It takes only those steps of a trip
that need nothing unknown, and passes over the rest.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import builtin
from clwhy.analysis.images import Sampling
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.paths import Guard, conjuncts
from clwhy.analysis.pointers import address_operand, root_lvalue
from clwhy.analysis.scouting import Choice, Exit, Fetch, ScoutUpdate, Step, flattened, parts_of
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.intervals import Interval
from clwhy.analysis.values.loops import counted_loop
from clwhy.frontend.tree import JUMPS, LOOPS, Node, Variable

_EXACT = ("fabs", "fmin", "fmax", "min", "max", "floor", "ceil", "isnan", "convert_", "as_")
_ONLY_READS = frozenset({"query", "work-item", "of-groups", "varying"})
_WAYS_OUT = ("break", "return", "goto")  # no label lies in the loop
_WIDEST_WINDOW = 64


class Trip:
    """One trip of a loop, in order, as far as a scout can follow it.

    The values of the loads that are `at_hand` are known. No store of the loop changes what a
    `steady` load reads.
    """

    def __init__(
        self,
        survey: Survey,
        loop: Node,
        steady: Callable[[Node], bool],
        at_hand: Callable[[Node], bool],
    ):
        self.survey, self.loop = survey, loop
        self._steady, self._at_hand = steady, at_hand
        self.body = loop.children[0 if loop.kind == "do" else -1]
        self.parts = loop.children[1:] if loop.kind == "for" else loop.children
        self.changed = frozenset().union(*map(effects.set_variables, self.parts))
        self.tests = (
            conjuncts(Guard(loop.test, True))
            if loop.test.kind != "empty" and not loop.test.value
            else []
        )
        self.known = {variable for variable in self.changed if self._can_be_copied(variable)}
        self._walk()
        while self._lost:
            self.known -= self._lost
            self._walk()

    @property
    def fetches(self) -> list[Fetch]:
        return [step for step in flattened(self.steps) if isinstance(step, Fetch)]

    def is_made(self, fetch: Fetch) -> bool:
        """Whether the loop itself makes each load that the scout does."""
        return fetch.node in self.fixed or (fetch.is_sure and not self.has_hidden_exit)

    def moves(self, node: Node) -> bool:
        return not self.changed.isdisjoint(effects.used_variables(node))

    def _walk(self) -> None:
        self.has_hidden_exit = False  # a way out that the scout does not see
        self.is_whole = True  # the steps are all that a trip does, if the loop goes on
        self.fixed: set[Node] = set()  # loads from one place, which the first trip is sure to make
        self._lost: set[Variable] = set()
        self._in_reach: set[Node] = set()
        self._is_past_jump, self._depth = False, 0
        loop, is_do = self.loop, self.loop.kind == "do"
        self.steps: list[Step] = []
        self.steps += self._exits([] if is_do else self.tests, True)
        self.steps += self._statements(statements_of(self.body), True, is_last=True)
        self._is_past_jump = False
        self.steps += self._exits(self.tests, True) if is_do else []
        self.steps += self._statement(loop.children[2], True) if loop.kind == "for" else []

    def _statements(self, nodes: Sequence[Node], sure: bool, is_last: bool = False) -> list[Step]:
        """With `is_last`, the body ends where they do."""
        steps: list[Step] = []
        for place, node in enumerate(nodes):
            sure = sure and not self._is_past_jump
            rest = nodes[place + 1 :]
            if node.kind == "if":
                then, otherwise = [*map(statements_of, node.children[1:]), []][:2]
                if is_last and then and then[-1].kind == "continue":
                    return steps + self._branch(
                        node.test, then[:-1], [*otherwise, *rest], sure, True
                    )
                steps += self._branch(node.test, then, otherwise, sure, is_last and not rest)
            elif node.kind == "block":
                steps += self._statements(node.children, sure, is_last and not rest)
            else:
                steps += self._statement(node, sure)
        return steps

    def _statement(self, node: Node, sure: bool) -> list[Step]:
        if node.kind == "declare" or (node.kind, node.op) == ("binary", ","):
            return [step for part in node.children for step in self._statement(part, sure)]
        late: list[Step] = []
        if node.kind in (*LOOPS, *JUMPS, "switch"):
            steps = self._expression(node.test, sure, late) if node.kind == "switch" else []
            self._pass_over(node)
            return steps
        steps = self._expression(node, sure, late) + late
        is_taken = (
            node.variable in self.known if node.kind == "variable" else self._can_compute(node)
        )
        self.is_whole &= is_taken
        return steps

    def _pass_over(self, node: Node) -> None:
        self.is_whole = False
        self._lost |= self.known & effects.set_variables(node)
        if has_jump(node):
            self._is_past_jump = True
            self.has_hidden_exit |= any(part.kind in _WAYS_OUT for part in node.walk())

    def _branch(
        self, test: Node, then: list[Node], otherwise: list[Node], sure: bool, is_last: bool
    ) -> list[Step]:
        for holds, left, taken in ((False, then, otherwise), (True, otherwise, then)):
            if self._leaves(left, is_last):
                steps = self._exits(conjuncts(Guard(test, holds)), sure)
                return steps + self._statements(taken, sure, is_last)
        late: list[Step] = []
        steps = self._expression(test, sure, late)
        self._lost |= {step.variable for step in late if isinstance(step, ScoutUpdate)}
        is_known = sure and self._can_compute(test)
        self.is_whole &= is_known
        self._depth += 1
        arms = [self._statements(arm, is_known, is_last) for arm in (then, otherwise)]
        self._depth -= 1
        return [*steps, Choice(test, *arms)] if is_known else [*steps, *arms[0], *arms[1]]

    def _leaves(self, arm: list[Node], is_last: bool) -> bool:
        """Whether no load follows it: it jumps out, or sets a flag that ends the loop."""
        if any(part.kind == "continue" for node in arm for part in node.walk()):
            return False
        if arm and arm[-1].kind in _WAYS_OUT:
            return True
        return is_last and any(self._ends_loop(node, arm) for node in arm)

    def _ends_loop(self, node: Node, arm: list[Node]) -> bool:
        """`found = true`, where the loop's test has `!found`, and the header loads nothing."""
        flag = node.children[0].variable if (node.kind, node.op) == ("assign", "=") else None
        if flag is None or node.children[1].value not in (0, 1) or flag in self.survey.escaped:
            return False
        others = [*(one for one in arm if one is not node), *(set(self.parts) - {self.body})]
        if any(flag in effects.changed_variables(other) for other in others):
            return False
        header = (node for part in set(self.parts) - {self.body} for node in part.walk())
        if any(loads_of(self.survey, node) and self.moves(node) for node in header):
            return False
        is_set = bool(node.children[1].value)
        return any(g.test.variable is flag and g.holds != is_set for g in self.tests)

    def _exits(self, guards: list[Guard], sure: bool) -> list[Step]:
        steps: list[Step] = []
        for guard in guards:
            late: list[Step] = []
            steps += self._expression(guard.test, sure, late)
            if sure and self._can_compute(guard.test):
                steps.append(Exit(guard))
            else:
                self.has_hidden_exit, self.is_whole = True, False
            steps += late
        return steps

    def _expression(self, node: Node, sure: bool, late: list[Step]) -> list[Step]:
        """Its loads and changes. Those of `i++` go into `late`, so that `i` stands for it."""
        if node.value is not None:
            return []
        if node.kind == "block":
            self._pass_over(node)
            return []
        chooses = node.kind == "conditional" or node.op in ("&&", "||")
        if chooses or (node.kind, node.op) == ("binary", ","):
            self._lost |= self.known & effects.changed_variables(node)
            if chooses:
                return self._chosen(node, sure, late)
        steps = [step for child in node.children for step in self._expression(child, sure, late)]
        if node.kind == "variable" or node.changes_operand:
            self._change(node, sure, late if node.op.startswith("x") else steps)
        elif self._can_load(node):
            self._in_reach.add(node)
            steps.append(Fetch(node, sure))
            if sure and not (self._depth or self.has_hidden_exit or self.moves(node)):
                self.fixed.add(node)
        return steps

    def _can_load(self, node: Node) -> bool:
        is_known = loads_of(self.survey, node) and all(map(self._can_compute, _operands(node)))
        return bool(is_known) and self._steady(node)

    def _chosen(self, node: Node, sure: bool, late: list[Step]) -> list[Step]:
        """Of `?:`, `&&` and `||`."""
        test, *sides = node.children
        steps = self._expression(test, sure, late)
        is_known = sure and test.type.width == 1 and self._can_compute(test)
        self._depth += 1
        arms = [*(self._expression(side, is_known, late) for side in sides), []][:2]
        self._depth -= 1
        if not (is_known and any(arms)):
            return [*steps, *arms[0], *arms[1]]
        return [*steps, Choice(test, *(arms[::-1] if node.op == "||" else arms))]

    def _change(self, node: Node, sure: bool, steps: list[Step]) -> None:
        variable = changed_by(node)
        if variable not in self.known:
            return
        assert variable
        is_safe = all(map(self._can_compute, node.children)) and not self._may_round_otherwise(node)
        if is_safe and (sure or node.kind == "variable"):
            steps.append(ScoutUpdate(node, variable))
        else:
            self._lost.add(variable)

    def _can_compute(self, node: Node) -> bool:
        """Once the steps within it are taken."""
        survey = self.survey
        if node.value is not None:
            return True
        if loads_of(survey, node):
            is_repeated = node in self.fixed and not self._may_round_otherwise(node)
            return node in self._in_reach and (is_repeated or self._at_hand(node))
        if node in survey.access_at or node.kind in ("other", "block") or node.type.volatile:
            return False
        if node.kind == "name" and (variable := node.variable):
            is_kept = variable in self.known or variable not in self.changed
            return is_kept and self._can_be_copied(variable)
        if self._may_round_otherwise(node):
            return False
        if node.changes_operand:
            return changed_by(node) in self.known
        if address_operand(node):
            return False
        return _is_pure(survey, node) and all(map(self._can_compute, node.children))

    def _may_round_otherwise(self, node: Node) -> bool:
        """A compiler may contract the scout's copy and not the loop's, and they would part ways."""
        parts = effects.with_callees(self.survey, node) if self.survey.unit.callee(node) else [node]
        return any(_rounds(part) for part in parts if not self.survey.unit.callee(part))

    def _can_be_copied(self, variable: Variable) -> bool:
        ctype = variable.type
        is_plain = ctype.is_number or ctype.kind == "struct"
        to_buffer = ctype.element and ctype.element.space in ("global", "constant")
        is_own = ctype.space in ("private", "constant") and variable not in self.survey.escaped
        holds_array = any(field.type.kind in ("array", "struct") for field in ctype.fields)
        is_value = (is_plain and not holds_array) or (ctype.kind == "pointer" and bool(to_buffer))
        return is_value and is_own and not ctype.volatile


class QuietTrip(Trip):
    """A trip in which nothing happens that would end the loop.

    Its scout loads all by itself, and does not stop at an exit: it notes that it has passed one.
    """

    def __init__(self, survey: Survey, loop: Node, steady: Callable[[Node], bool]):
        written = {image for one in survey.images if one.stores for image in one.objects}
        # With such a sampler, any place may be read.
        self._pixels = {
            one.node: one
            for one in survey.images
            if written.isdisjoint(one.objects)
            and all(isinstance(s, Sampling) and s.addressing != "none" for s in one.samplers)
        }
        super().__init__(survey, loop, steady, lambda _: True)

    @property
    def loads_anew(self) -> bool:
        loads = [
            *(fetch.node for fetch in self.fetches),
            *parts_of(self.steps) & self._pixels.keys(),
        ]
        return any(map(self.moves, loads))

    def _statement(self, node: Node, sure: bool) -> list[Step]:
        if not (sure and window_of(node)) or any(part.kind in JUMPS for part in node.walk()):
            return super()._statement(node, sure)
        self._depth += 1
        steps = self._statements(statements_of(node.children[-1]), True)
        self._depth -= 1
        return [Choice(node.test, steps, [])]

    def _leaves(self, arm: list[Node], is_last: bool) -> bool:
        tested = effects.used_variables(self.loop.test)
        flags = (
            node.children[0].variable in tested - effects.used_variables(node.children[1])
            for node in arm
            if (node.kind, node.op) == ("assign", "=")
        )
        return super()._leaves(arm, False) or any(flags)

    def _can_compute(self, node: Node) -> bool:
        if (pixel := self._pixels.get(node)) is None:
            return super()._can_compute(node)
        return all(map(self._can_compute, pixel.operands))

    def _may_round_otherwise(self, node: Node) -> bool:
        """The loop does not compute again what this scout has."""
        return False


def loads_of(survey: Survey, node: Node) -> list[Access]:
    """The plain loads from buffers that give this very node its value, if that is all it does."""
    helper = survey.unit.callee(node)
    if helper and helper.body:
        found = effects.accesses_in(survey, helper.body) if _is_pure(survey, node, True) else []
    else:
        found = [survey.access_at[node]] if node in survey.access_at else []
    is_plain = (
        one.space in ("global", "constant")
        and (not one.stores or is_updated(node))
        and not (one.atomic or one.is_foreign or one.operand_type.volatile)
        for one in found
    )
    is_value = node.type.kind == "struct" or (node.type.is_number and node.type.scalar != "half")
    return found if is_value and all(is_plain) else []


def is_updated(load: Node) -> bool:
    """`a[i]` of `a[i] += x`, where that may be written `a[i] = a[i] + x`."""
    user = load.parent
    if user is None or user.kind != "assign" or user.op == "=" or user.children[0] is not load:
        return False
    return not any(part.changes_operand or part.kind == "call" for part in load.walk())


def window_of(node: Node) -> tuple[Variable, Interval] | None:
    """A loop's own counter, with its values, if it takes a few between two constants."""
    loop = counted_loop(node)
    if not (loop and loop.nears_bound and node.children[0].kind == "declare") or loop.step:
        return None
    first, bound, is_signed = loop.first.value, loop.bound.value, loop.counter.type.scalar == "int"
    if not (isinstance(first, int) and isinstance(bound, int)):
        return None
    # Neither the counter nor the comparison may wrap.
    is_safe = (is_signed and loop.bound.type.scalar == "int") or (loop.sign > 0 and first >= 0)
    last = bound - loop.sign * ("=" not in loop.comparison)
    is_short = max(abs(first), abs(bound)) <= _WIDEST_WINDOW
    return (loop.counter, Interval(*sorted([first, last]))) if is_safe and is_short else None


def changed_by(node: Node) -> Variable | None:
    root = node if node.kind == "variable" else root_lvalue(node.children[0])
    return root.variable


def statements_of(node: Node) -> list[Node]:
    return node.children if node.kind == "block" else [node]


def _rounds(node: Node) -> bool:
    is_float = node.type.kind == "float" or any(c.type.kind == "float" for c in node.children)
    if node.kind == "call":
        return is_float and not node.op.startswith(_EXACT)
    computes = node.kind == "binary" or node.changes_operand
    return node.type.kind == "float" and computes and node.op not in ("=", ",")


def _operands(load: Node) -> list[Node]:
    """What its address is computed from."""
    if load.kind == "call":
        return load.children
    inner = [load]
    while inner[-1] is not root_lvalue(load):
        inner.append(inner[-1].children[0])
    return [child for part in inner for child in part.children if child not in inner]


def _is_pure(survey: Survey, node: Node, may_load: bool = False) -> bool:
    """Whether its own operation may be done once more, or for nothing, on any operands.

    In OpenCL C even a division by zero may: it raises nothing.
    """
    helper = survey.unit.callee(node)
    if helper is None or helper.body is None:
        takes_memory = any(not argument.type.is_number for argument in node.children)
        return node.kind != "call" or not (takes_memory or builtin(node.op).effects - _ONLY_READS)
    if not may_load and effects.accesses_in(survey, helper.body):
        return False
    return not effects.has_unseen_effects(survey, helper.body) and all(
        (part.kind not in (*LOOPS, "goto", "other") or window_of(part))
        and (part in survey.access_at or survey.unit.callee(part) or _is_pure(survey, part))
        for part in effects.with_callees(survey, helper.body)
        if part.value is None
    )
