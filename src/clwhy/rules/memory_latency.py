"""Each load of a loop waits for the one before, and too little else runs meanwhile."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from clwhy.analysis.dependent_loads import Link, LoadChain, load_chain
from clwhy.analysis.effects import synchronises, with_callees
from clwhy.analysis.lookahead import loads_of
from clwhy.analysis.paths import enclosing
from clwhy.analysis.pointers import address_operand, root_lvalue
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.tree import LOOPS, Node
from clwhy.records.units import seconds
from clwhy.rules.measured.activity import Activity, instructions
from clwhy.rules.measured.evidence import Attempt, Evidence, Suspect
from clwhy.rules.measured.looking_ahead import looking_ahead
from clwhy.rules.measured.spreading import items_held
from clwhy.rules.registry import Rule
from clwhy.rules.wording import other_lines
from clwhy.transforms.memory.add_restrict import AddRestrict

_NOTABLE, _COSTLY = 0.05, 0.25  # of the time: for one loop, and for all
_LONG = 6  # loads, one after the other
_IN_FLIGHT = 4  # loads of one trip; with so many, the loop already reads ahead
_RARE = 0.05  # loads of one trip; with so few, the trips wait for something else
_AHEAD = 8  # loads that a remedy has in flight
_FEWEST_TRIPS, _MOST_LOOPS = 3, 2  # to try one on
_LEAST_HEADROOM = 1.5
_NEAR_BYTES = 128 << 10  # so much may stay in a unit's own cache
_NEAR_INSTRUCTIONS, _FAR_INSTRUCTIONS = 25, 150  # they take about as long as a hit, or a miss
_FAR = ("memory-latency", "cache-latency")
_CPU_MISS_S = 15e-9  # a trip that takes less finds its data in a core's own caches
_CPU_INSTRUCTION_S = 1e-9  # at the slowest

_DECIDES: dict[Link, str] = {
    "address": "gives the address of the next load",
    "bisection": "picks the half in which the next load falls",
    "exit": "decides whether the loop goes on",
    "store": "cannot start before the last trip's store, which might overlap it",
    "recurrence": "is needed at once by a value that each trip takes from the last",
}
_ADVICE: dict[Link, str] = {
    "address": "Follow several chains at once in each work-item, or shorten them: wider nodes, "
    "or nodes stored in the order in which they are visited.",
    "bisection": "Take fewer steps to memory: start from a table of buckets, keep the top levels "
    "in local memory, or interleave several searches in each work-item.",
    "exit": "Load 8 or 16 elements ahead, then test them. If they are sorted, use a binary search.",
    "store": "Mark the buffers restrict, keep the state in registers, and load 8 or 16 elements "
    "ahead.",
    "recurrence": "Load 8 or 16 elements into registers first, then take their steps in order.",
}
_ONE_CHAIN_EACH = (
    "Give each chain to one work-item or one wave, so that many more are in flight, and keep its "
    "position in a register or in local memory."
)


class _Stall(NamedTuple):
    chain: LoadChain
    share: float


def suspect(evidence: Evidence) -> Suspect | None:
    if (activity := evidence.activity) is None:
        return None
    found = (
        stall for stall in _stalls(evidence, activity) if _is_exposed(evidence, activity, stall)
    )
    exposed = sorted(found, key=lambda stall: -stall.share)
    code = tuple(stall.chain.loop for stall in exposed)
    if not exposed or (share := evidence.shares.of(code)) < _COSTLY:
        return _may_wait(evidence, activity)
    chain, unit = exposed[0].chain, activity.survey.unit
    count, places = activity.counts[activity.loops[chain.loop]], [*map(unit.location, code)]
    message = (
        f"In this loop, `{unit.spelling(chain.loads[0].node)}` {_DECIDES[chain.link]}, so each "
        f"trip waits for memory: up to {count.most_trips * _depth(chain):,} times in a row."
        f"{_cover(evidence, activity, exposed[0])} That takes {evidence.share_in_words(share)}."
    )
    return Suspect(
        RULE.id,
        places[0],
        message + other_lines(places),
        _ONE_CHAIN_EACH if _is_shared(activity, chain) else _ADVICE[chain.link],
        activity.gain(share, min(_headroom(evidence, activity, chain) or _AHEAD, _AHEAD)),
        experiments=lambda: _experiments(evidence, activity, chain),
        code=code,
        share=share,
        symptoms=("barrier-bound",) if share > 0.5 else (),
    )


def _may_wait(evidence: Evidence, activity: Activity) -> Suspect | None:
    """A compiler overlaps few trips' loads, and only a timing tells whether more would pay."""
    if not (loops := _loading_loops(evidence, activity)):
        return None
    share, unit = evidence.shares.of(loops[:1]), activity.survey.unit
    message = (
        f"This loop makes about {_trips(activity, loops[0]):,.0f} trips, and each waits for its "
        f"loads from memory. It takes {evidence.share_in_words(share)}."
    )
    return Suspect(
        RULE.id,
        unit.location(loops[0]),
        message,
        "Issue the loads of several trips before the first of them is used.",
        needs_proof=True,
        experiments=lambda: _experiments(evidence, activity, None),
        share=share,
    )


