"""Experiments that put the loads of several trips of a loop under way at once."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from clwhy.analysis.dependent_loads import load_chain
from clwhy.analysis.effects import accesses_in, body_of, with_callees
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment
from clwhy.rules.measured.families import tunable
from clwhy.rules.measured.shapes import largest_group
from clwhy.rules.measured.spreading import items_held, power_of_two
from clwhy.rules.measured.tiles import local_bytes
from clwhy.transforms.ahead.early_loads import EarlyLoads
from clwhy.transforms.ahead.load_ahead import LoadAhead, forms_for, plan_waves
from clwhy.transforms.ahead.searches import SearchLoop
from clwhy.transforms.ahead.share_search import ShareSearch
from clwhy.transforms.ahead.skip_blocks import SkipBlocks
from clwhy.transforms.ahead.skip_by_peaks import SkipByPeaks, threshold
from clwhy.transforms.base import Transform
from clwhy.transforms.ndrange.ids import as_global, distance
from clwhy.transforms.program.inline_getters import InlineGetters
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.setting import Setting, Site, global_id

_FORMS = {
    "tested": ".",
    "whole": ", with one test of its bound.",
    "peeled": ", in a loop of whole blocks.",
}
_WORDS = (16, 64)  # of registers for loaded values: in a full device, and in one with room
_MOST_NODES = 5000  # of a block's code
_MANY_BLOCKS = 4  # so that the last trips, which fill no block, matter little
_LONG_SEARCH = 64  # trips
_FEWEST_LANES, _MOST_LANES = 4, 32
_MOST_PEAK_BYTES = 20 << 10
_TEAMS_GROUP = 512
_ADJACENT_BYTES = 16


class _Route(NamedTuple):
    """The loop, after the steps that bring it and its loads into the kernel's body."""

    steps: tuple[Transform, ...]
    setting: Setting
    site: Site


def looking_ahead(evidence: Evidence, loop: Node, trips: float) -> Iterator[Attempt]:
    """For a loop that makes so many trips, in the mean."""
    routes = [*_routes(evidence, loop)]
    chain = load_chain(routes[0].setting.survey, loop)
    searches = (
        [] if chain and chain.link in ("address", "bisection") else [*filter(_is_search, routes)]
    )
    line = routes[0].site.line
    yield from _first_legal(_peaks(evidence, route, line, trips) for route in searches)
    yield from _first_legal(_teams(evidence, route, line, trips) for route in searches)
    blocks = _first_legal(_blocks(evidence, route, line, trips) for route in searches)
    yield from blocks
    # A CPU loads ahead by itself.
    if evidence.model.is_gpu and not any(isinstance(one, Experiment) for one in blocks):
        change = f"Issue the loads of the loop on line {line} ahead of their use."
        loads = (_loads(evidence, route, line, trips) for route in routes)
        yield from _first_legal(evidence.unless_refused(change, one) for one in loads)


def _routes(evidence: Evidence, loop: Node) -> Iterator[_Route]:
    setting, chain, steps = evidence.setting(), evidence.chain, list[Transform]()
    yield _Route((), setting, setting.site_of(loop))
    calls = setting.survey.callers(loop)
    before = [node for node in _loops(setting.body) if calls and node.start < calls[0].start]
    rank = len(before) + _loops(body_of(loop)).index(loop)
    inlinings: list[Transform] = [InlineHelper(setting.site_of(call)) for call in calls[:1]]
    has_getter = any(setting.unit.callee(n) and accesses_in(setting.survey, n) for n in loop.walk())
    with suppress(CannotRewriteError):
        for step in [*inlinings, *[InlineGetters()] * has_getter] if len(calls) < 2 else ():
            chain, steps = chain.then(step), [*steps, step]
            setting = Setting(chain.kernel)
            yield _Route(tuple(steps), setting, setting.site_of(_loops(setting.body)[rank]))


def _loops(code: Node) -> list[Node]:
    return [node for node in code.walk() if node.kind in LOOPS]


def _first_legal(ways: Iterable[Iterable[Attempt]]) -> list[Attempt]:
    refusals: list[Attempt] = []
    for attempts in map(list, ways):
        if any(isinstance(attempt, Experiment) for attempt in attempts):
            return attempts
        refusals = refusals or attempts
    return refusals


def _is_search(route: _Route) -> bool:
    with suppress(CannotRewriteError):
        return bool(SearchLoop(EarlyLoads(route.setting, route.site)))
    return False


