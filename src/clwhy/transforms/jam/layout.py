"""The lines around a jam's statements: loops over the parts, braces, and the user's comments."""

import itertools
from collections.abc import Iterable, Mapping

from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.jam.plan import Axes
from clwhy.transforms.printing import UNROLL, nested
from clwhy.transforms.remarks import Remarks


class PartLayout:
    def __init__(
        self, editor: Editor, body: Node, factors: Mapping[int, int], counters: Mapping[int, str]
    ):
        self._editor, self._factors, self._counters = editor, factors, counters
        self._remarks, self._remarked = Remarks(editor), set[Node]()
        margins = map(editor.indentation, body.children)
        self.step = min(filter(None, margins), key=len, default="    ")
        self._label = ""

    def loops(self, axes: Axes, lines: list[str], hint: str = UNROLL) -> list[str]:
        lines = trimmed(lines)
        if self._label:
            lines, self._label = [*lines, f"{self._label}:;"], ""
        for number, axis in enumerate(sorted(axes)):
            part = self._counters[axis]
            head = f"for (int {part} = 0; {part} < {self._factors[axis]}; {part}++)"
            lines = [head, *self.indented(lines)] if number else nested(head, lines, self.step)
            lines.insert(0, hint)
        return lines

    def end_label(self) -> str:
        """It will end the body of the next loops that are written."""
        self._label = self._label or self._editor.fresh("next_part")
        return self._label

    def indented(self, lines: list[str]) -> list[str]:
        return [(self.step + line).rstrip() for line in trimmed(lines)]

    def braced(self, head: str, lines: list[str], like: Node | None = None) -> list[str]:
        """`like` is the old body, which says where the brace goes."""
        heads = self.broken(head, like.parent) if like and like.parent else [head]
        if like and like.kind == "block" and self._remarks.opens_own_line(like):
            heads = ["}", "else", ""] if head == "} else" else [*heads, ""]
        heads[-1] += " {" if heads[-1] else "{"
        return [*heads, *self.indented(lines), "}"]

    def broken(self, text: str, statement: Node) -> list[str]:
        """Into the lines that it had in that statement."""
        margin = self._editor.indentation(statement)
        return [line.removeprefix(margin).rstrip() for line in text.splitlines()]

    def above(self, node: Node) -> list[str]:
        """Comments are written once, and hints wherever their loop is."""
        statement = _statement_of(node)
        if is_in_header(statement):
            return []
        lines = self._remarks.above(statement.start)
        if statement in self._remarked:
            return [line for line in lines if is_hint(line)]
        self._remarked.add(statement)
        return lines

    def behind(self, node: Node) -> str:
        statement = _statement_of(node)
        if is_in_header(statement) or (
            node is not statement and node is not statement.children[-1]
        ):
            return ""
        return self._remarks.behind(self._editor.unit.statement_end(statement))

    def closing(self, body: Node) -> list[str]:
        """The comments ahead of a block's last brace."""
        return self._remarks.above(body.end - 1) if body.kind == "block" else []


def is_hint(line: str) -> bool:
    return line.startswith("#")


def comments(lines: Iterable[str]) -> list[str]:
    return [line for line in lines if not is_hint(line)]


def is_in_header(node: Node) -> bool:
    """Of a `for`."""
    while node.parent and node.parent.op == ",":
        node = node.parent
    loop = node.parent
    return loop is not None and loop.kind == "for" and node is not loop.children[3]


def trimmed(lines: list[str]) -> list[str]:
    """Without empty lines at the ends, or two in a row."""
    runs = itertools.groupby(lines, lambda line: bool(line.strip()))
    kept = [line for has_text, run in runs for line in (run if has_text else [""])]
    return kept[kept[:1] == [""] : len(kept) - (kept[-1:] == [""])]


def _statement_of(node: Node) -> Node:
    return node.parent if node.kind == "variable" and node.parent else node
