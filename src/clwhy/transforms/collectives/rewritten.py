"""Writes statements again, with their comments, whole or in part."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from clwhy.analysis.paths import Guard
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.ndrange.ids import operand
from clwhy.transforms.printing import nested, printed, statement_lines
from clwhy.transforms.remarks import Remarks


class Rewriter:
    def __init__(self, editor: Editor, body: Node):
        self.editor, self.step = editor, editor.indent_step(body)
        self._remarks = Remarks(editor)
        self.texts: dict[Node, str] = {}  # what stands in place of some expressions

    def text(self, node: Node) -> str:
        return printed(self.editor, node, self.texts.get)

    def all_of(self, guards: Iterable[Guard]) -> str:
        def part(guard: Guard) -> str:
            is_loose = guard.test.op in ("||", ",") or guard.test.kind in ("conditional", "assign")
            if guard.holds and not is_loose:
                return self.text(guard.test)
            return "!" * (not guard.holds) + operand(self.editor, guard.test, self.texts)

        return " && ".join(map(part, guards))

    def lines(self, statement: Node) -> list[str]:
        return statement_lines(self.editor, statement, self.texts.get)

    def comments_above(self, statement: Node, with_hints: bool = False) -> list[str]:
        """With the empty lines. A loop's hints must stay only if the loop comes next."""
        if statement.parent is None or statement.parent.kind != "block":
            return []
        lines = self._remarks.above(statement.start)
        return [line for line in lines if with_hints or not line.startswith("#")]

    def remarked(self, statement: Node, lines: list[str] | None = None) -> list[str]:
        """With the comments above it and behind it."""
        *own, last = self.lines(statement) if lines is None else lines
        above = self.comments_above(statement, with_hints=lines is None)
        return [*above, *own, last + self.comment_behind(statement)]

    def comment_behind(self, statement: Node) -> str:
        return self._remarks.behind(self.editor.unit.statement_end(statement))

    def header(self, statement: Node) -> str:
        if statement.kind != "for":
            return f"{statement.kind} ({self.text(statement.test)})"
        parts = (
            "" if c.kind == "empty" else self.text(c).rstrip(";") for c in statement.children[:3]
        )
        return f"for ({'; '.join(parts)})"

    def around(self, statement: Node, arms: list[list[str]]) -> list[str]:
        """An `if` or a loop, with other bodies."""
        if statement.kind == "do":
            body = (self.step + line for line in arms[0])
            return ["do {", *body, f"}} while ({self.text(statement.test)});"]
        if len(arms) == 1 or not arms[1]:
            return nested(self.header(statement), arms[0], self.step)
        first, second = ([self.step + line for line in arm] for arm in arms)
        return [f"{self.header(statement)} {{", *first, "} else {", *second, "}"]

    def sliced(
        self,
        body: Node,
        kept: Collection[Node] | None,
        after: Mapping[Node, str],
        instead: Mapping[Node, list[str]],
    ) -> list[str]:
        """Only the kept nodes, or all; each with its line `after`, or with others `instead`."""

        def lines_of(node: Node, is_body: bool = False) -> list[str]:
            inside = set(node.walk())
            if kept is not None and inside.isdisjoint(kept):
                return []
            if node in instead:
                return instead[node]
            is_whole = kept is None and inside.isdisjoint([*after, *instead])
            if node.kind == "block" and (is_body or not is_whole):
                parts = (
                    self.remarked(child, lines_of(child)) if kept is None else lines_of(child)
                    for child in node.children
                )
                found = [line for part in parts for line in part]
                return found if is_body else ["{", *(self.step + line for line in found), "}"]
            if node.kind in ("if", "for", "while") and not is_whole:
                arms = node.children[1:] if node.kind == "if" else node.children[-1:]
                heads = (n for head in node.children if head not in arms for n in head.walk())
                if marked := next((n for n in heads if n in after or n in instead), None):
                    raise CannotRewriteError("the change lies in a test or a loop's head", marked)
                return self.around(node, [lines_of(arm, True) for arm in arms])
            whole = [node] if kept is None else [*_outermost(node, kept)]
            marks = [after[part] for part in node.walk() if part in after]
            if not inside.isdisjoint(instead) or (marks and node.kind in ("do", "switch")):
                raise CannotRewriteError("the change lies too deep in the loop", node)
            texts = (self.lines(one) if one is node else [f"{self.text(one)};"] for one in whole)
            return [*(line for text in texts for line in text), *marks]

        return lines_of(body, True)


def _outermost(node: Node, kept: Collection[Node]) -> Iterator[Node]:
    if node in kept:
        yield node
    else:
        for child in node.children:
            yield from _outermost(child, kept)
