"""What the model charges for atomics, private memory, images, special functions and idle lanes."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from clwhy.analysis.operations import relaxed_share
from clwhy.model.work import Work
from clwhy.records.counts import AccessCount, BufferFootprint, Geometry, OperationCount
from clwhy.records.source import Location

# Fitted to an H100 or an H200, and assumed for other GPUs.
_ATOMIC_CLOCKS = 1.5  # for each turn on one address
_SCATTERED_ATOMIC_CLOCKS = 6  # for each sector, in the queue of its line
_ROUND_TRIP_CLOCKS = 600  # of a compare-exchange, until it is tried again
_RETRY_CLOCKS = 0.6  # for each rival in the queue
_PRIVATE_STORE_CLOCKS = 4.5  # for each line
_RANDOM_LOAD_BYTES, _RANDOM_STORE_BYTES = 128, 340  # that could stream in the time of one miss
_STOP_SLOTS = {"loop": 1, "branch": 4, "barrier": 5}
_ADDRESS_SLOTS = 1  # to widen an index and add it to a buffer's base
_KNOWN_DIVISOR = 0.2  # of a division's instructions: a shift, or a product and its corrections
_MERGED_PASSES = 1 / 3  # a broadcast of four words takes two passes
_FP64_LATENCY, _CONVERT_LATENCY = 2, 4.5  # times that of a multiply-add of floats


def instructions_by_line(work: Work) -> dict[Location, float]:
    """Issued for whole waves."""
    issued: defaultdict[Location, float] = defaultdict(float)
    for operation in work.operations:
        issued[operation.at] += instructions(work, operation)
    for access in work.accesses:
        if access.space == "local" or not work.arrays_in_memory.isdisjoint(access.buffers):
            issued[access.at] += access.requests - _merged(work, access)
        elif access.space != "private":
            issued[access.at] += access.requests * (1 + _ADDRESS_SLOTS)
    for stop in work.path.stops:
        issued[stop.at] += stop.trips.issues * _STOP_SLOTS[stop.kind]
    return {at: count * work.folding.instructions for at, count in issued.items()}


def instructions(work: Work, operation: OperationCount) -> float:
    kept = work.folding.fp64 if operation.type == "fp64" else 1
    if operation.type == "int" and operation.kind == "divide":
        kept = _KNOWN_DIVISOR if operation.at in work.folding.known_divisors else 1
    if work.folding.is_relaxed and _is_special(operation):
        kept = relaxed_share(operation.name, operation.at in work.folding.reciprocals)
    return operation.modelled_instructions * kept


def routines(work: Work) -> Iterator[tuple[Location, float]]:
    """Divisions and functions of doubles: chains, whose branches keep other work from between."""
    for one in work.operations:
        if one.type == "fp64" and one.kind in ("divide", "math"):
            yield one.at, instructions(work, one) * work.folding.instructions


def slowness_by_line(work: Work) -> dict[Location, float]:
    """How long a line's mean instruction takes to its result, in multiply-adds of floats."""
    issued = instructions_by_line(work)
    slowness = dict.fromkeys(issued, 1.0)
    for one in work.operations:
        each = _CONVERT_LATENCY if one.kind == "convert" else _FP64_LATENCY
        if one.type == "fp64" and issued[one.at]:
            share = instructions(work, one) * work.folding.instructions / issued[one.at]
            slowness[one.at] += share * (each - 1)
    return slowness


def local_passes(work: Work, access: AccessCount) -> float:
    saved = _merged(work, access) * (1 - _MERGED_PASSES)
    return (access.requests - saved) * (access.passes_per_request or 1)


def is_word_broadcast(access: AccessCount) -> bool:
    is_local_load = access.space == "local" and access.direction == "load"
    return is_local_load and access.stride_bytes == 0 and access.bytes_each == 4


def _merged(work: Work, access: AccessCount) -> float:
    return access.requests * work.folding.merged if is_word_broadcast(access) else 0


# Estimates. A CPU has no sampler: each work-item calls a function that addresses and converts.
_IMAGE_CALL_INSTRUCTIONS, _PIXEL_INSTRUCTIONS = 30, 20
_CORE_CACHE_BYTES = 1 << 20
EMULATED_READ = _IMAGE_CALL_INSTRUCTIONS + _PIXEL_INSTRUCTIONS
_SAMPLES_PER_CLOCK = 4  # of one compute unit
_TILE_PIXELS, _SAMPLER_BYTES_PER_CLOCK = 16, 64
_ONE_ROOT = ("length", "distance", "normalize")  # for a whole vector


def crowding(work: Work, issued: Mapping[Location, float]) -> float:
    """If half of all instructions are those of a hundredth of the groups, it is 50."""
    by_fraction: defaultdict[float, float] = defaultdict(float)
    for at, count in issued.items():
        by_fraction[work.path.group_fractions.get(at) or 1] += count
    total = sum(by_fraction.values()) or 1
    return max([1, *(count / total / fraction for fraction, count in by_fraction.items())])


def missed_lines(work: Work, line_bytes: int) -> float:
    """On a CPU, the loads that leap through a large buffer, where no prefetcher follows."""
    large = {f.name for f in work.footprints if f.read_sector_bytes > _CORE_CACHE_BYTES}
    steps = {(one.at, one.text): one.step_bytes for stall in work.path.stalls for one in stall}
    missed = 0.0
    for access in work.accesses:
        if access.direction != "store" and access.requests and large.intersection(access.buffers):
            step = steps.get((access.at, access.text))
            step = access.stride_bytes if step is None else step
            missed += access.count if step is None or abs(step) >= line_bytes else 0
    return missed


