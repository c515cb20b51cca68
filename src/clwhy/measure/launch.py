"""Runs a subject: checks it, counts it and times it, in the order that is safe."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec.structs import replace

from clwhy.analysis.early_exits import exit_before_barrier
from clwhy.cases.arguments import Runnable
from clwhy.frontend.options import relaxes_math
from clwhy.frontend.program import skipped_places
from clwhy.hardware.launch_rules import broken_rules
from clwhy.hardware.targets import identify
from clwhy.measure import child_launches as nesting
from clwhy.measure.counting.count import count
from clwhy.measure.geometry import geometry_of, likely_group, resources_elsewhere
from clwhy.measure.profiling.account import Account
from clwhy.measure.subject import Subject
from clwhy.records.case import Case
from clwhy.records.counts import Counts, Overrun
from clwhy.records.coverage import Coverage
from clwhy.records.device import KernelResources
from clwhy.records.errors import DeviceError, HangError, LaunchError
from clwhy.records.hardware import Target
from clwhy.records.launch import Launch
from clwhy.records.nested import Children
from clwhy.records.note import Note
from clwhy.records.occupancy import BrokenRule
from clwhy.records.outputs import Agreement
from clwhy.records.timing import Timing
from clwhy.runtime.coverage import measure_coverage
from clwhy.runtime.signature import kernel_resources
from clwhy.runtime.timing import rerun, time_kernel
from clwhy.runtime.worker import Worker

_MARGIN_STEP = 1 << 16  # a multiple of every device's base alignment
_LARGEST_MARGIN = 16 << 20


class IllegalLaunch(NamedTuple):
    broken: Sequence[BrokenRule]
    error: str | None = None  # the driver's, if it was tried


@dataclass
class Measurements:
    runnable: Runnable  # as it was timed
    launch: Launch  # with its local size, once that is known
    local_chosen_by: Literal["user", "kernel", "driver", "clwhy"] = "user"
    resources: KernelResources = field(default_factory=KernelResources)
    counts: Counts = field(default_factory=Counts)
    coverage: Coverage | None = None
    timing: Timing | None = None
    account: Account | None = None  # of that time
    instrumented_output: Agreement | None = None
    output_varies: bool | None = None
    children: Children | None = None
    broken_here: Sequence[BrokenRule] = ()  # with the limits that only a trial can decide
    illegal: list[IllegalLaunch] = field(default_factory=list)
    overruns: Sequence[Overrun] = ()
    caveats: list[Note] = field(default_factory=list)  # why a figure is missing or in doubt

    @property
    def lost_children(self) -> bool:
        return bool(self.children and self.children.ignored)

    @property
    def has_errors(self) -> bool:
        skips = self.coverage and not self.coverage.complete
        return bool(self.illegal or self.overruns or skips or self.lost_children)


def varying_output(buffer: str | None, case: Case) -> Note:
    note = Note("explain.output-varies", buffer=buffer)
    return note if case.outputs else note.then(Note("explain.if-scratch"))


def measure(
    worker: Worker, subject: Subject, target: Target | None, limit_s: float
) -> Measurements:
    """With a target, the counts are for it, and the times still for the worker's device."""
    steps = _Measurer(worker, subject, target)
    try:
        steps.take(limit_s)
    except LaunchError as error:
        steps.found.illegal.append(IllegalLaunch(steps.found.broken_here, str(error)))
    return steps.found


def counted_for(worker: Worker, subject: Subject, target: Target) -> Measurements:
    """No more than the target's model needs."""
    steps = _Measurer(worker, subject, target)
    if steps.is_legal():
        steps.count(everyone=True)
    return steps.found


