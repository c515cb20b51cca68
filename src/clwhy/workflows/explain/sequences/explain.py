"""Explains a sequence: check each launch, time the whole, diagnose the launches that matter."""

import dataclasses
import math
import time
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from clwhy.cases.bind import marked_outputs
from clwhy.measure.launch import Measurements, measure, varying_output
from clwhy.measure.subject import Subject
from clwhy.records.case import Case
from clwhy.records.explanation import Explanation, LaunchShare
from clwhy.records.hardware import Target
from clwhy.records.note import Note
from clwhy.records.offload import Offload
from clwhy.records.verification import Policy
from clwhy.runtime.timing import Timed, time_calls, time_kernel
from clwhy.runtime.worker import Worker
from clwhy.workflows.explain.examine import Terms, examine, sources_of
from clwhy.workflows.explain.offloading.choice import Cpu
from clwhy.workflows.explain.offloading.sequence import sequence_offload
from clwhy.workflows.explain.remedies import Remedies
from clwhy.workflows.explain.sequences.findings import sequence_findings
from clwhy.workflows.explain.sequences.fixes import WholeFixes
from clwhy.workflows.explain.sequences.modelled import SequenceModel
from clwhy.workflows.explain.sequences.series import Series, prepare_series
from clwhy.workflows.explain.sequences.totals import total_counts, total_profile
from clwhy.workflows.explain.sequences.turns import TurnChecks, first_and_last
from clwhy.workflows.host_change import launch_numbers

_ALL_COUNTED = 12  # of a longer sequence, each kernel's first launch is, and those that matter
_MOST_DIAGNOSED = 6
_LAUNCH_MATTERS, _KERNEL_MATTERS = 0.10, 0.05  # as shares of the time
_NEAR_ITS_FLOOR = 3
_FOR_FUSING = 0.5  # of the budget, at most
_LARGE_OUTPUT_BYTES = 96 << 20
_PART_TIMING_S, _SHARES_S = 0.2, 0.3


def explain_sequence(
    worker: Worker, case: Case, terms: Terms, cpu: Cpu | None
) -> tuple[Explanation, Case | None]:
    study = _Study(worker, prepare_series(worker, case, terms.target), terms)
    if study.check_launches():
        study.time_whole()
    study.diagnose()
    return study.result(cpu), study.fixes.best_case


