"""A sequence's time on a target: the sum of what the model gives each launch."""

import dataclasses
from collections import Counter
from collections.abc import Mapping

from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import Runnable
from clwhy.frontend.program import Program
from clwhy.measure.geometry import geometry_of
from clwhy.measure.launch import Measurements, counted_for
from clwhy.model.time import TimeModel
from clwhy.records.finding import Gain
from clwhy.records.hardware import Target
from clwhy.records.note import Note
from clwhy.records.verification import Rejection
from clwhy.rules.measured.evidence import Evidence
from clwhy.rules.measured.suspects import MODEL_ERROR
from clwhy.runtime.worker import Worker
from clwhy.verifier.candidate import RejectedError
from clwhy.workflows.explain.sequences.series import Series
from clwhy.workflows.explain.verdict import verdict

_MOST_COUNTED = 32  # launches; of a longer sequence, those that are alike are counted once
_LEAST_GAIN = 1.03  # of the whole


class SequenceModel:
    """A change keeps the data that other launches get, so only what it touches is counted again."""

    def __init__(
        self, worker: Worker, series: Series, target: Target, known: Mapping[int, Measurements]
    ):
        self._worker, self._target, self._like = worker, target, series.declared[0]
        self._is_long = len(series.running) > _MOST_COUNTED
        self._once_s: dict[object, float | None] = {}
        self._own = {*self._keys(series.runnable, self._like.program).values()}
        self.seconds: dict[int, float] = {}  # of each launch that runs; empty if one has no model
        if len(self._own) <= _MOST_COUNTED:
            self.seconds = self._each(series.runnable, self._like.program, known)

    def gain(self, changed: Runnable, program: Program) -> Gain:
        """Raises RejectedError unless it is known, and worth a change."""
        if not (self.seconds and (after := self._each(changed, program, {}))):
            raise RejectedError(Rejection("failed", detail=Note("explain.launch-unmodelled")))
        before_s, after_s = sum(self.seconds.values()), sum(after.values())
        keys = self._keys(changed, program)
        kept_s = sum(time_s for index, time_s in after.items() if keys[index] in self._own)
        is_beyond_doubt = before_s - kept_s >= MODEL_ERROR * (after_s - kept_s)
        if not is_beyond_doubt or before_s < _LEAST_GAIN * after_s:
            raise RejectedError(Rejection("no-gain", before_s / after_s))
        return Gain(before_s / after_s, "model")

    def _keys(self, whole: Runnable, program: Program) -> dict[int, object]:
        """Equal for launches that take one time. A later one may get other data."""
        unit, seen, keys = program.unit, Counter[object](), dict[int, object]()
        for index, call in enumerate(whole.launches):
            functions = unit.reachable(call.kernel) if unit and not program.problem else ()
            code = tuple(unit.expanded.text[f.start : f.end] for f in functions if unit)
            key = code, call.kernel, call.launch, call.arguments
            if call.repeat:
                keys[index] = key, seen[key]
                seen[key] += not self._is_long
        return keys

    def _each(
        self, whole: Runnable, program: Program, known: Mapping[int, Measurements]
    ) -> dict[int, float]:
        found = {}
        for index, key in self._keys(whole, program).items():
            if key not in self._once_s:
                self._once_s[key] = self._once(whole.part(index), program, known.get(index))
            if not (once_s := self._once_s[key]):
                return {}
            found[index] = once_s * whole.launches[index].repeat
        return found

    def _once(self, part: Runnable, program: Program, known: Measurements | None) -> float | None:
        if program.unit is None or program.problem or part.queue:
            return None
        target, survey = self._target, Survey(program.unit, part.kernel)
        subject = dataclasses.replace(
            self._like, program=program, parameters=survey.parameters, survey=survey, runnable=part
        )
        measured = known or counted_for(self._worker, subject, target)
        if measured.illegal or (measured.overruns and not known):
            return None
        model = TimeModel(target, target.ceilings, geometry_of(target, measured.resources, survey))
        return verdict(Evidence(subject, measured, target, model, None)).modelled_s
