"""Atomic additions, with and without contention."""

import numpy as np

from clwhy.measure.microbenchmarks import sizing, timing
from clwhy.measure.microbenchmarks.checks import Readings, attempt, expect
from clwhy.measure.microbenchmarks.variants import Variant, kernel, prepare
from clwhy.records.device import DeviceInfo
from clwhy.records.peak import Measurement
from clwhy.runtime.device import Device

_CPU_SPACING = 32  # words; counters in one cache line would contend for the line


def _variant(info: DeviceInfo, space: str) -> Variant:
    return Variant.of("atomics", IN_LOCAL=int(space == "local"), GROUP=sizing.group_size(info))


def atomics(device: Device) -> Readings:
    # A CPU runs a group on one core, so its local atomics never contend.
    spaces = ["global"] if sizing.is_cpu_like(device.info) else ["global", "local"]
    prepare(device, [_variant(device.info, space) for space in spaces])
    for space in spaces:
        for contended in (False, True):
            name = f"atomic.{space}.{'contended' if contended else 'spread'}"
            yield attempt(name, _measure, device, name, space, contended)


def _measure(device: Device, name: str, space: str, contended: bool) -> Measurement:
    info = device.info
    launch = sizing.line(8 * sizing.units(info), sizing.group_size(info))
    spacing = _CPU_SPACING if sizing.is_cpu_like(info) else 1
    ids = np.arange(launch.items, dtype=np.uint32)
    slots = ids * np.uint32(0 if contended else spacing)
    counters, table = device.zeros(4 * spacing * launch.items), device.upload(slots)
    adding = kernel(device, _variant(info, space))

    def run(rounds: int) -> float:
        return timing.run_s(adding.bind([counters, table, np.int32(rounds)]), launch)

    rounds = timing.calibrate(device, run, timing.BRIEF_S)
    device.clear(counters)
    run(rounds)
    if space == "local":
        slots = ids - ids % launch.group_items + slots % launch.group_items
    adders = np.bincount(slots, minlength=spacing * launch.items).astype(np.uint32)
    expect(device.read(counters, np.uint32), adders * np.uint32(sum(range(rounds + 1)) % 2**32))

    how = "all on one counter" if contended else "each on a counter of its own"
    spread = timing.timed(adding, launch, name, 0.05)
    return timing.rate(name, "GOPS", rounds * launch.items, spread, how)
