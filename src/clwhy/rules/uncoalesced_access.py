"""Neighbouring work-items access global memory far apart, so a request takes many sectors."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from clwhy.analysis.accesses import Access
from clwhy.analysis.adjacency import loop_stride
from clwhy.analysis.values.polynomial import Polynomial, Symbol, WorkItem, is_id
from clwhy.analysis.values.traced import is_rounds
from clwhy.analysis.waves import LaneSpread
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS
from clwhy.records.counts import AccessCount
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment, Suspect
from clwhy.rules.measured.savings import cut_instead, hot_first
from clwhy.rules.measured.tables import table_reads
from clwhy.rules.registry import Rule
from clwhy.rules.static.kernel import Diagnostic, KernelContext
from clwhy.rules.wording import other_lines, spelled

_FEWEST_LANES = 8
_WORD = 4  # bytes
_RECORD_BYTES = 64  # up to here, the cache serves a record's later fields
_LARGEST_RECORD = 256  # bytes; a longer stride is more likely a row
_LONGEST_QUOTE = 80  # characters; more are the expansion of macros
_WASTEFUL = 1.9  # times the sectors that the data needs; a misaligned run stays under it
_SURELY_WASTEFUL = 4  # without counts, which tell how often it runs
_OWN_RUNS = (
    "Each work-item walks its own run, such as a sparse row. Give each run to several neighbouring "
    "work-items, or interleave the runs in memory."
)
_UNCOALESCED = "Uncoalesced: neighbouring work-items"


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    model = kernel.target.architecture
    if kernel.wave_size < _FEWEST_LANES or not (model and model.sector_bytes):
        return
    is_shapeless = kernel.group is None and len(kernel.dimensions) > 1
    caveat = " That holds unless the groups are narrow in dimension 0." if is_shapeless else ""
    for access in kernel.accesses("global"):
        if access.atomic or not kernel.frequency.is_hot(access.node):
            continue
        offset = kernel.values.place(access)
        if offset and (pattern := _pattern(kernel, access, offset, model.sector_bytes)):
            verb = "write" if access.stores else "read"
            name = access.objects[0].name
            yield Diagnostic(
                access.node.start,
                f"{_UNCOALESCED} {verb} {name} {pattern}.{caveat}",
                _advice(offset, access),
                kernel.frequency.runs(access.node),
            )


def _pattern(kernel: KernelContext, access: Access, offset: Polynomial, sector: int) -> str | None:
    found = kernel.waves.spread(offset, access.node)
    if found is None or len(found.lanes) < _FEWEST_LANES:
        return None
    if found.offsets is None:
        is_wide = kernel.group is None or kernel.group[0] >= _FEWEST_LANES
        is_wasteful = is_wide and sector >= _SURELY_WASTEFUL * access.size
        if not (is_wasteful and found.stride and _is_row_length(found.stride, offset)):
            return None
        taken = f"from {sector} bytes on, each takes a whole sector for its {access.size}"
        return f"{_apart(found)}: {taken}"
    places = set(found.offsets.values())
    sectors = len({(at + byte) // sector for at in places for byte in (0, access.size - 1)})
    ideal = -(-len(places) * access.size // sector)
    if sectors < _SURELY_WASTEFUL * ideal or sectors < len(found.lanes) / 2:
        return None
    mean = (max(places) - min(places)) // max(len(places) - 1, 1)
    stride = abs(found.stride.constant or 0) if found.stride else mean
    if 0 < stride <= _RECORD_BYTES and 2 * _bytes_of_record(kernel, access, offset) >= stride:
        return None
    taken = f"{len(found.lanes)} of them would take {sectors} sectors, where {ideal} would do"
    return f"{_apart(found)}: {taken}"


def _apart(spread: LaneSpread) -> str:
    distance = spread.stride and spelled(spread.stride)
    return f"{distance} bytes apart" if distance else "far apart"


def _is_row_length(stride: Polynomial, offset: Polynomial) -> bool:
    """`x[i * step]` may well be called with a step of 1. `x[i * n + k]` walks along rows."""
    if stride.constant is not None or any(map(_counts, stride.symbols)):
        return False
    slopes = {s: slope for s in filter(_counts, offset.symbols) if (slope := offset.coefficient(s))}
    across = [slope for s, slope in slopes.items() if isinstance(s, WorkItem) and s.dimension]
    # In `x[(row * width + col) * channels + c]`, the stride is a pixel: likely a few bytes.
    if across and all(stride.symbols <= slope.symbols for slope in across):
        return False
    return any(slope.constant for slope in slopes.values())


def _counts(symbol: Symbol) -> bool:
    return is_rounds(symbol) or (isinstance(symbol, WorkItem) and symbol.function.endswith("_id"))


def _bytes_of_record(kernel: KernelContext, access: Access, offset: Polynomial) -> float:
    """What the kernel uses of the bytes between one work-item's place and the next's."""
    used, shared = {}, kernel.waves.varying_part(offset)
    for other in kernel.accesses("global"):
        place = kernel.values.place(other) if other.objects == access.objects else None
        if place and kernel.waves.varying_part(place) == shared:
            walks = any(map(is_rounds, place.symbols))
            used[place] = other.size * (kernel.frequency.runs(other.node) if walks else 1)
    return sum(used.values())


def _advice(offset: Polynomial, access: Access) -> str:
    def is_adjacent(symbol: Symbol) -> bool:
        slope = offset.coefficient(symbol)
        return slope is not None and 0 < abs(slope.constant or 0) <= access.size

    adjacent = list(filter(is_adjacent, offset.symbols))
    others = sorted(s.dimension for s in adjacent if isinstance(s, WorkItem) and is_id(s))
    if others:
        return (
            f"Dimension {others[0]} runs along this buffer: swap it with dimension 0. If other "
            "accesses need the present order, pass the data through a tile in local memory."
        )
    if any(map(is_rounds, adjacent)):
        return (
            "Each work-item walks its own chunk. Let neighbours take adjacent elements in each "
            "iteration: transpose the data, interleave the chunks, or give each one to a group."
        )
    return "Use a struct of arrays: store each field or column in an array of its own."


def suspect(evidence: Evidence) -> Suspect | None:
    if evidence.counts.sample is None:
        return _unseen(evidence)
    lookups = table_reads(evidence)
    others = (access for access in evidence.counts.accesses if access not in lookups)
    wasteful = hot_first(evidence, sorted(filter(_excess, others), key=_excess, reverse=True))
    if not wasteful:
        return None if evidence.model.is_gpu else _walks_across(evidence)
    worst = wasteful[0]
    verb, buffer = "read" if worst.direction == "load" else "write", " or ".join(worst.buffers)
    if worst.stride_bytes:
        pattern = f"{_UNCOALESCED} {verb} {buffer} {abs(worst.stride_bytes):,} bytes apart"
        advice = f"Make consecutive work-items {verb} consecutive elements: {_how(evidence, worst)}"
    else:
        pattern = f"{_UNCOALESCED} {verb} scattered places in {buffer}"
        advice = "Order the work or the data so that neighbours access nearby elements."
        if any(loop_stride(evidence.setting(), a) == a.size for a in evidence.accesses_of([worst])):
            advice = _OWN_RUNS
    text = worst.text if len(worst.text) <= _LONGEST_QUOTE else "this access"
    message = (
        f"{pattern}: {text} takes {worst.sectors_per_request:.3g} sectors a request, where "
        f"{worst.ideal_sectors_per_request:.3g} would do.{other_lines(a.at for a in wasteful)}"
    )
    gain = _gain(evidence, wasteful)
    return Suspect(
        RULE.id,
        worst.at,
        message,
        advice,
        gain,
        experiments=lambda: _experiments(evidence, wasteful),
        code=cut_instead(evidence, filter(_is_plain, wasteful)),
    )


def _how(evidence: Evidence, worst: AccessCount) -> str:
    """Only the remedies that can apply to this access."""
    from clwhy.transforms.ndrange.ids import neighbours_distance

    facts, stride = evidence.setting(), abs(worst.stride_bytes or 0)
    accesses = evidence.accesses_of([worst])[:1]
    others = [d for d in (1, 2) if facts.sizes[d] > 1]
    if any(0 < neighbours_distance(facts, a, d) < stride for a in accesses for d in others):
        return "swap the dimensions, change the layout, or pass the data through local memory."
    if any(0 < loop_stride(facts, access) < stride for access in accesses):
        return "transpose the data, give each row to a group, or pass it through local memory."
    if stride <= _LARGEST_RECORD:
        return "use a struct of arrays, with each field in an array of its own."
    return "change the layout, or pass the data through local memory."


def _is_plain(access: AccessCount) -> bool:
    sectors, ideal = access.sectors_per_request or 0, access.ideal_sectors_per_request or 1
    return sectors >= _SURELY_WASTEFUL * ideal


def _walks_across(evidence: Evidence) -> Suspect | None:
    """A CPU finishes one work-item before the next, so a loop's stride is what counts."""
    from clwhy.rules.measured.spreading import spread_loops
    from clwhy.transforms.ndrange.ids import neighbours_distance

    line = evidence.model.geometry.line_bytes
    if evidence.subject.survey is None or line is None:
        return None
    facts = evidence.setting()
    for access in facts.survey.accesses:
        step = loop_stride(facts, access) if access.space == "global" else 0
        if step > line and 0 < neighbours_distance(facts, access, 0) < line:
            message = (
                "A CPU finishes one work-item before it starts the next, and in each the loop "
                f"accesses {facts.unit.spelling(access.node)} with a stride of {step:,} bytes. "
                f"Of each {line}-byte cache line it uses {access.size} bytes."
            )
            return Suspect(
                RULE.id,
                facts.unit.location(access.node),
                message,
                "Let the loop walk adjacent elements, or make it a dimension of the launch.",
                needs_proof=True,
                experiments=lambda: spread_loops(evidence),
            )
    return None


