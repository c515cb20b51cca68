"""Loads and stores move a few bytes each, where one request could move a vector."""

from collections.abc import Iterator

from msgspec.structs import replace

from clwhy.analysis.accesses import WIDEST_REQUEST, Access
from clwhy.analysis.adjacency import adjacent_runs, loop_stride
from clwhy.analysis.values.loops import loops_around
from clwhy.analysis.variation import MEMORY
from clwhy.frontend.tree import Node
from clwhy.records.counts import AccessCount
from clwhy.records.units import amount, plural
from clwhy.rules.measured.evidence import Attempt, Evidence, Suspect
from clwhy.rules.measured.savings import Runs, hottest, is_profiled, line_shares
from clwhy.rules.registry import Rule
from clwhy.rules.wording import other_lines

_WORD = 4  # bytes for each lane, with which a wave's request fills a line
_NOTABLE = 0.25  # of the time
_MOST = 0.6  # of the requests to global memory
_LANES = 4  # of the vector that the model assumes; wider ones add less
_SCALAR_CLOCKS = 1.5  # for each access; vectors would take a fraction of one
_WELL_FED = 0.55  # of the bandwidth
_MANY_ROUNDS = 4  # of work-items that the device holds


def suspect(evidence: Evidence) -> Suspect | None:
    if not is_profiled(evidence):
        return _adjacent(evidence)
    runs = Runs(evidence)
    across = _across_work_items if evidence.model.is_gpu else _one_at_a_time
    found = filter(None, (across(evidence, runs), _within_a_work_item(evidence, runs)))
    return min(found, key=lambda one: one.rank, default=None) or _adjacent(evidence)


def _adjacent(evidence: Evidence) -> Suspect | None:
    """Adjacent words fill a request, but vectors may save instructions. A fix must show it."""
    from clwhy.rules.measured.wide import adjacent_accesses, wider_items

    if not (adjacent := adjacent_accesses(evidence)):
        return None
    worst = max(adjacent, key=lambda access: access.count)
    message = (
        f"{worst.text} moves {plural(worst.bytes_each, 'byte')} for each work-item, where a "
        f"request could move {WIDEST_REQUEST}."
    )
    advice = "Give each work-item several adjacent elements, and move them as one aligned vector."
    return Suspect(
        RULE.id,
        worst.at,
        message,
        advice,
        needs_proof=True,
        experiments=lambda: wider_items(evidence),
    )


def _across_work_items(evidence: Evidence, runs: Runs) -> Suspect | None:
    """Neighbours take adjacent bytes or shorts, so that a wave's request is mostly empty."""
    from clwhy.rules.measured.spreading import items_held

    plain = [a for a in evidence.counts.accesses if a.space == "global" and a.direction != "atomic"]
    narrow = [
        access
        for access in plain
        if access.requests and access.bytes_each < _WORD
        if 0 < abs(access.stride_bytes or 0) <= _LANES * access.bytes_each
    ]
    if not narrow or sum(a.requests for a in narrow) < _MOST * sum(a.requests for a in plain):
        return None
    nodes = [access.node for access in evidence.accesses_of(narrow)]
    has_spare_items = evidence.launch.items >= _MANY_ROUNDS * items_held(evidence)
    starts = evidence.shares.group_starts * has_spare_items
    share = evidence.shares.of(nodes)
    if share + starts < 2 * _NOTABLE:
        return None
    named, unit = _hottest(evidence, nodes), runs.survey.unit
    worst, items = runs.survey.access_at[named[0]], evidence.launch.items
    made = sum(access.count for access in narrow)
    message = (
        f"{unit.spelling(worst.node)} moves {plural(worst.size, 'byte')} for each work-item, where "
        f"a request could move {WIDEST_REQUEST}. A work-item makes {made / items:.3g} such "
        f"accesses, which take {evidence.share_in_words(share)}"
        + (f", and starting {amount(items)} work-items {starts:.0%}." if starts >= 0.05 else ".")
        + other_lines(map(unit.location, named))
    )
    lanes, scalar = WIDEST_REQUEST // worst.size, worst.operand_type.scalar or "uchar"
    advice = (
        f"Give each work-item {_LANES} to {lanes} adjacent elements, and move them as one aligned "
        f"vector, such as {scalar}{_LANES}. Take neighbours from the same vector."
    )
    indexing = {
        node: 1 - 1 / _LANES
        for node, operation in runs.operations.items()
        if operation.type == "int" and MEMORY not in evidence.variation.of(node)
    }
    groups = evidence.work.groups // (_LANES if has_spare_items else 1)
    accesses = tuple(_widened(a) if a in narrow else a for a in evidence.counts.accesses)
    return Suspect(
        RULE.id,
        unit.location(worst.node),
        message,
        advice,
        runs.gain_without(indexing, accesses=accesses, groups=groups),
        needs_proof=_is_well_fed(evidence),
        experiments=lambda: _wider_items(evidence),
    )


