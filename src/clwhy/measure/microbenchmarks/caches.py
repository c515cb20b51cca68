"""Latency against the size of the data, and the cache levels that it shows."""

from collections.abc import Callable

import numpy as np

from clwhy.measure.microbenchmarks import shapes, sizing, streams, timing
from clwhy.measure.microbenchmarks.checks import Readings, expect
from clwhy.measure.microbenchmarks.variants import Variant, kernel
from clwhy.records.device import DeviceInfo
from clwhy.records.peak import Curve
from clwhy.records.spread import Spread
from clwhy.records.units import size
from clwhy.runtime.device import Buffer, Device

_STEPS = 16
_LINK, _CHASE = Variant.of("link"), Variant.of("chase", STEPS=_STEPS)
_LARGEST_GPU_CACHE = 128 * sizing.MIB


def variants(info: DeviceInfo) -> list[Variant]:
    return [_LINK, _CHASE, streams.writer(info).variant("write")]


def working_sets(info: DeviceInfo, smallest: int) -> list[int]:
    largest = sizing.buffer_limit(info, max(256 * sizing.MIB, 2 * (info.cache_bytes or 0)))
    return shapes.half_octaves(smallest, largest)


def largest_cache(info: DeviceInfo) -> int:
    """GPU drivers report a first-level cache, so only a CPU's figure is believed."""
    return (info.kind == "cpu" and info.cache_bytes) or _LARGEST_GPU_CACHE


def latency(device: Device) -> Readings:
    sizes = working_sets(device.info, 4 * sizing.KIB)
    sizes = [nbytes for nbytes in sizes if nbytes <= streams.affordable_bytes(device)] or sizes[:1]
    nodes = device.allocate(sizes[-1])
    times = {nbytes: _chase(device, nodes, nbytes) for nbytes in sizes}
    if device.info.kind == "cpu":
        # Other programs share its small caches, and some addresses collide there: try new ones.
        for nbytes in 2 * [nbytes for nbytes in sizes if nbytes <= 4 * sizing.MIB]:
            again = _chase(device, device.allocate(nbytes), nbytes)
            times[nbytes] = min(times[nbytes], again, key=_fastest_ns)
    points = tuple((nbytes, _fastest_ns(spread)) for nbytes, spread in times.items())
    yield Curve("cache.latency", "bytes", "ns", points)

    for number, level in enumerate(shapes.cache_levels(points), 1):
        if level.size > largest_cache(device.info):
            break  # the reach of the address translation, not a cache
        name, bounds = f"cache.level{number}", [level.size, level.next_size]
        yield timing.between(f"{name}.size", "bytes", bounds, "mostly hits up to here")
        typical = min(times.values(), key=lambda s: abs(_fastest_ns(s) - level.latency))
        yield timing.cost(f"{name}.latency", "ns", 1e9, typical, "a dependent load")
    how = f"a dependent load, in {size(sizes[-1])}"
    yield timing.cost("global.latency", "ns", 1e9, times[sizes[-1]], how)


def _fastest_ns(spread: Spread) -> float:
    return spread.min_s * 1e9


def _chase(device: Device, nodes: Buffer, nbytes: int) -> Spread:
    """Seconds for each step through `nbytes` of cache lines in random order."""
    info = device.info
    device.announce("measuring cache latency")
    spacing = min(max(info.cache_line_bytes or 64, 64), 256) // 4
    count = nbytes // (4 * spacing)
    order = np.arange(count, dtype=np.uint32) * np.uint32(spacing)
    np.random.default_rng(1).shuffle(order)
    link = kernel(device, _LINK, nodes, device.upload(order), np.uint32(count))
    link.run(sizing.full_launch(info))

    group = sizing.line(1, sizing.group_size(info))
    position, chase = device.upload(order[:1].repeat(1 + group.items)), kernel(device, _CHASE)
    warm = count if nbytes <= largest_cache(info) else 0
    taken = 0

    def run(rounds: int) -> float:
        nonlocal taken
        taken += rounds * _STEPS
        chase.bind([nodes, position, *map(np.uint32, (warm, spacing, rounds))])
        return timing.run_s(chase, group)

    spread = _time_a_step(device, run)
    expect(device.read(position, np.uint32, 1), order[taken % count])
    return spread


def _time_a_step(device: Device, run: Callable[[int], float]) -> Spread:
    """Seconds for one step. Warming the caches is timed apart, taken off, and kept a small part."""
    warming_s = min(run(0) for _ in range(2))
    rounds = timing.calibrate(device, run, timing.BRIEF_S / 2 + 5 * warming_s, start=16)
    while True:
        totals = [run(rounds) for _ in range(3)]
        warming_s = min(warming_s, run(0))
        if min(totals) > 2 * warming_s:
            return Spread.of([(total - warming_s) / (rounds * _STEPS) for total in totals])
        rounds *= 2