def _loading_loops(evidence: Evidence, activity: Activity) -> list[Node]:
    """The hottest of those that load from buffers themselves, and are not unrolled whole."""
    survey = activity.survey
    loads = (a for a in survey.accesses if a.loads and not a.atomic and a.space == "global")
    nearest = (
        next((outer for outer in enclosing(survey, load.node) if outer.kind in LOOPS), None)
        for load in loads
    )
    found = {*nearest, *(loop for loop in activity.loops if _loads_by_helper(survey, loop))}
    shares = {
        loop: evidence.shares.of([loop])
        for loop in activity.loops
        if loop in found and _trips(activity, loop) >= _FEWEST_TRIPS
        if not survey.unit.expanded.text[: loop.start].rstrip().endswith("#pragma unroll")
        if _may_stall(evidence, activity, loop)
    }
    hot = [loop for loop, share in shares.items() if share >= 2 * _NOTABLE]
    return sorted(hot, key=lambda loop: -shares[loop])[:_MOST_LOOPS]


def _may_stall(evidence: Evidence, activity: Activity, loop: Node) -> bool:
    """Not where a full device has plenty to compute for each load."""
    if not evidence.model.is_gpu:
        chain = load_chain(activity.survey, loop)
        return chain is not None and chain.link == "exit"
    inside = activity.inside([loop]).items()
    work = sum(one.count * instructions(region) for region, one in inside)
    loads = sum(one.count for r, one in inside for a in r.accesses if a.space == "global")
    has_room = 4 * evidence.launch.items <= items_held(evidence)
    return work <= loads * (_FAR_INSTRUCTIONS if has_room else _NEAR_INSTRUCTIONS)


def _loads_by_helper(survey: Survey, loop: Node) -> bool:
    calls = (node for node in loop.walk() if node.kind == "call")
    return any(loads_of(survey, call) and loops_around(call)[:1] == [loop] for call in calls)


def _trips(activity: Activity, loop: Node) -> float:
    return activity.counts[activity.loops[loop]].count / activity.entries(loop).count


def _stalls(evidence: Evidence, activity: Activity) -> Iterator[_Stall]:
    """The innermost loops with a chain of loads that hold some of the time."""
    inner = set[object]()
    for loop in sorted(activity.loops, key=lambda one: -len(activity.path(activity.loops[one]))):
        share = evidence.shares.of([loop])
        chain = load_chain(activity.survey, loop) if share >= _NOTABLE else None
        if chain and not inner.issuperset(chain.loads):
            inner.update(chain.loads)
            yield _Stall(chain, share)


def _is_exposed(evidence: Evidence, activity: Activity, stall: _Stall) -> bool:
    chain = stall.chain
    count = activity.counts[activity.loops[chain.loop]]
    depth = _depth(chain)
    if (
        count.trips_per_group * depth < _LONG
        or not _RARE < _in_flight(activity, chain) < _IN_FLIGHT
    ):
        return False
    if chain.link == "store" and synchronises(activity.survey, chain.loop):
        return False  # no load passes a barrier, whatever the buffers are marked as
    inside = activity.inside([chain.loop]).items()
    each = sum(one.count * instructions(region) for region, one in inside) / count.count
    is_predictable = chain.link in ("exit", "store", "recurrence")
    if evidence.model.is_gpu:
        names = {buffer.name for load in chain.loads for buffer in load.objects}
        read = sum(one.read_bytes for one in evidence.counts.footprints if one.name in names)
        if each > depth * (_FAR_INSTRUCTIONS if read > _NEAR_BYTES else _NEAR_INSTRUCTIONS):
            return False
        is_full = 2 * evidence.launch.items > items_held(evidence)
        if is_full and (chain.link in ("store", "recurrence") or read <= _NEAR_BYTES):
            return False
        if chain.link == "recurrence" and not _waits_for_loads(evidence, activity, stall):
            return False
        return (_headroom(evidence, activity, chain) or _LEAST_HEADROOM) >= _LEAST_HEADROOM
    # A CPU guesses that the loop goes on and that nothing overlaps, and loads ahead by itself.
    if is_predictable or not evidence.shares.is_measured:
        return False
    return _cpu_trip_s(evidence, activity, stall) >= max(_CPU_MISS_S, each * _CPU_INSTRUCTION_S)


