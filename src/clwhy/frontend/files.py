"""Reads a kernel file and all that it includes."""

import functools
import itertools
import os
import re
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from clwhy.frontend.limits import MAX_DIRECTIVES, MAX_FILE_BYTES, MAX_INCLUDES, MAX_SOURCE_BYTES
from clwhy.frontend.preprocessor.includes import Includes, asked_for, files_named, is_computed
from clwhy.frontend.tokens import NEWLINE, Directive, directives
from clwhy.records.errors import InputError
from clwhy.records.files import read_limited
from clwhy.records.source import Location, Source

# What editors and web pages leave: a byte-order mark, odd spaces, and DOS's end of file.
_UNSEEN = re.compile("[\ufeff\N{NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\x1a]")


def read_text(path: Path) -> str:
    """Byte-exact, so that a patch applies whatever the encoding of the comments."""
    data = read_limited(path, MAX_FILE_BYTES).removesuffix(b"\0")  # a dumped C string has one
    if b"\0" in data:
        raise InputError(f"{path} is binary or UTF-16. Save it as UTF-8 text.")
    return data.decode("utf-8", "surrogateescape")


def as_bytes(text: str) -> bytes:
    """The bytes that `read_text` read."""
    return text.encode("utf-8", "surrogateescape")


def read_source(path: Path, options: Sequence[str] = (), text: str | None = None) -> Source:
    """`text`, if given, stands for the contents of the main file."""
    main = os.path.normpath(path)
    files: dict[str, str] = {}
    includes, tally = Includes(main, options), SourceQuota(main)
    pending = [main]
    computed: deque[tuple[Directive, str, str]] = deque()  # they wait for the files with macros
    while pending or computed:
        if not pending:
            pending += _first_file(includes.included(*computed.popleft()))
        elif (name := pending.pop()) not in files:
            files[name] = text if name == main and text is not None else read_text(Path(name))
            code = as_code(files[name])
            includes.note(code)
            for line in tally.count(files[name]):
                if is_computed(line):
                    computed.append((line, code, name))
                else:
                    pending += _first_file(includes.included(line, code, name))
                for question in asked_for(line, code):
                    pending += _first_file(includes.candidates(question[1], name))
    return Source(main, files, tuple(options))


def _first_file(paths: list[str]) -> list[str]:
    return [path for path in paths if os.path.isfile(path)][:1]  # noqa: PTH113 (never raises)


class SourceQuota:
    """Holds the files of a source to the limits on all of them together."""

    def __init__(self, main: str):
        self._main = main
        self._bytes = self._directives = self._includes = 0

    def count(self, text: str) -> list[Directive]:
        """Returns the file's directives."""
        self._bytes += len(text)
        self._check(self._bytes / 2**20, MAX_SOURCE_BYTES >> 20, "MiB")
        lines = file_directives(text)
        self._directives += len(lines)
        self._check(self._directives, MAX_DIRECTIVES, "directives")
        self._includes += sum(map(files_named, lines))
        self._check(self._includes, MAX_INCLUDES, "#include lines")
        return lines

    def _check(self, amount: float, limit: int, unit: str) -> None:
        if amount > limit:
            raise InputError(
                f"With its includes, {self._main} is past clwhy's limit of {limit:,} {unit}."
            )


@functools.lru_cache(maxsize=64)
def file_directives(text: str) -> list[Directive]:
    """It stops one past the limit."""
    return list(itertools.islice(directives(as_code(text)), MAX_DIRECTIVES + 1))


def as_code(text: str) -> str:
    """What a compiler can take, with every character still at its offset."""
    return _UNSEEN.sub(" ", text).encode("utf-8", "replace").decode()


def lines_of(text: str) -> list[str]:
    """With their ends, and split only where a diff splits them."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def line_text(source: Source, at: Location) -> str:
    return _lines(source.files[at.file])[at.line - 1].strip()


@functools.lru_cache(maxsize=16)
def _lines(text: str) -> list[str]:
    return NEWLINE.split(as_code(text))
