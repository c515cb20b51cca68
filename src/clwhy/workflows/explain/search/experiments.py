"""Runs experiments, at three depths: a glance at the time, a check on the case, and a study."""

import dataclasses
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from clwhy.cases.arguments import Runnable
from clwhy.frontend.editor import CannotRewriteError
from clwhy.measure.geometry import likely_group
from clwhy.measure.launch import Measurements
from clwhy.measure.subject import MOST_PEERS, revise
from clwhy.records.errors import DeviceError
from clwhy.records.finding import Gain
from clwhy.records.verification import Rejection
from clwhy.rules.measured.evidence import Evidence, Experiment, RefusedChange, Suspect
from clwhy.rules.measured.plainer import in_earlier_lines
from clwhy.runtime.builders import Builders, PendingBuild
from clwhy.runtime.worker import Worker
from clwhy.transforms.base import refusal
from clwhy.transforms.packaging import Package, package
from clwhy.verifier.candidate import RejectedError, Rewrite
from clwhy.verifier.verifier import Verifier
from clwhy.workflows.explain.dispatching import candidate_of, dispatched
from clwhy.workflows.explain.search.raters import ByClock, ByModel
from clwhy.workflows.explain.search.steps import Step
from clwhy.workflows.explain.search.trials import Trials

STUDYING = "Look for further causes."
_LEAST_BUILD_S, _SLOWER_BUILD = 6.0, 10  # that a change is waited for; and times the original


