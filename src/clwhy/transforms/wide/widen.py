"""Gives each work-item adjacent elements, and moves them with aligned vector accesses.

The kernel's own code runs once for each lane, in a loop that the compiler unrolls. What is the
same for all lanes stays ahead of that loop, and so do the bounds tests.
"""

import re

from clwhy.analysis.effects import accesses_in, body_of, changed_variables, is_pure, synchronises
from clwhy.analysis.paths import Guard, conjuncts
from clwhy.analysis.values.loops import loops_around
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.records.source import Source
from clwhy.transforms.base import Applied, PowerOfTwo, Transform
from clwhy.transforms.formulas import global_size, local_size, number
from clwhy.transforms.ndrange import ids
from clwhy.transforms.preconditions import Divisible
from clwhy.transforms.printing import bracketed
from clwhy.transforms.setting import Setting
from clwhy.transforms.wide.lane_loop import LaneLoop, LanePlan, SplitTest
from clwhy.transforms.wide.long_loop import enter_loop, long_loop
from clwhy.transforms.wide.numbers import atoms, constant_part, of, written
from clwhy.transforms.wide.places import store_of
from clwhy.transforms.wide.preamble import Preamble, guard_of
from clwhy.transforms.wide.shortcuts import shared_divisions, shortcuts
from clwhy.transforms.wide.values import LaneValue, Way
from clwhy.transforms.wide.walker import Walker
from clwhy.transforms.wide.windows import Window, plan_windows
from clwhy.transforms.wide.writer import WindowWriter

_USUAL_WIDTH = 32  # of a group


