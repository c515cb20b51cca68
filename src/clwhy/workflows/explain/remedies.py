"""Finds each cause's best fix, then adds fixes to the best one for as long as they pay."""

import itertools
from dataclasses import dataclass, field
from typing import NamedTuple

from clwhy.records.finding import Gain, Trial
from clwhy.records.verification import Verified
from clwhy.rules.measured.evidence import Evidence, Suspect
from clwhy.rules.measured.suspects import suspects_of
from clwhy.runtime.worker import Worker
from clwhy.transforms.packaging import Package
from clwhy.verifier.candidate import RejectedError
from clwhy.verifier.verifier import Verifier
from clwhy.workflows.explain.experiments import Experimenter, Step
from clwhy.workflows.explain.verdict import verdict

_MOST_STEPS = 4


@dataclass(frozen=True)
class Fix:
    """One or more steps, measured together against the user's kernel, and verified."""

    steps: tuple[Step, ...]
    gain: Gain
    verified: Verified

    @property
    def package(self) -> Package:
        return self.steps[-1].package

    @property
    def changes(self) -> tuple[str, ...]:
        return tuple(step.change for step in self.steps)


@dataclass
class Remedies:
    fixes: dict[str, Fix] = field(default_factory=dict)  # by cause
    rougher: dict[str, Fix] = field(default_factory=dict)  # faster than those, but not admitted
    bounds: dict[str, Gain] = field(default_factory=dict)
    refuted: set[str] = field(default_factory=set)
    combined: Fix | None = None  # it is admitted
    trials: list[Trial] = field(default_factory=list)


class _Draft(NamedTuple):
    """A fix that has held only on the case so far."""

    steps: tuple[Step, ...]
    gain: Gain


def find_remedies(
    worker: Worker,
    verifier: Verifier,
    evidence: Evidence,
    suspects: list[Suspect],
    budget_s: float,
    keep_accuracy: bool,
) -> Remedies:
    experimenter = Experimenter(worker, verifier, evidence, budget_s, keep_accuracy)
    found, singles = Remedies(), list[_Draft]()
    timing = evidence.measured.timing
    assert timing
    with worker.deadline(15 + 50 * max(timing.first_s, timing.build_s)):
        for suspect in suspects:
            steps = [] if evidence.measured.output_varies else experimenter.fixes(suspect)
            singles += [_Draft((step,), step.checked.gain) for step in steps]
            if not (steps or suspect.needs_proof) and (bound := experimenter.bound(suspect)):
                found.bounds[suspect.id] = bound
        # Later rounds are about a changed kernel: they refute nothing about the user's.
        found.refuted, found.trials = set(experimenter.refuted), list(experimenter.trials)
        admitted = [one for one in singles if one.steps[0].checked.admitted]
        _Finals(verifier, found).hold(singles, _chain(experimenter, admitted) if admitted else [])
    return found


def _chain(experimenter: Experimenter, singles: list[_Draft]) -> list[_Draft]:
    """Ever longer fixes. Each step is made from the kernel that the step before it left."""
    chain = [max(singles, key=lambda draft: draft.gain.factor)]
    while len(chain) < _MOST_STEPS and not experimenter.out_of_time:
        last = chain[-1].steps[-1]
        if verdict(last.after).at_ceiling:
            break
        steps = (
            s for suspect in suspects_of(last.after) for s in experimenter.fixes(suspect, last)
        )
        step = next((step for step in steps if step.checked.admitted), None)
        gain = experimenter.total_gain(step) if step else None
        if step is None or gain is None or gain.factor <= chain[-1].gain.factor:
            break
        chain.append(_Draft((*chain[-1].steps, step), gain))
    return chain


class _Finals:
    """Full verification takes time, so it is spent only on what a report would show."""

    def __init__(self, verifier: Verifier, found: Remedies):
        self._verifier, self._found = verifier, found
        self._known: dict[Step, Fix | None] = {}

    def hold(self, singles: list[_Draft], chain: list[_Draft]) -> None:
        found, causes = self._found, {one.steps[0].cause for one in singles}
        for single in singles:
            drafts = _belonging(chain, causes) if chain and single is chain[0] else [single]
            if fix := self._longest_admitted(drafts) or self._fix(single):
                cause = single.steps[0].cause
                if rougher := found.fixes.get(cause):
                    found.rougher[cause] = rougher
                found.fixes[cause] = fix
        fixes = [self._longest_admitted(chain), *found.fixes.values()]
        admitted = (fix for fix in fixes if fix and fix.verified.admitted)
        found.combined = max(admitted, key=lambda fix: fix.gain.factor, default=None)

    def _longest_admitted(self, drafts: list[_Draft]) -> Fix | None:
        fixes = filter(None, map(self._fix, reversed(drafts)))
        return next((fix for fix in fixes if fix.verified.admitted), None)

    def _fix(self, draft: _Draft) -> Fix | None:
        step, trials = draft.steps[-1], self._found.trials
        if step not in self._known:
            try:
                self._known[step] = Fix(*draft, self._verifier.verify(step.candidate))
            except RejectedError as error:
                self._known[step], why = None, error.rejection
                trials[:] = [t for t in trials if (t.cause, t.change) != (step.cause, step.change)]
                trials.append(Trial(step.cause, step.change, "fix", why.outcome, None, why.detail))
        return self._known[step]


def _belonging(chain: list[_Draft], causes: set[str]) -> list[_Draft]:
    """A step that pays only after the first cause's fix belongs to that fix."""
    first = chain[0].steps[0]

    def belongs(draft: _Draft) -> bool:
        last = draft.steps[-1]
        is_own = last.cause == first.cause or last.cause not in causes
        return is_own and last.checked.approximate == first.checked.approximate

    return list(itertools.takewhile(belongs, chain))
