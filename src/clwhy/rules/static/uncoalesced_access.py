"""Neighbouring work-items reach global memory a row or more apart."""

from collections.abc import Iterator

from clwhy.analysis.accesses import Access
from clwhy.analysis.polynomial import Polynomial, Symbol, WorkItem, is_id
from clwhy.rules.static.kernel import Diagnostic, KernelContext
from clwhy.rules.static.values import is_rounds
from clwhy.rules.static.waves import LaneSpread, spelled

_FEWEST_LANES = 8
_WASTEFUL = 4  # times the sectors that the data needs
_RECORD_BYTES = 64  # up to here, the cache serves a record's later fields


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    model = kernel.target.architecture
    if kernel.wave_size < _FEWEST_LANES or not (model and model.sector_bytes):
        return
    is_shapeless = kernel.group is None and len(kernel.dimensions) > 1
    caveat = " That holds unless the groups are narrow in dimension 0." if is_shapeless else ""
    for access in kernel.accesses("global"):
        if access.atomic or not kernel.paths.is_hot(access.node):
            continue
        offset = kernel.values.offset(access)
        if offset and (pattern := _pattern(kernel, access, offset, model.sector_bytes)):
            verb = "write" if access.stores else "read"
            name = access.objects[0].name
            yield Diagnostic(
                "uncoalesced-access",
                access.node.start,
                f"Neighbouring work-items {verb} {name} {pattern}.{caveat}",
                _advice(offset, access),
                kernel.paths.runs(access.node),
            )


def _pattern(kernel: KernelContext, access: Access, offset: Polynomial, sector: int) -> str | None:
    found = kernel.waves.spread(offset, access.node)
    if found is None or len(found.lanes) < _FEWEST_LANES:
        return None
    if found.offsets is None:
        is_wide = kernel.group is None or kernel.group[0] >= _FEWEST_LANES
        is_wasteful = is_wide and sector >= _WASTEFUL * access.size
        if not (is_wasteful and found.stride and _is_row_length(found.stride, offset)):
            return None
        taken = f"from {sector} bytes on, each takes a whole sector for its {access.size}"
        return f"{_apart(found)}: {taken}"
    places = set(found.offsets.values())
    sectors = len({(at + byte) // sector for at in places for byte in (0, access.size - 1)})
    ideal = -(-len(places) * access.size // sector)
    if sectors < _WASTEFUL * ideal or sectors < len(found.lanes) / 2:
        return None
    stride = abs(found.stride.constant or 0) if found.stride else 0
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
        place = kernel.values.offset(other) if other.objects == access.objects else None
        if place and kernel.waves.varying_part(place) == shared:
            walks = any(map(is_rounds, place.symbols))
            used[place] = other.size * (kernel.paths.runs(other.node) if walks else 1)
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
            "Each work-item walks its own stretch. Let neighbours take adjacent elements in each "
            "round: transpose the data, interleave the stretches, or give each one to a group."
        )
    return "Store each field or column in an array of its own, so that neighbours are adjacent."
