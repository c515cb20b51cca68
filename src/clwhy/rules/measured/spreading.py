"""Experiments that give each work-item less to do, or more. Several causes try them."""

import math
import statistics
from collections.abc import Iterator

from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.loops import CountedLoop
from clwhy.frontend.tree import LOOPS, Node
from clwhy.records.counts import AccessCount, OperationCount
from clwhy.rules.measured.evidence import Attempt, Evidence
from clwhy.rules.measured.plainer import or_plainer
from clwhy.rules.measured.shapes import largest_group, remapping, usual_group
from clwhy.transforms.base import Applied
from clwhy.transforms.loops.grow_launch import GrowLaunch
from clwhy.transforms.loops.parallel_loops import parallel_loops
from clwhy.transforms.loops.share_loops import ShareLoops
from clwhy.transforms.loops.spread_loop import SpreadLoop, runs_along_memory
from clwhy.transforms.loops.team_plan import plan_team
from clwhy.transforms.ndrange.vectorise import Vectorise

_MOST_ITEMS = 1 << 26
_GROUPS_PER_UNIT = 8  # where the catalogue does not say what a unit holds
_TURNS = 4  # iterations left to a work-item, so that starting it pays
_VECTOR_BYTES = 16


def waves_held(evidence: Evidence) -> int | None:
    model, units = evidence.target.architecture, evidence.model.units
    if not (evidence.model.is_gpu and units and model and model.max_waves_per_simd):
        return None
    return units * (model.simds_per_unit or 1) * model.max_waves_per_simd


def items_held(evidence: Evidence) -> int:
    held, units = waves_held(evidence), evidence.model.units or 1
    return held * evidence.wave_size if held else units * _GROUPS_PER_UNIT * usual_group(evidence)


@or_plainer
def spread_loops(evidence: Evidence, only_along_memory: bool = False) -> Iterator[Attempt]:
    """One loop of a nest at a time: a later round can spread another."""
    attempts = _spread_loops(evidence, only_along_memory)
    return evidence.unless_refused("Spread a loop over work-items.", attempts)


def _spread_loops(evidence: Evidence, only_along_memory: bool) -> Iterator[Attempt]:
    setting = evidence.setting()
    if not any(node.kind in LOOPS for node in setting.nodes):
        return
    nest = parallel_loops(setting)
    along = [loop for loop in nest if runs_along_memory(setting, loop)]
    longest = max(nest, key=lambda loop: _trips(evidence, setting, loop))
    chosen = along[-1:]
    if not only_along_memory and longest not in chosen:
        chosen.append(longest)
    for loop in chosen:
        site, leading = setting.site_of(loop.node), loop in along
        for lanes in _lane_counts(evidence, _trips(evidence, setting, loop), leading):
            grown = GrowLaunch(site, lanes * setting.sizes[0])
            if isinstance(grown.apply(evidence.chain.kernel), Applied):
                yield from remapping(evidence, "Launch more work-items", grown)
            else:
                change = f"Spread the loop on line {site.line} over work-items"
                yield from remapping(evidence, change, SpreadLoop(site, lanes, leading))


def _lane_counts(evidence: Evidence, trips: int, leading: bool) -> list[int]:
    """A few iterations for each work-item; only one; or as many as still fill the device."""
    items = evidence.launch.items
    filling = -(-items_held(evidence) // items)
    counts = [max(trips // _TURNS, filling), trips] if evidence.model.is_gpu else [trips, filling]
    fewest = evidence.wave_size if leading else 1
    most = max(min(trips, _MOST_ITEMS // items), fewest)
    fitting = (min(max(count, fewest), most, trips) for count in counts)
    return [count for count in dict.fromkeys(fitting) if count > 1]


@or_plainer
def shared_sums(evidence: Evidence, only_along_memory: bool = False) -> Iterator[Attempt]:
    """Barriers cost a CPU more than it could gain."""
    attempts = _shared_sums(evidence, only_along_memory) if evidence.model.is_gpu else ()
    return evidence.unless_refused("Share a loop among a group's work-items.", attempts)


def _shared_sums(evidence: Evidence, only_along_memory: bool) -> Iterator[Attempt]:
    setting = evidence.setting()
    if not any(node.kind in LOOPS for node in setting.nodes):
        return
    plan = plan_team(setting)
    loop = plan.loops[0].loop
    trips, wave = _trips(evidence, setting, loop), evidence.wave_size
    which = "loops from" if len(plan.loops) > 1 else "loop on"
    change = f"Share the {which} line {setting.site_of(loop.node).line} among a group's work-items"
    largest, filling = largest_group(evidence), items_held(evidence) // evidence.launch.items
    if runs_along_memory(setting, loop):
        most = power_of_two(min(largest, trips))
        wanted = (max(min(trips // 16, usual_group(evidence)), filling, wave), wave)
        for lanes in dict.fromkeys(min(power_of_two(count), most) for count in wanted):
            if lanes > 1:
                yield from remapping(evidence, change, ShareLoops(lanes))
    elif not only_along_memory:
        for width in dict.fromkeys(math.gcd(setting.sizes[0], w) for w in (wave, wave // 4 or 1)):
            lanes = power_of_two(min(largest // width, max(filling, 2), trips // _TURNS))
            if lanes > 1:
                yield from remapping(evidence, change, ShareLoops(lanes, width))


@or_plainer
def vector_loads(evidence: Evidence, width: int | None = None) -> Iterator[Attempt]:
    """By default, as many lanes as make the widest load."""
    sizes = [access.bytes_each for access in evidence.counts.accesses if access.space == "global"]
    lanes = width or min(_VECTOR_BYTES // max(sizes, default=_VECTOR_BYTES), 16)
    if lanes in (2, 4, 8, 16):
        change = f"Give each work-item a vector of {lanes} elements"
        yield from remapping(evidence, change, Vectorise(lanes))


def mean_trips(evidence: Evidence, facts: Facts, loop: Node) -> int:
    """Going by what its body does least often."""
    lines = {facts.unit.location(node) for node in loop.children[-1].walk() if node.type.size}
    done: list[AccessCount | OperationCount] = [
        *evidence.counts.accesses,
        *evidence.counts.operations,
    ]
    counts = [one.count for one in done if one.at in lines and one.at != facts.unit.location(loop)]
    on_one_line = [one.count for one in done if one.at in lines]
    total = min(counts) if counts else statistics.median_low(on_one_line or [0])
    return -(-total // evidence.launch.items)


def _trips(evidence: Evidence, facts: Facts, loop: CountedLoop) -> int:
    most = facts.most_trips(loop)
    return int(most) if math.isfinite(most) else mean_trips(evidence, facts, loop.node)


def power_of_two(most: int) -> int:
    return 1 << max(most.bit_length() - 1, 0)
