"""A tile in local memory is read again and again, and each load serves about one operation."""

from msgspec.structs import replace

from clwhy.records.counts import AccessCount
from clwhy.rules.bank_conflict import CONFLICTED
from clwhy.rules.evidence import Evidence, Suspect
from clwhy.rules.wording import other_lines

BLOCK = 4  # with 4x4 results in a work-item, each load serves four
LOADS_PER_OPERATION = 0.6  # below this, results are blocked already
_WIDELY_SHARED = 8  # times that each stored byte is loaded


def suspect(evidence: Evidence) -> Suspect | None:
    loads = _shared_loads(evidence) if evidence.model.is_gpu else []
    computing = sum(op.count for op in evidence.counts.operations if op.type != "int")
    # Requests leave out the loads that a compiler merges.
    lanes = evidence.wave_size * (evidence.counts.active_lane_fraction or 1)
    loaded = lanes * sum(load.requests for load in loads)
    # Where all lanes walk along one row, a compiler may load four elements at once.
    fewest = lanes * sum(load.requests / (4 if load.stride_bytes == 0 else 1) for load in loads)
    if not (loads and computing) or fewest < LOADS_PER_OPERATION * computing:
        return None
    worst = max(loads, key=lambda load: load.requests)
    message = (
        f"{worst.text} reads from local memory what other work-items read too. The kernel makes "
        f"{loaded / computing:.1f} such loads for each floating-point operation."
        f"{other_lines(load.at for load in loads)}"
    )
    advice = "Let each work-item compute a block of results, from values kept in registers."
    accesses = tuple(
        replace(access, requests=access.requests / BLOCK) if access in loads else access
        for access in evidence.counts.accesses
    )
    # No ablation can bound this gain: blocks save index arithmetic, fetches and barriers as well.
    gain = evidence.gain_with(accesses=accesses)
    return Suspect("repeated-access", worst.at, message, advice, gain)


def _shared_loads(evidence: Evidence) -> list[AccessCount]:
    """Loads with bank conflicts are left out: they are a cause of their own."""
    local = [access for access in evidence.counts.accesses if access.space == "local"]

    def moved(buffers: tuple[str, ...], direction: str) -> int:
        alike = (a for a in local if (a.buffers, a.direction) == (buffers, direction))
        return sum(access.count * access.bytes_each for access in alike)

    return [
        load
        for load in local
        if load.direction == "load"
        and load.requests
        and (load.passes_per_request or 1) < CONFLICTED * (load.ideal_passes_per_request or 1)
        and 0 < _WIDELY_SHARED * moved(load.buffers, "store") <= moved(load.buffers, "load")
    ]
