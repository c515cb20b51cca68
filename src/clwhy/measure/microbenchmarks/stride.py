"""What it costs to read words that lie apart."""

import numpy as np

from clwhy.measure.microbenchmarks import sizing, streams, timing
from clwhy.measure.microbenchmarks.checks import Readings, expect, noise
from clwhy.measure.microbenchmarks.variants import Variant, kernel
from clwhy.records.peak import Curve
from clwhy.runtime.device import Device

_STRIDES = (1, 2, 4, 8, 16, 32, 64)


def stride(device: Device) -> Readings:
    info = device.info
    group, loads = sizing.group_size(info), 1024 if sizing.is_cpu_like(info) else 32
    data = streams.noise_buffer(device, min(4 * sizing.GIB, sizing.uncached_bytes(info)))
    out = device.zeros(data.size // loads)
    reading = kernel(device, Variant.of("stride", GROUP=group))
    figures = []
    strides = [words for words in _STRIDES if 4 * words * loads * group <= data.size]
    for words in strides:
        launch = sizing.line(data.size // (4 * words * loads * group), group)
        reading.bind([data, out, np.uint32(words), np.uint32(loads)]).run(launch)
        last = ((launch.groups - 1) * loads * group + np.arange(loads * group)) * words
        sums = noise(last).reshape(loads, group).sum(axis=0, dtype=np.uint32)
        expect(device.read(out, np.uint32, group, 4 * (launch.items - group)), sums)
        spread = timing.timed(reading, launch, "stride", 0.05)
        useful = 4 * loads * launch.items
        how = f"useful bytes, {4 * words} bytes apart"
        figures.append(timing.rate(f"stride.{words}", "GB/s", useful, spread, how))
    points = tuple((4 * words, m.value) for words, m in zip(strides, figures, strict=True))
    yield Curve("stride", "bytes", "GB/s", points)
    yield from (figures[0], figures[-1])