class _Study:
    def __init__(self, worker: Worker, series: Series, terms: Terms):
        self._worker = worker
        self._series = series
        self._terms = terms
        self._measured: dict[int, Measurements] = {}
        self._examined: dict[int, Explanation] = {}
        self._turns = TurnChecks(worker)
        self._timed: Timed | None = None
        self._seconds: dict[int, float] = {}
        self._pauses_s: float | None = None
        self._model: SequenceModel | None = None
        self._lacks_model = False

    @cached_property
    def fixes(self) -> WholeFixes:
        """First asked for once the launches are measured, since that may give buffers margins."""
        policy = Policy.of(self._series.case, self._terms.tolerance)
        return WholeFixes(self._worker, self._series, policy, self._model)

    def check_launches(self) -> bool:
        """In order, since each needs the data of those before. False if one is not safe to run."""
        running = self._series.running
        firsts = {self._series.declared[index].kernel: index for index in reversed(running)}
        counted = running if len(running) <= _ALL_COUNTED else firsts.values()
        starts, ends = first_and_last(self._series)
        for index in running:
            is_started = index in counted or index in starts
            is_due = index in counted or (
                is_started and self._turns.overruns(self._series, index, 1)
            )
            if is_due and not self._measure(index).timing:
                return False
            turn = self._series.case.launches[index].repeat
            is_due = index in ends and (turn > 1 or not is_started) and self._is_sound
            if is_due and (stray := self._turns.overruns(self._series, index, turn)):
                found = self._measure(index)
                found.overruns = found.overruns if found.has_errors else stray
                return False
        return True

    def time_whole(self) -> None:
        worker, whole = self._worker, self._series.runnable
        worker.stop()  # the checks ran its kernels, and only a new process has a first run
        timed = worker.call(time_kernel, whole, self._terms.timing_s)
        first = next(iter(self._measured.values())).timing
        assert first
        # This second build may have come from the driver's cache.
        self._timed = dataclasses.replace(
            timed, timing=replace(timed.timing, build_s=first.build_s)
        )
        seconds, self._pauses_s = worker.call(time_calls, whole, _SHARES_S)
        self._seconds = dict(enumerate(seconds))

    def diagnose(self) -> None:
        budget_s, seconds = self._terms.budget_s, self._seconds
        if self._terms.target and budget_s:
            self._model = self._modelled(self._terms.target)
            budget_s, seconds = (budget_s, self._model.seconds) if self._model else (0, seconds)
        chosen = self._that_matter(seconds)
        for index in chosen:
            self._measure(index)
        # Each has its own part, so that one which overruns cannot starve the next.
        budget_s = budget_s if self._is_sound else 0
        if budget_s and self._timed and self._timed.against_itself.same:
            began = time.monotonic()
            self.fixes.fuse(began + budget_s * _FOR_FUSING)
            budget_s = max(budget_s - (time.monotonic() - began), budget_s * (1 - _FOR_FUSING))
        chosen = [index for index in chosen if not self._is_cured_by_fusing(index)]
        chosen_s = sum(seconds[index] for index in chosen)
        for index in chosen:
            self.fixes.prove(index, self._examine(index, budget_s * seconds[index] / chosen_s))
        for index in self._measured.keys() - self._examined.keys():
            self._examine(index, 0)
        self.fixes.combine()

    def result(self, cpu: Cpu | None) -> Explanation:
        """Where the whole has no figure of its own, it has that of its heaviest launch."""
        series, timed = self._series, self._timed
        launches = tuple(map(self._share, range(len(series))))
        heaviest = max(self._examined, key=lambda index: self._seconds.get(index, index))
        lead = self._examined[heaviest]
        return Explanation(
            kernel=", ".join(dict.fromkeys(series.declared[at].kernel for at in series.running)),
            file=lead.file,
            device=lead.device,
            target=lead.target,
            launch=lead.launch,
            local_chosen_by=lead.local_chosen_by,
            inferred_args=series.runnable.inferred_args,
            time=timed.timing if timed else None,
            profile=total_profile(launches),
            occupancy=lead.occupancy,
            group_sizes=lead.group_sizes,
            resources=lead.resources,
            ceilings=lead.ceilings,
            peaks=lead.peaks,
            findings=sequence_findings(launches, self.fixes),
            combined=self.fixes.combined,
            tried=tuple(self.fixes.trials),
            counts=total_counts(launches),
            output_varies=not timed.against_itself.same if timed else None,
            notes=tuple(self._notes()),
            sources=sources_of(series.case),
            offload=self._offload(cpu),
            launches=launches,
            between_launches_s=self._pauses_s,
        )

    @property
    def _is_sound(self) -> bool:
        return not any(found.has_errors for found in self._measured.values())

    def _part(self, index: int) -> Subject:
        """A large output is compared for the whole, but not once more for each launch."""
        part = self._series.part(index)
        buffers = part.runnable.buffers
        if sum(b.nbytes for b in buffers if b.writes and b.compared) <= _LARGE_OUTPUT_BYTES:
            return part
        runnable = part.runnable.with_arguments(marked_outputs(part.runnable.arguments, ()))
        return dataclasses.replace(part, runnable=runnable)

    def _measure(self, index: int) -> Measurements:
        if index not in self._measured:
            limit_s = min(self._terms.timing_s, _PART_TIMING_S)
            found = measure(self._worker, self._part(index), self._terms.target, limit_s)
            self._measured[index] = found
            self._series = self._series.with_margins(found.runnable)
        return self._measured[index]

    def _modelled(self, target: Target) -> SequenceModel | None:
        """None if no change could be both verified here and rated for the target."""
        emulation = self._series.runnable.emulation
        if not (self._timed and self._is_sound) or (emulation and not emulation.computes_outputs):
            return None
        model = SequenceModel(self._worker, self._series, target, self._measured)
        self._lacks_model = not model.seconds
        return model if model.seconds else None

    def _that_matter(self, seconds: dict[int, float]) -> list[int]:
        """The heaviest first. Many light launches of one kernel matter through their heaviest."""
        total_s = sum(seconds.values())

        def matters(index: int) -> bool:
            alike = [seconds.get(at, 0) for at in self._series.siblings(index)]
            leads = seconds[index] >= max(alike, default=0)
            share = (seconds[index] + leads * sum(alike)) / total_s if total_s else 0
            return share > (_KERNEL_MATTERS if leads else _LAUNCH_MATTERS)

        return sorted(filter(matters, seconds), key=lambda at: -seconds[at])[:_MOST_DIAGNOSED]

    def _examine(self, index: int, budget_s: float) -> Remedies:
        measured = self._measured[index]
        # What one launch leaves may vary freely. Changes are judged by the output of the whole.
        measured.output_varies = not self._timed.against_itself.same if self._timed else None
        terms = dataclasses.replace(self._terms, budget_s=budget_s)
        result, remedies = examine(
            self._worker, self._part(index), measured, terms, self.fixes.verifier
        )
        findings = (
            replace(one, patch=None, patch_folder=None, dispatch=(), changes=None)
            for one in result.findings
        )
        self._examined[index] = replace(
            result, findings=tuple(findings), combined=None, sources={}, inferred_args={}
        )
        return remedies

    def _is_cured_by_fusing(self, index: int) -> bool:
        """Near its floor, a launch has less to gain alone, and its own fixes would exclude that."""
        if not any(index in proof.reached for proof in self.fixes.fused):
            return False
        self._examine(index, 0)
        alone = self._examined[index]
        if (alone.verdict.times_floor or math.inf) > _NEAR_ITS_FLOOR:
            return False
        errors = (finding for finding in alone.findings if finding.severity == "error")
        self._examined[index] = replace(alone, findings=tuple(errors))
        return True

    def _offload(self, cpu: Cpu | None) -> Offload | None:
        if self._timed is None or self._terms.target or not self._is_sound:
            return None
        return sequence_offload(self._worker, self._series.runnable, self._timed.timing, cpu)

    def _share(self, index: int) -> LaunchShare:
        stage, examined = self._series.case.launches[index], self._examined.get(index)
        time_s = self._seconds.get(index)
        total_s = sum(self._seconds.values()) + (self._pauses_s or 0)
        return LaunchShare(
            number=index + 1,
            kernel=self._series.declared[index].kernel,
            launch=examined.launch if examined else stage.launch,
            repeat=stage.repeat,
            time_s=time_s,
            share=time_s / total_s if time_s is not None and total_s else None,
            explanation=examined,
        )

    def _notes(self) -> Iterator[str]:
        series = self._series
        if self._timed and not self._timed.against_itself.same:
            yield varying_output(self._timed.against_itself.buffer, series.case)
        launches_of: dict[str, list[int]] = {}
        for index, examined in sorted(self._examined.items()):
            for note in examined.notes:
                launches_of.setdefault(note, []).append(index + 1)
        for note, numbers in launches_of.items():
            where = launch_numbers(numbers).capitalize()
            is_general = len(numbers) == len(series.running)
            yield note if is_general else Note("explain.of-launches", launches=where, note=note)
        if any(series.case.launches[index].repeat > 1 for index in self._examined):
            yield Note("explain.first-repeat-only")
        if self._timed and (uncounted := len(series.running) - len(self._examined)):
            yield Note("explain.launches-uncounted", uncounted=uncounted)
        if self._lacks_model:
            yield Note("explain.sequence-unmodelled")
        if unchecked := [index + 1 for index in self._turns.unchecked]:
            yield Note("explain.launches-unchecked", launches=launch_numbers(unchecked))
