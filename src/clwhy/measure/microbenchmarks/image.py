"""Bandwidth through the texture units."""

import math

import numpy as np

from clwhy.measure.microbenchmarks import sizing, streams, timing
from clwhy.measure.microbenchmarks.checks import (
    Readings,
    UnsupportedError,
    expect,
    noise,
    spot_ranges,
)
from clwhy.measure.microbenchmarks.variants import Variant, kernel
from clwhy.records.launch import Launch
from clwhy.runtime.device import Device
from clwhy.runtime.images import PIXEL_BYTES, image_from, largest_side

_ROWS = 8


def image(device: Device) -> Readings:
    info = device.info
    if not info.images:
        raise UnsupportedError("The device has no images.")
    pixels = streams.noise_buffer(device, min(sizing.GIB, sizing.uncached_bytes(info)))
    side = min(largest_side(device), math.isqrt(pixels.size // PIXEL_BYTES))
    side = sizing.floor_power_of_two(side)
    group = sizing.floor_power_of_two(min(side, 128, sizing.largest_group(info)))
    launch = Launch((side, side // _ROWS), (group, 1))
    picture, out = image_from(device, pixels, side), device.zeros(4 * launch.items)

    reading = kernel(device, Variant.of("image", ROWS=_ROWS), picture, out, np.uint32(0))
    reading.run(launch)
    for strips in spot_ranges(side // _ROWS, 1):
        words = noise(strips.start * _ROWS * side * 4 + np.arange(_ROWS * side * 4))
        sums = words.reshape(_ROWS, side, 4).sum(axis=(0, 2), dtype=np.uint32)
        expect(device.read(out, np.uint32, side, 4 * side * strips.start), sums)

    reading.bind([picture, out, np.uint32(0xFFFFFFFF)])
    spread = timing.timed(reading, launch, "image.read", 0.1)
    how = f"{side}x{side} pixels of {PIXEL_BYTES} bytes"
    yield timing.rate("image.read", "GB/s", side * side * PIXEL_BYTES, spread, how)
