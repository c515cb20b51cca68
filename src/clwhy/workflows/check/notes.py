"""Says what a file lacked, what was assumed in its place, and how to give it."""

import shlex
from collections.abc import Iterator, Sequence

from clwhy.workflows.check.reading import Reading

_MOST_NAMES = 12


def reading_notes(reading: Reading) -> Iterator[str]:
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
