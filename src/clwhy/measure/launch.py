"""Runs a subject: checks it, counts it and times it, in the order that is safe."""

import dataclasses
from dataclasses import dataclass, field
from typing import Literal

from msgspec.structs import replace

from clwhy.analysis.early_exits import exit_before_barrier
from clwhy.cases.arguments import LocalArgument, Runnable
from clwhy.hardware.launch_rules import broken_rules
from clwhy.hardware.targets import identify
from clwhy.measure import child_launches as nesting
from clwhy.measure import faults
from clwhy.measure.counting.count import count
from clwhy.measure.geometry import geometry_of, likely_group, resources_elsewhere
from clwhy.measure.subject import Subject
from clwhy.records.case import Case
from clwhy.records.counts import Counts, Overrun
from clwhy.records.coverage import Coverage
from clwhy.records.device import KernelResources
from clwhy.records.errors import DeviceError, HangError, LaunchError
from clwhy.records.finding import Finding
from clwhy.records.hardware import Target
from clwhy.records.launch import Launch
from clwhy.records.nested import Children
from clwhy.records.outputs import Agreement
from clwhy.records.timing import Timing
from clwhy.records.units import plural
from clwhy.runtime.coverage import call_roll
from clwhy.runtime.signature import kernel_resources
from clwhy.runtime.timing import rerun, time_kernel
from clwhy.runtime.worker import Worker

IF_SCRATCH = 'If that is scratch, such as a work list, name the results: outputs = ["NAME"].'
_MARGIN_STEP = 1 << 16  # a multiple of every device's base alignment
_LARGEST_MARGIN = 16 << 20


@dataclass
class Measurements:
    runnable: Runnable  # as it was timed
    launch: Launch  # with its local size, once that is known
    local_chosen_by: Literal["user", "kernel", "driver", "clwhy"] = "user"
    resources: KernelResources = field(default_factory=KernelResources)
    counts: Counts = field(default_factory=Counts)
    coverage: Coverage | None = None
    timing: Timing | None = None
    instrumented_output: Agreement | None = None
    output_varies: bool | None = None
    children: Children | None = None
    errors: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def measure(
    worker: Worker, subject: Subject, target: Target | None, limit_s: float
) -> Measurements:
    """With a target, the counts are for it, and the times still for the worker's device."""
    steps = _Measurer(worker, subject, target)
    try:
        steps.take(limit_s)
    except LaunchError as error:
        refusal = f"The driver refused the launch: {error}."
        steps.found.errors.append(faults.illegal_launch(subject, steps.broken_here, refusal))
    steps.found.notes += _assumed_local_memory(subject)
    if target and target.rates.fp64 == 0 and steps.found.counts.fp64_flops:
        steps.found.notes.append(
            f"{target.name} has no double precision. Its compiler may read literals as floats; "
            "other doubles need a driver that emulates them."
        )
    return steps.found


def varying_output(against_itself: Agreement, case: Case) -> str:
    note = (
        f"The output differs from one run to the next, in {against_itself.buffer}, through a race "
        "or the order of atomics, so no fix can be checked against it."
    )
    return note if case.outputs else f"{note} {IF_SCRATCH}"


def _lost_children(found: Measurements) -> bool:
    return bool(found.children and found.children.ignored)


def _assumed_local_memory(subject: Subject) -> list[str]:
    """A bound may be generous. For a buffer that is harmless; here it costs occupancy."""
    return [
        f"{argument.name} was given {plural(argument.nbytes, 'byte')} of local memory, a bound on "
        "its indexes. Occupancy depends on it: give the real size, as local:N."
        for position, argument in enumerate(subject.runnable.arguments)
        if isinstance(argument, LocalArgument)
        and subject.case.args.keys().isdisjoint([argument.name, str(position)])
    ]


