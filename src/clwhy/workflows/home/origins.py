"""Where each part of a case's source was written."""

import heapq
import os
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from clwhy.frontend.expand import Span
from clwhy.frontend.files import as_bytes, as_code
from clwhy.frontend.tokens import NEWLINE, code_tokens, directives
from clwhy.records.source import Location, Source
from clwhy.trace.captures import original_of
from clwhy.workflows.home.pieces import HostPiece, PieceMatch, Skeleton, match, pieces_of
from clwhy.workflows.home.project import Project

_WORD = re.compile(r"[A-Za-z_]\w+")
_PHRASE = re.compile(r'[^;{}%"\\\n]{10,}')  # no quoting changes it
_LIKE = 0.5  # of a declaration's words and phrases, those that a file needs for a closer look
_MOST_PARTS = 12
_LARGEST_PROGRAM = 64 << 20


class Origin(NamedTuple):
    match: PieceMatch
    twins: tuple[Path, ...] = ()  # they match as well, and nothing tells which the program uses


class Origins:
    """Each declaration is looked for when it is first asked about."""

    def __init__(self, project: Project, source: Source):
        self.project, self._source = project, source
        self._code = as_code(source.files[source.path])
        self._found: list[tuple[str, Origin]] = []
        self._missing: set[tuple[str, Span]] = set()

    def at(self, path: str, offset: int) -> Origin | None:
        """That of the declaration at this offset of one of the case's files."""
        code = as_code(self._source.files.get(path, ""))
        wanted = next((span for span in _declarations(code) if offset < span.end), None)
        if wanted is None or (path, wanted) in self._missing:
            return None
        known = (one for name, one in self._found if name == path and one.match.held(wanted) > 0.5)
        if origin := next(known, None):
            return origin
        is_main = path == self._source.path
        if origin := self._search(wanted) if is_main else self._header(path, code, wanted):
            self._found.append((path, origin))
        else:
            self._missing.add((path, wanted))
        return origin

    def location(self, at: Location, is_certain: bool = False) -> Location | None:
        """With `is_certain`, none in a file that has twins."""
        text = self._source.files.get(at.file, "")
        starts = [0, *(found.end() for found in NEWLINE.finditer(text)), len(text)]
        if not 0 < at.line < len(starts):
            return None
        words = re.compile(r"\S+").finditer(text, starts[at.line - 1], starts[at.line])
        for start in (word.start() for word in words):
            origin = self.at(at.file, start)
            offset = origin.match.own_offset(start) if origin else None
            if origin and offset is not None and not (is_certain and origin.twins):
                file, offset = origin.match.piece.text.origin(offset)
                code = self.project.text(Path(file))
                return Location(file, 1 + len(NEWLINE.findall(code, 0, offset)))
        return None

    def _header(self, path: str, code: str, wanted: Span) -> Origin | None:
        """The case has a copy under the file's own path."""
        file = Path(os.path.realpath(original_of(Path(path), Path(self._source.path))))
        if self.project.text(file) != self._source.files[path]:
            return None
        found = match(next(pieces_of(file, code)), Skeleton(code, True), wanted)
        return Origin(found) if found else None

    @cached_property
    def _skeletons(self) -> list[Skeleton]:
        return [Skeleton(self._code, True), Skeleton(self._code, False)]

    def _search(self, wanted: Span) -> Origin | None:
        code = self._skeletons[1].spaced[slice(*wanted)]
        words, ranked = set(_WORD.findall(code)), list[tuple[tuple[float, ...], PieceMatch]]()
        phrases = set(_PHRASE.findall(re.sub(r"[^\S\n]", "", code)))
        for ring in self.project.rings():
            for file in ring:
                text = self.project.text(file)
                if text and _has_most(text, words) and _has_most("".join(text.split()), phrases):
                    found = [(self._merit(one), one) for one in self._matches(file, wanted)]
                    ranked += sorted(found, key=lambda pair: pair[0], reverse=True)[:1]
            ranked.sort(key=lambda pair: pair[0], reverse=True)
            if ranked and not self.project.is_built(ranked[0][1].piece.file):
                break
        if len(ranked) > 1:
            ranked = [((*merit, *self._evidence(one.piece)), one) for merit, one in ranked]
            # What a build made of a file may have a prelude more.
            ranked = [((not self.project.is_built(m.piece.file), *rank), m) for rank, m in ranked]
            ranked.sort(key=lambda pair: pair[0], reverse=True)
        twins = tuple(one.piece.file for merit, one in ranked[1:] if merit == ranked[0][0])
        return Origin(ranked[0][1], twins) if ranked else None

    def _matches(self, file: Path, wanted: Span) -> Iterator[PieceMatch]:
        least = len(self._skeletons[1].spaced[slice(*wanted)].replace(" ", "")) / 3
        for piece in (one for one in self.project.pieces(file) if len(one.text.text) > least):
            matches = (match(piece, traced, wanted) for traced in self._skeletons)
            found = next(filter(None, matches), None)
            if found and _is_own(found, wanted):
                yield found

    def _merit(self, found: PieceMatch) -> tuple[float, ...]:
        """The code that it accounts for; then whether its comments match too."""
        code, offsets = self._skeletons[1], found.traced.offsets
        spans = ((offsets[run.start], offsets[run.end - 1] + 1) for run, _ in found.runs)
        held = sum(code.index(end) - code.index(start) for start, end in spans)
        return held, found.traced.has_comments

    def _evidence(self, piece: HostPiece) -> tuple[float, ...]:
        project, file = self.project, piece.file
        if piece.is_string:
            return file in project.host_files, True, True
        quoted = re.compile(rf"[\w./-]*\b{re.escape(file.name)}\b".encode())
        named = {os.fsdecode(name) for data in self._hosts for name in _named(quoted, file, data)}
        bases = [project.working, *(one.parent for one in (*project.modules, *project.site_files))]
        opened = [Path(os.path.realpath(base / name)) for base in bases for name in named]
        return file in opened[: len(named)], file in opened, bool(named)

    @cached_property
    def _hosts(self) -> list[bytes]:
        """What may name a kernel's file."""
        project = self.project
        small = (m for m in project.modules if m.is_file() and m.stat().st_size < _LARGEST_PROGRAM)
        texts = (as_bytes(project.text(file)) for file in project.host_files)
        return [*(one.read_bytes() for one in small if os.access(one, os.R_OK)), *texts]