def _headroom(evidence: Evidence, activity: Activity, chain: LoadChain) -> float | None:
    """A chase scatters by nature, and so keeps busy the few units that a small launch reaches."""
    if activity.headroom is None or chain.link not in ("address", "bisection"):
        return activity.headroom
    return activity.headroom * max((evidence.model.units or 1) / evidence.launch.groups, 1)


def _waits_for_loads(evidence: Evidence, activity: Activity, stall: _Stall) -> bool:
    """By the model, which knows how far a compiler unrolls. A short loop is unrolled whole."""
    loop = stall.chain.loop
    inside = set(with_callees(activity.survey, loop))
    waits = (c.share for c in evidence.shares.charges if c.node in inside and c.part in _FAR)
    return _trips(activity, loop) > 2 * _AHEAD and sum(waits) >= stall.share / 2


def _depth(chain: LoadChain) -> int:
    """The loads of one trip that wait for each other, taken as one for each buffer."""
    buffers = {buffer for load in chain.loads for buffer in load.objects}
    return len(buffers) if chain.link == "address" else 1


def _in_flight(activity: Activity, chain: LoadChain) -> float:
    """The most elements of one buffer that a trip loads. An element's fields come together."""
    trips = activity.counts[activity.loops[chain.loop]].count
    elements: defaultdict[object, dict[str, float]] = defaultdict(dict)
    for region, count in activity.inside([chain.loop]).items():
        for load in set(region.traffic).intersection(chain.loads):
            element = root_lvalue(load.node)
            if element.kind == "member":
                element = address_operand(element) or element
            text = activity.survey.unit.text[element.start : element.end]
            elements[tuple(load.objects)][text] = count.count / trips
    return max((sum(each.values()) for each in elements.values()), default=0)


def _is_shared(activity: Activity, chain: LoadChain) -> bool:
    """A whole group follows one chain, and meets at barriers on the way."""
    return chain.link == "address" and synchronises(activity.survey, chain.loop)


def _cpu_trip_s(evidence: Evidence, activity: Activity, stall: _Stall) -> float:
    cores = min(evidence.model.units or 1, evidence.launch.groups)
    trips = activity.counts[activity.loops[stall.chain.loop]].count
    return (evidence.time_s or 0) * stall.share * cores / trips


def _cover(evidence: Evidence, activity: Activity, stall: _Stall) -> str:
    """Why other work does not hide the wait."""
    if not evidence.model.is_gpu:
        return f" A trip takes {seconds(_cpu_trip_s(evidence, activity, stall))} of a core."
    items, held = evidence.launch.items, items_held(evidence)
    headroom = _headroom(evidence, activity, stall.chain)
    reasons = []
    if _is_shared(activity, stall.chain):
        reasons.append(f"all {evidence.launch.group_items} work-items of a group wait together")
    elif headroom and 2 * items <= held:
        reasons.append(f"{items:,} work-items run where the device holds {held:,}")
    if headroom:
        reasons.append(f"by the model no part of the device is over {1 / headroom:.0%} busy")
    return f" Too little runs meanwhile: {', and '.join(reasons)}." if reasons else ""


def _experiments(
    evidence: Evidence, activity: Activity, chain: LoadChain | None
) -> Iterator[Attempt]:
    for loop in dict.fromkeys(
        [*([chain.loop] if chain else []), *_loading_loops(evidence, activity)]
    ):
        yield from looking_ahead(evidence, loop, _trips(activity, loop))
    if chain and chain.link == "store":
        yield evidence.attempt("Mark the buffers restrict.", AddRestrict())


RULE = Rule(
    id="memory-latency",
    title="Each load waits for the one before",
    order=195,
    measured=suspect,
)
