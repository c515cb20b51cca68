"""The clock that the device really runs at. Drivers report a base clock, a boost clock or junk."""

from collections.abc import Callable

import numpy as np

from clwhy.measure.microbenchmarks import sizing, timing
from clwhy.measure.microbenchmarks.checks import Readings, UnsupportedError, expect
from clwhy.measure.microbenchmarks.variants import Variant, kernel
from clwhy.records.device import DeviceInfo
from clwhy.records.peak import Measurement
from clwhy.records.spread import Spread
from clwhy.runtime.device import Device

_COUNTER = Variant.of("cycles")
_CYCLES = 16_000_000
_STEPS = 32  # of two instructions each
_SPIN = Variant.of("spin", STEPS=_STEPS)
_SAMPLES, _FEWEST_SAMPLES, _SAMPLES_S = 40, 5, 0.5
_TRIES = 4


def variants(info: DeviceInfo) -> list[Variant]:
    return [_COUNTER] if sizing.is_nvidia(info) else [_SPIN] if info.kind == "cpu" else []


def clock(device: Device) -> Readings:
    if sizing.is_nvidia(device.info):
        yield _from_counter(device)
    # llvmpipe makes vector instructions of everything, and those may take longer than a cycle.
    elif device.info.kind == "cpu" and "llvmpipe" not in (device.info.name or ""):
        yield _from_chain(device)
    else:
        raise UnsupportedError("OpenCL offers no cycle counter on this device.")


def _from_counter(device: Device) -> Measurement:
    out, alone = device.zeros(4), sizing.line(1, 1)
    waiting = kernel(device, _COUNTER, out, np.uint32(_CYCLES))
    waiting.run(alone)
    spread = timing.timed(waiting, alone, "clock", 0.05)
    expect(device.read(out, np.uint32), _CYCLES, tolerance=0.5)
    return timing.rate("clock", "MHz", 1000 * _CYCLES, spread, "by the cycle counter")


def _sampled(device: Device, run: Callable[[int], float]) -> tuple[int, list[float]]:
    """Load can make too few rounds seem enough, and the launch's cost then passes for theirs."""
    rounds = 1
    for _ in range(_TRIES):
        rounds = timing.calibrate(device, run, timing.BRIEF_S, rounds)
        times: list[float] = []
        while len(times) < _FEWEST_SAMPLES or (len(times) < _SAMPLES and sum(times) < _SAMPLES_S):
            times.append(run(rounds))
        if min(times) > timing.BRIEF_S / 4:
            return rounds, times
        rounds *= 4
    raise UnsupportedError("The machine is too busy to measure its clock.")


def _from_chain(device: Device) -> Measurement:
    out, spinning = device.zeros(4), kernel(device, _SPIN)

    def run(rounds: int) -> float:
        # With an even b, x ^ 1 only flips the low bit, so the result is easy to know.
        spinning.bind([out, np.uint32(1), np.uint32(6), np.int32(rounds)])
        seconds = timing.run_s(spinning, sizing.line(1, 1))
        expect(device.read(out, np.uint32), 6 * _STEPS * rounds % 2**32)
        return seconds

    rounds, times = _sampled(device, run)
    spread, cycles = Spread.of(times), 2 * _STEPS * rounds
    return timing.rate("clock", "MHz", 1000 * cycles, spread, "by one-cycle instructions")
