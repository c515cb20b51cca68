"""Hands configurations to the workers until none is left or the time is up."""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from clwhy.model.optimiser import Optimiser
from clwhy.records.tuning import Candidate
from clwhy.records.units import seconds
from clwhy.runtime.worker import Worker
from clwhy.workflows.tune.baseline import Baseline
from clwhy.workflows.tune.device_lock import DeviceLock
from clwhy.workflows.tune.journal import Journal, meaning
from clwhy.workflows.tune.pool import WorkerPool
from clwhy.workflows.tune.space import Space
from clwhy.workflows.tune.trial import CandidateTester, StoppedError

# The end of the budget goes to the best one's neighbours. They show what each parameter is worth.
_POLISH = 0.15


@dataclass(frozen=True)
class SearchOptions:
    budget_s: float = 60.0
    seed: int = 0
    fresh: bool = False


class Search:
    def __init__(
        self,
        space: Space,
        baseline: Baseline,
        journal: Journal,
        options: SearchOptions,
        began: float,
    ):
        """`began` is on the monotonic clock."""
        self.tried: dict[int, Candidate] = {}
        self._space = space
        self._baseline = baseline
        self._journal = journal
        self._began = began
        self._device_lock = DeviceLock(baseline.target.device)
        self._lock = threading.Lock()
        self._may_launch = threading.Event()
        self._polish_from = math.inf
        ordered = [not any(isinstance(v, str) for v in values) for values in space.values.values()]
        self._optimiser = Optimiser(space.points, ordered, options.seed)
        for meant, candidate in () if options.fresh else journal.entries():
            row = space.row(candidate.settings)
            if row is not None and meant == meaning(space.case(space.settings(row))):
                self.tried[row] = replace(candidate, settings=space.settings(row))
                self._optimiser.tell(row, candidate.time_s)

    @property
    def is_complete(self) -> bool:
        return len(self.tried) == len(self._space)

    def begin(self, pool: WorkerPool, on_progress: Callable[[str], None]) -> None:
        """The added workers build their first candidates, and wait with them for the baseline."""

        def work(worker: Worker) -> None:
            tester = CandidateTester(
                worker, self._baseline, self._device_lock, pool, self._may_launch
            )
            with suppress(StoppedError):
                while self._try_one(tester, time.monotonic() > self._polish_from, on_progress):
                    pass

        pool.brief(work)

    def run(self, pool: WorkerPool, budget_s: float) -> None:
        """Once the baseline is taken."""
        end = time.monotonic() + budget_s
        self._polish_from = end - _POLISH * budget_s
        if budget_s:
            self._may_launch.set()
        else:
            pool.stopping.set()
        pool.run(lambda: self.is_complete or time.monotonic() >= end)

    def _try_one(
        self, tester: CandidateTester, near_best: bool, on_progress: Callable[[str], None]
    ) -> bool:
        tester.stock()
        with self._device_lock.host_work(), self._lock:
            row = self._optimiser.ask(near_best)
        if row is None:
            return False
        settings = self._space.settings(row)
        case = self._space.case(settings)
        candidate = tester.test(settings, case, lambda: self._optimiser.best_s)
        with self._lock:
            best_s = self._optimiser.best_s
            self.tried[row] = replace(candidate, at_s=time.monotonic() - self._began)
            self._optimiser.tell(row, candidate.time_s)
            self._journal.add(case, candidate)
            if candidate.time_s is not None and candidate.time_s < best_s:
                count = f"{len(self.tried):,} of {len(self._space):,}"
                on_progress(f"tried {count}; the best so far takes {seconds(candidate.time_s)}")
        return True
