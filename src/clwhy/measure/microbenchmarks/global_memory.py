"""Global memory bandwidth, on a buffer far larger than the caches."""

from clwhy.measure.microbenchmarks import sizing, streams, timing
from clwhy.measure.microbenchmarks.checks import Readings, attempt
from clwhy.measure.microbenchmarks.streams import Reader, Tiling
from clwhy.measure.microbenchmarks.variants import Variant, kernel, prepare, vector
from clwhy.records.device import DeviceInfo
from clwhy.records.peak import Measurement
from clwhy.records.units import size
from clwhy.runtime.device import Buffer, Device

_LIMIT_S = 0.15


def _readers(info: DeviceInfo) -> list[Tiling]:
    """One load an item keeps DRAM pages together; several hide latency where few items fit."""
    return list(dict.fromkeys(Tiling.of(info, loads, cpu_loads=4) for loads in (1, 8)))


def _copier(info: DeviceInfo) -> Tiling:
    return Tiling.of(info, loads=1, cpu_loads=2)


def variants(info: DeviceInfo) -> list[Variant]:
    reads = [tiling.variant("read") for tiling in _readers(info)]
    return [streams.writer(info).variant("write"), *reads, _copier(info).variant("copy")]


def bandwidth(device: Device) -> Readings:
    device.announce("measuring global memory")
    data = streams.noise_buffer(device, sizing.uncached_bytes(device.info))
    yield attempt("global.write", write, device, data, streams.writer(device.info))
    yield attempt("global.read", lambda: read(fastest_reader(device, data), "global.read"))
    # Last, because it overwrites half of the noise.
    yield attempt("global.copy", copy, device, data, _copier(device.info))


def read_widths(device: Device) -> Readings:
    tilings = {
        width: Tiling.of(device.info, max(1, 8 // width), 4, width) for width in sizing.WIDTHS
    }
    prepare(device, [tiling.variant("read") for tiling in tilings.values()])
    data = streams.noise_buffer(device, min(2 * sizing.GIB, sizing.uncached_bytes(device.info)))
    for width, tiling in tilings.items():
        name = f"global.read.x{width}"
        yield attempt(name, _read_as, device, data, tiling, name)


def _read_as(device: Device, data: Buffer, tiling: Tiling, name: str) -> Measurement:
    return read(Reader(device, data, tiling), name)


def fastest_reader(device: Device, data: Buffer) -> Reader:
    readers = [Reader(device, data, tiling) for tiling in _readers(device.info)]
    return min(readers, key=lambda r: min(r.kernel.run(r.launch) for _ in range(3)))


def read(stream: Reader, name: str) -> Measurement:
    nbytes = stream.launch.groups * stream.tiling.run_bytes
    spread = timing.timed(stream.kernel, stream.launch, name, _LIMIT_S)
    return timing.rate(name, "GB/s", nbytes, spread, _how(nbytes, stream.tiling))


def write(device: Device, data: Buffer, tiling: Tiling) -> Measurement:
    writing = kernel(device, tiling.variant("write"), data)
    spread = timing.timed(writing, tiling.launch(data.size), "global.write", _LIMIT_S)
    streams.expect_noise(device, data, data.size // 4)
    return timing.rate("global.write", "GB/s", data.size, spread, _how(data.size, tiling))


def copy(device: Device, data: Buffer, tiling: Tiling) -> Measurement:
    copying = kernel(device, tiling.variant("copy"), data)
    launch = tiling.launch(data.size // 2)
    copying.run(launch)
    streams.expect_noise(device, data, data.size // 8, start=data.size // 8)
    spread = timing.timed(copying, launch, "global.copy", _LIMIT_S)
    return timing.rate("global.copy", "GB/s", data.size, spread, "bytes read plus bytes written")


def _how(nbytes: int, tiling: Tiling) -> str:
    return f"{size(nbytes)} as {vector('uint', tiling.width)}"
