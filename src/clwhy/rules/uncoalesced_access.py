"""Neighbouring work-items reach global memory far apart."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from clwhy.analysis.accesses import Access
from clwhy.analysis.effects import counted_loop
from clwhy.analysis.facts import Facts
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS
from clwhy.records.counts import AccessCount
from clwhy.rules.evidence import Attempt, Evidence, Experiment, Suspect
from clwhy.rules.shapes import (
    any_group_will_do,
    legal_shapes,
    nearest,
    remapping,
    reshaped,
    usual_group,
)
from clwhy.rules.spreading import shared_sums, spread_loops
from clwhy.rules.tiles import tiled_rows, tiled_transposes
from clwhy.rules.wording import other_lines
from clwhy.transforms.ablations.make_contiguous import MakeContiguous
from clwhy.transforms.loops.interleave_chunks import InterleaveChunks
from clwhy.transforms.ndrange.ids import neighbours_distance
from clwhy.transforms.ndrange.interleave_ids import InterleaveIds, period_of
from clwhy.transforms.ndrange.swap_dimensions import SwapDimensions, nearer_dimensions

_WASTEFUL = 1.9  # times the sectors that the data needs; a misaligned run stays under it


def suspect(evidence: Evidence) -> Suspect | None:
    if evidence.counts.sample is None:
        return _unseen(evidence)
    wasteful = sorted(filter(_excess, evidence.counts.accesses), key=_excess, reverse=True)
    if not wasteful:
        return None if evidence.model.is_gpu else _walks_across(evidence)
    worst = wasteful[0]
    verb, buffer = "read" if worst.direction == "load" else "write", " or ".join(worst.buffers)
    if worst.stride_bytes:
        pattern = f"Neighbouring work-items {verb} {buffer} {abs(worst.stride_bytes):,} bytes apart"
        swap = "swap the dimensions, " * (len(evidence.launch.global_size) > 1)
        advice = (
            f"Make consecutive work-items {verb} consecutive elements: {swap}"
            "change the layout, or pass the data through local memory."
        )
    else:
        pattern = f"Neighbouring work-items {verb} scattered places in {buffer}"
        advice = "Order the work or the data so that neighbours reach nearby elements."
    message = (
        f"{pattern}: {worst.text} takes {worst.sectors_per_request:.3g} sectors a request, where "
        f"{worst.ideal_sectors_per_request:.3g} would do.{other_lines(a.at for a in wasteful)}"
    )
    gain = _gain(evidence, wasteful)
    return Suspect(
        "uncoalesced-access",
        worst.at,
        message,
        advice,
        gain,
        experiments=lambda: _experiments(evidence, wasteful),
    )


def _walks_across(evidence: Evidence) -> Suspect | None:
    """A CPU finishes one work-item before the next, so a loop's stride is what counts."""
    line = evidence.model.geometry.line_bytes
    if evidence.subject.survey is None or line is None:
        return None
    facts = evidence.setting()
    for access in facts.survey.accesses:
        step = _loop_stride(facts, access) if access.space == "global" else 0
        if step > line and 0 < neighbours_distance(facts, access, 0) < line:
            message = (
                "A CPU finishes one work-item before it starts the next, and in each the loop "
                f"moves {facts.unit.spelling(access.node)} by {step:,} bytes in every iteration. "
                f"Of each {line}-byte cache line it uses {access.size} bytes."
            )
            return Suspect(
                "uncoalesced-access",
                facts.unit.location(access.node),
                message,
                "Let the loop walk adjacent elements, or make it a dimension of the launch.",
                needs_proof=True,
                experiments=lambda: spread_loops(evidence),
            )
    return None


def _loop_stride(facts: Facts, access: Access) -> int:
    """In bytes, for each turn of the innermost loop. Zero if it is not known."""
    loop = next(filter(None, map(counted_loop, access.node.ancestors())), None)
    offset = facts.indexes.offset(access)
    growth = offset.coefficient(loop.counter) if loop and offset else None
    if loop is None or growth is None:
        return 0
    return abs((growth * facts.step(loop)).substituted(facts.known).constant or 0)


def _unseen(evidence: Evidence) -> Suspect:
    message = (
        "A group of the same size and another shape is faster. The order of memory accesses is "
        "the likely reason, but without counts it cannot be shown."
    )
    return Suspect(
        "uncoalesced-access",
        None,
        message,
        "",
        needs_proof=True,
        experiments=lambda: _other_shapes(evidence),
    )


