"""Times slices of a kernel in turn with the whole. This runs in the worker."""

import contextlib
import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from clwhy.cases.arguments import Runnable
from clwhy.records.errors import BuildError
from clwhy.runtime.device import Device
from clwhy.runtime.harness import Harness, Launcher
from clwhy.runtime.sampling import LONG_LAUNCH_S
from clwhy.runtime.speedup import rounds_in_turn

_ENOUGH_ROUNDS, _ENOUGH_S = 4, 0.3
_SETTLED = 0.01  # of the whole kernel's time
_BATCH, _BATCH_S = 3, 0.002


class SliceTime(NamedTuple):
    fraction: float  # of the whole kernel's time
    noise: float | None  # in the same unit; None if there was time for one run only


def time_slices(
    device: Device, whole: Runnable, slices: Sequence[Runnable], limit_s: float
) -> list[SliceTime | None]:
    """None for one that does not build, or for which the time ran out."""
    harness, deadline = Harness.of(device, whole), time.monotonic() + limit_s
    ready: dict[int, tuple[Launcher, Runnable]] = {}
    whole_s = harness.run(whole)
    for number, one in enumerate(slices):
        if ready and time.monotonic() + len(ready) * whole_s > deadline:
            break
        device.announce(f"profiling {whole.kernel}")
        with contextlib.suppress(BuildError):
            ready[number] = harness.kernel(one), one
            if whole_s < LONG_LAUNCH_S or device.info.kind == "cpu":  # which compiles only now
                harness.relaunch(*ready[number]).wait()
    timing_s = max(deadline - time.monotonic(), limit_s / 4)
    times = _in_turn(harness, whole, list(ready.values()), whole_s, timing_s) if ready else []
    timed = dict(zip(ready, times, strict=True))
    return [timed.get(number) for number in range(len(slices))]


def _in_turn(
    harness: Harness,
    whole: Runnable,
    slices: list[tuple[Launcher, Runnable]],
    whole_s: float,
    limit_s: float,
) -> list[SliceTime]:
    runners = [(harness.launcher(whole), whole), *slices]
    count = _BATCH if whole_s < _BATCH_S else 1
    timed = rounds_in_turn(harness, [(*one, count) for one in runners], f"profiling {whole.kernel}")
    rounds: list[list[float]] = []
    start = time.monotonic()
    while True:
        rounds.append(next(timed))
        # Other work only ever adds time, so the quickest third of the rounds is the truest.
        quickest = np.sort(rounds, axis=0)[: max(len(rounds) // 3, 2)]
        reference_s = max(quickest[:, 0].mean(), 1e-12)
        fractions, noise = quickest.mean(0) / reference_s, np.ptp(quickest, axis=0) / reference_s
        spent_s = time.monotonic() - start
        is_settled = noise.max() <= _SETTLED or spent_s > _ENOUGH_S
        if (is_settled and len(rounds) >= _ENOUGH_ROUNDS) or spent_s > limit_s:
            errors = np.hypot(noise, noise[0] * fractions)
            known = errors.tolist() if rounds[1:] else [None] * len(runners)
            return [*map(SliceTime, fractions.tolist(), known)][1:]
