"""Writes a plan as the kernel's new body."""

import math
from collections.abc import Sequence
from functools import partial

from clwhy.analysis.recipes import loop_body
from clwhy.analysis.values.polynomial import WorkItem
from clwhy.frontend.tree import Node
from clwhy.records.source import Source
from clwhy.transforms.jam.edges import guarded
from clwhy.transforms.jam.layout import comments, is_hint
from clwhy.transforms.jam.plan import Axes, Guarded, Single, Step
from clwhy.transforms.jam.runs import PartLoop, is_listed_array
from clwhy.transforms.jam.statements import Statements, View, is_infix
from clwhy.transforms.jam.storage import subscripts
from clwhy.transforms.jam.windows import is_window
from clwhy.transforms.printing import UNROLL
from clwhy.transforms.written_types import type_of


class PartWriter(Statements):
    adjacent: tuple[str, ...] = ()  # the ids in which parts along a later axis differ by one

    def source(self, *heading: str) -> Source:
        body = self.setting.body
        lines = [*heading, *self._parameters(), *self._steps(self.plan.steps)]
        lines = ["{", *self.layout.indented(lines + self.layout.closing(body)), "}"]
        self.editor.replace(body, "\n".join(lines))
        return self.editor.source()

    def header(self, step: Single) -> str:
        """A test that names what varies has one outcome, so the first part's serves."""
        node, first = step.node, View(dict.fromkeys(self.factors, "0"))

        def text(part: Node, is_moved: bool = False) -> str:
            return "" if is_moved or part.kind == "empty" else self.text(part, first)

        test = text(node.test)
        if node.kind != "for":
            return f"{'if' if node.kind == 'if' else 'while'} ({test})"
        start = text(node.children[0], step.start is not None).removesuffix(";").rstrip()
        update = text(node.children[2], step.moves_step)
        is_bare = not (start or update)
        return f"while ({test or 'true'})" if is_bare else f"for ({start}; {test}; {update})"

    def _parameters(self) -> list[str]:
        """Those that the parts change, each in its own way."""
        storage, parts, lines = self.storage, self.view.parts, list[str]()
        webs = [w for w in storage.arrays if w.variable.is_parameter and not storage.is_sliced(w)]
        for variable in dict.fromkeys(web.variable for web in webs):
            lines += storage.declarations(variable, arrays_only=True)
        for web in (web for web in webs if web.is_given):
            start = f"{storage.element(web, parts)} = {storage.first_value(web, parts)};"
            lines += self.layout.loops(self.plan.varies[web], [start])
        return lines

    def _steps(self, steps: Sequence[Step]) -> list[str]:
        lines: list[str] = []
        for step in self.runs.of(steps):
            if isinstance(step, PartLoop):
                lines += self._run(step)
            elif isinstance(step, Single):
                lines += comments(self.layout.above(step.node)) + self._single(step)
            elif isinstance(step, Guarded):
                lines += guarded(self, step, partial(self._steps, step.together))
            else:
                lines += self.lines(step.code, self.view)
        return lines

    def _single(self, step: Single) -> list[str]:
        node, layout = step.node, self.layout
        start = self._steps(step.start or [])
        bodies = {"block": [node], "if": node.children[1:]}.get(node.kind) or [loop_body(node)]
        pairs = zip(step.arms, bodies, strict=False)
        arms = [self._steps(arm) + layout.closing(body) for arm, body in pairs]
        if step.is_taken and not self.storage.needs_scope(node):
            return arms[0]
        if node.kind == "block" or step.is_taken:
            return layout.braced("", arms[0])
        if node.kind == "do":
            lines = [*layout.braced("do", arms[0], bodies[0])[:-1], f"}} {self.header(step)};"]
        else:
            lines = layout.braced(self.header(step), arms[0], bodies[0])
        if len(arms) == 2:
            lines[-1:] = layout.braced("} else", arms[1], bodies[1])
        lines[:0] = [*filter(is_hint, layout.above(node))] or [UNROLL] * self._is_window(node)
        return lines if step.start is None else layout.braced("", start + lines)

    def _is_window(self, node: Node) -> bool:
        ids = [WorkItem(name, axis) for axis in self.factors if axis for name in self.adjacent]
        return is_window(self.setting, node, ids, math.prod(self.factors.values()))

    def _run(self, run: PartLoop) -> list[str]:
        store, layout, storage = run.fetched, self.layout, self.storage
        if run.code and is_listed_array(run.code[0]):
            return self._listed(run.code[0], run.axes)
        code = [*run.code, *(store.children[store.op == "=" :] if store else ())]
        before = comments(layout.above(run.code[0] if run.code else store or code[0]))
        before += self.shared_memory(run.code)
        for variable in (node.variable for node in run.code if node.kind == "variable"):
            if variable and not storage.stays_inside(variable, code):
                before += storage.declarations(variable)
        view, lines = View(self.view.parts, code), self.indexes(code)
        for each in run.steps:
            lines += self.unless_spare(each.code, self.lines(each.code, view))
        if store is None:
            return before + layout.loops(run.axes, lines)
        place, name = store.children[0], self.editor.fresh("result")
        before.append(f"{type_of(self.setting.unit, place)} {name}{storage.lengths(run.axes)};")
        held = name + subscripts(run.axes, view.parts)
        lines += layout.above(store) + layout.broken(f"{held} = {self._stored(store)};", store)
        fetching = layout.loops(run.axes, lines)
        storing = [f"{self.text(place, view)} = {held};{layout.behind(store)}"]
        if self.is_real and self.plan.stores.traffic(*place.children).loaded:
            storing = self.if_real(storing, is_plain=True)
        return before + fetching + layout.loops(run.axes, self.indexes([place]) + storing)

    def _stored(self, store: Node) -> str:
        place, value = store.children
        if store.op == "=":
            return self.value(value, self.view)
        is_tight = not is_infix(value) or (value.bare.op in ("*", "/") and store.op in ("+=", "-="))
        text = self.text(value, self.view)
        return f"{self.text(place, self.view)} {store.op[:-1]} {text if is_tight else f'({text})'}"

    def _listed(self, node: Node, axes: Axes) -> list[str]:
        """An array with first values: those of all parts, one after another."""
        variable, given = node.variable, node.children[0]
        assert variable

        def values(remaining: list[int], parts: dict[int, str]) -> str:
            if not remaining:
                return self.text(given, View(parts))
            numbers = range(self.factors[remaining[0]])
            lists = (values(remaining[1:], parts | {remaining[0]: str(n)}) for n in numbers)
            return f"{{{', '.join(lists)}}}"

        leaves = (part for part in given.walk() if part.kind not in ("list", "convert"))
        is_zero = all(part.kind == "literal" and part.value == 0 for part in leaves)
        text = "{0}" if is_zero else values(sorted(axes, reverse=True), {})
        declared = self.storage.declarator(variable).of(variable.name + self.storage.lengths(axes))
        return [*self.layout.above(node), f"{declared} = {text};"]
