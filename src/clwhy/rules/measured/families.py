"""Experiments with parameters, whose best values the search finds."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Iterator

from clwhy.rules.measured.evidence import Attempt, Experiment, Family

_MOST_GUESSES = 8  # each refusal has cost a rewrite


def tunable(make: Callable[..., Iterable[Attempt]], **axes: Iterable[int]) -> Iterator[Attempt]:
    """The likeliest member that is legal, or else the first refusal.

    Each axis lists a parameter's values, the likeliest first. `make` takes one of each, by name,
    and yields one attempt; or none, where those values do not fit the launch or the device.
    """
    family = Family(make, {name: tuple(dict.fromkeys(values)) for name, values in axes.items()})
    places = itertools.product(*(range(len(values)) for values in family.axes.values()))
    refusals: list[Attempt] = []
    for place in sorted(places, key=sum):
        values = tuple(axis[at] for axis, at in zip(family.axes.values(), place, strict=True))
        if isinstance(attempt := member(family, values), Experiment):
            yield attempt
            return
        refusals += [attempt] if attempt else []
        if len(refusals) == _MOST_GUESSES:
            break
    yield from refusals[:1]


def member(family: Family, values: tuple[int, ...]) -> Attempt | None:
    attempt = next(iter(family.make(**dict(zip(family.axes, values, strict=True)))), None)
    if isinstance(attempt, Experiment):
        return dataclasses.replace(attempt, family=family, values=values)
    return attempt
