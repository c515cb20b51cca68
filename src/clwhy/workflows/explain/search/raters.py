"""The two ways to say what a step gains: the clock, or for another target the model."""

import dataclasses
import time
from collections.abc import Iterator

from msgspec.structs import replace

from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import Runnable
from clwhy.frontend.editor import CannotRewriteError
from clwhy.hardware.launch_rules import broken_rules
from clwhy.measure.counting.count import count
from clwhy.measure.geometry import resources_elsewhere
from clwhy.measure.launch import Measurements
from clwhy.records.counts import DEVICE_MEMORY
from clwhy.records.finding import Basis, Gain
from clwhy.rules.measured.evidence import Evidence
from clwhy.rules.measured.suspects import MODEL_ERROR
from clwhy.runtime.builders import Builders
from clwhy.runtime.signature import kernel_resources
from clwhy.runtime.speedup import rough_time
from clwhy.runtime.worker import Worker
from clwhy.verifier.speed import FIX, win
from clwhy.verifier.verifier import Verifier
from clwhy.workflows.explain.profile import measure_profile
from clwhy.workflows.explain.search.steps import Step


class _Rater:
    def __init__(self, worker: Worker, builders: Builders, verifier: Verifier, own: Evidence):
        self._worker, self._builders, self._verifier, self._own = worker, builders, verifier, own

    def _base(self, step: Step) -> Evidence:
        return step.before.after if step.before else self._own

    def _count(self, after: Evidence) -> None:
        """A sample will do: the data that a fix must touch is the original's."""
        own, subject, measured = self._own, after.subject, after.measured
        if not (subject.survey and own.counts.sample):
            return
        runnable = dataclasses.replace(subject.runnable, launch=measured.launch)
        geometry = own.model.geometry
        counts, overruns = count(
            self._worker, subject.survey, runnable, geometry, everyone=False, keeps_output=False
        )
        self._verifier.refuse_overruns(overruns)
        # Behind other launches, it touches little of that.
        touched = counts if runnable.ahead else own.counts
        kept = tuple(one for one in touched.footprints if one.space in DEVICE_MEMORY)
        measured.counts = replace(counts, footprints=kept)


class ByClock(_Rater):
    basis: Basis = "fix"
    least_gain = FIX.median  # what a step must bring, to be worth its lines

    def glance(self, step: Step) -> None:
        time_s = max(self._worker.call(rough_time, step.after.measured.runnable), 1e-12)
        step.factor = (self._base(step).time_s or 0) / time_s
        step.after = dataclasses.replace(step.after, time_s=time_s)

    def own_gain(self, step: Step) -> float:
        """Raises RejectedError if it does not pay."""
        before, after = self._base(step).measured.runnable, step.after.measured.runnable
        return win(self._worker, before, after, FIX).factor

    def total_gain(self, step: Step, final: Runnable) -> Gain:
        """Likewise."""
        return win(self._worker, self._own.measured.runnable, final, FIX)

    def study(self, step: Step, profile_s: float) -> None:
        after, began = step.after, time.monotonic()
        after.measured.resources = self._worker.call(kernel_resources, after.measured.runnable)
        self._count(after)
        # Where one build takes that long, no slices would be timed.
        if after.counts.sample and time.monotonic() - began < 2 * profile_s:
            measure_profile(self._worker, self._builders, after, after.subject.runnable, profile_s)


class ByModel(_Rater):
    basis: Basis = "model"
    least_gain = MODEL_ERROR

    def glance(self, step: Step) -> None:
        self._measure(step.after)
        if not step.after.counts.sample:
            raise CannotRewriteError("the new kernel cannot be counted, so not modelled")
        base, parts = self._base(step), [step.after, *self._ahead_of(step.after)]
        step.factor = base.model.seconds(base.work) / sum(base.model.seconds(p.work) for p in parts)

    def own_gain(self, step: Step) -> float:
        return step.factor

    def total_gain(self, step: Step, final: Runnable) -> Gain:
        return Gain(step.speed, "model")

    def study(self, step: Step, profile_s: float) -> None:
        """The glance has counted it."""

    def _measure(self, after: Evidence) -> None:
        measured = after.measured
        here = self._worker.call(kernel_resources, measured.runnable)
        measured.resources = resources_elsewhere(after.subject, here)
        rules = broken_rules(self._own.target, measured.launch, measured.resources, options=())
        if broken := next((rule for rule in rules if not rule.needs_trial), None):
            raise CannotRewriteError(broken.rule)
        self._count(after)

    def _ahead_of(self, last: Evidence) -> Iterator[Evidence]:
        """The launches that fill its scratch, counted."""
        whole, unit = last.subject.runnable, last.subject.program.unit
        for call in whole.ahead:
            assert unit
            survey = Survey(unit, call.kernel)
            alone = dataclasses.replace(whole, kernel=call.kernel, ahead=()).with_launches([call])
            subject = dataclasses.replace(
                last.subject, runnable=alone, survey=survey, parameters=survey.parameters
            )
            part = Evidence(
                subject, Measurements(alone, call.launch), last.target, last.model, None
            )
            self._measure(part)
            yield part
