"""Chooses the aligned stretches of buffers that private arrays can stand in for.

A load takes its value from a window only in the lanes for which that is proved. In the others, as
at a border, it stays as it was. A buffer that is written goes through windows wholly or not at all.
"""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from clwhy.analysis.accesses import WIDEST_REQUEST, Access
from clwhy.analysis.effects import has_effects
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.tree import Variable
from clwhy.transforms.formulas import bytes_of, number
from clwhy.transforms.preconditions import LIMIT, AtMost, Divisible
from clwhy.transforms.wide.numbers import (
    Atom,
    Point,
    at,
    atoms,
    divided,
    of,
    points,
    steps_of,
)
from clwhy.transforms.wide.places import Place, place_of, store_of
from clwhy.transforms.wide.reader import LaneReader
from clwhy.transforms.wide.values import Test

_MOST_HELD = 640  # bytes of all windows: 160 registers
_WORD = 4
_LEAST_SHARE = 1 / 3
_HALO = 32  # bytes on each side of the lanes' own
_MASK_BITS = 64


@dataclass(eq=False)
class Window:
    model: Place
    origin: int  # the shift of its first byte
    block: int  # the bytes of one vector
    room: range  # the bytes that it may hold
    tests: tuple[Test, ...] = ()  # under which it is loaded
    loaded: list[int] = field(default_factory=list)  # blocks
    leading: list[int] = field(default_factory=list)  # of those, what may lie before the buffer
    stored: list[int] = field(default_factory=list)
    singles: list[int] = field(default_factory=list)  # elements that are stored one by one
    is_masked: bool = False  # only a run tells which elements are stored
    served: dict[Place, range] = field(default_factory=dict)  # with the shifts at which they are

    @property
    def buffer(self) -> Variable:
        return self.model.use.access.objects[0]

    @property
    def is_by_element(self) -> bool:
        """Its rows are aligned only as their numbers are."""
        return self.model.element.is_number and self.model.element.size == self.block

    @property
    def length(self) -> int:
        """In elements."""
        size = self.model.element.size
        ends = [(block + 1) * self.block for block in (*self.loaded, *self.stored)]
        return max([-(-max(ends) // size), *(single + 1 for single in self.singles)])

    @property
    def rows(self) -> list[Atom]:
        """The counters for whose every value there is one."""
        steps = steps_of(self.model.start).union(*(test.steps for test in self.tests))
        return sorted(steps, key=lambda atom: atom.start)

    def filled(self, known: set[int]) -> list[int]:
        """The blocks that have all their bytes among these."""
        counts = Counter(byte // self.block for byte in known)
        return sorted(block for block, count in counts.items() if count == self.block)

    def start_at_first_block(self) -> None:
        each = math.lcm(self.block, self.model.element.size) // self.block
        first = self.loaded[0] // each * each
        self.origin += first * self.block
        self.loaded, self.leading = (
            [b - first for b in some] for some in (self.loaded, self.leading)
        )

    def position(self, place: Place) -> Polynomial:
        found = divided(place.shift - of(self.origin), place.element.size)
        assert found is not None
        return found


def plan_windows(
    reader: LaneReader, accesses: Sequence[Access], is_staged: bool = False
) -> list[Window]:
    """For the uses that the reader has noted. `accesses` are all that the lanes can make.

    Where a group moves them together, a block pays even if it holds a single element.
    """
    by_buffer: defaultdict[Variable, list[Place]] = defaultdict(list)
    for use in reader.uses or ():
        if place := place_of(reader, use):
            by_buffer[use.access.objects[0]].append(place)
    planner, found = _WindowPlanner(reader, is_staged), list[Window]()
    for buffer, places in by_buffer.items():
        own = {access for access in accesses if buffer in access.objects}
        if not any(access.stores for access in own):
            windows = planner.to_read(places)
        else:
            is_whole = own == {place.use.access for place in places}
            windows = planner.to_write(places) if is_whole else []
        is_cast = any(place.use.address.is_cast for place in places)
        is_vast = not is_cast and reader.setting.argument_bytes.get(buffer.name, 0) > LIMIT
        fits = AtMost(bytes_of(buffer.name), number(LIMIT * (buffer.type.stride if is_vast else 1)))
        if windows and sum(map(_held, [*found, *windows])) <= _MOST_HELD:
            reader.numbers.ask([fits])
            found += windows
    return found


def _held(window: Window) -> int:
    rows = math.prod(len(atom.values or ()) for atom in window.rows)
    return rows * window.block * len({*window.loaded, *window.stored})


class _WindowPlanner:
    def __init__(self, reader: LaneReader, is_staged: bool):
        self._is_staged = is_staged
        self._numbers, self._setting = reader.numbers, reader.setting
        self._has_lanes = len(reader.lane.values or ()) > 1

    def to_read(self, places: list[Place]) -> list[Window]:
        found = []
        for near, origin, block, room in self._stretches(places, self._has_lanes):
            waiting = sorted(near, key=lambda place: len(place.use.way.tests))
            while waiting:
                window = Window(waiting[0], origin, block, room, waiting[0].use.way.tests)
                able = [p for p in waiting if {*window.tests} <= {*p.use.way.tests}]
                if self._load(window, able, near):
                    window.served = {p: hits for p in able if (hits := self._hits(window, p))}
                waiting = [p for p in waiting[1:] if p not in window.served]
                found += [window] if window.served else []
        for window in found:
            window.start_at_first_block()
            self._commit(window)
        return found

    def to_write(self, places: list[Place]) -> list[Window]:
        found = []
        for near, origin, block, room in self._stretches(places, has_halo=False):
            loads = [place for place in near if place.use.access.loads]
            shared = [{*place.use.way.tests} for place in loads]
            tests = [t for p in loads[:1] for t in p.use.way.tests if all(t in s for s in shared)]
            window = Window(near[0], origin, block, room, tuple(tests))
            is_fixed = window.rows == Window(near[0], origin, block, room).rows
            if not is_fixed or (loads and not self._load(window, loads, near, takes_all=True)):
                return []
            window.served = {place: self._hits(window, place) for place in near}
            if any(shift not in window.served[p] for p in near for _, shift in p.points):
                return []
            if not self._store(window, near):
                return []
            found.append(window)
            if sum(map(_held, found)) > _MOST_HELD:
                return []
        is_whole = sum(len(window.served) for window in found) == len(places)
        if not (is_whole and self._are_apart(found)):
            return []
        for window in found:
            self._commit(window)
        return found

    def _stretches(
        self, places: list[Place], has_halo: bool
    ) -> Iterator[tuple[list[Place], int, int, range]]:
        """Places that lie side by side, with the origin, the block and the room that suit them."""
        alike = defaultdict(list)
        for place in places:
            element = place.element
            kind = element.scalar or element.spelling.split()[-1], element.size
            alike[place.pointer, place.start, place.span, kind].append(place)
        for (pointer, start, span, (_, size)), left in alike.items():
            blocks = (b for b in (WIDEST_REQUEST, 8, _WORD) if span % b == 0)
            address = of(pointer) + start
            block = next((b for b in blocks if self._numbers.multiple(address, b) is not None), 0)
            unit, own = math.lcm(block or 1, size), range(span)
            room = range(-_HALO, span + _HALO) if has_halo else own
            while block and left:
                origins = {shift // unit * unit for place in left for _, shift in place.points}
                shares = dict.fromkeys(sorted(origins), 0.0)
                for place in left:
                    shifts = [shift + place.within.start for _, shift in place.points]
                    lowest = (min(shifts) - span) // unit * unit
                    for origin in origins.intersection(range(lowest, max(shifts) + 1, unit)):
                        shares[origin] += place.share(origin, own)
                origin = max(reversed(shares), key=shares.__getitem__)
                near = [place for place in left if place.share(origin, room) >= _LEAST_SHARE]
                if not near:
                    break
                yield near, origin, block, room
                left = [place for place in left if place not in near]

    def _valid(self, place: Place, is_sure: bool = False) -> list[tuple[Point, int]]:
        """The points at which its address is known; and, if asked, at which it is reached."""
        use, holds = place.use, self._numbers.holds
        needs = use.address.needs | use.way.needs if is_sure else use.address.needs
        if is_sure and not (use.way.is_sure and place.is_exact):
            return []
        return [one for one in place.points if all(holds(need, one[0]) for need in needs)]

    def _surely_touched(
        self, window: Window, places: Iterable[Place], tests: Iterable[Test]
    ) -> set[int]:
        """The bytes that are in every row, whenever the tests are passed."""
        rows, passed = window.rows, set(tests)
        touched: dict[tuple[int, ...], set[int]] = {tuple(p.values()): set() for p in points(rows)}
        for place in places:
            if passed.issuperset(place.use.way.tests):
                reached = self._valid(place, is_sure=True)
                needs = place.use.address.needs | place.use.way.needs
                self._numbers.rely_on(needs, (point for point, _ in reached))
                self._numbers.rely_on(pin for loop in place.use.loops for pin in loop.pins)
                for point, shift in reached:
                    if all(atom in point for atom in rows):
                        touched[tuple(point[a] for a in rows)].update(
                            place.touched(shift - window.origin)
                        )
        return set.intersection(*touched.values())

    def _load(
        self, window: Window, places: list[Place], near: list[Place], takes_all: bool = False
    ) -> bool:
        """Each block that saves an instruction, and is sure to lie in the buffer."""
        pieces: defaultdict[int, set[int]] = defaultdict(set)
        for place in places:
            for _, shift in self._valid(place):
                for byte in place.touched(shift - window.origin)[:: place.piece]:
                    if byte in window.room:
                        pieces[byte // window.block].add(byte)
        fewest = self._fewest(window)
        if not any(len(some) >= fewest for some in pieces.values()):
            return False
        wanted = sorted(block for block, some in pieces.items() if takes_all or len(some) >= fewest)
        touched = self._surely_touched(window, near, window.tests)
        ends = [b for b in {wanted[0]: 0, wanted[-1]: 0} if self._is_inside(window, b, touched)]
        is_whole = {*ends} == {wanted[0], wanted[-1]}
        inside = [b for b in wanted if is_whole or self._is_inside(window, b, touched)]
        if touched and not (takes_all or window.model.pointer.parts):
            # Whoever reads such a block is in the buffer, and then so is all of the block.
            below = (b for b in wanted if (b + 1) * window.block <= max(touched))
            window.leading = [block for block in below if block not in inside]
        window.loaded = sorted([*inside, *window.leading])
        return window.loaded == wanted if takes_all else bool(window.loaded)

    def _is_inside(self, window: Window, block: int, touched: set[int]) -> bool:
        first, last = block * window.block, (block + 1) * window.block - 1
        if touched and min(touched) <= first and last <= max(touched):
            return True
        numbers, model = self._numbers, window.model
        size, call = bytes_of(model.use.access.objects[0].name), self._setting.call
        whole = Divisible(size, number(window.block))
        if not touched.isdisjoint(range(first, last + 1)) and whole.holds(call):
            return numbers.ask([whole])
        known = [t for t in window.tests if t.fact and numbers.holds_always(t.needs)]
        facts = [test.fact for test in known if test.fact]
        start = of(model.pointer) + model.start + of(window.origin)
        low, high = (
            numbers.least(start + of(first), facts),
            numbers.least(-start - of(last + 1), facts),
        )
        if low is None or high is None or numbers.number(low[0]) < 0:
            return False
        fits = AtMost(numbers.formula(-high[0]), size)
        if not fits.holds(call):
            return False
        numbers.rely_on([low[0], *low[1], *high[1], *(n for test in known for n in test.needs)])
        numbers.fit(-high[0], size)
        return True

    def _hits(self, window: Window, place: Place) -> range:
        """The longest run of shifts at which the window surely holds what is meant."""
        valid = {id(point) for point, _ in self._valid(place)}
        loads = place.use.access.loads

        def is_held(shift: int) -> bool:
            ends = place.touched(shift - window.origin)
            blocks = range(ends.start // window.block, (ends.stop - 1) // window.block + 1)
            is_inside = ends.start in window.room and ends.stop - 1 in window.room
            return is_inside and not (loads and {*blocks} - {*window.loaded})

        is_good: dict[int, bool] = {}
        for point, shift in place.points:
            is_good[shift] = is_good.get(shift, True) and id(point) in valid and is_held(shift)
        runs = [[*run] for good, run in itertools.groupby(sorted(is_good), is_good.get) if good]
        best = max(runs, key=len, default=[])
        acts = has_effects(self._setting.unit, place.use.access.operand) and len(best) < len(
            is_good
        )
        changes = acts and any(n.changes_operand for n in place.use.access.node.walk())
        return range(best[0], best[-1] + 1) if best and not changes else range(0)

    def _store(self, window: Window, places: list[Place]) -> bool:
        stores, size = [p for p in places if p.use.access.stores], window.model.element.size
        if not stores:
            return True
        reached = {b for p in stores for _, s in p.points for b in p.touched(s - window.origin)}
        blocks, filled = sorted({byte // window.block for byte in reached}), window.filled(reached)
        is_sure = self._surely_touched(window, stores, ()) == reached
        are_elements = all(p.is_exact and not len(p.within) % size for p in stores)
        can_mask = are_elements and all(map(_stands_alone, stores)) and size < window.block
        # What a work-item has read is nobody else's to write, so it may be written back.
        is_held = not window.tests and {*blocks} <= {*window.loaded}
        window.stored = blocks
        is_full = filled == blocks and len(reached) == window.length * size
        window.is_masked = not is_sure and is_full and can_mask and window.length <= _MASK_BITS
        owned = window.filled(self._surely_touched(window, places, ())) if is_held else []
        if not (window.is_masked or {*blocks} <= {*owned} or (is_sure and filled == blocks)):
            window.stored = filled if is_sure and are_elements else []
            window.singles = sorted({b // size for b in reached if b // window.block not in filled})
        most = window.block // min(place.piece for place in stores)
        return bool(window.stored) and most >= self._fewest(window)

    def _fewest(self, window: Window) -> int:
        """Of the instructions that a block must take the place of."""
        return 1 if self._is_staged and window.is_by_element else 2

    def _are_apart(self, windows: list[Window]) -> bool:
        """No two windows of a written buffer, nor two rows of one, may overlap."""
        spans = []
        for window in windows:
            start = of(window.model.pointer) + window.model.start + of(window.origin)
            nbytes = window.length * window.model.element.size
            for point in points(window.rows):
                counted = (atom for atom in atoms(start) if atom.is_small)
                spans.append(
                    (start.substituted({a: at(of(a), point) for a in counted}), of(nbytes))
                )
        for (first, length), (second, other) in itertools.combinations(spans, 2):
            if steps_of(first, second):
                return False
            gaps = (second - first - length, first - second - other)
            gap = next((gap for gap in gaps if self._numbers.holds(gap, {})), None)
            if gap is None:
                return False
            self._numbers.rely_on([gap, of(LIMIT) - gap])
        return True

    def _commit(self, window: Window) -> None:
        numbers, model = self._numbers, window.model
        numbers.ask(numbers.multiple(of(model.pointer) + model.start, window.block))
        for place, hits in window.served.items():
            where = (point for point, shift in place.points if shift in hits)
            numbers.rely_on(place.use.address.needs, where)
            numbers.rely_on(pin for loop in place.use.loops for pin in loop.pins)


def _stands_alone(store: Place) -> bool:
    return store_of(store.use.access).is_statement