class Widen(Transform, frozen=True):
    """With a `lead`, the lanes start so many ids early. For `i = id + 1`, one aligns `i`."""

    lanes: PowerOfTwo
    lead: int = 0

    def rewrite(self, setting: Setting) -> Applied:
        if not 0 <= self.lead < self.lanes > 1:
            raise CannotRewriteError("there are too few lanes")
        ids.require_own_code(setting, [setting.body])
        setting.require(Divisible(global_size(0), number(self.lanes)))
        preamble = Preamble(setting)
        planner = _LanePlanner(setting, preamble, self.lanes, self.lead)
        size = global_size(0) // self.lanes
        unit = (setting.launch.local_size or (1,))[0] if preamble.keeps_group else _USUAL_WIDTH
        is_elastic = bool(setting.sizes[0] // self.lanes % unit) and planner.allow_more_items()
        source = planner.source()
        launch = setting.same_launch.with_size(0, size)
        if preamble.keeps_group and is_elastic:
            launch = launch.with_size(0, size.rounded_up(local_size(0)))
        elif preamble.keeps_group:
            setting.require(Divisible(global_size(0), local_size(0) * self.lanes))
        # Lanes may share a product, which is then no longer fused with each sum.
        has_floats = any(node.type.kind == "float" for node in setting.nodes)
        return Applied(
            source,
            launch if preamble.keeps_group else launch.with_group(None),
            "reordered" if has_floats else "identical",
            elastic=(0,) * (is_elastic and not preamble.keeps_group),
        )


def _works_in_place(setting: Setting) -> bool:
    """One buffer is written, and a work-item has read the others by then. They may then be one.

    What else a window reorders belongs to several work-items, which meet only in a race.
    """
    made = [access for access in setting.survey.accesses if access.space != "private"]
    written = {buffer for access in made if access.stores for buffer in access.objects}
    stores = [store_of(access) for access in made if access.stores]
    loads = [access.node for access in made if not written.issuperset(access.objects)]
    is_own = all(body_of(node) is setting.body for node in (*stores, *loads))
    if len(written) > 1 or not is_own or synchronises(setting.survey, setting.body):
        return False
    return all(
        load.end <= store.end and set(loops_around(load)).isdisjoint(loops_around(store))
        for load in loads
        for store in stores
    )


class _LanePlanner:
    def __init__(self, setting: Setting, preamble: Preamble, lanes: int, lead: int):
        self._setting, self._preamble = setting, preamble
        editor = Editor(setting.unit)
        self._walker = walker = Walker(setting, editor, editor.fresh("lane"), lanes)
        self._numbers = walker.numbers
        givers = (node for read in preamble.reads for node in (read, read.parent) if node)
        holders = filter(None, map(setting.definitions.holder, givers))
        name = editor.fresh(f"first_{next((holder.name for holder in holders), 'id')}")
        self._first = first = walker.numbers.atom(name)
        self._size = walker.query("get_global_size", 0).amount
        first.parts, first.low, first.high = (of(lanes),), of(0), self._size - of(lanes)
        own = of(first) + of(walker.lane) - of(lead)
        self._plan = LanePlan(name, walker.lane.name, lanes, lead, written(own))
        self._own = own
        self._ends: list[Polynomial] = []  # of the first ids that pass the bounds tests
        for read in preamble.reads:
            text = f"({read.type.scalar}){bracketed(written(of(first) - of(lead)))}"
            walker.given[read] = LaneValue(own, varies=True, is_id=True, text=text)
        for call in ids.calls_of(setting, "get_global_size", 0):
            walker.given[call] = LaneValue(self._size, is_id=True, text=self._plan.size)
        for atom in atoms(self._size):
            atom.name = f"(int){self._plan.size}"
        walker.uses = []
        self._plan.rest = self._read_preamble()

    def allow_more_items(self) -> bool:
        """Whether a bounds test turns away the ids that a larger launch would add."""
        is_sized = bool(ids.calls_of(self._setting, "get_global_size", 0))
        return not is_sized and self._ends_in_time()

    def _ends_in_time(self) -> bool:
        room = next(
            (self._size - e for e in self._ends if self._numbers.holds(self._size - e, {})), None
        )
        self._numbers.rely_on([room] if room else [])
        return room is not None

    def source(self) -> Source:
        setting, walker, plan = self._setting, self._walker, self._plan
        assert walker.uses is not None
        if plan.lead and not self._ends_in_time():
            raise CannotRewriteError("the last work-items would be left out")
        self._preamble.require_fit(plan.statements)
        if plan.lead:
            walker.way = Way(frozenset([self._own]))
            walker.uses = [use._replace(way=use.way.then(walker.way)) for use in walker.uses]
        plan.loop = long_loop(setting, self._preamble, plan.deferred, plan.rest)
        phases = [self._phase(index, statements) for index, statements in enumerate(plan.phases)]
        if not (any(phases) and plan.rest):
            raise CannotRewriteError("no neighbours' accesses lie side by side in aligned vectors")
        if not (setting.call.overlaps and _works_in_place(setting)):
            setting.require_no_alias()
        windows = [window for some in phases for window in some]
        plan.shared = shared_divisions(walker, plan.statements)
        plan.shortcuts = shortcuts(walker, windows)
        self._numbers.settle()
        writers = [WindowWriter(walker, phases[0])]
        writers += [WindowWriter(walker, windows, writers[0]) for windows in phases[1:]]
        return LaneLoop(setting, self._preamble, plan, writers).source()

    def _phase(self, index: int, statements: list[Node]) -> list[Window]:
        """The second is the body of the long loop, in any one of its turns."""
        walker, loop = self._walker, self._plan.loop
        start, ahead = walker.way, [] if index else self._plan.deferred
        if loop and index == 1:
            enter_loop(walker, loop)
        all(walker.run(statement) for statement in statements)
        made = (accesses_in(self._setting.survey, node) for node in (*ahead, *statements))
        windows = plan_windows(walker, [access for some in made for access in some])
        if loop and index == 1:
            walker.forget(loop.node)
        walker.uses, walker.way = [], start
        return windows

    def _read_preamble(self) -> list[Node]:
        """Returns the statements that are left for the lanes."""
        preamble, statements = self._preamble, list(self._setting.body.children)
        while statements:
            node = statements[0]
            if steps := preamble.steps(node):
                for step in steps:
                    self._read_step(step)
            elif node in preamble.together:
                preamble.require_shared(node, self._plan.deferred)
                self._read_step(node)
            elif (guard := guard_of(node, len(statements) == 1)) and self._read_guard(guard):
                arm = node.children[1]
                inside = arm.children if arm.kind == "block" else [arm]
                statements += inside if guard.holds else []
            else:
                break
            statements.pop(0)
        return statements

    def _read_step(self, step: Node) -> None:
        walker = self._walker
        read = walker.declare if step.kind == "variable" else walker.run
        in_end = re.findall(r"\w+", self._plan.end or "")  # which is written behind all steps
        moves_end = any(variable.name in in_end for variable in changed_variables(step))
        if moves_end or not self._preamble.is_shared(step, self._plan.deferred):
            self._plan.deferred.append(step)
            read(step)
            return
        uses, walker.uses = walker.uses, None
        read(step)
        walker.uses, walker.way = uses, Way()
        changed = [step.variable] if step.variable else changed_variables(step)
        for variable in sorted(changed, key=lambda one: one.start):
            walker.settle(variable)

    def _read_guard(self, guard: Guard) -> bool:
        """Whether all of its test can be made ahead of the lanes."""
        walker, numbers, split = self._walker, self._numbers, SplitTest(guard, [], [])
        if not is_pure(self._setting.survey, guard.test):
            return False
        for part in conjuncts(guard):
            with walker.unnoted():
                value = walker.read(part.test)
                way = walker.ways(part.test)[part.holds]
            if value.is_uniform:
                split.ahead.append((walker.text(part.test), part))
                self._pass(part, way)
                continue
            is_free = self._plan.end is None  # or else a proof about whole runs misses the last
            gap = value.gap and (value.gap if part.holds else -value.gap - of(1))
            if gap and is_free and (end := self._bound(value, gap)):
                text = f"{self._first.name} {'<' if part.holds else '>='} {written(end)}"
                split.ahead.append((text, part))
            if is_free and way.is_sure and not way.tests and numbers.holds_always(way.needs):
                numbers.rely_on(way.needs)
            else:
                split.left.append(part)
        if split.ahead:
            self._plan.tests.append(split)
        return bool(split.ahead) and not split.left

    def _pass(self, part: Guard, way: Way) -> None:
        self._walker.passed[part.test] = part.holds
        for test in way.tests:
            if test.fact and self._numbers.holds_always(test.needs):
                self._numbers.rely_on(test.needs)
                self._numbers.narrow(test.fact)

    def _bound(self, test: LaneValue, gap: Polynomial) -> Polynomial | None:
        """What the first id must stay below, for any lane to pass."""
        numbers, lanes, first = self._numbers, self._plan.lanes, of(self._first)
        end = gap + first + of(self._walker.lane) + of(1)
        known = numbers.known(end)
        # Lanes ahead of the first id must not pass alone, and make the loads that all share.
        needs = [*test.needs, *[end - of(self._plan.lead + 1)] * bool(self._plan.lead)]
        if known is None or not numbers.holds_always(needs):
            return None
        numbers.rely_on(needs)
        self._ends.append(end)
        added = constant_part(known)
        if numbers.ask(numbers.multiple(known - of(added), lanes)):
            numbers.narrow(known - of(added - (added - 1) // lanes * lanes) - first)
        else:
            self._plan.end = written(end)
            numbers.narrow(known - of(lanes) - first)
        return end
