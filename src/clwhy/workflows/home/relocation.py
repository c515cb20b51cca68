"""Puts the user's own files and lines in the place of a case's."""

import re
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec.structs import asdict, replace

from clwhy.frontend.files import as_bytes
from clwhy.measure.subject import Subject
from clwhy.records.base import Record
from clwhy.records.explanation import Explanation
from clwhy.records.finding import Combined, Finding, Trial
from clwhy.records.note import Note
from clwhy.records.profile import LineShare, SpanShare
from clwhy.records.source import Location
from clwhy.trace.captures import Saved
from clwhy.workflows.home.origins import Origins
from clwhy.workflows.home.project import Project

T = TypeVar("T")

_SEARCH_S = 3.0
_LINE_NUMBERS = re.compile(r"\b[Ll]ine(?: \d+|s \d+(?:(?:, | and | to )\d+)*)\b")
_SENTENCES: dict[type, tuple[str, ...]] = {
    Finding: ("message", "advice", "assumption"),
    Trial: ("change", "detail", "after"),
    Combined: ("steps", "assumption"),
    Explanation: ("notes",),
}


def relocated(result: Explanation, subject: Subject, saved: Saved) -> Explanation | None:
    """None if the kernel's source is not found. The patches stay those of the case."""
    if (kernel := subject.location) is None:
        return None
    origins = Origins(Project(saved, cpu_s=_SEARCH_S), subject.case.source)
    mover = _Mover(origins, kernel)
    if (own := mover.moved(kernel)) == kernel:
        return None
    result = mover.record(result)
    texts = {file: origins.project.text(Path(file)) for file in mover.files}
    sources = {file: as_bytes(text).decode(errors="replace") for file, text in texts.items()}
    return replace(result, file=own.file, sources=result.sources | sources)


class _Mover:
    def __init__(self, origins: Origins, main: Location):
        self._location, self._main = cache(partial(origins.location, is_certain=True)), main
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
            fields = {k: self.record(v) for k, v in asdict(value).items()}
            found = self._placed(replace(value, **fields | self._sentences(value)))
        elif type(found) is tuple and found and isinstance(found[0], Record):
            found = tuple(map(self.record, found))
            found = _merged(found) if isinstance(found[0], LineShare) else found
        return cast("T", found)

    def _placed(self, one: Record) -> Record:
        if isinstance(one, Finding | LineShare) and one.file and one.line:
            at = self.moved(Location(one.file, one.line))
            one = replace(one, column=None) if isinstance(one, Finding) else one
            return replace(one, file=at.file, line=at.line)
        if isinstance(one, SpanShare):
            first, last = (
                self.moved(Location(one.file, n)) for n in (one.first_line, one.last_line)
            )
            if first.file == last.file and first.line <= last.line:
                return replace(one, file=first.file, first_line=first.line, last_line=last.line)
        return one

    def _sentences(self, one: Record) -> dict[str, Any]:
        at = self._main
        if isinstance(one, Finding) and one.file and one.line:
            at = Location(one.file, one.line)
        names = _SENTENCES.get(type(one), ())
        return {k: self._with_words(getattr(one, k), at.file, self.moved(at).file) for k in names}

    def _with_words(self, value: T, file: str, own: str) -> T:
        """Sentences name lines of their finding's file by number. It becomes `own`."""

        def line(number: re.Match[str]) -> str:
            at = self.moved(Location(file, int(number[0])))
            return str(at.line) if at.file == own else f"{at.line} of {Path(at.file).name}"

        found: Any = value
        if isinstance(value, Note):
            following = self._with_words(value.following, file, own)
            facts = {k: self._with_words(v, file, own) for k, v in value.facts.items()}
            found = Note(value.id, *following, **facts)
        elif isinstance(value, str):
            found = _LINE_NUMBERS.sub(lambda named: re.sub(r"\d+", line, named[0]), value)
        elif type(found) is tuple:
            found = tuple(self._with_words(one, file, own) for one in found)
        return cast("T", found)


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
