"""Writes code again, as the user wrote it, with some of its parts exchanged."""

import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

from clwhy.analysis.values.intervals import NEGATED
from clwhy.frontend.editor import Editor
from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.tree import Node

BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"
FULL_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"
UNROLL = "#pragma unroll"
Exchange = Callable[[Node], str | None]
_QUOTED = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')""")
_NEEDLESS_SPACE = re.compile(r"(?<=[(\[]) | (?=[)\],;\[])|(?<=\w) (?=\()")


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
        if None not in edits and _covers_copies(editor, node, parts):
            return splice(expanded.flat.for_driver[slice(*whole)], filter(None, edits))
    return without_macros(editor, node, exchange)


def _covers_copies(editor: Editor, node: Node, parts: list[tuple[Node, str]]) -> bool:
    """A macro may use its argument twice, as in `x = x * 2`, and an edit there reaches both."""
    token_at = editor.unit.expanded.token_at
    heads = ((token_at(part.start), text) for part, text in parts)
    alike = Counter((head, text) for head, text in heads if head.shown_at != head.used.start)
    if not alike:
        return True
    copies = Counter(map(token_at, {part.start for part in node.walk()}))
    return all(count == copies[head] for (head, _), count in alike.items())


def without_macros(editor: Editor, node: Node, exchange: Exchange) -> str:
    parts = _exchanged(node, exchange)
    inside = [Edit(part.start - node.start, part.end - node.start, text) for part, text in parts]
    return tightened(splice(editor.unit.text[node.start : node.end], inside))


def tightened(expanded: str) -> str:
    """With the spaces that a person would write."""
    pieces = _QUOTED.split(expanded.strip())
    pieces[::2] = (_NEEDLESS_SPACE.sub("", re.sub(r"\s+", " ", code)) for code in pieces[::2])
    return "".join(pieces)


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


def bracketed(text: str, node: Node | None = None) -> str:
    """Safe beside any operator. A macro may hide a sum behind a word: the node tells."""
    is_whole = node is None or node.bare.kind in ("literal", "name", "call", "index")
    head = re.match(r"\w*", text) if is_whole else None
    rest = text[head.end() :] if head else text
    is_element = head and re.fullmatch(r"\[[^\[\]]*\]", rest)
    return text if not rest or is_element or unbracketed(rest) != rest else f"({text})"


def unbracketed(text: str) -> str:
    depth = 0
    for index, character in enumerate(text):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return text[1:-1] if index == len(text) - 1 and index and text[0] == "(" else text
    return text


def standing_free(text: str) -> str:
    """Without its brackets, if `bracketed` would put them back. A word may be a macro's sum."""
    return unbracketed(text) if bracketed(unbracketed(text)) == text else text


def conjunct(test: Node, text: str) -> str:
    """The test's text, fit to stand beside `&&` and `||`."""
    return text if test.bare.kind == "binary" and test.bare.op in NEGATED else bracketed(text, test)


def negated(test: Node, text: str) -> str:
    """The opposite of the test's text, fit to stand beside `&&` and `||`."""
    sides = re.fullmatch(r"([^<>=!?&|]*)(<=|>=|==|!=|<|>)([^<>=!?&|]*)", text)
    compares = test.bare.kind == "binary" and test.bare.op in NEGATED
    # A macro may hold the outermost comparison, and leave an inner one in sight.
    is_outermost = sides and sides[1].count("(") == sides[1].count(")")
    is_outermost = is_outermost and all(c.bare.op not in NEGATED for c in test.bare.children)
    if sides and compares and is_outermost and test.bare.children[0].type.kind == "int":
        return f"{sides[1]}{NEGATED[sides[2]]}{sides[3]}"
    return f"!{bracketed(text, test)}"
