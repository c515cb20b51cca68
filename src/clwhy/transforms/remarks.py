"""The comments, loop hints and empty lines around statements that are written again."""

import re
import textwrap

from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node

_TRAILING = re.compile(r"[ \t]*(//[^\n\\]*|/\*[^\n]*?\*/)[ \t]*(?=\n)")
_DIRECTIVE = re.compile(r"(?m)^[ \t]*#\s*(?!pragma)(\w+)")
_HINTS = re.compile(r"(?:#pragma [^\n]*\n\s*)+$")
_ROUNDING = re.compile(r"#\s*pragma\s+(\w+\s+FP_CONTRACT|clang\s+fp)\b")


def require_one_rounding(text: str) -> None:
    """Such a pragma holds to the end of its block, so code cannot be moved past it."""
    if _ROUNDING.search(text):
        raise CannotRewriteError("a pragma changes how products are rounded")


class Remarks:
    def __init__(self, editor: Editor):
        self._unit, self._expanded = editor.unit, editor.unit.expanded
        self._text = editor.unit.expanded.flat.for_driver

    def above(self, start: int) -> list[str]:
        """The lines between the code at this offset and the line of the code before it."""
        hints = _HINTS.search(self._expanded.text[max(start - 400, 0) : start])
        first = self._expanded.end_before(start - len(hints[0]) - 1 if hints else start)
        gap = self._text[first : self._expanded.token_at(start).used.start].replace("\r", "")
        if directives := set(_DIRECTIVE.findall(gap)):
            if not all(word.startswith(("if", "el", "endif")) for word in directives):
                raise CannotRewriteError("a preprocessor directive is in the way")
            return [hint.strip() for hint in hints[0].strip().splitlines()] if hints else []
        trailing = _TRAILING.match(gap)
        own, _, rest = gap[trailing.end() if trailing else 0 :].partition("\n")
        lines = [line.rstrip() for line in textwrap.dedent(rest).rstrip(" \t").splitlines()]
        lines = [line.lstrip() if line.lstrip().startswith(("//", "#")) else line for line in lines]
        return [own.strip(), *lines] if own.strip() else lines

    def behind(self, end: int) -> str:
        """The comment on the rest of the line, with a gap before it."""
        last = self._expanded.token_before(end).used
        found = _TRAILING.match(self._text, last.end)
        is_last = self._expanded.token_at(end).used != last
        return f"  {found[1].rstrip()}" if found and is_last else ""

    def opens_own_line(self, block: Node) -> bool:
        start = self._expanded.token_at(block.start).used.start
        return "\n" in self._text[self._expanded.end_before(block.start) : start]
