"""Tries one candidate after another on one worker. Whatever a candidate does costs only itself."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

from clwhy.cases.arguments import Runnable
from clwhy.records.case import Case
from clwhy.records.errors import BuildError, DeviceError, HangError, InputError, LaunchError
from clwhy.records.outputs import Agreement
from clwhy.records.tuning import Candidate, Fate, Settings
from clwhy.records.verification import Reason, Rejection
from clwhy.runtime.worker import Worker
from clwhy.verifier.candidate import RejectedError
from clwhy.workflows.tune import jobs
from clwhy.workflows.tune.baseline import Baseline
from clwhy.workflows.tune.device_lock import DeviceLock
from clwhy.workflows.tune.pool import WorkerPool

R = TypeVar("R")

SLOW = 1.5  # times the best so far
_HOPELESS = 4.0  # a first launch is cold, so it must be this slow to be the last
_CHEAP_LAUNCH_S = 0.005
_FATES: dict[type, Fate] = {
    BuildError: "build-failure",
    LaunchError: "illegal-launch",
    InputError: "illegal-launch",  # an argument's value does not fit its type
}


def outcome_of(rejection: Rejection) -> Fate:
    fates: dict[Reason, Fate] = {"out-of-bounds": "out-of-bounds", "failed": "crash"}
    return fates.get(rejection.outcome, "different-output")


def beyond_tolerance(gain: float, output: Agreement) -> str:
    error = output.difference if output.differing else "the same output on this data"
    return f"about {gain:.2f}x the speed as written; {error}"


class StoppedError(Exception):
    """The search ended while the candidate was being tried."""


class CandidateTester:
    def __init__(
        self,
        worker: Worker,
        baseline: Baseline,
        lock: DeviceLock,
        pool: WorkerPool,
        may_launch: threading.Event,
    ):
        self._worker = worker
        self._baseline = baseline
        self._device_lock = lock
        self._stopping = pool.stopping
        self._hopeless = _HOPELESS * (pool.size if lock.is_host else 1)
        self._may_launch = may_launch
        self._is_clean = True  # no candidate has run in this process

    def stock(self) -> None:
        """Fills the buffers. A failure here is no candidate's fault."""
        with self._device_lock.host_work():
            self._call(jobs.fill_buffers, self._baseline.runnable)

    def test(self, settings: Settings, case: Case, best: Callable[[], float]) -> Candidate:
        """`best` tells the best time so far.

        An earlier candidate may have spoiled memory, so blame needs a clean process.
        """
        while True:
            was_clean = self._is_clean
            candidate = self._attempt(settings, case, best)
            self._await_baseline()
            if self._stopping.is_set() and candidate.time_s is None:
                raise StoppedError
            if candidate.outcome not in ("different-output", "crash", "hang"):
                return candidate
            self._worker.stop()
            self._is_clean = True
            if was_clean or candidate.outcome == "hang":
                return candidate
            self.stock()

    def _attempt(self, settings: Settings, case: Case, best: Callable[[], float]) -> Candidate:
        try:
            variant = self._baseline.variant(case)
            if rule := self._vet(case, variant):
                return Candidate(settings, "illegal-launch", detail=rule)
            baseline = self._baseline
            with self._worker.deadline(10 * len(baseline.parts) + 10 * baseline.runs.first_s):
                return self._run(settings, variant, best())
        except RejectedError as error:
            return Candidate(settings, outcome_of(error.rejection), detail=error.rejection.detail)
        except HangError as error:  # its advice on --timeout may not hold for a shortened one
            return Candidate(settings, "hang", detail=str(error).partition(":")[0])
        except (DeviceError, InputError) as error:
            return Candidate(settings, _FATES.get(type(error), "crash"), detail=error.summary)

    def _vet(self, case: Case, variant: Runnable) -> str | None:
        """Before it runs at all: the rule that its launch breaks. It raises for an overrun."""
        baseline = self._baseline
        with self._device_lock.host_work():
            resources, excess = self._call(
                jobs.build_and_bound, case.source, baseline.predefined, variant
            )
        if rule := baseline.broken_rule(variant, resources):
            return rule
        self._await_baseline()
        if baseline.allowance.covers(excess):
            return None
        with self._device_lock.alone():
            if self._stopping.is_set():
                raise StoppedError
            if baseline.allowance.covers(excess):  # another worker's check has just settled it
                return None
            if baseline.verifier.bounds(baseline.candidate(case, variant), self._worker):
                baseline.allowance.widen(excess)
        return None

    def _run(self, settings: Settings, variant: Runnable, best_s: float) -> Candidate:
        self._is_clean = False
        with self._device_lock.first_launch():
            time_s = self._call(jobs.first_launch, variant, self._baseline.clock)
        with self._device_lock.host_work():
            if self._stopping.is_set():
                raise StoppedError
            exactness = self._baseline.exactness(variant)
            match = self._baseline.verifier.last_output(self._worker, exactness)
        # A sequence's first run may hold the compiling of its later launches.
        if variant.calls or time_s < max(self._hopeless * best_s, _CHEAP_LAUNCH_S):
            with self._device_lock.alone():
                time_s = min(time_s, self._call(jobs.fastest_launch, variant, SLOW * best_s))
        if not match.admitted:
            gain = self._baseline.runs.fastest_s / max(time_s, 1e-12)
            return Candidate(settings, "approximate", detail=beyond_tolerance(gain, match.output))
        return Candidate(settings, "slow" if time_s > SLOW * best_s else "timed", time_s)

    def _await_baseline(self) -> None:
        while not self._may_launch.wait(0.02):
            if self._stopping.is_set():
                raise StoppedError

    def _call(self, job: Callable[..., R], *arguments: Any) -> R:
        if self._stopping.is_set():
            raise StoppedError
        return self._worker.call(job, *arguments)
