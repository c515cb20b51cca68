"""The ids that can have an effect, as a union of boxes. Some that have none may be among them."""

import itertools
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal

from clwhy.analysis.active.boxes import (
    Bounds,
    Box,
    IdBound,
    IdSpan,
    bounds_of,
    disjoint,
    hull,
    volume,
)
from clwhy.analysis.active.cases import Case, Cases
from clwhy.analysis.active.digits import Digit, Digits
from clwhy.analysis.active.execution import Effects, condition_of
from clwhy.analysis.active.host import ZERO, HostChoices
from clwhy.analysis.active.terms import operation
from clwhy.analysis.builtins import does
from clwhy.analysis.prover.inequalities import ONE
from clwhy.analysis.prover.prover import Prover
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.intervals import LIMITS
from clwhy.analysis.values.polynomial import Polynomial, Symbol, WorkItem
from clwhy.frontend.tree import Variable

Level = Literal["get_global_id", "get_group_id", "get_local_id"]
SIZE_OF = {
    "get_global_id": "get_global_size",
    "get_group_id": "get_num_groups",
    "get_local_id": "get_local_size",
}
_NEARLY_ALL = 0.85  # of a range; then to leave the rest out does not pay
_WORTH_MORE_CODE = 1.3  # times fewer ids
_MOST_BOXES = 8


@dataclass
class ActiveIds:
    """No two points of the boxes are one id. The host's needs say for which launches."""

    host: HostChoices
    digits: list[Digit]  # of the dimensions that are not left whole
    boxes: list[Box]  # over their coordinates
    share: float  # of the launch's ids
    # A shift along a line, or a sum of digits, can leave the launch. So these ends need a test.
    limits: dict[tuple[Symbol, int], Polynomial] = field(default_factory=dict)


def active_ids(
    facts: Facts, prover: Prover, level: Level, effects: Effects | None = None
) -> ActiveIds | None:
    """For a launch without an offset. None: nearly all may be active, or none is."""
    (plain, cases), best = cases_of(facts, prover, level, effects), None
    for digits in _systems(plain, cases):
        if (search := BoxSearch(digits, level, cases)).is_empty:
            return None
        found = search.result(plain)
        if found and found.share * _WORTH_MORE_CODE <= (best.share if best else 1):
            best = found
    return best


def cases_of(
    facts: Facts, prover: Prover, level: Level, effects: Effects | None = None
) -> tuple[Digits, list[Case]]:
    """With the ids as they are, each one digit."""
    host, dimensions = HostChoices(facts), len(facts.launch.global_size)
    condition = condition_of(facts, effects or effects_of(facts, level))
    cases = Cases(host, prover).of(condition.substituted(spelled(level, dimensions)))
    return Digits(host, level, dimensions), cases


def size_of(level: str, dimension: int) -> Polynomial:
    """How many ids there are. The groups' number is spelled as a bound on a group's id would be."""
    sizes = ("get_global_size", "get_local_size")
    items, side = (Polynomial.of(WorkItem(name, dimension)) for name in sizes)
    if level == "get_group_id":
        return operation("/", items - ONE, side) + ONE
    return items if level == "get_global_id" else side


def effects_of(facts: Facts, level: Level) -> Effects:
    """What an idle group leaves in its local memory is lost with it."""
    own = ("private", "local") if level == "get_group_id" else ("private",)
    survey = facts.survey
    found = {access.node for access in survey.accesses if access.stores and access.space not in own}
    found |= {node for node in survey.unseen if not does(node, "read-only")}
    together = () if level == "get_group_id" else ("collective", "sub-group")
    found |= {node for node in facts.nodes if does(node, "print", "external", *together)}
    return dict.fromkeys(found, ())


def spelled(level: Level, dimensions: int) -> dict[Symbol, Polynomial]:
    """So that the ids that remain are independent of each other."""
    found: dict[Symbol, Polynomial] = {}
    for d in range(3):
        whole, group, local = (WorkItem(function, d) for function in SIZE_OF)
        start = Polynomial.of(group) * Polynomial.of(WorkItem("get_local_size", d))
        if d >= dimensions:
            found |= dict.fromkeys((whole, group, local), ZERO)
        elif level == "get_global_id":
            found[local] = Polynomial.of(whole) - start
        else:
            found[whole] = start + Polynomial.of(local)
    return found


