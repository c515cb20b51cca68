"""Finds the best member of an experiment's family, with the optimiser of `tune`."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from clwhy.frontend.editor import CannotRewriteError
from clwhy.model.optimiser import Optimiser
from clwhy.rules.measured.evidence import Experiment
from clwhy.rules.measured.families import member
from clwhy.rules.measured.plainer import in_earlier_lines
from clwhy.workflows.explain.search.experiments import Experimenter
from clwhy.workflows.explain.search.steps import Step

_PROGRESS = 1.02  # less is noise


def tuned(
    experimenter: Experimenter, guess: Step, patience: int, is_late: Callable[[], bool]
) -> list[Step]:
    """The members that were tried. It ends after `patience` tries for each axis gain nothing."""
    family = guess.experiment.family
    assert family
    axes = [sorted(values) for values in family.axes.values()]
    places = np.array([*itertools.product(*(range(len(axis)) for axis in axes))])
    members = [*itertools.product(*axes)]
    optimiser = Optimiser(places, [True] * len(axes), seed=0)
    optimiser.tell(members.index(guess.experiment.values), 1 / guess.factor)
    made_by = guess.before.after.made_by if guess.before else None
    tried, best, fruitless = list[Step](), guess.factor, 0

    def experiments() -> Iterator[Experiment]:
        while fruitless < patience * len(axes) and not is_late():
            if (row := optimiser.ask(near_best=True)) is None:
                return
            attempt, change = None, f"Tune: {guess.experiment.change}"
            with (
                experimenter.contained(guess.cause, change, guess.before),
                suppress(CannotRewriteError),
            ):
                planned = member(family, members[row])
                attempt = planned and in_earlier_lines(planned, made_by)
            if isinstance(attempt, Experiment):
                yield attempt
            else:
                optimiser.tell(row, None)

    for step in experimenter.glance(guess.cause, experiments(), guess.before):
        row = members.index(step.experiment.values)
        optimiser.tell(row, None if step.has_failed else 1 / step.factor)
        fruitless = 0 if step.factor > _PROGRESS * best else fruitless + 1
        best = max(best, step.factor)
        tried.append(step)
    return tried
