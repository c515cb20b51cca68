"""What it takes for a kernel to read its tables in another address space."""

import re
from collections.abc import Collection

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.pointers import Pointers
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.declared_arrays import element_of
from clwhy.transforms.setting import Setting

_SPACE = re.compile(r"\b(__)?(global|constant)\b")


def require_read_only(setting: Setting, tables: Collection[Variable]) -> None:
    if setting.unit.is_called(setting.kernel.name):
        raise CannotRewriteError("another kernel calls this one")
    for access in setting.survey.accesses:
        if (access.stores or access.is_foreign) and set(tables).intersection(access.objects):
            raise CannotRewriteError("the kernel may write the table", access.node)
    for node in setting.survey.unseen:
        if any(child.type.is_address for child in node.children):
            raise CannotRewriteError("a pointer cannot be followed", node)
    if any(element_of(memory_type(table)).volatile for table in tables):
        raise CannotRewriteError("the table is volatile")


def move_pointers(setting: Setting, editor: Editor, tables: set[Variable], space: str) -> None:
    """Those that lead into the tables now lead into that space. Arguments are left as they are."""
    pointers, places = Pointers(setting.unit, setting.kernel.name), dict[Node | Variable, None]()
    for node in setting.nodes:
        if node.type.kind != "pointer" or tables.isdisjoint(targets := pointers.targets(node)):
            continue
        if not targets <= tables:
            raise CannotRewriteError("a pointer leads into a table, and elsewhere too", node)
        is_wider = node.kind == "cast" and _alignment(node) > _alignment(node.children[0])
        if is_wider and space == "local":  # only a buffer is aligned for any type
            raise CannotRewriteError("the table is read as a wider type", node)
        if node.kind == "cast" or (node.kind == "name" and node.variable not in setting.parameters):
            places[node.variable or node] = None
    for place in places:
        requalify(editor, place, space)


def requalify(editor: Editor, place: Node | Variable, space: str) -> None:
    """A cast or a declaration. What was constant becomes const."""
    text = editor.unit.text
    if old := _SPACE.search(text, place.start, place.end):
        const = old[2] == "constant" and not re.search(r"\bconst\b", text[place.start : place.end])
        editor.replace_range(*old.span(), f"{old[1] or ''}{space}{' const' * const}")


def _alignment(pointer: Node) -> int:
    return pointer.type.element.alignment if pointer.type.element else 1
