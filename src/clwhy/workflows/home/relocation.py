"""Puts the user's own files and lines in the place of a case's."""

import re
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec.structs import asdict, replace

from clwhy.frontend.files import as_bytes
from clwhy.measure.subject import Subject
from clwhy.records.base import Record
from clwhy.records.explanation import Explanation
from clwhy.records.finding import Finding
from clwhy.records.note import Note
from clwhy.records.profile import LineShare, SpanShare
from clwhy.records.source import Location
from clwhy.trace.captures import Saved
from clwhy.workflows.home.origins import Origins
from clwhy.workflows.home.project import Project

T = TypeVar("T")

_SEARCH_S = 3.0
_LINE_NUMBERS = re.compile(r"\b([Ll]ines? )(\d+(?:(?:, | and | to )\d+)*)\b")


def relocated(result: Explanation, subject: Subject, saved: Saved) -> Explanation | None:
    """None if the kernel's source is not found. The patches stay those of the case."""
    if (kernel := subject.location) is None:
        return None
    origins = Origins(Project(saved, cpu_s=_SEARCH_S), subject.case.source)
    mover = _Mover(origins, kernel.file)
    if (own := mover.moved(kernel)) == kernel:
        return None
    result = mover.record(result)
    texts = {file: origins.project.text(Path(file)) for file in mover.files}
    sources = {file: as_bytes(text).decode(errors="replace") for file, text in texts.items()}
    return replace(result, file=own.file, sources=result.sources | sources)


class _Mover:
    def __init__(self, origins: Origins, main: str):
        self._location, self._main = cache(origins.location), main
        self.files: set[str] = set()

    def moved(self, at: Location) -> Location:
        if own := self._location(at):
            self.files.add(own.file)
        return own or at

    def record(self, value: T) -> T:
        found: Any = value
        if isinstance(value, Location):
            found = self.moved(value)
        elif isinstance(value, Record):
            found = replace(value, **{k: self.record(v) for k, v in asdict(value).items()})
            found = self._placed(found)
        elif type(found) is tuple and found and isinstance(found[0], Record):
            found = tuple(map(self.record, found))
            found = _merged(found) if isinstance(found[0], LineShare) else found
        return cast("T", found)

    def _placed(self, one: Record) -> Record:
        if isinstance(one, Finding):
            file = one.file or self._main
            message, advice = (self._in_words(text, file) for text in (one.message, one.advice))
            one = replace(one, message=message, advice=advice)
        if isinstance(one, Finding | LineShare) and one.file and one.line:
            at = self.moved(Location(one.file, one.line))
            one = replace(one, column=None) if isinstance(one, Finding) else one
            return replace(one, file=at.file, line=at.line)
        if isinstance(one, SpanShare):
            first, last = (
                self.moved(Location(one.file, n)) for n in (one.first_line, one.last_line)
            )
            return replace(one, file=first.file, first_line=first.line, last_line=last.line)
        return one

    def _in_words(self, text: str | None, file: str) -> str | None:
        """Sentences name the lines of their finding's file by number."""

        def line(number: re.Match[str]) -> str:
            return str(self.moved(Location(file, int(number[0]))).line)

        if isinstance(text, Note):
            facts = {
                k: self._in_words(v, file) if isinstance(v, str) else v
                for k, v in text.facts.items()
            }
            return Note(text.id, *(self._in_words(x, file) or "" for x in text.following), **facts)
        return text and _LINE_NUMBERS.sub(lambda m: m[1] + re.sub(r"\d+", line, m[2]), text)


def _merged(shares: tuple[LineShare, ...]) -> tuple[LineShare, ...]:
    """A case has a line for each statement where the user has one for several."""
    lines: dict[object, LineShare] = {}
    for number, one in enumerate(shares):
        key = (one.file, one.line, one.function) if one.line else number
        if earlier := lines.get(key):
            larger = max(earlier, one, key=lambda share: share.share)
            beneath = _merged(earlier.beneath + one.beneath)
            one = replace(larger, share=earlier.share + one.share, beneath=beneath)
        lines[key] = one
    return tuple(lines.values())