def _excess(access: AccessCount) -> float:
    sectors, ideal = access.sectors_per_request, access.ideal_sectors_per_request
    if not (sectors and ideal) or sectors < max(_WASTEFUL * ideal, ideal + 1.5):
        return 0
    return access.requests * (sectors - ideal) if access.direction != "atomic" else 0


def _gain(evidence: Evidence, wasteful: list[AccessCount]) -> float | None:
    geometry = evidence.model.geometry
    sectors_per_line = (geometry.line_bytes or 1) / (geometry.sector_bytes or 1)

    def packed(access: AccessCount) -> AccessCount:
        sectors = access.ideal_sectors_per_request or 1
        lines = max(sectors / sectors_per_line, 1)
        return replace(access, sectors_per_request=sectors, lines_per_request=lines)

    buffers = {name for access in wasteful for name in access.buffers}
    return evidence.gain_with(
        accesses=tuple(packed(a) if a in wasteful else a for a in evidence.counts.accesses),
        footprints=tuple(
            replace(f, read_sector_bytes=f.read_bytes, written_sector_bytes=f.written_bytes)
            if f.name in buffers
            else f
            for f in evidence.counts.footprints
        ),
    )


def _experiments(evidence: Evidence, wasteful: list[AccessCount]) -> Iterator[Attempt]:
    yield from tiled_transposes(evidence)
    yield from _swaps(evidence)
    yield from _transposed_ids(evidence, wasteful[0])
    if any(node.kind in LOOPS for node in evidence.setting().nodes):
        yield from remapping(evidence, "Interleave the work-items' chunks", InterleaveChunks())
    yield from spread_loops(evidence, only_along_memory=True)
    yield from shared_sums(evidence, only_along_memory=True)
    yield from tiled_rows(evidence)
    yield from _other_shapes(evidence)
    if evidence.model.is_gpu:  # a CPU runs one work-item after another, and pays for other things
        yield from _probe(evidence, wasteful)


def _swaps(evidence: Evidence) -> Iterator[Attempt]:
    width = 2 * evidence.wave_size if evidence.model.is_gpu else None
    for other in nearer_dimensions(evidence.setting()):
        swap = SwapDimensions(0, other, keeps_group=not any_group_will_do(evidence))
        yield from remapping(evidence, f"Swap dimensions 0 and {other}", swap, width=width)


def _transposed_ids(evidence: Evidence, worst: AccessCount) -> Iterator[Attempt]:
    """One dimension may stand for two, with `id % n` as the row and `id / n` as the column."""
    with suppress(CannotRewriteError):
        facts = evidence.setting()
        for offset in filter(None, map(facts.indexes.offset, evidence.accesses_of([worst])[:1])):
            period = period_of(facts, offset)
            run = min(facts.sizes[0] // period, usual_group(evidence))
            if run > 1:
                change = f"Give neighbours the ids with one remainder modulo {period}"
                yield from remapping(evidence, change, InterleaveIds(period, run))


def _other_shapes(evidence: Evidence) -> Iterator[Attempt]:
    """In a narrower or wider group, a wave covers another patch of the data."""
    if len(evidence.launch.global_size) > 1:
        shapes, items = legal_shapes(evidence), evidence.launch.group_items
        widths = (8, 4, 32, 1) if evidence.model.is_gpu else (8, 1, 256)
        yield from reshaped(
            evidence, [g for width in widths for g in nearest(shapes, items, width)]
        )


def _probe(evidence: Evidence, wasteful: list[AccessCount]) -> Iterator[Attempt]:
    """All the wasteful accesses at once, or else the worst."""
    for chosen in (wasteful, wasteful[:1]):
        accesses = evidence.accesses_of(chosen)
        what = chosen[0].text if len(accesses) == 1 else f"{len(accesses)} accesses"
        # In a loop the ablation has costs of its own: it loses what a lane reused from the cache.
        in_loop = any(o.kind in LOOPS for access in accesses for o in access.node.ancestors())
        decisive = len(chosen) == len(wasteful) and not in_loop
        contiguous = MakeContiguous(evidence.ranks_of(chosen))
        yield (
            attempt := evidence.attempt(f"Make {what} contiguous.", contiguous, decisive=decisive)
        )
        if isinstance(attempt, Experiment):
            return
