"""Sets a changed kernel against the original: its output, then its speed."""

import itertools
import statistics
import time
from collections.abc import Iterator, Sequence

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
    return min(first_s, *next(_rounds(harness, [(variant, first_s)])))


def time_interleaved(
    device: Device, original: Runnable, variant: Runnable, limit_s: float
) -> Spread:
    """The spread of the speed-up. The two take turns, so that drift hits both alike."""
    harness = Harness.of(device, original)
    rounds = _rounds(harness, [(one, harness.run(one)) for one in (original, variant)])
    start = time.perf_counter()
    factors: list[float] = []
    while True:
        before, after = next(rounds)
        factors.append(before / after if after else 0.0)
        spread = Spread.of(factors)
        settled = len(factors) >= _ENOUGH_ROUNDS and spread.noise <= _SETTLED
        late = len(factors) >= _FEWEST_ROUNDS and time.perf_counter() - start > limit_s
        if settled or late or len(factors) == _MOST_ROUNDS:
            return spread


def gain_of(speedup: Spread, basis: Basis) -> Gain:
    return Gain(speedup.median_s, basis, speedup.low_s, speedup.high_s)


def rounds_in_turn(
    harness: Harness, batches: Sequence[tuple[Launcher, Runnable, int]], step: str
) -> Iterator[list[float]]:
    """The median of so many launches of each, without end.

    The order turns each round, so that neither drift nor a neighbour's cache favours one.
    """

    def seconds(kernel: Launcher, runnable: Runnable, count: int) -> float:
        harness.device.announce(step)
        batch = run_batch(harness.device, lambda: harness.relaunch(kernel, runnable), count)
        return statistics.median(batch)

    for turn in itertools.cycle((1, -1)):
        yield [seconds(*batch) for batch in batches[::turn]][::turn]


def _rounds(harness: Harness, timed: list[tuple[Runnable, float]]) -> Iterator[list[float]]:
    batches = [(harness.launcher(one), one, min(batch_size(s), _LONGEST_BATCH)) for one, s in timed]
    return rounds_in_turn(harness, batches, f"trying a change to {timed[-1][0].kernel}")