class _Measurer:
    def __init__(self, worker: Worker, subject: Subject, target: Target | None):
        self.worker = worker
        self.subject = subject
        self.is_live = target is None
        self.here = identify(worker.device)
        self.target = target or self.here
        self.found = found = Measurements(subject.runnable, subject.runnable.launch)
        resources = KernelResources()
        if not subject.obstacle:
            resources = worker.call(kernel_resources, subject.runnable)
        found.resources = resources if self.is_live else resources_elsewhere(subject, resources)
        self._choose_group()
        found.broken_here = broken_rules(
            self.here, found.runnable.launch, resources, options=found.runnable.options.split()
        )
        self.counting_hung = False

    def take(self, limit_s: float) -> None:
        found = self.found
        if reason := self.subject.obstacle:
            self.is_legal()
            self._caveat(Note("explain.not-emulated", name=self.target.name, reason=reason))
            return
        if not self.is_legal():
            return
        if (emulation := found.runnable.emulation) and emulation.has_sub_groups:
            self._caveat(Note("explain.emulated", lanes=emulation.lanes))
        if not self.count(everyone=True):
            return
        timed = self.worker.call(time_kernel, found.runnable, limit_s)
        found.timing, found.output_varies = timed.timing, not timed.against_itself.same
        found.instrumented_output = timed.against_counted if found.counts.sample else None
        if not any(buffer.writes and buffer.compared for buffer in found.runnable.buffers):
            found.instrumented_output = None
        if emulation and not emulation.computes_outputs:
            found.output_varies = found.instrumented_output = None
        if found.runnable.queue:
            self._count_children()
        if found.output_varies and not (found.runnable.earlier or found.lost_children):
            self._caveat(varying_output(timed.against_itself.buffer, self.subject.case))
        self._check_coverage()
        coverage = found.coverage
        picked = coverage.local_size if coverage and found.local_chosen_by == "driver" else None
        if picked and picked != found.launch.local_size:
            found.launch = replace(found.launch, local_size=picked)
            self.count(everyone=not self.counting_hung)
            if not self.counting_hung:
                found.instrumented_output = self.worker.call(rerun, found.runnable)
        elif self.counting_hung:
            self.count(everyone=False)
        self._vouch_for_counts()

    def _caveat(self, note: Note) -> None:
        self.found.caveats.append(note)

    def _choose_group(self) -> None:
        found, launch = self.found, self.found.launch
        if launch.local_size:
            return
        required = found.resources.required_group
        dimensions = len(launch.global_size)
        group = (
            required[:dimensions]
            if required
            else likely_group(launch.global_size, self.target.device)
        )
        found.launch = replace(launch, local_size=group)
        found.local_chosen_by = "kernel" if required else "driver" if self.is_live else "clwhy"
        if found.local_chosen_by != "driver":
            found.runnable = dataclasses.replace(found.runnable, launch=found.launch)

    def is_legal(self) -> bool:
        """Whether it may be run here. Where a limit is in doubt, the launch itself decides."""
        found = self.found
        runnable = found.runnable
        there = broken_rules(
            self.target, runnable.launch, found.resources, options=runnable.options.split()
        )
        firm_there = [rule for rule in there if not rule.needs_trial]
        firm_here = [rule for rule in found.broken_here if not rule.needs_trial]
        if firm_there:
            found.illegal.append(IllegalLaunch(firm_there))
        elif firm_here and not self.subject.obstacle:
            raise DeviceError(
                f"{self.target.name} allows this launch, but it must run on {self.here.name} to "
                f"be counted, and cannot: {' '.join(rule.rule for rule in firm_here)}"
            )
        return not firm_here

    def count(self, everyone: bool) -> bool:
        """The instrumented copy goes first: it alone is safe if an index is wild."""
        found, survey = self.found, self.subject.survey
        if found.runnable.queue or found.runnable.binary:
            found.caveats[:] = [
                Note("explain.nested") if found.runnable.queue else Note("explain.binary")
            ]
            return True
        if survey is None:
            found.caveats[:] = [Note("explain.unreadable", problem=self.subject.program.problem)]
            return True
        runnable = dataclasses.replace(found.runnable, launch=found.launch)
        geometry = geometry_of(self.target, found.resources, survey)
        try:
            found.counts, overruns = count(
                self.worker, survey, runnable, geometry, everyone=everyone
            )
        except DeviceError as error:
            found.counts, self.counting_hung = Counts(), isinstance(error, HangError) and everyone
            if not self.counting_hung:
                self._caveat(Note("explain.counting-failed", error=error.summary))
            if survey.foreign and found.timing is None:
                self._caveat(Note("explain.unsafe"))
                return False
            return True
        if foreign := [overrun.at for overrun in overruns if overrun.is_foreign]:
            found.counts = Counts()  # they are of another path than the kernel takes
            self._caveat(Note("explain.foreign-pointers", places=tuple(dict.fromkeys(foreign))))
            return False
        if overruns and (leaver := exit_before_barrier(survey)):
            self._caveat(Note("explain.return-before-barrier", at=survey.unit.location(leaver)))
        if found.timing is None or not found.has_errors:
            found.overruns = overruns
        return found.timing is not None or self._make_room(overruns)

    def _make_room(self, overruns: tuple[Overrun, ...]) -> bool:
        """Many kernels read a little past a buffer and drop the value. With margins, they run."""
        found, margins = self.found, dict[str, int]()
        paddable = {buffer.name for buffer in found.runnable.buffers if not buffer.store}
        for overrun in overruns:
            distance = max(overrun.bytes_before, overrun.bytes_past)
            is_global = overrun.space == "global" and overrun.buffer in paddable
            if overrun.writes or not is_global or distance > _LARGEST_MARGIN:
                self._caveat(Note("explain.unsafe"))
                return False
            margin = -(-distance // _MARGIN_STEP) * _MARGIN_STEP
            margins[overrun.buffer] = max(margin, margins.get(overrun.buffer, 0))
        if margins:
            self._caveat(Note("explain.padded", buffers=tuple(margins)))
            found.runnable = found.runnable.with_margins(margins)
        return True

    def _count_children(self) -> None:
        found = self.found
        found.children, problem = nesting.children_of(self.worker, self._expanded())
        if problem:
            self._caveat(Note("explain.children-uncounted", error=problem))

    def _expanded(self) -> Runnable:
        runnable, expanded = self.found.runnable, self.subject.program.expanded
        if expanded is None or runnable.emulation:
            return runnable
        return dataclasses.replace(runnable, text=expanded.text)

    def _check_coverage(self) -> None:
        found = self.found
        if found.runnable.binary or found.runnable.queue:
            return
        try:
            found.coverage = self.worker.call(measure_coverage, self._expanded())
        except DeviceError as error:
            self._caveat(Note("explain.coverage-unknown", error=error.summary))

    def _vouch_for_counts(self) -> None:
        found, survey = self.found, self.subject.survey
        if found.local_chosen_by == "driver" and found.coverage is None:
            found.local_chosen_by = "clwhy"
        if found.counts.sample is None or survey is None:
            return
        if not found.counts.sample.counted_all:
            self._caveat(Note("explain.sampled"))
        if skipped := survey.unit.skipped_in(survey.kernel):
            lines, more = skipped_places(survey.unit, skipped)
            self._caveat(Note("explain.skipped", places=lines, more=more, reason=skipped[0].reason))
        if unseen := [node for node in survey.uncounted if not node.is_opaque]:
            places = tuple(dict.fromkeys(map(survey.unit.location, unseen)))
            self._caveat(Note("explain.uncounted-traffic", places=places))
        agreement = found.instrumented_output
        if agreement and not agreement.same and not (found.output_varies or found.has_errors):
            is_relaxed = relaxes_math(found.runnable.options)
            differs = Note(
                "explain.instrumented-differs", buffer=agreement.buffer, relaxed=is_relaxed
            )
            self._caveat(differs)
