"""Every microbenchmark, in the order in which they run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from clwhy.measure.microbenchmarks import (
    atomics,
    cache_bandwidth,
    caches,
    child_launches,
    clock,
    compute,
    compute_sweeps,
    energy,
    global_memory,
    image,
    launches,
    operations,
    pipeline,
    stride,
    tables,
    transfers,
    working_units,
)
from clwhy.measure.microbenchmarks.checks import Readings
from clwhy.measure.microbenchmarks.variants import Variant
from clwhy.records.device import DeviceInfo
from clwhy.records.errors import CrashError, DeviceError, InputError
from clwhy.runtime.device import Device


@dataclass(frozen=True)
class Microbenchmark:
    measure: Callable[[Device], Readings]
    variants: Callable[[DeviceInfo], list[Variant]] = lambda info: []  # worth building ahead
    on_crash: Callable[[CrashError], DeviceError] = lambda error: error  # what one means


def _widths(device: Device) -> Readings:
    yield from compute_sweeps.widths(device)
    yield from global_memory.read_widths(device)
    yield from tables.local_widths(device)


MICROBENCHMARKS = {
    **{
        number.name: Microbenchmark(
            partial(compute.peak, number), partial(compute.peak_variants, number)
        )
        for number in operations.NUMBERS
    },
    "dot8": Microbenchmark(compute.integer_dot),
    "clock": Microbenchmark(clock.clock, clock.variants),
    "units": Microbenchmark(
        working_units.working_units, partial(compute.peak_variants, operations.FP32)
    ),
    "latency": Microbenchmark(pipeline.latency, pipeline.latency_variants),
    "global": Microbenchmark(global_memory.bandwidth, global_memory.variants),
    "local": Microbenchmark(partial(tables.bandwidth, "local"), partial(tables.variants, "local")),
    "constant": Microbenchmark(
        partial(tables.bandwidth, "constant"), partial(tables.variants, "constant")
    ),
    "image": Microbenchmark(image.image),
    "caches": Microbenchmark(caches.latency, caches.variants),
    "cache-bandwidth": Microbenchmark(cache_bandwidth.bandwidth),
    "stride": Microbenchmark(stride.stride),
    "atomics": Microbenchmark(atomics.atomics),
    "transfers": Microbenchmark(transfers.transfers),
    "launch": Microbenchmark(launches.launch_cost, launches.variants),
    "first-use": Microbenchmark(launches.first_use),
    "widths": Microbenchmark(_widths),
    "mixes": Microbenchmark(compute_sweeps.mixes),
    "math": Microbenchmark(compute_sweeps.builtins),
    "saturation": Microbenchmark(pipeline.saturation),
    "code-size": Microbenchmark(pipeline.code_size),
    "energy": Microbenchmark(energy.energy),
    # Last, since some drivers end the process when they are asked for a device queue.
    "child-launch": Microbenchmark(
        child_launches.child_launch, launches.variants, child_launches.unsupported
    ),
}
DEFAULT = (
    *("fp16", "fp32", "fp64", "int32", "clock", "units", "latency"),
    *("global", "local", "caches", "transfers", "launch", "child-launch"),
)


def chosen(only: Sequence[str]) -> list[str]:
    """Those named, in their own order. Limits and cycles need the clock, so it always runs."""
    names = {name.strip().lower() for text in only for name in text.split(",")} - {""}
    unknown = sorted(names - MICROBENCHMARKS.keys())
    if unknown or not names:
        wrong = f"No probe is called {', '.join(unknown)}" if names else "--only names no probe"
        raise InputError(f"{wrong}. There are: {', '.join(MICROBENCHMARKS)}.")
    return [name for name in MICROBENCHMARKS if name in names or name == "clock"]
