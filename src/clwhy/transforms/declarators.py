"""Writes one variable's declaration again, with its type as the user spelled it."""

import re
from typing import NamedTuple

from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import Node, Unit, Variable

_DECLARES_TYPE = re.compile(r"\btypedef\b|\{")


class Declarator(NamedTuple):
    """What stands on each side of the name, without the first value."""

    before: str
    after: str

    def of(self, name: str) -> str:
        return f"{self.before}{name}{self.after}"

    @property
    def assignable(self) -> "Declarator":
        pointee, star, own = self.before.rpartition("*")
        return self._replace(before=pointee + star + re.sub(r"\bconst\b\s*", "", own))


def declarator_of(editor: Editor, node: Node) -> Declarator:
    text, statement = editor.unit.text, node.parent
    assert statement

    def name_of(one: Node) -> re.Match[str]:
        assert one.variable
        found = re.compile(rf"\b{re.escape(one.variable.name)}\b").search(text, one.start)
        assert found
        return found

    def written(start: int, end: int) -> str:
        stretch = text[start:end]
        start += len(stretch) - len(stretch.lstrip())
        end = start + len(stretch.strip())
        return editor.text(Node("other", start, end)) if start < end else ""

    name, first = name_of(node), name_of(statement.children[0])
    marks = re.compile(r"\*|\(\s*\*").search(text, statement.start, first.start())
    own_start = marks.start() if marks else first.start()
    specifiers = written(statement.start, own_start)
    if node is not statement.children[0]:
        own_start = text.rindex(",", 0, name.start()) + 1
    own = re.sub(r"(?<=[*(]) ", "", " ".join(text[own_start : name.start()].split()))
    end = text.rindex("=", name.end(), node.children[0].start) if node.children else node.end
    return Declarator(f"{specifiers} {own}{' ' * own[-1:].isalpha()}", written(name.end(), end))


def can_outlive(unit: Unit, statement: Node, variable: Variable) -> bool:
    """Whether a variable of the statement would hide nothing if it were declared ahead of it."""
    function = unit.function_of(statement)
    around = unit.text[function.start : statement.start], unit.text[statement.end : function.end]
    return not any(re.search(rf"(?<![\w.]){re.escape(variable.name)}\b", text) for text in around)


def type_names(unit: Unit, body: Node) -> set[str]:
    """The types and the enumerators that it declares, and perhaps a few names beside."""
    texts = (unit.text[n.start : n.end] for n in body.walk() if n.kind == "declare")
    declaring = (text for text in texts if _DECLARES_TYPE.search(text.partition("=")[0]))
    return {name for text in declaring for name in re.findall(r"(\w+) ?(?:[,;={}[]|$)", text)}
