"""The one rule by which a change counts as faster."""

from dataclasses import dataclass

from clwhy.cases.arguments import Runnable
from clwhy.records.finding import Basis, Gain
from clwhy.records.spread import Spread
from clwhy.records.verification import Rejection
from clwhy.runtime.speedup import gain_of, time_interleaved
from clwhy.runtime.worker import Worker
from clwhy.verifier.candidate import RejectedError, blamed

_FEW_ROUNDS = 6  # under six, no interval reaches 95%


@dataclass(frozen=True)
class SpeedupThreshold:
    median: float  # the least speed-up that is worth a change
    low: float  # what its whole 95% interval must lie above
    low_of_few_rounds: float  # the same, where the launches are too long for such an interval
    limit_s: float = 1.5

    def is_cleared(self, speedup: Spread) -> bool:
        low = self.low if speedup.samples >= _FEW_ROUNDS else self.low_of_few_rounds
        return speedup.median_s >= self.median and speedup.low_s >= low


FIX = SpeedupThreshold(1.1, 1.03, 1.2)
SEQUENCE = SpeedupThreshold(1.0, 1.01, 1.1)  # a whole, of which one launch was fixed
TUNING = SpeedupThreshold(1.0, 1.02, 1.2)


def win(
    worker: Worker, before: Runnable, after: Runnable, bar: SpeedupThreshold, basis: Basis = "fix"
) -> Gain:
    """Raises RejectedError unless `after` clears the bar."""
    with blamed():
        spread = worker.call(time_interleaved, before, after, bar.limit_s)
    if not bar.is_cleared(spread):
        detail = "within noise" if spread.median_s >= bar.median else None
        raise RejectedError(Rejection("no-gain", spread.median_s, detail))
    return gain_of(spread, basis)
