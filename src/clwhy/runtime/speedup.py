"""Sets a changed kernel against the original: its output, then its speed."""

import statistics
import time

from clwhy.cases.arguments import Runnable
from clwhy.records.finding import Basis, Gain
from clwhy.records.spread import Spread
from clwhy.runtime.device import Device
from clwhy.runtime.harness import Harness, Launcher
from clwhy.runtime.sampling import LONG_LAUNCH_S, batch_size, run_batch

_MOST_ROUNDS, _ENOUGH_ROUNDS, _FEWEST_ROUNDS = 41, 11, 3
_SETTLED = 0.01
_LONGEST_BATCH = 9


def rough_time(device: Device, variant: Runnable) -> float:
    """A rough time, to tell which variants are worth timing."""
    harness = Harness.of(device, variant)
    first_s = harness.run(variant)
    if variant.ahead:  # a CPU runtime compiles each launch but the first within that run
        first_s = harness.run(variant)
    if first_s > LONG_LAUNCH_S:
        return first_s
    return min(first_s, _batch_s(harness, harness.launcher(variant), variant, first_s))


def time_interleaved(
    device: Device, original: Runnable, variant: Runnable, limit_s: float
) -> Spread:
    """The spread of the speed-up. The two take turns, so that drift hits both alike."""
    harness = Harness.of(device, original)
    runners = [(harness.launcher(one), one, harness.run(one)) for one in (original, variant)]
    start = time.perf_counter()
    factors: list[float] = []
    while True:
        turn = -1 if len(factors) % 2 else 1
        before, after = [_batch_s(harness, *runner) for runner in runners[::turn]][::turn]
        factors.append(before / after if after else 0.0)
        spread = Spread.of(factors)
        settled = len(factors) >= _ENOUGH_ROUNDS and spread.noise <= _SETTLED
        late = len(factors) >= _FEWEST_ROUNDS and time.perf_counter() - start > limit_s
        if settled or late or len(factors) == _MOST_ROUNDS:
            return spread


def gain_of(speedup: Spread, basis: Basis) -> Gain:
    return Gain(speedup.median_s, basis, speedup.low_s, speedup.high_s)


def _batch_s(harness: Harness, kernel: Launcher, runnable: Runnable, launch_s: float) -> float:
    harness.device.announce(f"trying a change to {runnable.kernel}")
    count = min(batch_size(launch_s), _LONGEST_BATCH)
    return statistics.median(
        run_batch(harness.device, lambda: harness.relaunch(kernel, runnable), count)
    )
