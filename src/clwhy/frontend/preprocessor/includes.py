"""Which files a directive names, and where they may lie."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from clwhy.frontend.limits import SourceError
from clwhy.frontend.options import include_folders, macro_directives
from clwhy.frontend.preprocessor.definitions import read_macro
from clwhy.frontend.preprocessor.macros import Expander
from clwhy.frontend.tokens import Directive, directives, spliced_words
from clwhy.records.source import Location

_HAS_INCLUDE = re.compile(r'__has_include[ \t]*\([ \t]*(["<][^"<>\r\n]++[">])[ \t]*\)')


def is_computed(line: Directive) -> bool:
    """`#include HEADER`."""
    return line.name == "include" and len(line.words) > 1 and line.words[1][0] not in '"<'


def files_named(line: Directive) -> int:
    if line.name in ("if", "elif"):
        return line.words.count("__has_include")
    return int(line.name == "include")


def asked_for(line: Directive, code: str) -> list[re.Match[str]]:
    """The uses of __has_include in a condition."""
    if line.name == "include" or not files_named(line):
        return []
    return list(_HAS_INCLUDE.finditer(code, line.start, line.end))


class Includes:
    """A name may come only from macros that have one meaning, whichever branches are taken.

    That is because files are read before a device has said which macros it predefines.
    """

    def __init__(self, main: str, options: Sequence[str]):
        self._folders = [*map(Path, include_folders(options)), Path(main).parent]
        self._expander = Expander(lambda _: Location(main, 1))
        self._meanings: dict[str, list[str]] = {}  # each macro's first directive
        self._given = {option[2:].partition("=")[0] for option in options if option[:2] == "-D"}
        self._unread = [macro_directives(options)]
        self._is_stuck = False

    def note(self, code: str) -> None:
        """A file whose macros may name others."""
        self._unread.append(code)

    def included(self, line: Directive, code: str, includer: str) -> list[str]:
        """In the order of search. Empty for any other directive."""
        if line.name != "include":
            return []
        name = self._expanded(line, code) if is_computed(line) else "".join(line.words[1:])
        return self.candidates(name, includer)

    def candidates(self, name: str, includer: str) -> list[str]:
        """The name has its quotes or brackets."""
        if not name.startswith(('"', "<")):
            return []
        path = name[1:-1].replace("\\", "/")
        return [os.path.normpath(at / path) for at in (Path(includer).parent, *self._folders)]

    def _expanded(self, line: Directive, code: str) -> str:
        if self._is_stuck:
            return ""
        try:
            while self._unread:
                self._read_macros(self._unread.pop(0))
            uses = self._expander.expand(spliced_words(code, line.start, line.end)[2:])
        except (SourceError, RecursionError):
            self._is_stuck = True  # the preprocessor reports it, if the line is ever reached
            return ""
        return "".join(word.text for use in uses for word in use.words)

    def _read_macros(self, code: str) -> None:
        previous: list[str] = []
        for line in directives(code):
            if line.name in ("define", "undef") and len(line.words) > 1:
                name = line.words[1]
                is_overridden = previous == ["ifndef", name] and name in self._given
                if not is_overridden:
                    self._set(name, line, code)
            previous = line.words

    def _set(self, name: str, line: Directive, code: str) -> None:
        if name not in self._meanings and line.name == "define":
            words = spliced_words(code, line.start, line.end)
            self._expander.macros[name] = read_macro(words[2], words[3:])
        if self._meanings.setdefault(name, line.words) != line.words:
            self._expander.macros.pop(name, None)