class _Measurer:
    def __init__(self, worker: Worker, subject: Subject, target: Target | None):
        self.worker = worker
        self.subject = subject
        self.is_live = target is None
        self.here = identify(worker.device)
        self.target = target or self.here
        self.found = found = Measurements(subject.runnable, subject.runnable.launch)
        resources = worker.call(kernel_resources, subject.runnable)
        found.resources = resources if self.is_live else resources_elsewhere(subject, resources)
        self._choose_group()
        self.broken_here = broken_rules(
            self.here, found.runnable.launch, resources, options=found.runnable.options.split()
        )
        self.counting_hung = False

    def take(self, limit_s: float) -> None:
        found = self.found
        if not self._is_legal() or not self._count(everyone=True):
            return
        timed = self.worker.call(time_kernel, found.runnable, limit_s)
        found.timing, found.output_varies = timed.timing, not timed.against_itself.same
        found.instrumented_output = timed.against_counted if found.counts.sample else None
        if not any(buffer.writes and buffer.compared for buffer in found.runnable.buffers):
            found.instrumented_output = None
        if found.runnable.queue:
            self._count_children()
        if found.output_varies and not (found.runnable.earlier or _lost_children(found)):
            found.notes.append(varying_output(timed.against_itself, self.subject.case))
        self._check_coverage()
        coverage = found.coverage
        picked = coverage.local_size if coverage and found.local_chosen_by == "driver" else None
        if picked and picked != found.launch.local_size:
            found.launch = replace(found.launch, local_size=picked)
            self._count(everyone=not self.counting_hung)
            if not self.counting_hung:
                found.instrumented_output = self.worker.call(rerun, found.runnable)
        elif self.counting_hung:
            self._count(everyone=False)
        self._vouch_for_counts()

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

    def _is_legal(self) -> bool:
        """Whether it may be run here. Where a limit is in doubt, the launch itself decides."""
        found = self.found
        runnable = found.runnable
        there = broken_rules(
            self.target, runnable.launch, found.resources, options=runnable.options.split()
        )
        firm_there = [rule for rule in there if not rule.needs_trial]
        firm_here = [rule for rule in self.broken_here if not rule.needs_trial]
        if firm_there:
            found.errors.append(faults.illegal_launch(self.subject, firm_there))
        elif firm_here:
            raise DeviceError(
                f"{self.target.name} allows this launch, but it must run on {self.here.name} to "
                f"be counted, and cannot: {' '.join(rule.rule for rule in firm_here)}"
            )
        return not firm_here

    def _count(self, everyone: bool) -> bool:
        """The instrumented copy goes first: it alone is safe if an index is wild."""
        found, survey = self.found, self.subject.survey
        if found.runnable.queue:
            found.notes[:] = [nesting.NOT_COUNTED]
            return True
        if found.runnable.binary:
            found.notes[:] = [
                "The program is a binary, so it is only timed and tried with other launches. Those "
                "are checked on this data alone: make sure that it is meant to work with any "
                "group. If it came from a program's cache of binaries, turn that off and run again."
            ]
            return True
        if survey is None:
            found.notes[:] = [
                f"clang cannot read the source ({self.subject.program.problem}). The counts, the "
                "bounds check, the floor and all findings that rest on them are missing."
            ]
            return True
        runnable = dataclasses.replace(found.runnable, launch=found.launch)
        geometry = geometry_of(self.target, found.resources)
        try:
            found.counts, overruns = count(
                self.worker, survey, runnable, geometry, everyone=everyone
            )
        except DeviceError as error:
            found.counts, self.counting_hung = Counts(), isinstance(error, HangError) and everyone
            if not self.counting_hung:
                found.notes.append(
                    "The instrumented copy failed, so the counts and the bounds check are "
                    f"missing: {error.summary}"
                )
            return True
        if overruns and (leaver := exit_before_barrier(survey)):
            found.notes.append(
                f"Some work-items may return at {survey.unit.location(leaver)} while others go on "
                "to a barrier. That is undefined, and CPU runtimes often run the leavers anyway, "
                "past their guard. Guard the accesses instead, and let all reach the barrier."
            )
        if found.timing is None or not found.errors:
            found.errors += faults.out_of_bounds(self.subject, overruns)
        return found.timing is not None or self._make_room(overruns)

    def _make_room(self, overruns: tuple[Overrun, ...]) -> bool:
        """Many kernels read a little past a buffer and drop the value. With margins, they run."""
        found, margins = self.found, dict[str, int]()
        paddable = {buffer.name for buffer in found.runnable.buffers if not buffer.store}
        for overrun in overruns:
            distance = max(overrun.bytes_before, overrun.bytes_past)
            is_global = overrun.space == "global" and overrun.buffer in paddable
            if overrun.writes or not is_global or distance > _LARGEST_MARGIN:
                found.notes.append("The kernel was not timed: it is not safe to run unchecked.")
                return False
            margin = -(-distance // _MARGIN_STEP) * _MARGIN_STEP
            margins[overrun.buffer] = max(margin, margins.get(overrun.buffer, 0))
        if margins:
            found.notes.append(f"It was timed with spare zeros around {', '.join(margins)}.")
            found.runnable = found.runnable.with_margins(margins)
        return True

    def _count_children(self) -> None:
        found = self.found
        found.children = nesting.children_of(self.worker, self._expanded(), found.notes)
        if _lost_children(found):
            found.errors.append(faults.failed_children(self.subject, found.children))
        elif found.children.failed:
            found.notes.append(nesting.failures(found.children))

    def _expanded(self) -> Runnable:
        runnable, expanded = self.found.runnable, self.subject.program.expanded
        return dataclasses.replace(runnable, text=expanded.text) if expanded else runnable

    def _check_coverage(self) -> None:
        found = self.found
        if found.runnable.binary or found.runnable.queue:
            return
        try:
            found.coverage = self.worker.call(call_roll, self._expanded())
        except DeviceError as error:
            found.notes.append(f"Whether every work-item ran is unknown: {error.summary}")
            return
        if not found.coverage.complete:
            remedies = [rule.remedy for rule in self.broken_here]
            found.errors.insert(
                0, faults.skipped_work_items(self.subject, found.coverage, remedies)
            )

    def _vouch_for_counts(self) -> None:
        found, survey = self.found, self.subject.survey
        if found.local_chosen_by == "driver" and found.coverage is None:
            found.local_chosen_by = "clwhy"
        if found.counts.sample is None or survey is None:
            return
        if not found.counts.sample.counted_all:
            found.notes.append(
                "Counting every work-item took longer than --timeout. The totals are scaled up "
                "from the sampled groups, and only those had their bounds checked."
            )
        if survey.unseen:
            places = ", ".join(dict.fromkeys(str(survey.unit.location(n)) for n in survey.unseen))
            found.notes.append(f"Memory traffic at {places} is neither counted nor checked.")
        agreement = found.instrumented_output
        if agreement and not agreement.same and not (found.output_varies or found.errors):
            found.notes.append(
                f"The instrumented copy wrote other values to {agreement.buffer} than the kernel. "
                "A race, a read of unset memory or a fault of the driver's compiler does that. "
                "The counts are the copy's."
            )