def _systems(plain: Digits, cases: list[Case]) -> Iterator[Digits]:
    """The simplest first."""
    apart = plain.copy()
    apart.take_apart(cases)
    bases = [plain, *[apart] * (apart.all != plain.all)]
    for base in bases:
        yield base.copy()
    for base in bases if cases else ():
        bands = sorted(base.banded(cases[0]), key=lambda d: [not one.shifted for one in d.all])
        yield from bands[:3]


class BoxSearch:
    """For the boxes around some cases, in one choice of digits."""

    def __init__(self, digits: Digits, level: Level, cases: list[Case]):
        self._digits, self._host, self._level, self._cases = digits, digits.host, level, cases
        self._given = self._natural_bounds()
        self._values = [*map(digits.rewritten, cases)]
        self._empty = HostChoices(self._host.facts)  # with what it needs for cases to be empty
        found = (self._bounds_of(self._empty, values) for values in self._values)
        self._bounds = [*filter(None, found)]

    @property
    def is_empty(self) -> bool:
        return not self._bounds

    def result(self, plain: Digits) -> ActiveIds | None:
        host, every = self._host, self._digits.all
        ends = [*itertools.product((digit.coordinate for digit in every), (-1, 1))]
        if any(end not in one for one in self._bounds for end in ends):
            return None
        boxes, digits = self._covering(every, HostChoices(host.facts))[0], every
        for dimension in {digit.dimension for digit in every}:
            if all(self._is_whole(dimension, box) for box in boxes):
                digits = [digit for digit in digits if digit.dimension != dimension]
        if not digits:
            return None
        parted = HostChoices(host.facts, self._empty.needs)
        boxes, is_hull = self._covering(digits, parted)
        if is_hull:
            boxes = [{digit.coordinate: self.span(digit.coordinate) for digit in digits}]
        else:
            host.needs |= parted.needs
        changed = {digit.dimension for digit in digits}
        ids = math.prod(host.number(self._size(dimension)) for dimension in changed)
        found = ActiveIds(host, digits, boxes, sum(volume(host, box) for box in boxes) / ids)
        for dimension in sorted(changed):
            self._keep_inside(found, dimension, plain)
        return found

    def span(self, symbol: Symbol) -> IdSpan:
        """Around all cases."""
        spare = HostChoices(self._host.facts, self._empty.needs)
        span = hull(spare, [_span(spare, one, symbol) for one in self._bounds])
        low, high = (
            self._plain_end(symbol, side, end) for side, end in zip((-1, 1), span, strict=True)
        )
        if low and high and len(low.needs | high.needs) <= len(spare.needs):
            spare.needs, span = {*low.needs, *high.needs}, IdSpan(low.value, high.value)
        self._host.needs |= spare.needs
        return span

    def _plain_end(self, symbol: Symbol, side: int, end: Polynomial) -> IdBound | None:
        """One about as tight, from a single test of each case. It holds for more launches."""
        host, given = HostChoices(self._host.facts), self._given.get((symbol, side))

        def reach(bound: IdBound) -> int:
            return side * host.number(bound.value)

        limit = reach(IdBound(end))
        if given and given.value == end:
            return given
        chosen = []
        for values in self._values:
            alone = (self._bounds_of(HostChoices(host.facts), [value]) or {} for value in values)
            found = (bounds.get((symbol, side)) for bounds in alone)
            fitting = [one for one in found if one and one != given and reach(one) <= limit]
            if not fitting:
                return None
            chosen.append(max(fitting, key=reach))
        outer = hull(host, [IdSpan(one.value, one.value) for one in chosen])[side > 0]
        return IdBound(outer, frozenset(host.needs).union(*(one.needs for one in chosen)))

    def _bounds_of(self, host: HostChoices, values: list[Polynomial]) -> Bounds | None:
        return bounds_of(host, values, self._given, self._may_combine)

    def _covering(self, digits: list[Digit], host: HostChoices) -> tuple[list[Box], bool]:
        """And whether that is the one box around all."""
        symbols = [digit.coordinate for digit in digits]
        boxes = [{symbol: _span(host, one, symbol) for symbol in symbols} for one in self._bounds]
        around = {s: hull(HostChoices(host.facts), [box[s] for box in boxes]) for s in symbols}
        parts = disjoint(host, boxes)
        ids = sum(volume(host, part) for part in parts)
        is_hull = len(parts) > _MOST_BOXES or volume(host, around) < _WORTH_MORE_CODE * ids
        return [around] if is_hull else parts, is_hull

    def _is_whole(self, dimension: int, box: Box) -> bool:
        own, host = self._digits.of(dimension), self._host
        used = set().union(*(digit.shift.symbols for digit in self._digits.all))
        if own[1:] and any(digit.symbol in used for digit in own):
            return False
        count = math.prod(host.number(box[digit.coordinate].length) for digit in own)
        return count >= _NEARLY_ALL * host.number(self._size(dimension))

    def _keep_inside(self, found: ActiveIds, dimension: int, plain: Digits) -> None:
        """Each digit must stay below its radix, and each id within the launch."""
        host, own = self._host, self._digits.of(dimension)
        lines = [digit for digit in own if digit.shifted and not digit.is_cyclic]
        spans = {digit.symbol: self.span(digit.symbol) for digit in lines}
        for digit, side in itertools.product(lines, (-1, 1)):
            end = spans[digit.symbol][side > 0]
            if not all(self._stays(digit, box, side, end) for box in found.boxes):
                found.limits[digit.symbol, side] = end
        for box in found.boxes:
            last = ZERO
            for digit in own:
                span = spans.get(digit.symbol) or box[digit.coordinate]
                host.needs |= {span.low, box[digit.coordinate].length - ONE}
                host.needs |= {digit.radix - ONE - span.high} if digit.radix else set()
                top = digit.radix - ONE if digit.radix and digit.is_cyclic else span.high
                last += digit.weight * top
            end = self._size(dimension) - ONE
            if host.number(last) > host.number(end):
                symbol, search = WorkItem(self._level, dimension), plain.copy()
                high = BoxSearch(search, self._level, self._cases).span(symbol).high
                found.limits[symbol, 1] = high
                host.needs |= {*search.host.needs, Polynomial.of(int(LIMITS["int"].high)) - last}
                last = high
            host.is_at_most(last, end)

    def _stays(self, digit: Digit, box: Box, side: int, end: Polynomial) -> bool:
        """Whether a shifted digit does not pass that end, in any launch."""
        value = Polynomial.of(digit.coordinate) + digit.shift
        for symbol in value.symbols & {one.coordinate for one in self._digits.all}:
            span = box.get(symbol) or IdSpan(ZERO, self._given[symbol, 1].value)
            if (slope := (value.coefficient(symbol) or ZERO).constant) is None:
                return False
            value = value.substituted({symbol: span[slope * side > 0]})
        room = (end - value).constant
        return room is not None and room * side >= 0

    def _size(self, dimension: int) -> Polynomial:
        return size_of(self._level, dimension)

    def _natural_bounds(self) -> Bounds:
        found: Bounds = {}
        symbols = set().union(*(value.symbols for case in self._cases for value in case))
        for symbol in symbols - self._host.facts.known.keys():
            if isinstance(symbol, WorkItem) and symbol.function in SIZE_OF:
                size = size_of(symbol.function, symbol.dimension)
                found[symbol, -1], found[symbol, 1] = IdBound(ZERO), IdBound(size - ONE)
            elif isinstance(symbol, Variable) and (limits := LIMITS.get(symbol.type.scalar)):
                ends = {-1: limits.low, 1: limits.high}
                small = {side: int(end) for side, end in ends.items() if abs(end) < 2**16}
                found |= {
                    (symbol, side): IdBound(Polynomial.of(end)) for side, end in small.items()
                }
        for digit in self._digits.all:
            top = self._host.floor(self._size(digit.dimension) - ONE, digit.weight)
            assert top
            high = IdBound(digit.radix - ONE) if digit.radix else IdBound(*top)
            for symbol in (digit.symbol, digit.coordinate)[: 1 + digit.is_cyclic]:
                found[symbol, -1], found[symbol, 1] = IdBound(ZERO), high
        return found

    def _may_combine(self, symbols: Collection[Symbol]) -> bool:
        """A band is not cut to the rows that it crosses in this launch: the next crosses others."""
        every = self._digits.all
        line = {d.coordinate for d in every if d.shifted and not d.is_cyclic}
        if not line or len(symbols) == 1:
            return True
        dimensions = {digit.dimension for digit in every if digit.symbol in symbols}
        return line.isdisjoint(symbols) and len(dimensions) < 2


def _span(host: HostChoices, bounds: Bounds, symbol: Symbol) -> IdSpan:
    low, high = bounds[symbol, -1], bounds[symbol, 1]
    host.needs |= low.needs | high.needs
    return IdSpan(low.value, high.value)
