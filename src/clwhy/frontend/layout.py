"""Gives lines back to a source that lost them on its way to the driver.

Hosts stringify their kernels, join a file's lines, or put each word on a line of its own. Counts,
findings and patches go by lines, so none of them could be read.
"""

from collections.abc import Iterator
from typing import Literal

from clwhy.frontend.tokens import Token, directives, tokenize

_CROWDED_STATEMENTS = 8  # on one line
_FEWEST_SCATTERED_LINES = 40
_INDENT = "    "
_DEEPEST = 12


def with_readable_lines(text: str) -> str:
    """The same tokens, with one statement on a line. A source that has lines is left as it is."""
    parts = list(_parts(text))
    code = "\n".join(part for part, is_directive in parts if not is_directive)
    lines = [line for line in code.splitlines() if line.strip()]
    needs_its_lines = "__LINE__" in text or any(line.rstrip().endswith("\\") for line in lines)
    if needs_its_lines or not (_is_crowded(lines) or _is_scattered(lines)):
        return text
    page = _Page()
    for part, is_directive in parts:
        if is_directive:
            page.lines.append(part.rstrip("\r\n"))
        else:
            page.write(part)
    return "\n".join(page.lines) + "\n"


def _parts(text: str) -> Iterator[tuple[str, bool]]:
    at = 0
    for directive in directives(text):
        yield text[at : directive.start], False
        yield text[directive.start : directive.end], True
        at = directive.end
    yield text[at:], False


def _is_crowded(lines: list[str]) -> bool:
    statements = [line.count(";") for line in lines]
    return 2 * sum(n for n in statements if n >= _CROWDED_STATEMENTS) > sum(statements)


def _is_scattered(lines: list[str]) -> bool:
    spaced = sum(len(line.split()) > 1 for line in lines)
    return len(lines) >= _FEWEST_SCATTERED_LINES and spaced < len(lines) / 20


class _Page:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._line: list[str] = []
        self._open: list[Literal["block", "type", "bracket"]] = []
        self._recent = ("", "")  # the last tokens of code
        self._statement: set[str] = set()  # its tokens so far, outside brackets
        self._is_complete = False

    def write(self, code: str) -> None:
        spaced = False
        for token in tokenize(code):
            if token.kind in ("space", "newline"):
                spaced = True
            else:
                self._add(token, spaced)
                spaced = False
        self._end_line()

    def _add(self, token: Token, spaced: bool) -> None:
        text = token.text
        closed = self._open.pop() if text in (")", "}") and self._open else None
        goes_on = self._recent[1] == "}" and text in (";", "else")
        if closed in ("block", "type") or (self._is_complete and not goes_on):
            self._end_line()
        is_first = not self._line
        indent = _INDENT * min(len(self._open), _DEEPEST)
        self._line.append((indent if is_first else " " * spaced) + text)
        if text in ("(", "{"):
            self._begin(text)
        if token.is_code:
            self._recent = self._recent[1], text
            self._statement |= set() if self._in_brackets else {text}
            self._is_complete = closed == "block" or (text in ("{", ";") and not self._in_brackets)
        elif text.startswith("//"):
            self._end_line()
        else:
            self._is_complete = is_first

    @property
    def _in_brackets(self) -> bool:
        return self._open[-1:] == ["bracket"]

    def _begin(self, opener: str) -> None:
        is_value = self._recent[1] == "=" or (self._recent[1] == ")" and "=" in self._statement)
        if opener == "(" or self._in_brackets or is_value:
            self._open.append("bracket")
        else:
            self._open.append("type" if {"struct", "union", "enum"} & {*self._recent} else "block")

    def _end_line(self) -> None:
        if self._line:
            self.lines.append("".join(self._line))
        self._line, self._statement = [], set()
