"""Global memory is asked again and again for what a register or local memory could hold."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from clwhy.analysis.reuse import pinned_accesses, shared_operands, window_loads
from clwhy.records.counts import AccessCount
from clwhy.records.units import size
from clwhy.rules import repeated_local_access
from clwhy.rules.evidence import Attempt, Evidence, Experiment, Suspect
from clwhy.rules.repeated_local_access import BLOCK, LOADS_PER_OPERATION
from clwhy.rules.spreading import coarser_items
from clwhy.rules.tiles import tiled_products, tiled_rows
from clwhy.rules.wording import other_lines
from clwhy.transforms.memory.add_restrict import AddRestrict
from clwhy.transforms.memory.promote_scalars import PromoteScalars, cells
from clwhy.transforms.setting import Setting

_ID = "repeated-access"
_AGAIN = 1.5  # times that each byte is asked for
_WIDELY_SHARED = 16


def suspect(evidence: Evidence) -> Suspect | None:
    found = filter(None, (_in_global_memory(evidence), repeated_local_access.suspect(evidence)))
    return min(found, key=lambda one: one.rank, default=None)


def _in_global_memory(evidence: Evidence) -> Suspect | None:
    if evidence.subject.survey is None or evidence.counts.sample is None:
        return None
    setting = evidence.setting()
    in_place = _repeated(evidence, evidence.counts_of(pinned_accesses(setting)), _AGAIN)
    shared = _shared(evidence, setting)
    repeated = in_place or shared or _repeated(evidence, evidence.counts.accesses, _AGAIN)
    if not repeated:
        return None
    worst = repeated[0]
    if in_place:
        verb = "loaded and stored" if _is_stored(worst, in_place) else "loaded"
        reason = (
            f"{worst.text} is {verb} again in every iteration, at the same address: "
            "the compiler must allow for buffers that overlap."
        )
        advice = "Keep it in a private variable for the length of the loop."
    else:
        does, do = ("reads", "read") if worst.direction == "load" else ("writes", "write")
        reason = f"{worst.text} {does} what other work-items or iterations {do} too."
        advice = "Let each work-item compute several results from each value that it loads."
        advice += " Tile the loop through local memory." if shared else ""
    message = f"{reason} {_traffic(evidence, worst)}{other_lines(a.at for a in repeated)}"
    is_clear = bool(in_place or shared)
    return Suspect(
        _ID,
        worst.at,
        message,
        advice,
        _gain(evidence, in_place, shared) if is_clear else None,
        needs_proof=not is_clear,
        experiments=lambda: _experiments(evidence, setting),
    )


def _bytes(evidence: Evidence, access: AccessCount) -> tuple[int, int]:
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


def _repeated(
    evidence: Evidence, accesses: Iterable[AccessCount], times: float
) -> list[AccessCount]:
    """The most costly first."""
    found = []
    for access in accesses:
        asked, distinct = _bytes(evidence, access)
        is_plain = access.space == "global" and access.direction != "atomic"
        if is_plain and access.requests and asked >= times * distinct:
            found.append(access)
    return sorted(
        found, key=lambda a: (-a.requests * (a.sectors_per_request or 1), a.direction == "load")
    )


def _shared(evidence: Evidence, setting: Setting) -> list[AccessCount]:
    """The operands of a product, or a filter's patch, where few operations use each load."""
    operations = evidence.counts.operations
    computing = sum(op.count for op in operations if op.type != "int" and op.kind != "barrier")
    products = [(operands, 2) for operands in shared_operands(setting)]
    # With several results for each work-item, the compiler may have merged the patches' loads.
    stores = [a for a in evidence.counts.accesses if (a.space, a.direction) == ("global", "store")]
    is_blocked = sum(access.count for access in stores) > evidence.launch.items
    windows = [] if is_blocked else [(window_loads(setting), 1)]
    for operands, fewest in products + windows:
        counts = _repeated(evidence, evidence.counts_of(operands), _WIDELY_SHARED)
        loads = sum(access.count for access in counts)
        if len(counts) >= fewest and loads >= LOADS_PER_OPERATION * computing:
            return counts
    return []


def _is_stored(access: AccessCount, among: list[AccessCount]) -> bool:
    return any((other.text, other.direction) == (access.text, "store") for other in among)


def _traffic(evidence: Evidence, access: AccessCount) -> str:
    asked, distinct = _bytes(evidence, access)
    verb = "read from" if access.direction == "load" else "written to"
    at_most = "" if evidence.counts.footprints else "at most "
    return (
        f"{size(asked)} are {verb} {at_most}{size(distinct)} of {' or '.join(access.buffers)}, "
        f"{asked / distinct:,.0f} times over."
    )


def _gain(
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
    return evidence.gain_with(accesses=accesses, operations=operations, loads_in_flight=None)


def _experiments(evidence: Evidence, setting: Setting) -> Iterator[Attempt]:
    chosen = cells(setting)
    if chosen:
        names = ", ".join(dict.fromkeys(setting.unit.spelling(cell.node) for cell in chosen))
        change = f"Keep {names} in a register for the length of the loop."
        yield evidence.attempt(change, PromoteScalars())
    yield from tiled_products(evidence)
    restricted = evidence.attempt("Mark the buffers restrict.", AddRestrict())
    if isinstance(restricted, Experiment):  # mostly it is needless, which is no news
        yield restricted
    if window_loads(setting):
        yield from coarser_items(evidence)
    elif not chosen:
        yield from tiled_rows(evidence, shared_only=True)
