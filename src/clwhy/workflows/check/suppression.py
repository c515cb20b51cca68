"""Comments that silence findings: `clwhy: ignore[id, ...]` and `clwhy: ignore-file[id, ...]`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from clwhy.frontend.files import as_code
from clwhy.frontend.tokens import NEWLINE, tokenize
from clwhy.records.source import Location, Source

_COMMENT = re.compile(r"\bclwhy:\s*ignore(-file)?\b\s*(?:[\[(]([^\])]*)[\])])?")


@dataclass(frozen=True)
class Suppression:
    at: Location  # of the comment
    line: int | None  # the one that it covers; None: the whole file
    ids: tuple[str, ...]  # none: all

    def covers(self, id: str, places: Iterable[Location]) -> bool:
        here = any(at.file == self.at.file and self.line in (None, at.line) for at in places)
        return here and (not self.ids or id in self.ids)


def suppressions(source: Source) -> list[Suppression]:
    marked = ((path, text) for path, text in source.files.items() if "clwhy:" in text)
    return [found for path, text in marked for found in _in_file(path, text)]


def _in_file(path: str, text: str) -> Iterator[Suppression]:
    """A comment covers the code on its own line, or else the next line of code."""
    line, last_code = 1, 0
    waiting: list[tuple[Location, tuple[str, ...]]] = []
    for token in tokenize(as_code(text)):
        if token.is_code:
            yield from (Suppression(at, line, ids) for at, ids in waiting)
            waiting, last_code = [], line
        elif comment := _COMMENT.search(token.text):
            at, ids = Location(path, line), tuple((comment[2] or "").replace(",", " ").split())
            if comment[1] or last_code == line:
                yield Suppression(at, None if comment[1] else line, ids)
            else:
                waiting.append((at, ids))
        line += len(NEWLINE.findall(token.text))
