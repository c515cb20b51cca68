"""Searches for fixes, and verifies in full those that a report would show."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from clwhy.records.finding import Gain, Trial
from clwhy.records.verification import Verified
from clwhy.rules.measured.evidence import Suspect
from clwhy.transforms.packaging import Package, package, package_for_exec
from clwhy.verifier.candidate import Rewrite
from clwhy.verifier.speed import FIX
from clwhy.workflows.explain.search.beam import Beam
from clwhy.workflows.explain.search.experiments import Experimenter
from clwhy.workflows.explain.search.steps import Step

_MOST_FAILURES = 3  # for one finding
_BUILDS_TO_VERIFY, _LEAST_VERIFYING_S = 4, 1.2
_MOST_RESERVED = 0.4  # of the budget


@dataclass(frozen=True)
class Fix:
    """One or more steps, set together against the user's kernel, and verified."""

    steps: tuple[Step, ...]
    package: Package
    candidate: Rewrite
    gain: Gain
    verified: Verified
    # If it changes the rounding: finds the best that does not, while the search's worker lasts.
    exact: "Callable[[], Fix | None] | None" = field(default=None, compare=False)

    @property
    def changes(self) -> tuple[str, ...]:
        return tuple(step.experiment.change for step in self.steps)


@dataclass(frozen=True)
class UnratedFix:
    """Its output is verified here. What it gains on the target is unknown."""

    change: str
    package: Package
    verified: Verified


@dataclass
class Remedies:
    fixes: dict[str, Fix] = field(default_factory=dict)  # by cause
    rougher: dict[str, Fix] = field(default_factory=dict)  # faster than those, but not admitted
    unrated: dict[str, UnratedFix] = field(default_factory=dict)  # never part of `combined`
    bounds: dict[str, Gain] = field(default_factory=dict)
    refuted: set[str] = field(default_factory=set)
    combined: Fix | None = None  # it is admitted
    trials: list[Trial] = field(default_factory=list)


def find_remedies(experimenter: Experimenter, suspects: list[Suspect], budget_s: float) -> Remedies:
    timing = experimenter.own.measured.timing
    assert timing
    beam = Beam(experimenter, budget_s)
    with experimenter.worker.deadline(15 + 50 * max(timing.first_s, timing.build_s)):
        beam.start(suspects)
        verifying_s = max(_LEAST_VERIFYING_S, _BUILDS_TO_VERIFY * (timing.build_s + timing.first_s))
        finalists = len({step.cause for step in beam.steps}) + 1
        beam.extend(min(finalists * verifying_s, _MOST_RESERVED * budget_s))
        found = _Finals(experimenter).hold(beam.steps)
    found.bounds, found.trials = beam.bounds, experimenter.trials.all
    # A gain on the case shows the cause, even if that change is no fix for other cases.
    shown = {step.cause for step in beam.steps if step.has_held and not step.before}
    found.refuted = experimenter.trials.refuted - shown
    return found


def add_unrated(experimenter: Experimenter, suspects: list[Suspect], found: Remedies) -> None:
    for suspect in suspects:
        for step in experimenter.unrated(suspect):
            with experimenter.judging(step):
                packaged = package(step.experiment.chain)
                verified = experimenter.verifier.verify(experimenter.candidate(packaged))
                if verified.admitted:
                    found.unrated[suspect.id] = UnratedFix(
                        step.experiment.change, packaged, verified
                    )
                    break
    found.trials = experimenter.trials.all


class _Finals:
    def __init__(self, experimenter: Experimenter):
        self._experimenter = experimenter
        self._known: dict[Step, Fix | None] = {}

    def hold(self, steps: list[Step]) -> Remedies:
        found = Remedies()
        causes = dict.fromkeys(s.cause for s in steps if s.before is None and s.is_alive)
        for cause in causes:
            # A step that pays only after a cause's fix belongs to that fix.
            others = causes.keys() - {cause}
            own = (s for s in steps if s.path[0].cause == cause and _keeps_to_its_kind(s, others))
            admitted, rougher = self._best(own)
            if fix := admitted or rougher:
                found.fixes[cause] = fix
            if admitted and rougher:
                found.rougher[cause] = rougher
        fixes = [self._best(steps, shows_rougher=False)[0], *found.fixes.values()]
        best = (fix for fix in fixes if fix and fix.verified.admitted)
        found.combined = max(best, key=lambda fix: fix.gain.factor, default=None)
        if found.combined and not _is_exact(found.combined.steps[-1]):
            found.combined = replace(
                found.combined, exact=lambda: self._best(steps, False, _is_exact)[0]
            )
        return found

    def _best(
        self, steps: Iterable[Step], shows_rougher: bool = True, only: Callable[[Step], bool] = bool
    ) -> tuple[Fix | None, Fix | None]:
        """The best that the tolerance admits, and an approximate one that is well ahead of it."""
        rougher: Fix | None = None
        failures = 0

        def may_be_shown(step: Step) -> bool:
            return shows_rougher and not (rougher or step.before)

        def is_wanted(step: Step) -> bool:
            # After some failures, only a single change is still worth the time.
            is_cheap = failures < _MOST_FAILURES or not step.before or step in self._known
            return is_cheap and only(step) and (self._may_be_admitted(step) or may_be_shown(step))

        for step in self._by_merit(steps, is_wanted):
            fix = self._fix(step)
            if fix and fix.verified.admitted:
                return fix, rougher
            if fix and may_be_shown(step):
                rougher = fix
            elif (failures := failures + 1) == 2 * _MOST_FAILURES:
                break
            elif step.before:  # if the fault is there, it rules out all that were built on it
                self._fix(step.before)
        return None, rougher

    def _may_be_admitted(self, step: Step) -> bool:
        has_tolerance = self._experimenter.verifier.policy.tolerance is not None
        return step.is_admitted and (has_tolerance or not step.is_approximate)

    def _by_merit(self, steps: Iterable[Step], is_wanted: Callable[[Step], bool]) -> Iterator[Step]:
        """A glance can flatter. Once checked, it gives way to faster ones that were timed well."""
        queue = sorted(steps, key=_merit, reverse=True)
        while queue:
            step, *queue = queue
            if not (step.is_alive and is_wanted(step)):
                continue
            if not step.has_held and self._experimenter.check(step):
                ahead = [one for one in queue if one.has_held and _merit(one) > _merit(step)]
                queue = [*ahead, step, *(one for one in queue if one not in ahead)]
            else:
                yield step

    def _fix(self, step: Step) -> Fix | None:
        experimenter = self._experimenter
        if step not in self._known:
            self._known[step] = None
            if experimenter.check(step):
                with experimenter.judging(step):
                    self._known[step] = self._verified(step)
        return self._known[step]

    def _verified(self, step: Step) -> Fix:
        """As it would be handed over."""
        experimenter = self._experimenter
        pack = package_for_exec if experimenter.own.subject.is_for_exec else package
        packaged = pack(step.experiment.chain)
        candidate = experimenter.candidate(packaged)
        verified = experimenter.verifier.verify(candidate)
        step.is_admitted = verified.admitted
        gain = experimenter.total_gain(step, packaged)
        return Fix(step.path, packaged, candidate, gain, verified)


def _is_exact(step: Step) -> bool:
    return step.experiment.chain.exactness == "identical" and not step.rounds_otherwise


def _merit(step: Step) -> float:
    return step.speed / (FIX.median if step.is_approximate else 1)


def _keeps_to_its_kind(step: Step, other_causes: set[str]) -> bool:
    first, *later = step.path
    return all(
        one.cause not in other_causes and one.is_approximate == first.is_approximate
        for one in later
    )
