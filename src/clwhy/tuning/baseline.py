"""The case as written: what every candidate is derived from and checked against."""

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from clwhy.cases.arguments import Runnable
from clwhy.diagnose import nesting
from clwhy.diagnose.measure import IF_SCRATCH
from clwhy.diagnose.overruns import overruns
from clwhy.diagnose.sequences.series import Series
from clwhy.diagnose.subject import Subject, rebound
from clwhy.hardware.launch_rules import broken_rules
from clwhy.hardware.targets import identify
from clwhy.records.case import Case
from clwhy.records.counts import Overrun
from clwhy.records.device import KernelResources
from clwhy.records.errors import DeviceError, InputError
from clwhy.records.outputs import Agreement
from clwhy.records.tuning import Differences, Planned
from clwhy.runtime.timing import time_kernel
from clwhy.runtime.worker import Worker
from clwhy.source.flatten import flatten
from clwhy.source.options import compiler_options
from clwhy.tuning import bounds, jobs

_TIMING_S = 0.05


class Baseline:
    def __init__(self, worker: Worker, subject: Subject | Series, may_differ: float, folder: Path):
        self._series = subject if isinstance(subject, Series) else None
        self.parts = parts_of(subject)
        self.predefined = self.parts[0].predefined
        runnable = dataclasses.replace(subject.runnable, may_differ=may_differ)
        self.runnable = bounds.with_margins(runnable, worker.device)
        if self._series:
            self._series = dataclasses.replace(self._series, runnable=self.runnable)
        self.target = identify(worker.device)
        self._surveys = {part.kernel: part.survey for part in self.parts}
        excess = bounds.all_excess(self._surveys, self.runnable)
        self.allowance = bounds.Allowance(self.runnable, excess)
        self.stray_reads: tuple[Overrun, ...] | None = None  # None: not looked for yet
        if rule := self.broken_rule(self.runnable, worker.call(jobs.build, self.runnable)):
            raise DeviceError(f"The case as written cannot be launched: {rule}")
        if any(excess.values()):
            self._check_bounds(worker)
        if lost := lost_children(worker, self.runnable):
            raise DeviceError(f"As written, {lost}")
        timed = worker.call(time_kernel, self.runnable, _TIMING_S)
        varies, _ = self.mismatch(worker.call, self.runnable, timed.against_itself)
        if varies:
            raise InputError(
                f"As written, {timed.against_itself.buffer} differs from one run to the next, so "
                f"no candidate can be checked against it. {IF_SCRATCH}"
            )
        self.timing = timed.timing
        self.output = worker.call(jobs.save_output, self.runnable, folder)

    def variant(self, case: Case) -> Runnable:
        """It keeps the buffers as they are, even those that were sized from the launch."""
        if self._series:
            return self._series.changed(case)
        subject = dataclasses.replace(self.parts[0], runnable=self.runnable)
        return dataclasses.replace(
            self.runnable,
            text=flatten(case.source).for_driver,
            options=compiler_options(case.source.options),
            launch=case.launch,
            arguments=rebound(subject, case, subject.parameters),
        )

    def broken_rule(self, variant: Runnable, resources: list[KernelResources]) -> str | None:
        """Some drivers run an illegal launch in part, and report success."""
        for one, needs in zip(bounds.running(variant), resources, strict=True):
            for rule in broken_rules(self.target, one.launch, needs, variant.options.split()):
                if not rule.needs_trial:
                    return f"{one.kernel}: {rule.rule}" if variant.calls else rule.rule
        return None

    def mismatch(
        self, call: Callable[..., Any], variant: Runnable, output: Agreement, seed: int = 0
    ) -> tuple[str | None, Differences | None]:
        """After a comparison: why the output will not do, and what differs that may."""
        if output.same:
            return None, None
        differences = call(jobs.differences, variant, seed) if variant.may_differ else None
        if differences is None:
            return output.difference, None
        if differences.fraction > variant.may_differ:
            return f"{differences}, more than may_differ allows", None
        return None, differences

    def overrun(self, worker: Worker, case: Case, variant: Runnable) -> str | None:
        """A stray access that the case as written does not make. Raises if that is unknown."""
        surveys = bounds.read_surveys(case.source, self.predefined, variant)
        for launch in bounds.running(variant):
            survey = surveys[launch.kernel]
            if survey is None:
                why = "it launches kernels" if launch.queue else "clang cannot read the source"
                raise DeviceError(why)
            found = overruns(worker, survey, launch)
            if found and self.stray_reads is None:
                self._check_bounds(worker)
            known = {(read.at, read.buffer) for read in self.stray_reads or ()}
            for one in found:
                if one.writes or (one.at, one.buffer) not in known:
                    return bounds.described(one)
        return None

    def _check_bounds(self, worker: Worker) -> None:
        """Many kernels read a little past a buffer and drop the value. Writes are refused."""
        self.stray_reads = ()
        for launch in bounds.running(self.runnable):
            survey = self._surveys[launch.kernel]
            with suppress(DeviceError):
                self.stray_reads += overruns(worker, survey, launch) if survey else ()
            if write := next((one for one in self.stray_reads if one.writes), None):
                described = bounds.described(write)
                raise InputError(f"As written, {described}. `clwhy explain` says more.")


def parts_of(subject: Subject | Series) -> list[Subject]:
    return [*map(subject.part, range(len(subject)))] if isinstance(subject, Series) else [subject]


def planned(runnable: Runnable) -> tuple[Planned, ...]:
    return tuple(Planned(call.kernel, call.launch, call.repeat) for call in runnable.calls or ())


def lost_children(worker: Worker, runnable: Runnable) -> str | None:
    """A kernel is fast if its children never start."""
    children = nesting.children_of(worker, runnable, []) if runnable.queue else None
    return nesting.failures(children) if children and children.ignored else None
