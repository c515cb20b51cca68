"""Writes code again, as the user wrote it, with some of its parts exchanged."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator

from clwhy.frontend.editor import Editor
from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.tree import Node

BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
UNROLL = "#pragma unroll"
Exchange = Callable[[Node], str | None]


def printed(editor: Editor, node: Node, exchange: Exchange) -> str:
    """A macro stays, unless a part to be exchanged lies in its body."""
    expanded, parts = editor.unit.expanded, list(_exchanged(node, exchange))
    whole = expanded.written(node.start, node.end)
    used = expanded.token_at(node.start).used
    spans = [expanded.written(part.start, part.end) for part, _ in parts]
    if whole and whole.start >= used.start:
        edits = {
            Edit(span.start - whole.start, span.end - whole.start, text)
            if span and whole.start <= span.start and span.end <= whole.end
            else None
            for span, (_, text) in zip(spans, parts, strict=True)
        }
        if None not in edits:
            return splice(expanded.flat.for_driver[slice(*whole)], filter(None, edits))
    inside = [Edit(part.start - node.start, part.end - node.start, text) for part, text in parts]
    text = " ".join(splice(editor.unit.text[node.start : node.end], inside).split())
    return re.sub(r"(?<=[(\[]) | (?=[)\],;\[])|(?<=\w) (?=\()", "", text)


def statement_lines(editor: Editor, statement: Node, exchange: Exchange) -> list[str]:
    """Without the indentation that it had."""
    text = printed(editor, statement, exchange)
    if editor.unit.statement_end(statement) != statement.end:
        text += ";"
    first, *others = [line.rstrip() for line in text.splitlines() if line.strip()]
    margin = editor.indentation(statement)
    if all(line.startswith(margin) for line in others):
        return [first, *(line.removeprefix(margin) for line in others)]
    return [first, *textwrap.dedent("\n".join(others).expandtabs()).splitlines()]


def nested(head: str, lines: Iterable[str], step: str) -> list[str]:
    """`head`, such as `if (x)`, with the lines as its body."""
    body = [step + line for line in lines]
    needs_braces = len(body) != 1 or re.match(r"\s*\w[\w *]* \*?\w+( =|;)", body[0])
    return [f"{head} {{", *body, "}"] if needs_braces else [head, *body]


def _exchanged(node: Node, exchange: Exchange) -> Iterator[tuple[Node, str]]:
    if (text := exchange(node)) is not None:
        yield node, text
    else:
        for child in node.children:
            yield from _exchanged(child, exchange)
