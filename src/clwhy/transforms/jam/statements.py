"""Writes a kernel's statements for one part, in the user's own words."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from clwhy.analysis.effects import declared_variables
from clwhy.analysis.values.loops import loops_around
from clwhy.analysis.webs import Web
from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.jam.layout import PartLayout, is_in_header
from clwhy.transforms.jam.plan import Plan, lies_in
from clwhy.transforms.jam.runs import PartLoops
from clwhy.transforms.jam.storage import Parts, Storage
from clwhy.transforms.printing import nested, printed, statement_lines

_ARITHMETIC = ("+", "-", "*", "/", "%")


@dataclass(frozen=True)
class View:
    """How code reads in one place."""

    parts: Parts
    code: Sequence[Node] = ()  # what the loop over the parts holds
    names: Mapping[Web, str] = field(default_factory=dict)  # the plain variables that it declares


class Statements:
    """A transform says what its seeds become."""

    def __init__(self, plan: Plan, factors: Mapping[int, int], names: Mapping[int, str]):
        self.plan, self.factors, self.setting = plan, factors, plan.setting
        self.editor = editor = Editor(plan.setting.unit)
        editor.confine_names(plan.setting.kernel)
        self.view = View({axis: editor.fresh(name) for axis, name in names.items()})
        self.runs = PartLoops(plan)
        self.layout = PartLayout(editor, plan.setting.body, factors, self.view.parts)
        self.storage = Storage(plan, self.runs, editor, factors)
        self.is_real: list[str] = []  # the tests that a part is no spare one
        self.stand_ins: dict[int, str] = {}  # by axis: a format for the part that is copied
        self._written: set[Node] = set()

    def respelled(self, node: Node, view: View) -> str | None:
        """The new text of a seed, or of anything else that the transform changes."""
        raise NotImplementedError

    def opening(self, code: Sequence[Node]) -> list[str]:
        """What each part does first in a loop that holds this code."""
        return []

    def number(self, axis: int, view: View) -> str:
        """Of the part whose work is done here."""
        return self.stand_ins.get(axis, "{0}").format(view.parts[axis])

    def text(self, node: Node, view: View) -> str:
        return printed(self.editor, node, lambda part: self._exchanged(part, view))

    def value(self, node: Node, view: View) -> str:
        """Fit to be assigned."""
        return f"({self.text(node, view)})" if node.bare.op == "," else self.text(node, view)

    def lines(self, code: Sequence[Node], view: View) -> list[str]:
        found = []
        for node in code:
            if node.kind == "declare" and node in self._written:
                continue
            if node.kind == "variable":
                lines = self._declaration(node, view)
            elif is_in_header(node):
                lines = [f"{self.text(node, view)};"]
            else:
                lines = statement_lines(self.editor, node, lambda p: self._exchanged(p, view))
            if lines:
                lines[-1] += self.layout.behind(node)
                found += [*self.layout.above(node), *lines]
        return found

    def indexes(self, code: Sequence[Node]) -> list[str]:
        """Declares again those that the code needs."""
        lines, layout = self.opening(code), self.layout
        for variable in self.runs.needed_by(code):
            node = self.runs.repeated[variable]
            declared = self.storage.declarator(variable).of(variable.name)
            if not lies_in(node, code):
                comment = "" if node in self._written else layout.behind(node)
                text = f"{declared} = {self.value(node.children[-1], self.view)};{comment}"
                lines += [*filter(None, layout.above(node)), *layout.broken(text, node)]
                self._written.add(node)
            elif not self.storage.is_declared_in(variable, code):
                lines.append(f"{declared};")
        return lines

    def shared_memory(self, code: Sequence[Node]) -> list[str]:
        """Its declarations, ahead of the code: only the kernel's outermost block may hold them."""
        lines: list[str] = []
        for node in (node for node in code if node.kind == "declare" and node not in self._written):
            if any(variable.type.space != "private" for variable in declared_variables(node)):
                has_values = node.children[0].children
                lines += self.lines([node] if has_values else node.children, self.view)
                self._written.add(node)
        return lines

    def unless_spare(self, code: Sequence[Node], lines: list[str]) -> list[str]:
        """A spare part copies a real one, step by step. To store the same again does no harm."""
        if not self.is_real or self.plan.stores.is_repeatable(*code):
            return lines
        return self.if_real(lines, len(code) == 1 and code[0].kind in ("assign", "call", "unary"))

    def if_real(self, lines: list[str], is_plain: bool) -> list[str]:
        head = f"if ({' && '.join(self.is_real)})"
        return (
            nested(head, lines, self.layout.step) if is_plain else self.layout.braced(head, lines)
        )

    def _exchanged(self, node: Node, view: View) -> str | None:
        storage, webs = self.storage, self.plan.webs.at
        if (text := self.respelled(node, view)) is not None:
            return text
        if node.kind == "return" and lies_in(node, view.code):
            is_nested = any(lies_in(loop, view.code) for loop in loops_around(node))
            return f"goto {self.layout.end_label()};" if is_nested else "continue;"
        if node.kind == "name" and (web := webs.get(node)):
            is_array = web in storage.arrays and web not in view.names
            text = storage.element(web, view.parts) if is_array else view.names.get(web)
            return None if text == web.variable.name else text
        if node.kind == "index" and (web := webs.get(node.children[0])) and storage.is_sliced(web):
            index = node.children[1].bare
            is_tight = index.op in _ARITHMETIC or not is_infix(index)
            text = self.text(index, view) if is_tight else f"({self.text(index, view)})"
            return f"{web.variable.name}[{storage.slice_start(web, view.parts)} + {text}]"
        return None

    def _declaration(self, node: Node, view: View) -> list[str]:
        """Within a loop over the parts, only what it keeps to itself is declared."""
        variable, storage = node.variable, self.storage
        assert variable
        if not node.children:
            return storage.declarations(variable)
        declarator, text = storage.declarator(variable), self.value(node.children[0], view)
        if not view.code or storage.stays_inside(variable, view.code):
            arrays = storage.declarations(variable, arrays_only=True)
            return [*arrays, f"{declarator.of(variable.name)} = {text};"]
        if node.children[0].kind == "list" and text.startswith("{"):
            text = f"({re.sub(r'(__)?private ', '', declarator.assignable.before).strip()}){text}"
        return [f"{storage.element(self.plan.webs.at[node], view.parts)} = {text};"]


def is_infix(node: Node) -> bool:
    return node.bare.kind in ("binary", "conditional", "assign")
