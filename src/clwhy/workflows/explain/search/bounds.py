"""What a cause costs at most, where no fix shows it: by an ablation, or by cutting its code out."""

import dataclasses
from collections.abc import Iterable

from msgspec.structs import replace

from clwhy.cases.arguments import Runnable
from clwhy.measure.profiling.slice_timer import MOST_OF_THE_WHOLE
from clwhy.measure.profiling.variants import variant
from clwhy.measure.subject import revise
from clwhy.records.errors import DeviceError
from clwhy.records.finding import Gain, Trial
from clwhy.records.verification import Rejection
from clwhy.rules.measured.evidence import Evidence, Experiment, Suspect
from clwhy.runtime.speedup import rough_time
from clwhy.runtime.worker import Worker
from clwhy.verifier.candidate import RejectedError
from clwhy.verifier.speed import FIX, win
from clwhy.workflows.explain.search.trials import Trials
from clwhy.workflows.explain.verdict import above_floor, verdict

_CUT_OUT = "Cut that code out."


class Bounds:
    def __init__(self, worker: Worker, own: Evidence, trials: Trials):
        self._worker, self._own, self._trials = worker, own, trials

    def by_ablation(self, suspect: Suspect, ablations: Iterable[Experiment]) -> Gain | None:
        own, found = self._own, list[tuple[float, Experiment, Runnable]]()
        assert own.time_s
        subject = dataclasses.replace(own.subject, runnable=own.measured.runnable)
        for ablation in ablations:
            runnable = revise(subject, ablation.chain.kernel).runnable
            try:
                factor = own.time_s / max(self._worker.call(rough_time, runnable), 1e-12)
                if factor < FIX.median:
                    raise RejectedError(Rejection("no-gain", factor))
                found.append((factor, ablation, runnable))
            except (RejectedError, DeviceError) as error:
                self._trials.reject(suspect.id, ablation, None, error)
        if not found:
            return None
        _, ablation, runnable = max(found, key=lambda one: one[0])
        try:
            gain = win(self._worker, own.measured.runnable, runnable, FIX, "probe")
        except RejectedError as error:
            self._trials.reject(suspect.id, ablation, None, error)
            return None
        self._trials.note(suspect.id, ablation, None, "faster", gain.factor)
        return above_floor(gain, suspect, verdict(own))

    def by_cutting(self, suspect: Suspect) -> Gain | None:
        own, trials = self._own, self._trials
        if not (suspect.code and own.counts.sample) or suspect.id in trials.refuted:
            return None
        kept = own.slicer.without(suspect.code)
        if len(kept) == len(own.slicer.statements):
            return None
        rest = variant(own.slicer, kept, own.measured.runnable)
        try:
            gain = win(self._worker, own.measured.runnable, rest, FIX, "probe")
        except RejectedError as error:
            why = error.rejection
            trials.add(Trial(suspect.id, _CUT_OUT, "probe", why.outcome, why.factor, why.detail))
            # A slice that is slower than the whole was compiled otherwise, and proves nothing.
            is_alike = (why.factor or 0) * MOST_OF_THE_WHOLE >= 1
            if why.outcome == "no-gain" and is_alike and not why.detail:
                trials.refuted.add(suspect.id)
            return None
        trials.add(Trial(suspect.id, _CUT_OUT, "probe", "faster", gain.factor))
        return above_floor(replace(gain, by_cutting=True), suspect, verdict(own))
