"""One or a few work-items work, while the rest wait or are done."""

from collections.abc import Iterator
from dataclasses import dataclass

from clwhy.analysis.effects import (
    accesses_in,
    set_variables,
    synchronises,
    used_variables,
)
from clwhy.analysis.jumps import exits
from clwhy.analysis.reductions import recurrences, reductions
from clwhy.analysis.survey import Region
from clwhy.analysis.taint import LANE
from clwhy.frontend.tree import Node
from clwhy.records.units import plural
from clwhy.rules.measured.activity import Activity, code_of, instructions, tests_of
from clwhy.rules.measured.collectives import shared_sections
from clwhy.rules.measured.evidence import Attempt, Evidence, Suspect
from clwhy.rules.measured.spreading import waves_held
from clwhy.rules.registry import Rule
from clwhy.rules.wording import other_lines

_FEW = 4  # times as many could work
_LONG = 48  # instructions of one work-item
_FEWEST_TRIPS = 64  # of a straggler
_NOTABLE, _COSTLY = 0.05, 0.2  # of the time: for one section, and for all
_SYMPTOMS = (
    *("dependent-chain", "divergence", "idle-work-items", "memory-latency"),
    *("repeated-access", "tail-effect"),
)
_EVEN_OUT = (
    "Split the longest pieces of work: give each of them a whole group, or deal out equal runs of "
    "trips rather than whole pieces."
)


@dataclass(frozen=True)
class _Section:
    region: Region
    ways: float  # how many times quicker it would be if its work were dealt out evenly
    share: float
    is_straggling: bool  # many run it, but a few for far longer


def suspect(evidence: Evidence) -> Suspect | None:
    if (activity := evidence.activity) is None:
        return None
    sections = sorted(_sections(evidence, activity), key=lambda section: -section.share)
    code = tuple(node for section in sections for node in code_of(section.region))
    if not sections or (share := evidence.shares.of(code)) < 2 * _NOTABLE:
        return None
    worst, unit = sections[0], activity.survey.unit
    loop = _main_loop(activity, worst.region)
    places = [unit.location(_place(activity, section.region)) for section in sections]
    if worst.is_straggling:
        seen, advice = _stragglers(evidence, activity, worst.region), _EVEN_OUT
    else:
        seen, advice = _workers(evidence, activity, worst.region), _advice(evidence, worst, loop)
    return Suspect(
        RULE.id,
        places[0],
        f"{seen} That takes {evidence.share_in_words(share)}.{other_lines(places)}",
        advice,
        activity.gain(share, _attainable(evidence, activity, worst.region, worst.ways)),
        needs_proof=share < _COSTLY,
        experiments=lambda: _experiments(evidence, activity, sections),
        # On a CPU, only the idle cores can be won.
        code=code if evidence.model.is_gpu and share >= _COSTLY else (),
        share=share,
        symptoms=_SYMPTOMS if share > 0.5 else (),
    )


def _sections(evidence: Evidence, activity: Activity) -> Iterator[_Section]:
    """The outermost ones."""
    found = set[Region]()
    for region in activity.counts:
        if region.cause is None or found.intersection(activity.path(region)):
            continue
        ways = _idle_ways(evidence, activity, region)
        is_straggling = ways <= 1
        if is_straggling and activity.loops.get(region.cause) is region:
            ways = _uneven_ways(evidence, activity, region)
        if ways <= 1:
            continue
        inner = activity.inside(code_of(region)).items()
        length = sum(count.trips_per_group * instructions(one) for one, count in inner)
        if length < _LONG and not is_straggling:
            continue
        if (share := evidence.shares.of(code_of(region))) >= _NOTABLE:
            found.add(region)
            yield _Section(region, ways, share, is_straggling)


def _idle_ways(evidence: Evidence, activity: Activity, region: Region) -> float:
    """A CPU runs a group's work-items in turn anyway, so there only idle cores count."""
    launch, count, units = evidence.launch, activity.counts[region], evidence.model.units or 1
    groups, ways = max(round(count.group_fraction * launch.groups), 1), 1.0
    if _FEW * groups <= launch.groups and 2 * groups <= units:
        ways = min(units, launch.groups) / groups
    if not evidence.model.is_gpu or _FEW * count.items_per_group > launch.group_items:
        return ways
    if ways > 1:
        return ways * launch.group_items / count.items_per_group
    # A few lanes of every wave, or those that their data picks, are a case of divergence, unless
    # they act for their group.
    accesses = (a for one in activity.inside(code_of(region)) for a in one.accesses)
    is_for_group = bool(evidence.counts.barriers) and any(a.space == "local" for a in accesses)
    waves = count.items_per_group * count.issues / count.count
    if waves > 1.5 and _FEW * waves > evidence.work.waves_per_group and not is_for_group:
        return 1
    is_chosen = any(_picks_by_id(activity, test) for test in tests_of(activity.gate(region)))
    if not (is_chosen or (is_for_group and count.items_per_group == 1)):
        return 1
    ways = launch.group_items / count.items_per_group
    return ways if _attainable(evidence, activity, region, ways) >= 2 else 1


def _attainable(evidence: Evidence, activity: Activity, region: Region, ways: float) -> float:
    """With full waves, the busiest part of the device sets the limit."""
    count, headroom = activity.counts[region], activity.headroom
    if headroom is None:
        return ways
    return min(ways, max(headroom, 1) * evidence.wave_size * count.issues / count.count)