class Experimenter:
    """With a target, the model stands in for the clock, and this device judges the outputs."""

    def __init__(
        self,
        worker: Worker,
        builders: Builders,
        verifier: Verifier,
        own: Evidence,
        keep_accuracy: bool,
    ):
        """The verifier's original is the launch itself, or the sequence around it."""
        self.worker, self.verifier, self.own = worker, verifier, own
        self._rater = (ByClock if own.is_live else ByModel)(worker, builders, verifier, own)
        self.trials, self.least_gain = Trials(self._rater.basis), self._rater.least_gain
        self._builders = builders
        self._keep_accuracy = keep_accuracy
        self._seen = {own.measured.runnable}
        build_s = own.measured.timing.build_s if own.measured.timing else 0
        self._longest_build_s = max(_LEAST_BUILD_S, _SLOWER_BUILD * build_s)

    def experiments(self, suspect: Suspect, before: Step | None = None) -> Iterator[Experiment]:
        """Each is made only when it is asked for. After a step, only those that can be admitted."""
        base = before.after if before else self.own
        is_exact_only = self._keep_accuracy or (before and self.verifier.policy.tolerance is None)
        with self.contained(suspect.id, suspect.advice, before):
            for planned in base.unless_refused(suspect.advice, _lazily(suspect)):
                attempt = in_earlier_lines(planned, base.made_by)
                if isinstance(attempt, RefusedChange):
                    self.trials.refuse(suspect.id, attempt, before)
                elif not (is_exact_only and attempt.chain.exactness == "approximate"):
                    yield attempt

    def glance(
        self, cause: str, experiments: Iterable[Experiment], before: Step | None
    ) -> Iterator[Step]:
        """Later ones are written and built while earlier ones wait to be timed."""
        waiting: deque[tuple[Step, PendingBuild]] = deque()
        for experiment in experiments:
            with self.contained(cause, experiment.change, before):
                if step := self._step(cause, experiment, before):
                    waiting.append((step, self._builders.start(step.after.measured.runnable)))
            while waiting and (waiting[0][1].binary.done() or len(waiting) > self._builders.size):
                yield self._rated(*waiting.popleft())
        while waiting:
            yield self._rated(*waiting.popleft())

    def unrated(self, suspect: Suspect) -> Iterator[Step]:
        """They are neither built nor timed."""
        for experiment in self.experiments(
            dataclasses.replace(suspect, experiments=suspect.unrated)
        ):
            if step := self._step(suspect.id, experiment, None):
                yield step

    def note(self, step: Step) -> None:
        """Logs one that does not pay at a glance."""
        if not step.has_failed and step.factor < self.least_gain:
            self._reject(step, RejectedError(Rejection("no-gain", step.factor)))

    def check(self, step: Step) -> bool:
        """Whether its output holds on the case, and it is faster than the kernel before it."""
        if step.has_held or step.has_failed:
            return not step.has_failed
        with self.judging(step):
            candidate = self.candidate(step.draft)
            match = self.verifier.on_the_case(candidate)
            step.is_admitted, step.rounds_otherwise = match.admitted, match.output.level == "close"
            step.factor, step.has_held = self._rater.own_gain(step), True
            self.trials.note(step.cause, step.experiment, step.before, "faster", step.factor)
        return not step.has_failed

    def study(self, step: Step, profile_s: float) -> bool:
        """Counts and profiles the kernel that it leaves, so that the rules can be asked again."""
        if step.after.measured.runnable.ahead:
            return False  # its time is in other launches, of which the rules would know nothing
        if step.experiment.chain.steps[-1].is_last:
            return False
        # A fix is no worse for a copy of it that cannot be counted or sliced.
        with self.contained(step.cause, STUDYING, step), suppress(CannotRewriteError, DeviceError):
            try:
                self._rater.study(step, profile_s)
            except RejectedError as error:
                step.has_failed = True
                self._reject(step, error)
                return False
            return True
        return False

    def total_gain(self, step: Step, packaged: Package) -> Gain:
        """Of the code as it would be handed over. Raises RejectedError if that does not pay."""
        return self._rater.total_gain(step, self._launched(packaged))

    def candidate(self, packaged: Package) -> Rewrite:
        self._launched(packaged)
        return candidate_of(self.verifier.original.runnable, packaged.program, [packaged])

    @contextmanager
    def judging(self, step: Step) -> Iterator[None]:
        """Whatever goes wrong is logged, and costs only that step."""
        try:
            yield
        except CannotRewriteError as error:
            step.has_failed = True
            self._refuse(step.cause, step.experiment, step.before, error)
        except (RejectedError, DeviceError) as error:
            step.has_failed = True
            step.is_just_slow = (
                isinstance(error, RejectedError) and error.rejection.outcome == "no-gain"
            )
            self._reject(step, error)
        except Exception as error:
            step.has_failed = True
            self.trials.fault(step.cause, step.experiment.change, step.before, error)

    @contextmanager
    def contained(self, cause: str, change: str, before: Step | None) -> Iterator[None]:
        """Rules and transforms meet code that nobody has seen. A slip must not cost the rest."""
        try:
            yield
        except Exception as error:
            self.trials.fault(cause, change, before, error)

    def _step(self, cause: str, experiment: Experiment, before: Step | None) -> Step | None:
        """None if it is refused, or is a kernel that was tried already."""
        try:
            draft = package(experiment.chain, this_build_only=True)
            runnable = self._launched(draft)
        except CannotRewriteError as error:
            self._refuse(cause, experiment, before, error)
            return None
        if runnable in self._seen:
            return None
        self._seen.add(runnable)
        own, base, chain = self.own, before.after if before else self.own, experiment.chain
        original = dataclasses.replace(own.subject, runnable=own.measured.runnable)
        subject = revise(original, chain.kernel)
        launch = subject.runnable.launch
        if launch.local_size is None:
            is_as_before = launch.global_size == base.launch.global_size
            guess = likely_group(launch.global_size, base.target.device)
            launch = replace(launch, local_size=base.launch.local_size if is_as_before else guess)
        after = Evidence(
            subject, Measurements(runnable, launch), own.target, own.model, None, chain
        )
        return Step(before, cause, experiment, draft, after)

    def _launched(self, packaged: Package) -> Runnable:
        runnable = dispatched(self.own.measured.runnable, packaged.program, [packaged])
        if runnable is None:
            raise CannotRewriteError("its guard would turn this very launch away")
        if (served := self.own.subject.share_of_peers(packaged.dispatch)) < MOST_PEERS:
            raise CannotRewriteError(
                f"its guard would turn away {1 - served:.0%} of the program's launches, by time"
            )
        return runnable

    def _rated(self, step: Step, build: PendingBuild) -> Step:
        with self.judging(step):
            is_built = self._builders.finish(build, self._longest_build_s)
            if not (is_built or build.binary.cancelled()):  # else its turn never came
                raise DeviceError(f"It takes over {self._longest_build_s:.0f} s to build.")
            self._rater.glance(step)
        return step

    def _refuse(
        self, cause: str, experiment: Experiment, before: Step | None, error: CannotRewriteError
    ) -> None:
        refused = refusal(error, (before.after if before else self.own).chain.kernel)
        self.trials.refuse(cause, RefusedChange(experiment.change, refused), before)

    def _reject(self, step: Step, error: RejectedError | DeviceError) -> None:
        self.trials.reject(step.cause, step.experiment, step.before, error)


def _lazily(suspect: Suspect) -> Iterator[Experiment | RefusedChange]:
    yield from suspect.experiments()
