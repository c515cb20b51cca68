"""Global memory is asked again and again for what a register or local memory could hold."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from msgspec.structs import replace

from clwhy.analysis.reuse import (
    pinned_accesses,
    window_loads,
)
from clwhy.records.counts import AccessCount
from clwhy.records.source import Location
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment, Suspect
from clwhy.rules.measured.repeats import (
    BLOCK,
    LOADS_PER_OPERATION,
    gain_without_repeats,
    has_several_results,
    is_common_stream,
    is_overlapping_patch,
    operations_on_data,
    repeated_among,
    shared_in_global_memory,
    shared_in_local_memory,
    swept_loads,
    traffic_in_words,
)
from clwhy.rules.measured.savings import Runs, hot_first, line_shares
from clwhy.rules.registry import Rule
from clwhy.rules.static.repeats import diagnostics
from clwhy.rules.wording import other_lines

if TYPE_CHECKING:
    from clwhy.transforms.setting import Setting


_VERBS = {"load": "loaded", "store": "stored"}
_AGAIN = 1.5  # times that each byte is asked for
_NOTABLE = 0.3  # of the time
_BUSY, _COLD = 0.25, 0.02  # of the time: for all such requests, and for those of one line
_LEAST_GAIN = 1.2  # the model cannot tell a smaller one
_MANY_ROUNDS = 4  # of the groups that the device holds


def suspect(evidence: Evidence) -> Suspect | None:
    found = filter(None, (find(evidence) for find in (_in_global_memory, _in_local_memory)))
    return min(found, key=lambda one: one.rank, default=None) or _in_any_loop(evidence)


def _in_global_memory(evidence: Evidence) -> Suspect | None:
    if evidence.subject.survey is None or evidence.counts.sample is None:
        return None
    setting = evidence.setting()
    in_place = repeated_among(evidence, evidence.counts_of(pinned_accesses(setting)), _AGAIN)
    shared = shared_in_global_memory(evidence, setting)
    in_place, shared = hot_first(evidence, in_place), hot_first(evidence, shared)
    if not (in_place or shared) and (sweeps := _in_every_sweep(evidence, setting)):
        return sweeps
    if not (in_place or shared) and (busy := _busy_with_repeats(evidence, setting)):
        return busy
    others = hot_first(evidence, repeated_among(evidence, evidence.counts.accesses, _AGAIN))
    repeated = in_place or shared or others
    if not repeated:
        return None
    worst = repeated[0]
    if in_place:
        ways = {other.direction for other in in_place if other.text == worst.text}
        verb = " and ".join(said for way, said in _VERBS.items() if way in ways)
        reason = (
            f"{worst.text} is {verb} again in every iteration, at the same address: "
            "the compiler must assume that the buffers alias."
        )
        advice = "Keep it in a private variable for the length of the loop."
    else:
        does, do = ("reads", "read") if worst.direction == "load" else ("writes", "write")
        reason = f"{worst.text} {does} what other work-items or iterations {do} too."
        advice = "Let each work-item compute several results from each value that it loads."
        advice += " Tile the loop through local memory." if shared else ""
    message = f"{reason} {traffic_in_words(evidence, worst)}{other_lines(a.at for a in repeated)}"
    is_clear = bool(in_place or shared)
    return Suspect(
        RULE.id,
        worst.at,
        message,
        advice,
        gain_without_repeats(evidence, in_place, shared) if is_clear else None,
        needs_proof=not is_clear,
        experiments=lambda: _experiments(evidence, setting),
    )


def _in_every_sweep(evidence: Evidence, setting: Setting) -> Suspect | None:
    """An inner loop walks the work-item's own data anew in each iteration of an outer one."""
    runs, sweeps = Runs(evidence), swept_loads(evidence)
    loads = evidence.counts_of(runs.survey.access_at[node] for node in sweeps)
    counts = repeated_among(evidence, loads, BLOCK)
    lines = line_shares(evidence)
    share = sum(lines[at] for at in {count.at for count in counts})
    if share < _NOTABLE:
        return None
    worst = counts[0]
    loop = next(sweeps[a.node] for a in evidence.accesses_of([worst]) if a.node in sweeps)
    line = runs.survey.unit.location(loop).line
    message = (
        f"Each work-item reads the same {worst.text} again in each of the {runs.trips(loop):,.0f} "
        f"iterations of the loop on line {line}. {traffic_in_words(evidence, worst)} "
        f"That code takes {evidence.share_in_words(share)}.{other_lines(a.at for a in counts)}"
    )
    advice = (
        f"Let each load serve several iterations of the loop on line {line}: swap the loops, with "
        "a sum for each; or keep the work-item's data in registers."
    )
    return Suspect(
        RULE.id,
        worst.at,
        message,
        advice,
        runs.gain_without(dict.fromkeys(sweeps, 1 - 1 / BLOCK)),
        needs_proof=not evidence.model.is_gpu,
        experiments=lambda: _experiments(evidence, setting),
        code=tuple(sweeps),
    )


