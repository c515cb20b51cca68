"""The plan as text. layer/plan.c is the other side."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import quote

from clwhy.substitution.plan_file import digest

_HEADING = b"clwhy-plan 1 %016x"


@dataclass(frozen=True)
class Stored:
    """A file beside the plan. Its name starts with its digest, so the library can check it."""

    content: bytes
    suffix: str

    @property
    def name(self) -> str:
        return f"{digest(self.content):016x}{self.suffix}"


Line = tuple[str | int | Stored, ...]  # a key, and its words


@dataclass(frozen=True)
class Entry:
    kind: str  # of the stage that reads it
    name: str
    lines: tuple[Line, ...] = ()


def plan_text(entries: Iterable[Entry]) -> bytes:
    rows = []
    for entry in entries:
        rows.append(_row((entry.kind, entry.name)))
        rows += ["  " + _row(line) for line in entry.lines]
    body = "".join(rows).encode()
    return _HEADING % digest(body) + b"\n" + body


def _row(line: Line) -> str:
    words = (word.name if isinstance(word, Stored) else str(word) for word in line)
    return " ".join(quote(os.fsencode(word), safe="/:=+*<,[]()") or "%" for word in words) + "\n"
