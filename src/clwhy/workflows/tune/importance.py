"""How much each parameter matters, from measured times alone."""

from collections.abc import Sequence

from clwhy.records.tuning import Candidate, Level, Parameter, Value
from clwhy.workflows.tune.space import Space


def parameters(space: Space, candidates: Sequence[Candidate]) -> tuple[Parameter, ...]:
    """A value is judged by its best time, so that it gets the other settings that suit it."""
    timed = [candidate for candidate in candidates if candidate.time_s]
    best = min(timed, key=lambda candidate: candidate.time_s or 0).settings if timed else {}
    tried = {None, *(space.row(candidate.settings) for candidate in candidates)}
    found = []
    for name, listed in space.values.items():
        levels = tuple(_level(name, value, candidates) for value in listed)
        times = [level.best_s for level in levels if level.best_s]
        # Until each value has met the best settings of the rest, it may bear others' blame.
        is_fair = all(space.row(best | {name: value}) in tried for value in listed)
        matters = max(times) / min(times) if is_fair and len(times) > 1 else None
        found.append(Parameter(name, matters, levels))
    return tuple(sorted(found, key=lambda parameter: -(parameter.matters or 0)))


def _level(name: str, value: Value, candidates: Sequence[Candidate]) -> Level:
    times = [candidate.time_s for candidate in candidates if candidate.settings[name] == value]
    return Level(value, len(times), min((t for t in times if t is not None), default=None))