def _has_most(text: str, parts: set[str]) -> bool:
    some = heapq.nlargest(_MOST_PARTS, sorted(parts), key=len)
    return sum(part in text for part in some) >= int(_LIKE * len(some))


def _named(quoted: re.Pattern[bytes], file: Path, data: bytes) -> Iterator[bytes]:
    for found in re.finditer(re.escape(os.fsencode(file.name)), data):
        yield from quoted.findall(data, max(found.start() - 200, 0), found.end() + 1)[-1:]


def _is_own(found: PieceMatch, wanted: Span) -> bool:
    """Rather than a macro's string from a header, which is found there."""
    last = found.own_offset(wanted.end - 1)
    return last is None or found.piece.text.origin(last)[0] == str(found.piece.file)


@lru_cache(maxsize=16)
def _declarations(code: str) -> list[Span]:
    """The directives, functions and other declarations outside all braces."""
    lines = [Span(line.start, line.end) for line in directives(code)]
    spans, depth, start, at = list[Span](), 0, None, 0
    for token in code_tokens(code):
        while at < len(lines) and lines[at].end <= token.start:
            at += 1
        if at < len(lines) and lines[at].start <= token.start:
            spans += [lines[at]] if start is None and lines[at] not in spans[-1:] else []
            continue
        start = token.start if start is None else start
        depth = max(depth + (token.text == "{") - (token.text == "}"), 0)
        if not depth and token.text in (";", "}"):
            spans.append(Span(start, token.end))
            start = None
    return spans if start is None else [*spans, Span(start, len(code))]