def _is_well_fed(evidence: Evidence) -> bool:
    """Enough narrow requests at once can keep the memory busy too."""
    model, work = evidence.model, evidence.work
    streaming_s = model.parts(work).get("memory-bandwidth", 0)
    return streaming_s >= _WELL_FED * (evidence.time_s or model.seconds(work))


def _one_at_a_time(evidence: Evidence, runs: Runs) -> Suspect | None:
    """A CPU's runtime may join neighbours' bytes into vectors. The time shows whether it did.

    Cutting the accesses out would bound nothing: vectors speed up the rest as well.
    """
    unit = runs.survey.unit
    slow = {one.at for one in evidence.counts.operations if one.kind in ("math", "divide")}
    narrow = [
        access
        for access in runs.survey.accesses
        if access.space in ("global", "local") and not access.atomic and access.node in runs.counts
        if access.operand_type.is_number and access.operand_type.scalar_size < _WORD
        if access.size <= _WORD and unit.location(access.node) not in slow
        if any(0 < abs(one.stride_bytes or 0) <= _WORD for one in evidence.counts_of([access]))
    ]
    model, nodes = evidence.model, [access.node for access in narrow]
    if not (narrow and evidence.time_s and model.hertz and model.units):
        return None
    lines, made = line_shares(evidence), sum(runs.counts[node].count for node in nodes)
    share = sum(lines[at] for at in set(map(unit.location, nodes)))
    clocks = share * evidence.time_s * model.hertz * model.units / made
    if share < _NOTABLE or clocks < _SCALAR_CLOCKS or not evidence.shares.is_measured:
        return None
    named = _hottest(evidence, nodes)
    worst = runs.survey.access_at[named[0]]
    message = (
        f"{unit.spelling(worst.node)} moves {plural(worst.size, 'byte')} for each work-item, where "
        f"a CPU moves {WIDEST_REQUEST} or more at once. A work-item makes "
        f"{made / evidence.launch.items:.3g} such accesses. Their lines take "
        f"{evidence.share_in_words(share)}, or {clocks:.2g} clocks for each."
        f"{other_lines(map(unit.location, named))}"
    )
    advice = f"Give each work-item {WIDEST_REQUEST} or more adjacent bytes, and work on vectors."
    return Suspect(
        RULE.id,
        unit.location(worst.node),
        message,
        advice,
        experiments=lambda: _wider_items(evidence),
        is_evident=True,
        share=share,
    )


def _widened(access: AccessCount) -> AccessCount:
    """The channels of a pixel lie in the same sectors, so a vector of them takes no more."""
    sectors = max(access.sectors_per_request or 1, (access.ideal_sectors_per_request or 1) * _LANES)
    return replace(access, requests=access.requests / _LANES, sectors_per_request=sectors)


