"""Tries each cause's changes, then builds on the fastest for as long as that pays."""

import itertools
import time
from collections import Counter
from collections.abc import Iterable, Iterator

from clwhy.records.finding import Gain
from clwhy.rules.measured.evidence import Experiment, Suspect
from clwhy.rules.measured.suspects import stands_alone, suspects_of
from clwhy.workflows.explain.search.bounds import Bounds
from clwhy.workflows.explain.search.experiments import STUDYING, Experimenter
from clwhy.workflows.explain.search.steps import Step
from clwhy.workflows.explain.search.tuning import tuned
from clwhy.workflows.explain.verdict import verdict

_MOST_STEPS = 6
_SECONDS_FOR_EACH_IN_THE_BEAM = 8
_NARROWEST = 2
_CHECKS_FOR_A_CAUSE = 3
_FOR_ONE_CAUSE = 0.5  # of the time left, so that those behind it get their turn
_FOR_A_PROFILE = 0.08  # of the budget
_TUNING_MAY_GAIN = 1.4
# Building on such a gain promises more than a weak suspicion does, so it gets that of the budget.
_LARGE_GAIN, _FOR_BUILDING_ON = 2.0, 0.75


class Beam:
    """The most promising step comes first. A larger budget keeps more of each length."""

    def __init__(self, experimenter: Experimenter, budget_s: float):
        self.steps: list[Step] = []  # all that paid at a glance
        self.bounds: dict[str, Gain] = {}
        self._experimenter, self._own = experimenter, experimenter.own
        self._budget_s, self._deadline = budget_s, time.monotonic() + budget_s
        self._width = max(_NARROWEST, round(budget_s / _SECONDS_FOR_EACH_IN_THE_BEAM))
        self._open: list[Step] = []
        self._untuned: set[Step] = set()
        self._put_off: list[Suspect] = []
        self._reserve_s = self._study_s = 0.0

    def start(self, suspects: list[Suspect]) -> None:
        """Each gets a change that holds on the case, or else a bound."""
        own, experimenter = self._own, self._experimenter
        bounds = Bounds(experimenter.worker, own, experimenter.trials)
        for suspect in self._worth_trying(suspects, None):
            is_overdue = time.monotonic() > self._deadline - _FOR_BUILDING_ON * self._budget_s
            if suspect.needs_proof and is_overdue and self._best_speed >= _LARGE_GAIN:
                self._put_off.append(suspect)
                continue
            ablations: list[Experiment] = []
            steps = self._glance(suspect, None, ablations, is_last=suspect is suspects[-1])
            best = sorted(steps, key=lambda step: -step.factor)[:_CHECKS_FOR_A_CAUSE]
            if any(map(experimenter.check, best)) or suspect.needs_proof or not own.is_live:
                continue
            with experimenter.contained(suspect.id, "Bound its cost.", None):
                gain = bounds.by_ablation(
                    suspect, self._in_time(suspect, ablations, None, self._deadline)
                )
                if gain := gain or (None if self._is_late() else bounds.by_cutting(suspect)):
                    self.bounds[suspect.id] = gain

    def extend(self, reserve_s: float) -> None:
        """It leaves that much of the budget."""
        self._reserve_s = reserve_s
        extended = Counter[int]()
        while (self._open or self._put_off) and not self._is_late():
            if not self._open:
                self._glance(self._put_off.pop(0), None, [], is_last=not self._put_off)
                continue
            step = max(self._open, key=self._promise)
            self._open.remove(step)
            length = len(step.path)
            is_behind = self._promise(step) * (1 + self._width / 2) < self._best_speed
            # Other values may bring what the first ones missed.
            may_recover = step in self._untuned and step.is_just_slow
            rests_on = step.before if may_recover else step
            if is_behind or (rests_on and not rests_on.is_alive):
                continue
            if step in self._untuned:
                self._tune(step)
            elif extended[length] < self._width and length < _MOST_STEPS and self._study(step):
                extended[length] += 1
                with self._experimenter.contained(step.cause, STUDYING, step):
                    if verdict(step.after).at_ceiling:
                        return
                    self._continue(step)

    @property
    def _best_speed(self) -> float:
        return max((s.speed for s in self.steps if s.is_alive and s.is_admitted), default=1)

    def _promise(self, step: Step) -> float:
        return step.speed * (_TUNING_MAY_GAIN if step in self._untuned else 1)

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline - self._reserve_s

    def _worth_trying(self, suspects: list[Suspect], before: Step | None) -> list[Suspect]:
        """A model proves no weak suspicion."""
        base = before.after if before else self._own
        return [one for one in suspects if base.is_live or stands_alone(one, base)]

    def _glance(
        self, suspect: Suspect, before: Step | None, ablations: list[Experiment], is_last: bool
    ) -> list[Step]:
        """Those that pay. Ablations are put aside."""
        experimenter, now = self._experimenter, time.monotonic()
        end = self._deadline - self._reserve_s
        end = end if is_last else min(end, now + _FOR_ONE_CAUSE * (end - now))

        def fixes() -> Iterator[Experiment]:
            for experiment in experimenter.experiments(suspect, before):
                if experiment.is_ablation:
                    ablations.append(experiment)
                elif not self._own.measured.output_varies:
                    yield experiment

        found = []
        for step in experimenter.glance(
            suspect.id, self._in_time(suspect, fixes(), before, end), before
        ):
            experimenter.note(step)
            least = experimenter.least_gain
            if step.experiment.family and step.factor * _TUNING_MAY_GAIN >= least:
                self._untuned.add(step)
            if step.factor >= least:
                found.append(step)
            if step.factor >= least or step in self._untuned:
                self._open.append(step)
        self.steps += found
        return found

    def _in_time(
        self, suspect: Suspect, experiments: Iterable[Experiment], before: Step | None, end: float
    ) -> Iterator[Experiment]:
        for experiment in experiments:
            if time.monotonic() > end:
                self._experimenter.trials.not_run(suspect.id, experiment, before)
                return
            yield experiment

    def _tune(self, guess: Step) -> None:
        self._untuned.remove(guess)
        members = tuned(self._experimenter, guess, self._width, self._is_late)
        paying = [one for one in members if one.factor >= self._experimenter.least_gain]
        self.steps += paying
        paying += [guess] * (guess in self.steps and guess.is_alive)
        self._open += sorted(paying, key=lambda step: -step.factor)[:1]

    def _study(self, step: Step) -> bool:
        experimenter, profile_s = self._experimenter, _FOR_A_PROFILE * self._budget_s
        if step.is_approximate and experimenter.verifier.policy.tolerance is None:
            return False
        began = time.monotonic()
        if began + self._study_s > self._deadline - self._reserve_s:  # none could build on it
            return False
        holds = experimenter.check(step) and step.is_admitted
        is_studied = holds and experimenter.study(step, profile_s)
        self._study_s = max(self._study_s, time.monotonic() - began)
        return is_studied

    def _continue(self, step: Step) -> None:
        suspects = self._worth_trying(suspects_of(step.after), step)
        for suspect in itertools.takewhile(lambda _: not self._is_late(), suspects):
            self._glance(suspect, step, [], is_last=suspect is suspects[-1])