def _unseen(evidence: Evidence) -> Suspect:
    message = (
        "A group of the same size and another shape is faster. The order of memory accesses is "
        "the likely reason, but without counts it cannot be shown."
    )
    return Suspect(
        RULE.id,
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
    if 0 < abs(access.stride_bytes or 0) <= _WORD:  # it takes no more than adjacent floats would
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
    from clwhy.rules.measured.spreading import shared_sums, spread_loops
    from clwhy.rules.measured.tiles import tiled_rows, tiled_transposes
    from clwhy.rules.measured.wide import interleaved_chunks, wide_records, wide_rows

    yield from tiled_transposes(evidence)
    yield from _swaps(evidence)
    yield from _transposed_ids(evidence, wasteful[0])
    yield from interleaved_chunks(evidence)
    yield from wide_rows(evidence)
    yield from wide_records(evidence)
    yield from spread_loops(evidence, only_along_memory=True)
    yield from shared_sums(evidence, only_along_memory=True)
    yield from tiled_rows(evidence)
    yield from _other_shapes(evidence)
    if evidence.model.is_gpu:  # a CPU runs one work-item after another, and pays for other things
        yield from _probe(evidence, wasteful)


def _swaps(evidence: Evidence) -> Iterator[Attempt]:
    from clwhy.rules.measured.shapes import any_group_will_do, remapping
    from clwhy.transforms.ndrange.swap_dimensions import SwapDimensions, nearer_dimensions

    width = 2 * evidence.wave_size if evidence.model.is_gpu else None
    for other in nearer_dimensions(evidence.setting()):
        swap = SwapDimensions(0, other, keeps_group=not any_group_will_do(evidence))
        yield from remapping(evidence, f"Swap dimensions 0 and {other}", swap, width=width)


def _transposed_ids(evidence: Evidence, worst: AccessCount) -> Iterator[Attempt]:
    """One dimension may stand for two, with `id % n` as the row and `id / n` as the column."""
    from clwhy.rules.measured.shapes import remapping, usual_group
    from clwhy.transforms.ndrange.interleave_ids import InterleaveIds, period_of

    with suppress(CannotRewriteError):
        facts = evidence.setting()
        for offset in filter(None, map(facts.offset, evidence.accesses_of([worst])[:1])):
            period = period_of(facts, offset)
            run = min(facts.sizes[0] // period, usual_group(evidence))
            if run > 1:
                change = f"Give neighbours the ids with one remainder modulo {period}"
                yield from remapping(evidence, change, InterleaveIds(period, run))


def _other_shapes(evidence: Evidence) -> Iterator[Attempt]:
    """In a narrower or wider group, a wave covers another patch of the data."""
    from clwhy.rules.measured.shapes import legal_shapes, nearest, reshaped

    if len(evidence.launch.global_size) > 1:
        shapes, items = legal_shapes(evidence), evidence.launch.group_items
        widths = (8, 4, 32, 1) if evidence.model.is_gpu else (8, 1, 256)
        yield from reshaped(
            evidence, [g for width in widths for g in nearest(shapes, items, width)]
        )


def _probe(evidence: Evidence, wasteful: list[AccessCount]) -> Iterator[Attempt]:
    """All the wasteful accesses at once, or else the worst."""
    from clwhy.transforms.ablations.make_contiguous import MakeContiguous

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


RULE = Rule(
    id="uncoalesced-access",
    title="Uncoalesced access to global memory",
    order=140,
    static=diagnostics,
    measured=suspect,
)
