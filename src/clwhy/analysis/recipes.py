"""The part of a kernel that computes a value, for a group to run ahead of the rest."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from clwhy.analysis.accesses import Access
from clwhy.analysis.paths import Guard, conjuncts, guards
from clwhy.analysis.prover.prover import Prover
from clwhy.analysis.reaching import Definition
from clwhy.analysis.sharing import PINNED, Sharing, Sources, leaves
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.intervals import Interval
from clwhy.analysis.values.loops import counted_loop, loops_around
from clwhy.frontend.tree import LOOPS, Node, Variable

_TURNED = {"<": False, "<=": False, ">": True, ">=": True}


class UnsafeError(Exception):
    """It could read or loop where no work-item of the original would."""


@dataclass
class Recipe:
    """The branches and loops around the value are left out, unless they are named here."""

    steps: set[Node] = field(default_factory=set)
    controls: set[Node] = field(default_factory=set)  # they run as they are
    counted: set[Node] = field(default_factory=set)  # loops whose counter it reads
    carried: set[tuple[Node, Variable]] = field(default_factory=set)  # from trip to trip
    # What must hold for it to be safe. The group's first work-item passes them if any does.
    tests: dict[Node, list[Guard]] = field(default_factory=dict)  # by the `if`
    entered: set[Node] = field(default_factory=set)  # loops that must have a first trip
    needs_vote: bool = False  # only asking every work-item shows whether any gets there
    code: list[Node] = field(default_factory=list)  # all expressions that it computes
    at_hand: set[Variable] = field(default_factory=set)  # the kernel has set them already
    bounded: set[Access] = field(default_factory=set)  # safe if their buffers are large enough

    def __or__(self, other: Recipe) -> Recipe:
        return Recipe(
            self.steps | other.steps,
            self.controls | other.controls,
            self.counted | other.counted,
            self.carried | other.carried,
            self.tests | other.tests,
            self.entered | other.entered,
            self.needs_vote or other.needs_vote,
            [*dict.fromkeys(self.code + other.code)],
            self.at_hand | other.at_hand,
            self.bounded | other.bounded,
        )


class RecipeWriter:
    def __init__(self, sharing: Sharing, sources: Sources):
        """`sources` are those of the value."""
        self.recipe = Recipe()
        self._sharing, self._sources = sharing, sources
        self._pending: list[Node] = []
        self._anywhere = Facts(sharing.survey)

    def add_code(self, code: Node) -> None:
        self._pending.append(code)
        self._follow()

    def add_definitions(self, found: Iterable[Definition], variable: Variable, use: Node) -> None:
        self._note(found, variable, use)
        self._follow()

    def add_way_to(self, place: Node) -> None:
        """With every test that decides whether a work-item gets there."""
        explained = set[Node]()
        for branch, guard, arm in self._branches_before(place):
            self.recipe.tests[branch] = conjuncts(guard)
            self._pending.append(guard.test)
            explained.update(arm)
        self._follow()
        recipe = self.recipe
        is_pinned = any(PINNED in self._sharing.of(code) for code in recipe.code)
        is_lost = not explained.issuperset(self._jumps_before(place))
        is_in_arm = any(one not in place.ancestors() for one in recipe.controls & {*recipe.tests})
        if is_pinned or is_lost or is_in_arm:
            raise UnsafeError

    def make_safe(self, place: Node) -> None:
        """Keeps the tests that stand before each part of it that could go wrong."""
        recipe, done = self.recipe, set[Node]()
        while parts := [part for part in (*recipe.code, *recipe.controls) if part not in done]:
            done.update(parts)
            for part in sorted(filter(self._is_risky, parts), key=lambda part: part.start):
                self._secure(part, place)
            self._follow()

    def _secure(self, part: Node, place: Node) -> None:
        """Where no test can be kept, loads may still be proved to stay in their buffers."""
        try:
            self._guard(part, place)
        except UnsafeError:
            survey, prover = self._sharing.survey, Prover(self._sharing.facts)
            risks = (n for n in self._sharing.reached(part) if self._may_go_wrong(n))
            loads = [survey.access_at.get(node) for node in risks]
            if not all(a and a.space != "private" and prover.is_in_buffer(a, []) for a in loads):
                raise
            self.recipe.bounded.update(filter(None, loads))
            for loop in loops_around(part):
                if loop not in self.recipe.controls and loop not in self._sources:
                    self._guard_trips(loop)

    def _follow(self) -> None:
        sharing, recipe = self._sharing, self.recipe
        while self._pending:
            recipe.code.append(code := self._pending.pop())
            for use, variable in sharing.reaching.reads(code):
                if loop := sharing.counting(use, variable):
                    self._add_header(loop)
                else:
                    self._note(sharing.definitions(use, variable), variable, use)

    def _add_header(self, node: Node) -> None:
        loop = counted_loop(node)
        assert loop
        if node not in self.recipe.counted:
            self.recipe.counted.add(node)
            self._pending += filter(None, [loop.first, loop.bound, loop.step])

    def _note(self, found: Iterable[Definition], variable: Variable, use: Node) -> None:
        for definition in found:
            if self._is_at_hand(definition.step):
                self.recipe.at_hand.add(variable)
                continue
            self._add_step(definition.step)
            if definition.carried:
                self.recipe.carried.add((definition.carried, variable))
            for control in self._sharing.deciding(definition, use):
                self._add_control(control)

    def _is_at_hand(self, step: Node) -> bool:
        sharing = self._sharing
        is_in_scope = step.parent is not None and step.parent.parent is sharing.facts.body
        is_settled = step.kind == "variable" and step.variable not in sharing.facts.changed
        is_number = step.variable is not None and step.variable.type.is_number
        is_ahead = step.end <= sharing.start and not sharing.of(step)
        return is_in_scope and is_settled and is_number and is_ahead

    def _add_step(self, step: Node) -> None:
        if step not in self.recipe.steps:
            self.recipe.steps.add(step)
            self._pending.append(step)

    def _add_control(self, control: Node) -> None:
        if control in self.recipe.controls:
            return
        self.recipe.controls.add(control)
        for step in self._sharing.steering(control):
            self._add_step(step)
            around = self._sharing.controls(step)
            for inner in around[: around.index(control)] if control in around else ():
                self._add_control(inner)

    def _is_risky(self, part: Node) -> bool:
        if part.kind == "if":
            return False
        inside = [part] if part.kind in LOOPS else self._sharing.reached(part)
        return any(map(self._may_go_wrong, inside))

    def _may_go_wrong(self, node: Node) -> bool:
        if node.kind in LOOPS:
            loop = counted_loop(node)
            return not (loop and loop.nears_bound and loop.trips(self._anywhere.exact.polynomial))
        if node.op.rstrip("=") in ("/", "%") and node.type.kind == "int":
            return (node.children[1].value or 0) <= 0 and node not in self._sharing.quotients
        if (access := self._sharing.survey.access_at.get(node)) is None:
            return False
        owner, *others = access.objects
        if others or owner.type.kind == "pointer":
            return True
        room = Interval(0, owner.type.size - access.shift - access.size)
        return not room.holds(self._anywhere.offsets_reached(access))

    def _guard(self, part: Node, place: Node) -> None:
        recipe = self.recipe
        explained, outermost = set[Node](), [place, *loops_around(place)][-1]
        for branch, guard, arm in self._branches_before(part):
            if branch in recipe.controls:
                continue
            explained.update(arm)
            if all(map(self._is_decided_by_the_first, conjuncts(guard))):
                if branch not in recipe.tests:
                    recipe.tests[branch] = conjuncts(guard)
                    self._pending.append(guard.test)
            else:
                self._call_vote(branch, outermost)
        for jump in self._jumps_before(part):
            if jump not in explained and (jump not in recipe.steps or jump.kind == "return"):
                self._call_vote(jump, outermost)
        for node in loops_around(part):
            self._guard_trips(node)

    def _branches_before(self, place: Node) -> Iterator[tuple[Node, Guard, list[Node]]]:
        """Each `if` around it; and each that jumps past it, with the code of the arm that does."""
        around = self._sharing.controls(place)
        for guard in guards(self._sharing.survey, place):
            branch = guard.test.parent
            if branch is None or guard.loop:
                continue
            if branch.kind != "if":
                raise UnsafeError
            if branch in around:
                yield branch, guard, []
            elif branch.parent in set(place.ancestors()):
                yield branch, guard, list(branch.children[1 + guard.holds].walk())

    def _guard_trips(self, node: Node) -> None:
        recipe, loop = self.recipe, counted_loop(node)
        ends = {jump.kind for jump in node.walk() if leaves(jump, loop_body(node))} - {"continue"}
        if node in recipe.controls or node in self._sources:
            if "return" in ends or (ends and node not in recipe.controls):
                raise UnsafeError
        elif node.kind != "do" and node not in recipe.entered:
            sharing = self._sharing
            if not (loop and sharing.of(loop.bound) <= self._sources):
                raise UnsafeError
            is_from_id = loop.comparison[0] == "<" and sharing.is_plain_id(loop.first)
            if not (is_from_id or sharing.of(loop.first) <= self._sources):
                raise UnsafeError
            recipe.entered.add(node)
            self._pending += [loop.first, loop.bound]

    def _call_vote(self, reason: Node, outermost: Node) -> None:
        """The vote is taken ahead of the loops around the value."""
        around = self._sharing.controls(reason)
        if reason.start >= outermost.start or any(one.kind in LOOPS for one in around):
            raise UnsafeError
        self.recipe.needs_vote = True

    def _jumps_before(self, place: Node) -> Iterator[Node]:
        around = loops_around(place)
        for jump in self._sharing.reaching.before:
            is_in_loop = jump.kind in ("break", "continue") and loops_around(jump)[0] in around
            if jump.end <= place.start and (is_in_loop or jump.kind == "return"):
                yield jump

    def _is_decided_by_the_first(self, guard: Guard) -> bool:
        """It is the same for all who share the value, or it sets an upper limit to an id."""
        test, sharing = guard.test, self._sharing
        if sharing.of(test) <= self._sources:
            return True
        if test.kind != "binary" or test.op not in _TURNED or test.children[0].type.kind != "int":
            return False
        small, large = test.children[:: -1 if _TURNED[test.op] == guard.holds else 1]
        is_of_ids = sharing.of(small) - self._sources <= {0, 1, 2}
        return is_of_ids and sharing.of(large) <= self._sources and self._grows(small)

    def _grows(self, node: Node) -> bool:
        """With the ids. Signed arithmetic may not overflow."""
        sharing = self._sharing
        if sharing.is_plain_id(node):
            return True
        if node.variable and (value := sharing.facts.definitions.of(node.variable)):
            return self._grows(value)
        if node.kind != "binary" or node.type.scalar not in ("int", "long"):
            return False
        left, right = node.children
        for rising, steady in [(left, right), (right, left)][: 1 if node.op == "-" else 2]:
            keeps = node.op in ("+", "-") or (node.op == "*" and (steady.value or 0) > 0)
            if keeps and sharing.of(steady) <= self._sources and self._grows(rising):
                return True
        return False


def loop_body(loop: Node) -> Node:
    return loop.children[0 if loop.kind == "do" else -1]
