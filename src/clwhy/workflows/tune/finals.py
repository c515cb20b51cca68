"""Picks the winner. The fastest of many quick timings is partly luck, so all is measured anew."""

from typing import NamedTuple

from clwhy.cases.arguments import Runnable
from clwhy.cases.patch import patch
from clwhy.records.case import Case
from clwhy.records.errors import DeviceError
from clwhy.records.note import Note
from clwhy.records.spread import Spread
from clwhy.records.tuning import Candidate, Differences, Fate, Winner
from clwhy.records.verification import Verified
from clwhy.runtime.speedup import time_interleaved
from clwhy.runtime.timing import time_kernel
from clwhy.runtime.worker import Worker
from clwhy.verifier.candidate import RejectedError, blamed
from clwhy.verifier.speed import TUNING, win
from clwhy.workflows.host_change import host_change
from clwhy.workflows.tune.baseline import Baseline, lost_children, planned
from clwhy.workflows.tune.space import Space
from clwhy.workflows.tune.trial import beyond_tolerance, outcome_of

_FINALISTS, _WITHIN = 4, 1.15
_MOST_DISQUALIFIED = 8
_HEAT_S, _TIMING_S, _STRESS_TESTS_S = 0.25, 0.2, 20.0


class _Finalist(NamedTuple):
    candidate: Candidate
    case: Case
    variant: Runnable


class _DisqualifiedError(Exception):
    def __init__(self, finalist: _Finalist, outcome: Fate, detail: str):
        self.before = finalist.candidate
        self.after = Candidate(self.before.settings, outcome, None, detail, self.before.at_s)


class Finals:
    def __init__(
        self, worker: Worker, baseline: Baseline, space: Space, candidates: list[Candidate]
    ):
        self.candidates = candidates  # those that fail here are rewritten
        self.notes: list[str] = []
        self.unproved = baseline.verifier.doubt if baseline.verifier.is_hopeless else None
        self.timing = worker.call(time_kernel, baseline.runnable, _TIMING_S).timing
        self.written_s = self.timing.median_s
        self._worker = worker
        self._baseline = baseline
        self._space = space

    def winner(self) -> Winner | None:
        for _ in range(_MOST_DISQUALIFIED):
            try:
                leader = self._leader()
                return self._prove(leader) if leader else None
            except _DisqualifiedError as verdict:
                self.candidates[self.candidates.index(verdict.before)] = verdict.after
                self._worker.stop()
        self.notes.append(Note("tune.finalists-failed", most_disqualified=_MOST_DISQUALIFIED))
        return None

    def _leader(self) -> _Finalist | None:
        timed = sorted((c.time_s, n) for n, c in enumerate(self.candidates) if c.time_s is not None)
        close = [n for time_s, n in timed[:_FINALISTS] if time_s <= _WITHIN * timed[0][0]]
        leader = None
        for candidate in (self.candidates[n] for n in close):
            case = self._space.case(candidate.settings)
            rival = _Finalist(candidate, case, self._baseline.variant(case))
            if leader is None or self._race(leader.variant, rival, _HEAT_S).median_s > 1:
                leader = rival
        return leader

    def _race(self, against: Runnable, finalist: _Finalist, limit_s: float) -> Spread:
        try:
            return self._worker.call(time_interleaved, against, finalist.variant, limit_s)
        except DeviceError as error:
            raise _DisqualifiedError(finalist, "crash", str(error).splitlines()[0]) from None

    def _prove(self, finalist: _Finalist) -> Winner | None:
        original, (candidate, case, variant) = self._baseline.runnable, finalist
        if variant == original:
            return None
        try:
            gain = win(self._worker, original, variant, TUNING)
            found = self._verified(finalist)
        except RejectedError as error:
            why = error.rejection
            if why.outcome not in ("no-gain", "unproved"):
                raise _DisqualifiedError(finalist, outcome_of(why), why.detail or "") from None
            self.unproved = why.detail if why.outcome == "unproved" else None
            return None
        if not found.admitted:
            detail = beyond_tolerance(gain.factor, found.output)
            raise _DisqualifiedError(finalist, "approximate", detail)
        diff = patch(self._space.original, case)
        output, differences = found.output, None
        if output.buffer and output.beyond_tolerance and output.elements:
            differences = Differences(output.buffer, output.beyond_tolerance, output.elements)
        return Winner(
            settings=candidate.settings,
            launch=variant.running[0].launch,
            launches=planned(variant),
            differences=differences,
            approximate=found.approximate,
            stress_tests=found.stress_tests,
            time_s=self.written_s / gain.factor,
            gain=gain,
            output=output,
            host_change=host_change(self._space.original, case),
            patch=diff.shown if diff else None,
            patch_folder=diff.folder if diff else None,
        )

    def _verified(self, finalist: _Finalist) -> Verified:
        with blamed():
            lost = lost_children(self._worker, finalist.variant)
        if lost:
            raise _DisqualifiedError(finalist, "illegal-launch", lost)
        verifier = self._baseline.verifier
        candidate = self._baseline.candidate(finalist.case, finalist.variant)
        is_checked = verifier.bounds(candidate)
        found = verifier.verify(candidate, _STRESS_TESTS_S)
        if found.admitted and not is_checked:
            self.notes.append(Note("tune.bounds-unchecked"))
        return found
