"""The cases of the health test, sized for a device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from clwhy.measure.microbenchmarks.health import requests
from clwhy.measure.microbenchmarks.sizing import KIB, MIB, buffer_limit
from clwhy.records.device import DeviceInfo
from clwhy.records.launch import Launch, shape
from clwhy.records.units import size
from clwhy.runtime.device import Device


@dataclass(frozen=True)
class HealthCase:
    check: str
    name: str
    rounds: int
    request: Callable[[Device, int], str | None]


def cases_for(info: DeviceInfo) -> Iterator[HealthCase]:
    yield HealthCase("build", "a new program", 5, requests.build)
    yield HealthCase("kernels", "create and release", 200, requests.create_kernels)
    for wanted, rounds in ((4 * KIB + 1, 200), (MIB, 50), (64 * MIB, 3)):
        nbytes = buffer_limit(info, wanted)
        yield HealthCase("allocation", size(nbytes), rounds, partial(requests.allocate, nbytes))
    for axis in range(3):
        yield HealthCase(
            "groups", f"longest in {'xyz'[axis]}", 20, partial(requests.largest_group, axis)
        )
    # The larger one would run into a display's watchdog on a phone's GPU.
    discrete = info.kind == "gpu" and not info.shares_host_memory
    for n in (250, 1000) if discrete else (250,):
        yield HealthCase("sgemm", f"{n}x{n}", 10, partial(requests.sgemm, n))
    yield from _coverage_cases(info)


def _coverage_cases(info: DeviceInfo) -> Iterator[HealthCase]:
    yield HealthCase(
        "coverage", "driver's groups", 3, partial(requests.check_coverage, Launch((10_007,)))
    )
    # Every driver lets so small a kernel have groups of 64, unless the device itself does not.
    row = requests.group_along(0, info, 64)[0]
    limits = (*(info.max_work_item_sizes or ()), 1, 1, 1)
    for group in ((row // 2, 2), (row // 4, 2, 2)):
        if all(0 < side <= limit for side, limit in zip(group, limits, strict=False)):
            offset = (3, 2, 1) if len(group) == 3 else None
            launch = Launch(tuple(9 * side for side in group), group, offset)
            name = f"groups of {shape(group)}" + (", offset" if offset else "")
            yield HealthCase("coverage", name, 3, partial(requests.check_coverage, launch))
    limit = info.max_work_group_size
    if limit and (info.vendor_max_work_group_size or 0) >= 2 * limit:
        request = partial(requests.oversized_group, (limit, 2))
        yield HealthCase("coverage", f"{limit}x2, past the limit", 3, request)