def _busy_with_repeats(evidence: Evidence, setting: Setting) -> Suspect | None:
    """Requests hold the time, for a long stream that all read, or for neighbours' pixels."""
    if not evidence.model.is_gpu:
        return None
    waits = defaultdict[Location, float](float)
    for charge in evidence.shares.charges:
        if charge.part == "memory-requests":
            waits[setting.unit.location(charge.node)] += charge.share
    loads = [
        access
        for access in evidence.counts.accesses
        if access.direction == "load" and access.requests and waits[access.at] >= _COLD
        if is_common_stream(evidence, access) or is_overlapping_patch(evidence, access)
    ]
    share = sum(waits[at] for at in {access.at for access in loads})
    if share < _BUSY:
        return None
    loads.sort(key=lambda access: -waits[access.at])
    worst = loads[0]
    if worst.space == "image":
        reason = f"{worst.text} fetches pixels that its neighbours fetch too."
        advice = "Stage the group's patch in local memory once, or let each work-item compute "
        advice += "several neighbouring results from the pixels that it holds."
    else:
        reason = f"All work-items of a wave load the same {worst.text}, one element after another."
        advice = "Let each work-item compute several results from each element that it loads. "
        advice += "A tile in local memory can then fetch the elements ahead, once for the group."
    message = (
        f"{reason} {traffic_in_words(evidence, worst)} Those requests take "
        f"{evidence.share_in_words(share)}.{other_lines(a.at for a in loads)}"
    )
    fewer = tuple(
        replace(a, requests=a.requests / BLOCK, count=a.count // BLOCK) if a in loads else a
        for a in evidence.counts.accesses
    )
    gain = evidence.gain_with(accesses=fewer)
    return Suspect(
        RULE.id,
        worst.at,
        message,
        advice,
        gain if gain and gain >= _LEAST_GAIN else None,
        experiments=lambda: _experiments(evidence, setting),
        is_evident=True,
        share=share,
    )


def _experiments(evidence: Evidence, setting: Setting) -> Iterator[Attempt]:
    from clwhy.rules.measured.jamming import jammed_items, jammed_loops
    from clwhy.rules.measured.tiles import tiled_products, tiled_rows
    from clwhy.transforms.memory.add_restrict import AddRestrict
    from clwhy.transforms.memory.promote_scalars import PromoteScalars, cells

    chosen = cells(setting)
    if chosen:
        names = ", ".join(dict.fromkeys(setting.unit.spelling(cell.node) for cell in chosen))
        change = f"Keep {names} in a register for the length of the loop."
        yield evidence.attempt(change, PromoteScalars())
    yield from tiled_products(evidence)
    restricted = evidence.attempt("Mark the buffers restrict.", AddRestrict())
    if isinstance(restricted, Experiment):  # mostly it is needless, which is no news
        yield restricted
    yield from jammed_loops(evidence)
    has_rows = len(evidence.launch.global_size) > 1
    yield from jammed_items(evidence, only_sharing=not (has_rows or window_loads(setting)))
    if not (chosen or window_loads(setting)):
        yield from tiled_rows(evidence, shared_only=True)


def _in_local_memory(evidence: Evidence) -> Suspect | None:
    loads = hot_first(evidence, shared_in_local_memory(evidence)) if evidence.model.is_gpu else []
    computing = operations_on_data(evidence) if loads else 0
    # Requests leave out the loads that a compiler merges.
    lanes = evidence.wave_size * (evidence.counts.active_lane_fraction or 1)
    loaded = lanes * sum(load.requests for load in loads)
    # Where all lanes walk along one row, a compiler may load four elements at once.
    fewest = lanes * sum(load.requests / (4 if load.stride_bytes == 0 else 1) for load in loads)
    parts = evidence.model.parts(evidence.work) if loads else {}
    is_bound = max(parts, key=parts.__getitem__, default=None) == "local-memory"
    least = LOADS_PER_OPERATION / (2 if is_bound and not has_several_results(evidence) else 1)
    if not (loads and computing) or fewest < least * computing:
        return None
    worst = max(loads, key=lambda load: load.requests)
    message = (
        f"{worst.text} reads from local memory what other work-items read too. The kernel makes "
        f"{loaded / computing:.1f} such loads for each operation on the data."
        f"{other_lines(load.at for load in loads)}"
    )
    advice = "Let each work-item compute a block of results, from values kept in registers."
    lines = {load.at for load in loads}

    def blocked(access: AccessCount) -> AccessCount:
        """A filter's coefficients serve the whole block too."""
        is_common = access.direction == "load" and access.stride_bytes == 0 and access.at in lines
        if access not in loads and not is_common:
            return access
        return replace(access, requests=access.requests / BLOCK, count=access.count // BLOCK)

    accesses = tuple(map(blocked, evidence.counts.accesses))
    # No ablation can bound this gain: blocks save index arithmetic, fetches and barriers as well.
    work = evidence.work
    held = (evidence.model.units or 1) * (work.groups_per_unit or 1)
    groups = work.groups // BLOCK if work.groups >= _MANY_ROUNDS * BLOCK * held else work.groups
    gain = evidence.gain_with(accesses=accesses, groups=groups)
    return Suspect(RULE.id, worst.at, message, advice, gain, experiments=lambda: _blocks(evidence))


def _blocks(evidence: Evidence) -> Iterator[Attempt]:
    from clwhy.rules.measured.jamming import jammed_items

    return jammed_items(evidence, only_sharing=True)


def _in_any_loop(evidence: Evidence) -> Suspect | None:
    """Too few loads are shared to blame them, but a kernel with fewer may still be faster."""
    common = (a for a in evidence.counts.accesses if a.space == "constant" and a.requests)
    loads = [*shared_in_local_memory(evidence), *common]
    loads = hot_first(evidence, [a for a in loads if a.count >= BLOCK * evidence.launch.items])
    if not loads:
        return None
    return Suspect(
        RULE.id,
        loads[0].at,
        f"{loads[0].text} reads what other work-items read too.{other_lines(a.at for a in loads)}",
        "Let each work-item compute several results from each value that it loads.",
        needs_proof=True,
        experiments=lambda: _blocks(evidence),
    )


RULE = Rule(
    id="repeated-access",
    title="Redundant loads or stores of the same data",
    order=160,
    static=diagnostics,
    measured=suspect,
)
