"""An array's lengths and element, for declaring another like it."""

import re
from collections.abc import Iterable, Sequence

from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import CType, Node, Unit, Variable

_WIDEST_VALUE = 128  # bytes: a long16


def lengths(editor: Editor, variable: Variable) -> list[str]:
    """Of an array, outermost first. Macros stay."""
    text, ctype, found = editor.unit.text, variable.type, []
    end = text.find("=", variable.start, variable.end)
    written = re.compile(r"\[ ([^\]]*) \]|\[ \]").finditer(
        text, variable.start, variable.end if end < 0 else end
    )
    while ctype.kind == "array" and ctype.element:
        match = next(written, None)
        if match and match[1] and not re.search(r"\b[A-Za-z_]", match[1]):
            found.append(editor.text(Node("other", *match.span(1))))
        else:
            found.append(str(ctype.size // ctype.stride))
        ctype = ctype.element
    return found


def element_of(ctype: CType) -> CType:
    return element_of(ctype.element) if ctype.kind == "array" and ctype.element else ctype


def cast_alignment(nodes: Sequence[Node], space: str) -> int:
    """The strictest alignment that a pointer into that memory is cast to."""
    targets = (node.type.element for node in nodes if node.kind in ("cast", "convert"))
    sizes = [target.alignment for target in targets if target and target.space == space]
    aligned_moves = any(node.op.startswith(("vloada", "vstorea")) for node in nodes)
    return _WIDEST_VALUE if aligned_moves else max(sizes, default=1)


def require_unmeasured(unit: Unit, nodes: Iterable[Node], arrays: Iterable[Variable]) -> None:
    """Their sizes would change, were they to become pointers or to grow."""
    names = {array.name for array in arrays}
    for node in (node for node in nodes if node.value is not None or node.kind == "variable"):
        text = unit.text[node.start : node.end]
        if node.value is None:  # the tree does not show an array's lengths
            text = " ".join(re.findall(r"\[[^;=]*\]", text.partition("=")[0]))
        words = text.split()
        if "sizeof" in words and names.intersection(words):
            raise CannotRewriteError("it takes the size of an array that would change", node)