def random_traffic(work: Work, geometry: Geometry, cache_bytes: int) -> dict[Location, float]:
    """What accesses all over a buffer larger than the cache cost memory, in streamed bytes."""
    sizes = {f.name: max(f.read_sector_bytes, f.written_sector_bytes) for f in work.footprints}
    loads = (load for stall in work.path.stalls for load in stall)
    walks = {(load.at, load.text) for load in loads if load.step_bytes is not None}
    moved: defaultdict[Location, float] = defaultdict(float)
    for access in work.accesses:
        lines, held = access.lines_per_request or 0, sum(sizes.get(b, 0) for b in access.buffers)
        is_random = access.stride_bytes is None and (access.at, access.text) not in walks
        if is_random and 2 * lines > geometry.wave_size and held > cache_bytes:
            each = _RANDOM_LOAD_BYTES if access.direction == "load" else _RANDOM_STORE_BYTES
            moved[access.at] += access.requests * lines * each * (1 - cache_bytes / held)
    return moved


def is_flag(access: AccessCount, footprints: Iterable[BufferFootprint]) -> bool:
    """A plain store that goes to one global address, whoever makes it."""
    written = sum(one.written_bytes for one in footprints if one.name in access.buffers)
    return (access.direction, access.space, written) == ("store", "global", access.bytes_each)


def atomic_clocks(
    accesses: Iterable[AccessCount], footprints: Collection[BufferFootprint], geometry: Geometry
) -> float:
    """The queue at the busiest place in global memory. The whole device waits in it."""
    touched = {footprint.name: footprint.written_sector_bytes for footprint in footprints}
    turns: dict[tuple[str, ...], float] = {}
    for access in accesses:
        if is_flag(access, footprints):
            turns[access.buffers] = turns.get(access.buffers, 0) + access.requests * _ATOMIC_CLOCKS
        if access.direction != "atomic" or access.space != "global":
            continue
        # Compilers combine the lanes of a wave if all are known to have one address.
        combines = access.stride_bytes == 0 and "xchg" not in access.text
        queued = access.requests if combines else access.count
        on_address = queued * (access.busiest_address_fraction or 0) * _ATOMIC_CLOCKS
        spread = sum(touched.get(name, 0) for name in access.buffers) / (geometry.line_bytes or 1)
        on_line = access.requests * (access.sectors_per_request or 1) / max(spread, 1)
        scatters = spread and access.stride_bytes is None and access.count > 2 * access.requests
        busiest = max(on_address, on_line * _SCATTERED_ATOMIC_CLOCKS if scatters else 0)
        turns[access.buffers] = turns.get(access.buffers, 0) + busiest
    return max(turns.values(), default=0)


def exchange_clocks(work: Work, resident_items: float) -> float:
    """Of the work-items that retry a compare-exchange on one address, one wins each round."""
    clocks = 0.0
    for access in work.accesses:
        if access.direction == "atomic" and access.space == "global":
            busiest = access.busiest_address_fraction or 0
            winners = work.path.exchanges.get(access.at, 0) * busiest
            rivals = min(resident_items * busiest, winners) / 2  # on average, as they thin out
            if rivals > 1:
                clocks = max(clocks, winners * max(_ROUND_TRIP_CLOCKS, rivals * _RETRY_CLOCKS))
    return clocks


def private_accesses(accesses: Iterable[AccessCount], arrays: Collection[str]) -> list[AccessCount]:
    return [a for a in accesses if a.space == "private" and any(b in arrays for b in a.buffers)]


def private_clocks(access: AccessCount, elements: int, wave_size: int) -> float:
    """The lanes' arrays are interleaved, so a request takes a line for each distinct index.

    `elements` is how many the lanes choose from: one if they all use the same index.
    """
    lines = elements * (1 - (1 - 1 / elements) ** wave_size)
    return access.requests * lines * (1 if access.direction == "load" else _PRIVATE_STORE_CLOCKS)


def image_instructions(accesses: Iterable[AccessCount]) -> float:
    """On a CPU. Each takes the slot of a whole vector."""
    return sum(
        access.count * (_IMAGE_CALL_INSTRUCTIONS + _PIXEL_INSTRUCTIONS * access.pixels_each)
        for access in accesses
        if access.pixels_each
    )


def image_clocks(accesses: Iterable[AccessCount]) -> float:
    """On a GPU: a request takes its samples' turns, or those of its tiles if they are more."""
    clocks = 0.0
    for access in accesses:
        if access.space == "image":
            each = min(_TILE_PIXELS * access.bytes_each / _SAMPLER_BYTES_PER_CLOCK, 1)
            tiles = access.requests * max((access.tiles_per_request or 1) * each, 1)
            clocks += max(access.count / _SAMPLES_PER_CLOCK, tiles)
    return clocks


def special_results(work: Work) -> float:
    """A floating-point division or math function takes at least one of these units' results."""
    return sum(
        one.count / (one.lanes if one.name.endswith(_ONE_ROOT) else 1)
        for one in work.operations
        if _is_special(one) and not (one.kind == "divide" and one.at in work.folding.reciprocals)
    )


def _is_special(operation: OperationCount) -> bool:
    return operation.type == "fp32" and operation.kind in ("divide", "math")


def idle_vector_lanes(operations: Iterable[OperationCount], width: int, least: int = 1) -> float:
    """In instructions of one lane: an operation takes whole vector units, however narrow it is."""
    widths = ((operation, max(operation.lanes, least)) for operation in operations)
    return sum(o.modelled_instructions * (-lanes % width) / lanes for o, lanes in widths)
