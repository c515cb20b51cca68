"""Says what a file lacked, what was assumed in its place, and how to give it."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from clwhy.rules.registry import static_ids
from clwhy.workflows.check.reading import Reading
from clwhy.workflows.check.suppression import Suppression

_MOST_NAMES = 12


def file_notes(reading: Reading, comments: Iterable[Suppression], kernels: int) -> Iterator[str]:
    yield from _reading_notes(reading)
    for comment in comments:
        for id in comment.ids:
            if id not in static_ids():
                yield f"{comment.at}: `{id}` is no finding of check, so it silences nothing."
    if reading.unit and not kernels:
        yield "It has no kernel. Its functions are checked in the files that call them."


def _reading_notes(reading: Reading) -> Iterator[str]:
    if reading.assumed:
        note = f"It does not parse as it is, and was checked with {shlex.join(reading.assumed)}."
        if reading.alternatives:
            note += f" It also takes {_listed(reading.alternatives, 'or')}."
        yield note
    names = reading.types or reading.numbers
    flags = _flags(names, "TYPE" if reading.types else "VALUE")
    if names and reading.unit:
        yield (
            f"{_undefined(names)} Whatever depends on such a value was not checked. "
            f"Give what the host passes: {flags}"
        )
    elif names:
        yield f"{_undefined(names)} Give what the host passes: {flags}"
    elif "cannot find the include" in (reading.problem or ""):
        yield "Name the folder that holds it with -I FOLDER."


def _undefined(names: Sequence[str]) -> str:
    return f"{_listed(names, 'and')} {'is' if len(names) == 1 else 'are'} not defined."


def _flags(names: Sequence[str], placeholder: str) -> str:
    return " ".join(f"-D{name}={placeholder}" for name in names[:_MOST_NAMES])


def _listed(names: Sequence[str], word: str) -> str:
    more = [f"{len(names) - _MOST_NAMES} more"] if len(names) > _MOST_NAMES else []
    *first, last = [*names[:_MOST_NAMES], *more]
    return f"{', '.join(first)} {word} {last}" if first else last
