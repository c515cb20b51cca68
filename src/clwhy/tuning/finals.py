"""Picks the winner. The fastest of many quick timings is partly luck, so all is measured anew."""

from typing import NamedTuple

from clwhy.cases.arguments import Runnable
from clwhy.cases.patch import patch
from clwhy.diagnose.wording import host_change
from clwhy.records.case import Case
from clwhy.records.errors import DeviceError
from clwhy.records.outputs import Agreement
from clwhy.records.spread import Spread
from clwhy.records.tuning import Candidate, Differences, Fate, Winner
from clwhy.runtime.agreement import worst
from clwhy.runtime.race import FRESH_SEED, gain_of, is_beyond_noise, race, same_output
from clwhy.runtime.timing import time_kernel
from clwhy.runtime.worker import Worker
from clwhy.tuning import bounds, jobs
from clwhy.tuning.baseline import Baseline, lost_children, planned
from clwhy.tuning.space import Space

_FINALISTS, _WITHIN = 4, 1.15
_MOST_DISQUALIFIED = 8
_HEAT_S, _FINAL_S, _TIMING_S = 0.25, 1.5, 0.2
_BEYOND_NOISE, _BEYOND_FEW_ROUNDS = 1.02, 1.2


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
        self.written_s = worker.call(time_kernel, baseline.runnable, _TIMING_S).timing.median_s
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
        self.notes.append(
            f"The {_MOST_DISQUALIFIED} fastest candidates failed their last checks, and the slower "
            "ones were not checked. Rule those out with a constraint."
        )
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
            return self._worker.call(race, against, finalist.variant, limit_s)
        except DeviceError as error:
            raise _DisqualifiedError(finalist, "crash", str(error).splitlines()[0]) from None

    def _prove(self, finalist: _Finalist) -> Winner | None:
        original, (candidate, case, variant) = self._baseline.runnable, finalist
        if variant == original:
            return None
        spread = self._race(original, finalist, _FINAL_S)
        if not is_beyond_noise(spread, _BEYOND_NOISE, _BEYOND_FEW_ROUNDS):
            return None
        try:
            output, differences = self._output(finalist)
        except DeviceError as error:
            raise _DisqualifiedError(finalist, "crash", str(error).splitlines()[0]) from None
        self._check_bounds(finalist)
        diff = patch(self._space.original, self._space.case(candidate.settings))
        return Winner(
            settings=candidate.settings,
            launch=bounds.running(variant)[0].launch,
            launches=planned(variant),
            differences=differences,
            time_s=self.written_s / spread.median_s,
            gain=gain_of(spread, "fix"),
            output=output,
            host_change=host_change(self._space.original, case),
            patch=diff.shown if diff else None,
            patch_folder=diff.folder if diff else None,
        )

    def _output(self, finalist: _Finalist) -> tuple[Agreement, Differences | None]:
        call, original, variant = self._worker.call, self._baseline.runnable, finalist.variant
        if lost := lost_children(self._worker, variant):
            raise _DisqualifiedError(finalist, "illegal-launch", lost)
        call(jobs.first_launch, variant)
        outputs = [call(jobs.compare, variant, self._baseline.output)]
        allowed = [self._allowed(finalist, outputs[-1], "on a later run")]
        if original.has_random_data:
            outputs.append(call(same_output, original, variant, FRESH_SEED))
            allowed.append(self._allowed(finalist, outputs[-1], "on fresh random data", FRESH_SEED))
        return worst(outputs), max(filter(None, allowed), key=lambda d: d.fraction, default=None)

    def _allowed(
        self, finalist: _Finalist, output: Agreement, data: str, seed: int = 0
    ) -> Differences | None:
        call, variant = self._worker.call, finalist.variant
        detail, differences = self._baseline.mismatch(call, variant, output, seed)
        if detail:
            raise _DisqualifiedError(finalist, "different-output", f"{data}, {detail}")
        return differences

    def _check_bounds(self, finalist: _Finalist) -> None:
        try:
            overrun = self._baseline.overrun(self._worker, finalist.case, finalist.variant)
        except (DeviceError, RecursionError) as error:
            reason = str(error).partition("\n")[0]
            self.notes.append(f"Whether the winner stays inside its buffers is unknown: {reason}")
            return
        if overrun:
            raise _DisqualifiedError(finalist, "out-of-bounds", overrun)