def _picks_by_id(activity: Activity, test: Node) -> bool:
    if test.bare.op in ("&&", "||"):
        return any(_picks_by_id(activity, part) for part in test.bare.children)
    return activity.taint.of(test) == {LANE}


def _uneven_ways(evidence: Evidence, activity: Activity, body: Region) -> float:
    """The longest work-item's trips, over those of a wave or a core if all had the same."""
    count, held = activity.counts[body], waves_held(evidence)
    if count.most_trips < max(_FEWEST_TRIPS, 2 * _FEW * count.count / evidence.launch.items):
        return 1
    if not evidence.model.is_gpu:
        ways = count.most_trips / (count.count / (evidence.model.units or 1))
        return ways if ways >= 1.5 else 1
    ways = count.most_trips / max(count.issues / min(held or 1, evidence.work.waves), 1)
    return ways if min(ways, activity.headroom or ways) >= _FEW else 1


def _main_loop(activity: Activity, region: Region) -> Node | None:
    """The outermost of those around its busiest code."""
    inner = activity.inside(code_of(region))
    busiest = max(inner, key=lambda one: inner[one].count * instructions(one))
    around = set(activity.path(busiest)).intersection(inner)
    loops = [loop for loop, body in activity.loops.items() if body in around]
    return min(loops, key=lambda loop: len(activity.path(activity.loops[loop])), default=None)


def _place(activity: Activity, region: Region) -> Node:
    return _main_loop(activity, region) or region.cause or region.head


def _workers(evidence: Evidence, activity: Activity, region: Region) -> str:
    launch, count, unit = evidence.launch, activity.counts[region], activity.survey.unit
    items = max(round(count.items_per_group), 1)
    groups = max(round(count.group_fraction * launch.groups), 1)
    if _FEW * groups <= launch.groups or launch.groups == 1:
        items *= groups
        who = f"{items:,} of the launch's {launch.items:,} work-items"
    else:
        who = f"{items:,} of a group's {launch.group_items:,} work-items"
    loop, gate = _main_loop(activity, region), activity.gate(region)
    what = "this code"
    if loop:
        trips = max(one.trips_per_group for one in activity.inside([loop]).values())
        what = f"this loop, for {trips:,.0f} trips"
    test = next(tests_of(gate), gate.head)
    later = (n for n in unit.nodes_of(unit.function_of(test)) if n.start > gate.head.end)
    waits = any(node.kind == "call" and synchronises(activity.survey, node) for node in later)
    rest = "wait at a barrier" if waits and _FEW * groups > launch.groups else "wait or are done"
    return (
        f"The test `{unit.spelling(test)}` on line {unit.location(test).line} leaves {who} to run "
        f"{what}, while the others {rest}."
    )


def _stragglers(evidence: Evidence, activity: Activity, body: Region) -> str:
    count = activity.counts[body]
    return (
        f"The busiest work-item makes {plural(count.most_trips, 'trip')} of this loop, where the "
        f"mean is {count.count / evidence.launch.items:,.1f}. The rest of the device is done long "
        "before it."
    )


def _advice(evidence: Evidence, section: _Section, loop: Node | None) -> str:
    assert evidence.activity
    count = evidence.activity.counts[section.region]
    is_launch_wide = _FEW * count.group_fraction <= 1
    whom = "the groups of a kernel of its own" if is_launch_wide else "the group's work-items"
    if loop is None:
        return f"Share this work among {whom}, or compute it once beforehand."
    if exits(loop):
        return f"Share the search among {whom}: each tests a part, and the first hit counts."
    accesses = [a for a in accesses_in(evidence.activity.survey, loop) if a.space != "private"]
    moving = [a for a in accesses if a.stores and used_variables(a.node) & set_variables(loop)]
    stored = {buffer for access in moving for buffer in access.objects}
    rereads = any(stored.intersection(a.objects) for a in accesses if a.loads and not a.stores)
    if not (rereads or recurrences(loop)):
        if moving and not reductions(loop):
            return f"Share the loop among {whom}: each starts at its id, and steps by their number."
        return f"Share the loop among {whom}: each reduces a part, and a tree combines the parts."
    return (
        f"Share the loop among {whom}. A running sum becomes a parallel scan: each sums a chunk, "
        "the totals are scanned, and each adds its offset. Steps that cannot be regrouped need "
        "one whole problem for each work-item."
    )


def _experiments(
    evidence: Evidence, activity: Activity, sections: list[_Section]
) -> Iterator[Attempt]:
    from clwhy.transforms.ablations.shorten_loops import ShortenLoops

    if not all(section.is_straggling for section in sections):
        yield from shared_sections(evidence)
    setting, limits = evidence.setting(), {}
    for section in sections:
        loop = section.region.cause if section.is_straggling else None
        if not (loop := loop or _main_loop(activity, section.region)):
            return
        each = activity.counts[activity.loops[loop]].most_trips / activity.entries(loop).most_trips
        trips = each / section.ways
        if trips < 1:  # even one would be more than its share
            return
        limits[setting.site_of(loop)] = round(trips)
    change = "Stop the loop after the trips that an even share would take."
    yield evidence.attempt(change, ShortenLoops(tuple(limits.items())))


RULE = Rule(
    id="serial-section",
    title="One or a few work-items work while the rest wait or are done",
    order=90,
    measured=suspect,
)
