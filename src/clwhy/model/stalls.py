"""Follows a kernel as an in-order processor runs it, to find which loads wait for which.

Between two branches a compiler starts every load as early as its address, its predicate and any
store that may alias allow. A load's level is the number of round trips until its value is there.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.chains import DependencyChain, depth
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.survey import Region, Survey
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.loops import counted_loop
from clwhy.frontend.tree import JUMPS, LOOPS, Node, Variable
from clwhy.model.dependences import Dependences
from clwhy.model.loop_shape import MOST_OVERLAP, LoopShape
from clwhy.model.path import Load, Path, Stop, StopKind, Trips
from clwhy.records.counts import RegionCount
from clwhy.records.limits import DEEPEST_CALL
from clwhy.records.source import Location

_PREDICATED_NODES = 60  # a branch over no more becomes predicated instructions
_MOST_INLINED = 40_000  # nodes; from there on each helper is followed only once
_DEEPEST = DEEPEST_CALL // 5  # levels of code, through helpers; each takes up to four calls
_RECENT_STORES = 8  # a load is held against no more
_COMPOUND = ("block", "if", "switch", *LOOPS)
_NEVER = Trips(0, 0, 0)


def critical_path(
    facts: Facts,
    regions: tuple[RegionCount, ...],
    waves: int,
    in_memory: frozenset[Variable],
    chains: Mapping[DependencyChain, float],
) -> Path:
    """`waves` are those of the launch; `in_memory` the private arrays that are not in registers."""
    survey = facts.survey
    trips = _trips_by_region(survey, regions, waves)
    walker = _Walker(facts, trips, in_memory, chains)
    walker.run()
    lines = _busiest_regions(survey, regions)
    total = sum(chain.depth * turns for chain, turns in chains.items()) or 1
    links = ((one, turns) for chain, turns in chains.items() for one in chain.path)
    return Path(
        waves,
        {at: trips[survey.regions[count.number]] for at, count in lines.items()},
        tuple(walker.stalls),
        tuple(walker.stops),
        _by_line(survey, walker.dependent),
        walker.exchanges,
        {at: count.group_fraction for at, count in lines.items()},
        _by_line(survey, ((one.node, depth([one]) * turns / total) for one, turns in links)),
    )


def _busiest_regions(
    survey: Survey, regions: tuple[RegionCount, ...]
) -> dict[Location, RegionCount]:
    """For each line, the region that runs most on it."""
    return {
        survey.unit.location(one.node): count
        for count in sorted(regions, key=lambda count: count.issues)
        for parts in (survey.regions[count.number].operations, survey.regions[count.number].traffic)
        for one in parts
    }


def _by_line(survey: Survey, amounts: Iterable[tuple[Node, float]]) -> dict[Location, float]:
    summed: defaultdict[Location, float] = defaultdict(float)
    for node, amount in amounts:
        summed[survey.unit.location(node)] += amount
    return dict(summed)


def _trips_by_region(
    survey: Survey, counts: tuple[RegionCount, ...], waves: int
) -> dict[Region, Trips]:
    """The slowest wave takes a branch as often as any wave, which may be more than any lane."""
    found: dict[Region, Trips] = {}
    for count in sorted(counts, key=lambda count: count.number):
        region, trips = survey.regions[count.number], _trips(count, waves)
        outer = region.parent
        while outer and outer not in found:
            outer = outer.parent
        if outer and found[outer].issues and region.cause and region.cause.kind not in LOOPS:
            taken = min(trips.issues / found[outer].issues, 1)
            trips = trips._replace(most=max(trips.most, taken * found[outer].most))
        found[region] = trips
    return found


def _trips(count: RegionCount, waves: int) -> Trips:
    """A wave takes the paths of its lanes in turn, so it may make more trips than any of them."""
    average = max(count.group_fraction * count.trips_per_group, count.issues / waves)
    return Trips(count.issues, average, max(count.most_trips, average), count.count)


class _Walker:
    def __init__(
        self,
        facts: Facts,
        trips: Mapping[Region, Trips],
        in_memory: frozenset[Variable],
        chains: Iterable[DependencyChain],
    ):
        self.stalls: list[tuple[Load, ...]] = []
        self.stops: list[Stop] = []
        self.exchanges: dict[Location, float] = {}
        self.dependent: list[tuple[Node, float]] = []
        self._dependences = Dependences(facts.survey)
        self._facts, self._survey, self._unit = facts, facts.survey, facts.unit
        self._in_memory, self._offset = in_memory, cache(facts.offset)
        self._depths = {one.loop: one.depth for one in sorted(chains, key=lambda one: one.depth)}
        self._pixels = {image.node for image in facts.survey.images if image.loads}
        counted = (r for r in facts.survey.regions if r.does_work or r in trips)
        self._heads = {region.head: trips.get(region, _NEVER) for region in counted}
        self._trips, self._share = _NEVER, 1.0
        self._loop: LoopShape | None = None
        self._entered = _NEVER  # that loop
        self._followed: set[str] = set()
        self._visited = self._depth = self._fences = self._predicate = self._result = 0
        self._optional = 0  # predicated branches around it
        self._levels: dict[Variable, int] = {}
        self._stored: deque[tuple[Access, int]] = deque(maxlen=_RECENT_STORES)
        self._loads: defaultdict[int, list[Load]] = defaultdict(list)

    def run(self) -> None:
        body = self._unit.functions[self._survey.kernel].body
        assert body
        self._visit(body)
        self._drain()

    def _drain(self) -> None:
        """All that is under way must arrive."""
        self.stalls += map(tuple, self._loads.values())
        self.dependent += self._dependences.cut()
        self._levels, self._loads = {}, defaultdict(list)
        self._stored.clear()
        self._predicate = 0

    def _stop(self, node: Node, kind: StopKind, trips: Trips) -> None:
        self.stops.append(Stop(self._unit.location(node), kind, trips.scaled(self._share)))

    def _visit(self, node: Node) -> int:
        """Returns the level of its value."""
        if node.value is not None or self._depth > _DEEPEST:
            return 0
        outer = self._trips
        self._depth += 1
        self._trips = self._heads.get(node, outer)
        level = self._follow(node) if self._trips.issues or node.kind == "block" else 0
        self._depth -= 1
        if node.kind not in _COMPOUND:
            self._dependences.note(node, self._trips.issues * self._share)
        # What follows a jump or a label is a region that lasts to the end of the block.
        if node.parent is None or node.parent.kind not in ("block", "case", "label"):
            self._trips = outer
        return level

    def _follow(self, node: Node) -> int:
        self._visited += 1
        if node.kind in LOOPS:
            self._repeat(node)
            return 0
        if node.kind in ("if", "switch", "conditional") or node.op in ("&&", "||"):
            return self._choose(node)
        if node.kind == "block":
            outer, level = self._trips, 0
            for child in node.children:
                self._trips = self._heads.get(child, self._trips)
                level = self._labelled(child)
            self._trips = outer
            return level
        levels = [self._visit(child) for child in node.children]
        if self._unit.callee(node):
            return self._call(node, levels)
        level = max(levels, default=0)
        if node.kind == "name" and node.variable:
            level = self._levels.get(node.variable, 0)
        if access := self._survey.access_at.get(node):
            level = self._access(access, level)
        elif node in self._pixels:
            level = self._load(node, 1 + max(level, self._predicate))
        if node.changes_operand:
            level = self._assign(node, levels)
        elif node.kind == "variable" and node.variable:
            self._levels[node.variable] = level
        elif node.kind == "return":
            self._result = max(self._result, level)
        elif does(node, "barrier", "collective"):
            self._fence()
            self._stop(node, "barrier" if not does(node, "sub-group") else "branch", self._trips)
        return level

    def _labelled(self, node: Node) -> int:
        while node.kind in ("case", "label"):
            node = node.children[0]
        return self._visit(node)

    def _fence(self) -> None:
        """No load moves across it, nor does one of a later trip."""
        self._drain()
        self._fences += 1

    def _choose(self, node: Node) -> int:
        level, outer = self._visit(node.children[0]), self._predicate
        branches = node.children[1:]
        if node.kind not in ("if", "switch") or _is_predicated(self._facts, node):
            self._predicate = max(outer, level)
            self._optional += 1
            level = max(level, *map(self._visit, branches))
            self._optional -= 1
            self._predicate = min(outer, self._predicate)
            return level
        self._stop(node.children[0], "branch", self._trips)
        for branch in branches:
            self._fence()
            self._visit(branch)
        self._fence()
        return 0

    def _call(self, call: Node, levels: list[int]) -> int:
        function, entry = self._unit.functions[call.op], self._survey.entries[call.op]
        entered = self._heads.get(entry.head, self._trips).issues
        is_spent = self._visited > _MOST_INLINED
        is_recursive = self._unit.function_of(call) in self._unit.reachable(call.op)
        if not entered or is_recursive or (is_spent and call.op in self._followed):
            return max(levels, default=0)
        self._followed.add(call.op)
        self._levels.update(zip(function.parameters, levels, strict=False))
        self._dependences.enter(call)
        outer = self._share, self._result
        self._share, self._result = min(self._share * self._trips.issues / entered, 1), 0
        self._visit(entry.head)
        level = self._result
        self._share, self._result = outer
        for argument in call.children:  # it may have filled what they point to
            if argument.takes_address and (held := root_lvalue(argument.children[0]).variable):
                self._levels[held] = max(self._loads, default=0)
        return level

    def _access(self, access: Access, level: int) -> int:
        if access.space == "private" and self._in_memory.isdisjoint(access.objects):
            return level
        is_unused = access.atomic and access.node.is_statement
        if not access.loads or is_unused:
            if access.node.kind == "call":
                self._stored.append((access, level))
            return level
        level = max(level, self._predicate)
        for store, ready in reversed(self._stored):
            level = ready if ready > level and self._may_meet(store, access) else level
        level += 1
        self._load(access.node, level, self._loop.step_bytes(access) if self._loop else None)
        if access.atomic:
            self._stored.append((access, level))
        if self._loop and does(access.node, "compare-exchange"):
            at = self._unit.location(access.node)
            self.exchanges[at] = min(self._entered.items, self._trips.items)
        return level

    def _load(self, node: Node, level: int, step: int | None = None) -> int:
        at, text = self._unit.location(node), self._unit.spelling(node)
        self._loads[level].append(Load(at, text, self._trips, self._share, step))
        return level

    def _assign(self, node: Node, levels: list[int]) -> int:
        target = node.children[0]
        replaces = node.op == "=" and target.kind == "name" and not self._optional
        level = max(self._predicate, *levels[replaces:])
        access = self._survey.access_at.get(target)
        if access and access.space != "private":
            if level:
                self._stored.append((access, level))
        elif variable := root_lvalue(target).variable:
            self._levels[variable] = level
        return level

    def _may_meet(self, store: Access, load: Access) -> bool:
        """As far as a compiler can tell."""
        if store.space != load.space:
            return False
        if set(store.objects).isdisjoint(load.objects):
            both = [*store.objects, *load.objects]
            return all(v.type.kind == "pointer" and not self._unit.is_restricted(v) for v in both)
        if load.atomic:
            return True
        first, second = self._offset(store), self._offset(load)
        return first is None or second is None or (first - second).constant is None

    def _repeat(self, node: Node) -> None:
        if node.kind == "for":
            self._visit(node.children[0])
        body = node.children[0 if node.kind == "do" else -1]
        entered, inside, outer = self._trips, self._heads.get(body, self._trips), self._loop
        self._drain()
        around, self._entered = self._entered, entered
        self._loop = loop = LoopShape(self._facts, node)
        first, fences, stops = len(self.stalls), self._fences, len(self.stops)
        links = len(self.dependent)
        self._trip(node, inside)
        chain = self._dependences.longest()
        is_innermost = len(self.stalls) == first and len(self.stops) == stops
        overlaps = self._fences == fences and not (is_innermost and self._is_carried(node, inside))
        # What a second trip adds to the chain, no unrolling hides.
        length = sum(count for _, count in chain)
        carried = sum(count for _, count in self._dependences.cut()) - length
        if round(carried / (inside.issues * self._share or 1)) <= self._depths.get(node, 0):
            carried = 0  # it is in `Work.chained`, where a rule can shorten it
        self.dependent += chain
        self._drain()
        each = max(inside.issues / entered.issues, 1)
        copies = MOST_OVERLAP if loop.is_fixed else loop.copies if is_innermost else 1
        overlap = min(each, copies) if overlaps else 1
        self.stalls[first:] = [
            tuple(_in_loop(load, overlap, each) for load in stall) for stall in self.stalls[first:]
        ]
        left = max(1 / overlap, min(carried / (length or 1), 1))
        self.dependent[links:] = [(one, count * left) for one, count in self.dependent[links:]]
        unrolled = min(each, copies) if loop.is_fixed or self._fences == fences else 1
        if not (loop.is_fixed and each <= copies):
            self._stop(node.test, "loop", inside.scaled(1 / unrolled))
            self._fences += 1
        self._loop, self._entered = outer, around

    def _trip(self, node: Node, inside: Trips) -> None:
        entered, self._trips = self._trips, inside
        parts = node.children
        for part in (parts[1], parts[3], parts[2]) if node.kind == "for" else parts:
            if self._visit(part) and part is node.test and not self._is_bound(node):
                self._fence()
        self._trips = entered

    def _is_bound(self, node: Node) -> bool:
        """Its test loads only a bound that holds still, and so leaves the loop."""
        loads = [found for part in node.test.walk() if (found := self._survey.access_at.get(part))]
        is_still = (self._loop and self._loop.step_bytes(access) == 0 for access in loads)
        return counted_loop(node) is not None and bool(loads) and all(is_still)

    def _is_carried(self, node: Node, inside: Trips) -> bool:
        """Whether a second trip must wait for the first. What it finds is dropped."""
        loads = {level: list(found) for level, found in self._loads.items()}
        stalls, stops, fences = len(self.stalls), len(self.stops), self._fences
        links = len(self.dependent)
        self._trip(node, inside)
        is_carried = self._fences > fences or len(self._loads) > len(loads)
        del self.stalls[stalls:], self.stops[stops:], self.dependent[links:]
        self._loads = defaultdict(list, loads)
        return is_carried


def _in_loop(load: Load, overlap: float, trips: float) -> Load:
    together = min(load.overlap * overlap, MOST_OVERLAP)
    return replace(load, overlap=together, loop_trips=load.loop_trips * trips)


def _is_predicated(facts: Facts, node: Node) -> bool:
    inside = (part for branch in node.children[1:] for part in branch.walk())
    for count, part in enumerate(inside):
        is_control = part.kind in (*LOOPS, *JUMPS, "case") or facts.unit.callee(part)
        if count > _PREDICATED_NODES or is_control or does(part, "barrier", "collective"):
            return False
    return True
