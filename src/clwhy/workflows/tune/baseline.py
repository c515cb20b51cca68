"""The case as written: what every candidate is derived from and checked against."""

import dataclasses
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from clwhy.cases.arguments import Runnable
from clwhy.frontend.flatten import flatten
from clwhy.frontend.options import compiler_options
from clwhy.hardware.launch_rules import broken_rules
from clwhy.hardware.targets import identify
from clwhy.measure import child_launches as nesting
from clwhy.measure.subject import Subject, rebound
from clwhy.records.case import Case
from clwhy.records.device import KernelResources
from clwhy.records.errors import DeviceError, InputError
from clwhy.records.tuning import Planned
from clwhy.records.verification import Policy
from clwhy.rules.illegal_launch import enqueue_failures
from clwhy.runtime.worker import Worker
from clwhy.verifier.candidate import Exactness, Rewrite
from clwhy.verifier.verifier import Verifier
from clwhy.workflows.explain.sequences.series import Series
from clwhy.workflows.tune import bounds, jobs

_UNSAFE = {"-cl-unsafe-math-optimizations", "-cl-mad-enable", "-cl-no-signed-zeros"}
_RELAXED = {"-cl-fast-relaxed-math", "-cl-finite-math-only", *_UNSAFE}
_APPROXIMATE = {"-cl-denorms-are-zero", "-cl-single-precision-constant", *_RELAXED}
_IMPLIED = {"-cl-fast-relaxed-math": _RELAXED, "-cl-unsafe-math-optimizations": _UNSAFE}


class Baseline:
    """Candidates can be built at once, and run after `take`."""

    allowance: bounds.OverrunAllowance
    clock: jobs.Clock
    runs: jobs.FirstRuns

    def __init__(self, worker: Worker, subject: Subject | Series, policy: Policy):
        self._worker = worker
        self.parts = parts_of(subject)
        self.predefined = self.parts[0].predefined
        self.runnable = bounds.with_margins(subject.runnable, worker.device)
        self._subject = dataclasses.replace(subject, runnable=self.runnable)
        self.target = identify(worker.device)
        self._surveys = {part.kernel: part.survey for part in self.parts}
        self.verifier = Verifier(worker, self.runnable, self._surveys, policy)

    def take(self, folder: Path) -> None:
        """Checks and runs it. Its output is left in the folder, for all workers."""
        worker = self._worker
        with ThreadPoolExecutor(1) as analyst:
            bounded = analyst.submit(bounds.all_excess, self._surveys, self.runnable)
            resources, self.clock = worker.call(jobs.get_ready, self.runnable)
        excess = bounded.result()
        self.allowance = bounds.OverrunAllowance(self.runnable, excess)
        if rule := self.broken_rule(self.runnable, resources):
            raise DeviceError(f"The case as written cannot be launched: {rule}")
        for stray in self.verifier.original.strays() if any(excess.values()) else ():
            if stray.site and stray.site.stores:
                raise InputError(f"As written, {stray}. `clwhy explain` says more.")
        if lost := lost_children(worker, self.runnable):
            raise DeviceError(f"As written, {lost}")
        self.runs = worker.call(jobs.first_runs, self.runnable)
        if varies := self.verifier.varies(self.runs.against_itself):
            raise InputError(f"As written, {varies}.")
        self.verifier.share(folder)

    def variant(self, case: Case) -> Runnable:
        """It keeps the buffers as they are, even those that were sized from the launch."""
        if isinstance(subject := self._subject, Series):
            return subject.changed(case)
        return dataclasses.replace(
            self.runnable,
            text=flatten(case.source).for_driver,
            options=compiler_options(case.source.options),
            launch=case.launch,
            arguments=rebound(subject, case, subject.parameters),
        )

    def candidate(self, case: Case, variant: Runnable) -> Rewrite:
        surveys = bounds.read_surveys(case.source, self.predefined, variant)
        return Rewrite(variant, surveys, self.exactness(variant))

    def exactness(self, variant: Runnable) -> Exactness:
        """An option that lets the compiler give up accuracy makes it approximate."""
        written = set(self.runnable.options.split())
        written = written.union(*(_IMPLIED.get(option, ()) for option in written))
        added = set(variant.options.split()) - written
        return "approximate" if added & _APPROXIMATE else "unknown"

    def broken_rule(self, variant: Runnable, resources: list[KernelResources]) -> str | None:
        """Some drivers run an illegal launch in part, and report success."""
        for one, needs in zip(variant.running, resources, strict=True):
            for rule in broken_rules(self.target, one.launch, needs, variant.options.split()):
                if not rule.needs_trial:
                    return f"{one.kernel}: {rule.rule}" if variant.calls else rule.rule
        return None


def parts_of(subject: Subject | Series) -> list[Subject]:
    return [*map(subject.part, range(len(subject)))] if isinstance(subject, Series) else [subject]


def planned(runnable: Runnable) -> tuple[Planned, ...]:
    return tuple(Planned(call.kernel, call.launch, call.repeat) for call in runnable.calls or ())


def lost_children(worker: Worker, runnable: Runnable) -> str | None:
    """A kernel is fast if its children never start."""
    children = nesting.children_of(worker, runnable)[0] if runnable.queue else None
    return enqueue_failures(children) if children and children.ignored else None