def _wider_items(evidence: Evidence) -> Iterator[Attempt]:
    from clwhy.rules.measured.spreading import vector_loads
    from clwhy.rules.measured.wide import wider_items

    yield from wider_items(evidence)
    yield from vector_loads(evidence)


def _within_a_work_item(evidence: Evidence, runs: Runs) -> Suspect | None:
    """One work-item takes adjacent scalars one by one."""
    setting = evidence.setting()
    moving = (run for run in adjacent_runs(setting) if not _holds_still(evidence, run[0]))
    merged = [run for run in moving if _is_own(evidence, run, len(run))]
    lanes = {access: len(run) for run in merged for access in run}
    for access in runs.survey.accesses:
        if access.space == "global" and loop_stride(setting, access) == access.size:
            trips = runs.trips(loops_around(access.node)[0])
            count = int(min(trips, WIDEST_REQUEST // access.size))
            # A long walk of words is a matter of coalescing.
            is_narrow = access.size < _WORD or count == trips
            if count > 1 and is_narrow and _is_own(evidence, [access], count):
                lanes.setdefault(access, count)
    share = evidence.shares.of(access.node for access in lanes)
    if share < _NOTABLE:
        return None
    named, unit = _hottest(evidence, [access.node for access in lanes]), runs.survey.unit
    worst = runs.survey.access_at[named[0]]
    verb = "stores" if worst.stores else "loads"
    message = (
        f"{unit.spelling(worst.node)} is one of {lanes[worst]} {verb} of "
        f"{plural(worst.size, 'byte')} that a work-item makes side by side in "
        f"{worst.objects[0].name}. Such accesses take {evidence.share_in_words(share)}."
        f"{other_lines(map(unit.location, named))}"
    )
    vector = f"{worst.operand_type.scalar or 'uchar'}{1 << (lanes[worst] - 1).bit_length()}"
    advice = f"Move them at once, through an aligned pointer to {vector}."
    # A compiler knows how local arrays are aligned, and may merge their loads by itself.
    saved = {a.node: 1 - 1 / min(n, _LANES) for a, n in lanes.items() if a.space == "global"}
    is_all = len(lanes) == sum(map(len, merged))
    return Suspect(
        RULE.id,
        unit.location(worst.node),
        message,
        advice,
        runs.gain_without(saved),
        experiments=lambda: _merging(evidence, runs, merged if is_all else []),
        share=share,
    )


def _holds_still(evidence: Evidence, access: Access) -> bool:
    """Then it is hoisted, or else its repetition is the cause."""
    steps = (evidence.variation.of(part) for part in access.node.children)
    return not frozenset().union(*steps).issuperset(loops_around(access.node)[:1])


def _is_own(evidence: Evidence, accesses: list[Access], count: int) -> bool:
    """No compiler merges them yet, and the next work-item's do not lie among them."""
    counts = evidence.counts_of(accesses)
    return bool(counts) and all(
        one.requests and not 0 < abs(one.stride_bytes or 0) < count * one.bytes_each
        for one in counts
    )


def _merging(evidence: Evidence, runs: Runs, merged: list[list[Access]]) -> Iterator[Attempt]:
    from clwhy.rules.measured.wide import wide_records, wide_rows
    from clwhy.transforms.ablations.merge_loads import MergeLoads

    yield from wide_rows(evidence)
    yield from wide_records(evidence)
    yield from _wider_items(evidence)
    ran = [run for run in merged if evidence.shares.of(a.node for a in run) >= _NOTABLE / 5]
    if ranks := tuple(tuple(map(runs.survey.accesses.index, run)) for run in ran):
        yield evidence.attempt("Load them as vectors.", MergeLoads(ranks), decisive=True)


def _hottest(evidence: Evidence, nodes: list[Node]) -> list[Node]:
    return hottest(((node, evidence.shares.of([node])) for node in nodes), evidence)


RULE = Rule(
    id="narrow-access",
    title="Accesses are too narrow to fill the memory system",
    order=145,
    trial_order=105,
    measured=suspect,
)
