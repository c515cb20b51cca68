"""Turns a kernel's body into a function of its ids, so that a work-item can run it for others.

The body stays where it is, and a new kernel with the old signature follows it.
"""

import re

from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.records.source import Source
from clwhy.transforms.ndrange import ids
from clwhy.transforms.setting import Setting


class Outline:
    def __init__(self, facts: Setting, *dimensions: int):
        ids.require_lone_items(facts)
        ids.require_own_code(facts, [facts.body])
        self._facts = facts
        self.editor = editor = Editor(facts.unit)
        self.step = editor.indent_step(facts.body)
        self._name = editor.fresh(f"{facts.kernel.name}_item")
        self.texts: dict[Node, str] = {}
        self._added = []
        for dimension in dimensions:
            id_name = editor.fresh(f"item_{'xyz'[dimension]}" if dimensions[1:] else "item")
            reads = ids.global_id_reads(facts, dimension)
            self.texts |= {read: ids.typed(id_name, read) for read in reads}
            self._added.append(f"size_t {id_name}")
        if not self.texts or any(facts.body not in read.ancestors() for read in self.texts):
            raise CannotRewriteError("the id is not read, or is read in a helper")
        declared = [n.variable for n in facts.body.walk() if n.kind == "variable" and n.variable]
        if not facts.kernel.parameters or any(v.type.space != "private" for v in declared):
            raise CannotRewriteError("the kernel declares what only a kernel may")

    def add_parameter(self, ctype: str, name: str) -> str:
        name = self.editor.fresh(name)
        self._added.append(f"{ctype} {name}")
        return name

    def call(self, *added: str) -> str:
        passed = [parameter.name for parameter in self._facts.kernel.parameters]
        return f"{self._name}({', '.join([*passed, *added])})"

    def source(self, lines: list[str], returns: str = "void") -> Source:
        """`lines` are the new kernel's body, with a tab for each level."""
        facts, editor = self._facts, self.editor
        kernel, last = facts.kernel, facts.kernel.parameters[-1]
        if facts.unit.text[last.end : facts.body.start].strip() != ")":
            raise CannotRewriteError("the signature ends in an attribute")
        head = editor.written(editor.span(kernel.start, facts.body.start + 1))
        if len(re.findall(r"#\s*if", head)) != len(re.findall(r"#\s*endif", head)):
            raise CannotRewriteError("the signature depends on the preprocessor")
        name_end = kernel.name_start + len(kernel.name)
        editor.replace_range(kernel.start, name_end, f"{returns} {self._name}")
        bracket = facts.unit.text.index(")", last.end)
        editor.wrap(bracket, bracket + 1, "".join(f", {added}" for added in self._added), "")
        body = [f"\t{line}".replace("\t", self.step) for line in lines]
        end = facts.body.end
        editor.replace_range(end - 1, end, "\n".join(["}", "", head, *body, "}"]))
        ids.replace_all(facts, editor, self.texts)
        return editor.source()
