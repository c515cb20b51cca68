"""Which accesses ask for the same bytes again, by a launch's counts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from clwhy.analysis.reuse import (
    shared_operands,
    window_loads,
)
from clwhy.analysis.variation import MEMORY
from clwhy.frontend.tree import Node
from clwhy.records.counts import AccessCount
from clwhy.records.units import size
from clwhy.rules.measured.evidence import Evidence
from clwhy.rules.measured.savings import Runs, enclosing_loops

if TYPE_CHECKING:
    from clwhy.transforms.setting import Setting


_WIDELY_SHARED = 16
BLOCK = 4  # with 4x4 results in a work-item, each load serves four
LOADS_PER_OPERATION = 0.6  # below this, results are blocked already
_LONG_STREAM = 16 << 10  # bytes for each work-item; a short table of weights is no fault
_MILD_CONFLICT = 2  # times the passes; curing so few leaves most of what blocks would gain
_LOCALLY_SHARED = 8  # times that each stored byte is loaded


def asked_and_distinct(evidence: Evidence, access: AccessCount) -> tuple[int, int]:
    """What is asked of its buffer in its direction, and how much of that is distinct."""
    alike = [
        other
        for other in evidence.counts.accesses
        if (other.buffers, other.direction) == (access.buffers, access.direction) and other.requests
    ]
    if evidence.counts.footprints:
        used = [f for f in evidence.counts.footprints if f.name in access.buffers]
        distinct = [f.read_bytes if access.direction == "load" else f.written_bytes for f in used]
    else:  # only a sample was counted, so take the most that can be distinct
        distinct = [evidence.subject.runnable.sizes.get(name, 0) for name in access.buffers]
    return sum(other.count * other.bytes_each for other in alike), max(sum(distinct), 1)


def repeated_among(
    evidence: Evidence, accesses: Iterable[AccessCount], times: float
) -> list[AccessCount]:
    """The most costly first."""
    found = []
    for access in accesses:
        asked, distinct = asked_and_distinct(evidence, access)
        is_plain = access.space == "global" and access.direction != "atomic" and not access.in_block
        if is_plain and access.requests and asked >= times * distinct:
            found.append(access)
    return sorted(
        found, key=lambda a: (-a.requests * (a.sectors_per_request or 1), a.direction == "load")
    )


def traffic_in_words(evidence: Evidence, access: AccessCount) -> str:
    asked, distinct = asked_and_distinct(evidence, access)
    verb = "read from" if access.direction == "load" else "written to"
    at_most = "" if evidence.counts.footprints else "at most "
    return (
        f"{size(asked)} are {verb} {at_most}{size(distinct)} of {' or '.join(access.buffers)}, "
        f"{asked / distinct:,.0f} times over."
    )


def is_common_stream(evidence: Evidence, access: AccessCount) -> bool:
    asked, distinct = asked_and_distinct(evidence, access)
    is_long = access.count * access.bytes_each >= _LONG_STREAM * evidence.launch.items
    is_common = access.space == "global" and access.stride_bytes == 0 and not access.in_block
    return is_common and is_long and asked >= _WIDELY_SHARED * evidence.wave_size * distinct


def is_overlapping_patch(evidence: Evidence, access: AccessCount) -> bool:
    """Not a lookup: where data gives the place, no one knows what to stage."""
    if access.space != "image" or access.pixels_each != 1 or not evidence.counts.footprints:
        return False
    assert evidence.subject.survey
    survey, (asked, distinct) = evidence.subject.survey, asked_and_distinct(evidence, access)
    reads = (one for one in survey.images if survey.unit.location(one.node) == access.at)
    is_lookup = any(MEMORY in evidence.variation.of(at) for one in reads for at in one.operands)
    return asked >= _WIDELY_SHARED * distinct and not is_lookup


def shared_in_global_memory(evidence: Evidence, setting: Setting) -> list[AccessCount]:
    """The operands of a product, or a filter's patch, where few operations use each load."""
    operations = evidence.counts.operations
    computing = sum(op.count for op in operations if op.type != "int" and op.kind != "barrier")
    products = [(operands, 2) for operands in shared_operands(setting)]
    # With several results for each work-item, the compiler may have merged the patches' loads.
    windows = [] if has_several_results(evidence) else [(window_loads(setting), 1)]
    for operands, fewest in products + windows:
        counts = repeated_among(evidence, evidence.counts_of(operands), _WIDELY_SHARED)
        loads = sum(access.count for access in counts)
        if len(counts) >= fewest and loads >= LOADS_PER_OPERATION * computing:
            return counts
    return []


def shared_in_local_memory(evidence: Evidence) -> list[AccessCount]:
    """Loads with heavy bank conflicts are left out: they are a cause of their own."""
    local = [access for access in evidence.counts.accesses if access.space == "local"]

    def moved(buffers: tuple[str, ...], direction: str) -> int:
        alike = (a for a in local if (a.buffers, a.direction) == (buffers, direction))
        return sum(access.count * access.bytes_each for access in alike)

    return [
        load
        for load in local
        if load.direction == "load"
        and load.requests
        and not load.in_block
        and (load.passes_per_request or 1) <= _MILD_CONFLICT * (load.ideal_passes_per_request or 1)
        and 0 < _LOCALLY_SHARED * moved(load.buffers, "store") <= moved(load.buffers, "load")
    ]


def has_several_results(evidence: Evidence) -> bool:
    stores = [a for a in evidence.counts.accesses if (a.space, a.direction) == ("global", "store")]
    return sum(access.count for access in stores) > evidence.launch.items


def operations_on_data(evidence: Evidence) -> int:
    """Integers count where they come from memory; the others are indexes."""
    runs = Runs(evidence)
    return sum(
        one.lanes * runs.counts[node].count
        for node, one in runs.operations.items()
        if one.type != "int" or MEMORY in evidence.variation.of(node)
    )


def gain_without_repeats(
    evidence: Evidence, in_place: list[AccessCount], shared: list[AccessCount]
) -> float | None:
    def cured(access: AccessCount) -> AccessCount:
        if access in in_place:
            requests = min(access.requests, evidence.work.waves)
            count = round(access.count * requests / access.requests)
            return replace(access, requests=requests, count=count)
        if access in shared:
            return replace(access, space="local", requests=access.requests / BLOCK)
        return access

    # The index arithmetic goes with the loads.
    lines = {access.at for access in shared}
    operations = tuple(
        replace(operation, modelled_instructions=operation.modelled_instructions / BLOCK)
        if operation.type == "int" and operation.at in lines
        else operation
        for operation in evidence.counts.operations
    )
    accesses = tuple(map(cured, evidence.counts.accesses))
    freed = frozenset(access.at for access in in_place)
    return evidence.gain_with(accesses=accesses, operations=operations, overlapped=freed)


def swept_loads(evidence: Evidence) -> dict[Node, Node]:
    """An inner loop's loads of a work-item's own data, each with the loop that repeats them."""
    runs, variation = Runs(evidence), evidence.variation
    sweeps: dict[Node, Node] = {}
    for calls, node in runs.shares:
        access, sources = runs.survey.access_at.get(node), variation.of(node, calls)
        inner, outer = [*enclosing_loops(node, calls), None, None][:2]
        if not (access and access.space == "global" and not access.stores and outer):
            continue
        is_own = variation.sharers(sources) == 1
        if is_own and inner in sources and outer not in sources and runs.trips(outer) >= BLOCK:
            sweeps[node] = outer
    return sweeps
