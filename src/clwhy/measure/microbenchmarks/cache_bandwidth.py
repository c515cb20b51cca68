"""Read bandwidth against the size of the data. Every group reads through all of it."""

from functools import partial

import numpy as np

from clwhy.measure.microbenchmarks import sizing, streams, timing
from clwhy.measure.microbenchmarks.caches import largest_cache, working_sets
from clwhy.measure.microbenchmarks.checks import Readings
from clwhy.measure.microbenchmarks.streams import Tiling
from clwhy.measure.microbenchmarks.variants import kernel
from clwhy.records.peak import Curve
from clwhy.runtime.device import Buffer, Device


class _WorkingSetReader:
    def __init__(self, device: Device, tiling: Tiling, data: Buffer):
        cpu_like = sizing.is_cpu_like(device.info)
        self.device, self.tiling = device, tiling
        self.launch = sizing.line(sizing.units(device.info) * (1 if cpu_like else 8), tiling.group)
        # A CPU's prefetchers need tiles in order. A pace of 6n + 1 meets every tile of our sizes.
        self._leap = 0 if cpu_like else 6
        self._data, self._out = data, streams.watched_sums(device, tiling)
        self._kernel = kernel(device, tiling.variant("wander"))

    def run(self, nbytes: int, tiles: int) -> float:
        """The last group is the watched one."""
        sizes = (self.launch.groups - 1, tiles, nbytes // self.tiling.tile_bytes, self._leap)
        self._kernel.bind([self._data, self._out, *map(np.uint32, sizes)])
        return timing.run_s(self._kernel, self.launch)

    def check(self, nbytes: int, tiles: int = 16) -> None:
        self.run(nbytes, tiles)
        group, all_tiles = self.launch.groups - 1, nbytes // self.tiling.tile_bytes
        start = group * max(all_tiles // self.launch.groups, 1)
        path = (start + np.arange(tiles) * (1 + self._leap * group)) % all_tiles
        streams.expect_sums(self.device, self._out, self.tiling, path)

    def tiles_to_read(self, nbytes: int) -> int:
        """Several passes between the groups, because the first finds the caches cold."""
        self.device.announce("measuring cache bandwidth")
        self.check(nbytes)
        passes = 8 if nbytes <= largest_cache(self.device.info) else 1
        fewest = 1 + passes * nbytes // (self.tiling.tile_bytes * self.launch.groups)
        return timing.calibrate(self.device, partial(self.run, nbytes), timing.BRIEF_S, fewest)


def bandwidth(device: Device) -> Readings:
    tiling = Tiling.of(device.info, loads=4, cpu_loads=8)
    sizes = working_sets(
        device.info, tiling.tile_bytes * (2 if tiling.tile_bytes >= 4 * sizing.KIB else 32)
    )
    data = streams.noise_buffer(device, sizes[-1])
    reader = _WorkingSetReader(device, tiling, data)
    counts = {nbytes: reader.tiles_to_read(nbytes) for nbytes in sizes if nbytes <= data.size}
    times = timing.fastest_of_each([partial(reader.run, *pair) for pair in counts.items()])
    points = tuple(
        (nbytes, count * tiling.tile_bytes * reader.launch.groups / seconds / 1e9)
        for (nbytes, count), seconds in zip(counts.items(), times, strict=True)
    )
    yield Curve("cache.bandwidth", "bytes", "GB/s", points)
