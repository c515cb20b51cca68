"""Finds statements in the user's own text, with their comments, and takes them out as lines."""

import re
import textwrap
from collections.abc import Iterable

from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.expand import Span
from clwhy.frontend.tree import Node


class TextLayout:
    """Spans and edits are in the flat text."""

    def __init__(self, editor: Editor):
        self.editor, self._unit = editor, editor.unit

    def written(self, node: Node) -> Span:
        expanded = self._unit.expanded
        last = node
        while last.kind in ("if", "for", "while") and last.children:
            last = last.children[-1]
        is_closed = node.is_statement and node.kind != "other"
        end = max(self._unit.statement_end(last), node.end) if is_closed else node.end
        span = self.editor.span(node.start, end)
        if span != (expanded.token_at(node.start).used.start, expanded.token_before(end).used.end):
            raise CannotRewriteError("the code is put together by a macro", node)
        return span

    def heading(self, statement: Node) -> int:
        """With the comments and pragmas that head it."""
        expanded = self._unit.expanded
        hinted = self.editor.hinted_start(statement)
        start, gap = expanded.token_at(statement.start).used.start, expanded.end_before(hinted)
        between = expanded.flat.for_driver[gap:start]
        heading = re.search(r"\n\s*(?=//|/\*|#\s*pragma unroll)", between)
        if heading and "/*" not in between[: heading.end()]:
            has_directive = re.search(r"(?m)^\s*#(?!\s*pragma unroll)", between[heading.end() :])
            start = start if has_directive else gap + heading.end()
        if hinted != statement.start and "pragma" not in between[start - gap :]:
            raise CannotRewriteError("a preprocessor directive is in the way", statement)
        return start

    def commented(self, statement: Node) -> Span:
        flat, end = self._unit.expanded.flat.for_driver, self.written(statement).end
        remark = re.compile(r"[ \t]*(//[^\r\n\\]*|/\*[^\n*]*\*/[ \t]*)(?=\r?\n)").match(flat, end)
        return Span(self.heading(statement), remark.end() if remark else end)

    def whole_line(self, span: Span) -> Span:
        flat = self._unit.expanded.flat.for_driver
        start, rest = (
            flat.rfind("\n", 0, span.start) + 1,
            re.compile(r"[ \t]*\r?\n").match(flat, span.end),
        )
        return Span(start, rest.end()) if rest and not flat[start : span.start].strip() else span

    def stretch(self, rest: list[Node]) -> Span:
        span = Span(self.heading(rest[0]), self.written(rest[-1]).end)
        depth = 0
        for word in re.findall(r"(?m)^\s*#\s*(\w+)", self.editor.written(span)):
            depth += word.startswith("if") - (word == "endif")
            if depth < 0 or (depth == 0 and word.startswith("el")):
                raise CannotRewriteError("a preprocessor directive is in the way", rest[0])
        if depth:
            raise CannotRewriteError("a preprocessor directive is in the way", rest[0])
        return span

    def own_span(self, node: Node) -> Span | None:
        """Where it is written, if that is not inside a macro's use."""
        expanded = self._unit.expanded
        used = expanded.token_at(node.start).used.start, expanded.token_before(node.end).used.end
        span = expanded.written(node.start, node.end)
        return span if span == used else None

    def lines(self, span: Span, edits: Iterable[Edit]) -> list[str]:
        """A stretch of the flat text with the edits that lie in it, without its indentation."""
        flat = self._unit.expanded.flat.for_driver
        line_start = flat.rfind("\n", 0, span.start) + 1
        margin = re.match(r"[ \t]*", flat[line_start : span.start])
        inside = (Edit(a - span.start, b - span.start, text) for a, b, text in edits
                  if span.start <= a and b <= span.end)  # fmt: skip
        text = (margin[0] if margin else "") + splice(flat[slice(*span)], inside)
        kept = re.sub(r"(?m)^#", "\0#", text.replace("\r", ""))
        code = [line for line in kept.splitlines() if line.strip() and line[0] != "\0"]
        common = len(code[0]) - len(textwrap.dedent("\n".join(code)).splitlines()[0]) if code else 0
        lines = [
            line[1:] if line[:1] == "\0" else line[common:].rstrip() for line in kept.splitlines()
        ]
        return "\n".join(lines).strip("\n").splitlines()

    def indented(self, lines: Iterable[str], margin: str) -> list[str]:
        return [margin + line if line else "" for line in lines]