def _depths(first: float, trips: float) -> list[int]:
    """The likeliest, with its neighbours. A block longer than the loop gains nothing."""
    most = 2 * power_of_two(math.ceil(trips) - 1)
    depth = power_of_two(int(min(first, most)))
    return [max(min(one, most), 2) for one in (depth, 2 * depth, depth // 2)]


def _blocks(evidence: Evidence, route: _Route, line: int, trips: float) -> Iterator[Attempt]:
    def make(depth: int) -> Iterator[Attempt]:
        change = f"Test {depth} trips of the loop on line {line} at once, while none ends it."
        yield evidence.attempt(change, *route.steps, SkipBlocks(route.site, depth))

    return tunable(make, depth=_depths(min(2 * math.sqrt(trips), 32), trips / 2))


def _peaks(evidence: Evidence, route: _Route, line: int, trips: float) -> Iterator[Attempt]:
    try:
        found = threshold(SearchLoop(EarlyLoads(route.setting, route.site)))
    except CannotRewriteError:
        return
    used = evidence.measured.resources.local_memory_bytes or 0
    room = min(local_bytes(evidence) - used, _MOST_PEAK_BYTES) // found.load.type.size
    first = min(power_of_two(int(2 * math.sqrt(trips))), 256)

    def make(blocks: int, lanes: int) -> Iterator[Attempt]:
        if trips >= _LONG_SEARCH and (blocks + 1) * lanes <= room:
            change = (
                f"Let each group find the extremes of {blocks} blocks of the search on line "
                f"{line}, {lanes} lanes to a block, and skip by them."
            )
            yield evidence.attempt(change, *route.steps, SkipByPeaks(route.site, blocks, lanes))

    # More lanes read a long block in fewer requests, and have more to join.
    likeliest = (8, 4, 16, 1) if trips > first * _LONG_SEARCH else (2, 4, 8, 1)
    lanes = likeliest if evidence.model.is_gpu else (1,)
    yield from tunable(make, blocks=(first, first // 2 or 1, 2 * first), lanes=lanes)


def _teams(evidence: Evidence, route: _Route, line: int, trips: float) -> Iterator[Attempt]:
    """Where the device has room for more work-items."""
    setting, largest = route.setting, largest_group(evidence)
    loop = setting.at(route.site, "for")
    room = 2 * items_held(evidence) // evidence.launch.items
    if not evidence.model.is_gpu or trips < _LONG_SEARCH or room < _FEWEST_LANES:
        return
    first = power_of_two(int(min(room, _MOST_LANES, trips // 8, largest // 8)))
    addresses = (as_global(setting.address(one)) for one in accesses_in(setting.survey, loop))
    gaps = [distance(setting, address.coefficient(global_id(0))) for address in addresses]
    side_by_side = max(gaps, default=0) <= _ADJACENT_BYTES
    wide = min(_TEAMS_GROUP, largest) // first
    widths = (wide, 2 * wide, wide // 2, 2) if side_by_side else (wide // 4, wide, 1)

    def make(lanes: int, width: int, depth: int) -> Iterator[Attempt]:
        if lanes * width <= largest:
            change = (
                f"Share the search on line {line} among {lanes} work-items, which test "
                f"{depth} trips at once, in groups of {width * lanes}."
            )
            yield evidence.attempt(
                change, *route.steps, ShareSearch(route.site, lanes, width, depth)
            )

    yield from tunable(
        make,
        lanes=(first, 2 * first, max(first // 2, 2)),
        width=(math.gcd(setting.sizes[0], max(width, 1)) for width in widths),
        depth=(8, 16, 4),
    )


def _loads(evidence: Evidence, route: _Route, line: int, trips: float) -> Iterator[Attempt]:
    setting = route.setting
    waves = plan_waves(EarlyLoads(setting, route.site))
    loads = (load for wave in waves for load in wave.loads)
    sizes = {setting.unit.spelling(load): load.type.size for load in loads}
    words = sum(-(-size // 4) for size in sizes.values())
    has_room = 4 * evidence.launch.items <= items_held(evidence)

    def make(depth: int, form: int) -> Iterator[Attempt]:
        change = f"Issue the loads of {depth} trips of the loop on line {line} ahead of their use"
        yield evidence.attempt(
            change + _FORMS[forms[form]], *route.steps, LoadAhead(route.site, depth, forms[form])
        )

    # Each trip of a block is compiled once more.
    code = [*with_callees(setting.survey, waves[0].trip.loop)]
    copies = _MOST_NODES / len(code) / (4 if any(node.kind in LOOPS for node in code[1:]) else 1)
    depths = _depths(max(min(_WORDS[has_room] / words, copies), 2), trips)
    # A compiler reorders a peeled block's loads to save registers, which only a full device needs.
    best = "tested" if trips < _MANY_BLOCKS * depths[0] else "whole" if has_room else "peeled"
    forms = sorted(forms_for(waves), key=lambda form: (form != best, form != "whole"))
    yield from tunable(make, depth=depths, form=range(len(forms)))
