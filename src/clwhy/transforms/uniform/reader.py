"""Lets the kernel's own code read the shared values, and drops what computed them."""

import re
from collections import defaultdict

from clwhy.analysis.pointers import inner_lvalue
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.printing import printed
from clwhy.transforms.uniform.copying import Lines, declarator_line
from clwhy.transforms.uniform.cuts import Cut
from clwhy.transforms.uniform.prologue import combined
from clwhy.transforms.uniform.remainder import Remainder
from clwhy.transforms.uniform.slots import Slots
from clwhy.transforms.written_types import declaration

_NEEDLESS_BRACKETS = re.compile(r"(?<=[-+*/] )\((\w+_(?:shared|table)\d*(?:\[[^][]*\])*)\)")


class SlotReader:
    def __init__(self, slots: Slots, remainder: Remainder):
        self._editor, self._reaching, self._slots = (
            slots.editor,
            slots.finder.sharing.reaching,
            slots,
        )
        self._live, self._names = remainder.live, remainder.names
        self._named = {name.variable for name in remainder.names}
        self._exchanged: dict[Node, str] = {}
        self._added: defaultdict[Node, Lines] = defaultdict(list)
        for cut in sorted(slots.cuts, key=lambda cut: not cut.variable):  # values may read arrays
            if cut.variable:
                self._restore(cut, cut.variable)
            else:
                self._exchanged[cut.place] = self._value(cut)

    def _value(self, cut: Cut) -> str:
        slot, user = self._slots.read(cut), cut.place.parent
        if not cut.has_fallback:
            return slot
        own = printed(self._editor, cut.place, self._exchanged.get)
        choice = f"{self._slots.fits(cut)} ? {slot} : {own}"
        return choice if user and user.kind in ("variable", "assign") else f"({choice})"

    def _restore(self, cut: Cut, variable: Variable) -> None:
        slots, place = self._slots, cut.place
        names = [name for name in self._names if name.variable is variable]
        own = [c for c in place.children if c.kind == "variable" and c.variable is variable]
        is_only = sum(other.variable is variable for other in slots.cuts) == 1
        array = slots.array(cut) if variable.type.kind == "array" and is_only else None
        if array and all(self._only_reads(name, cut) for name in names):
            self._exchanged |= dict.fromkeys(names, array)
            self._named.discard(variable)
            return
        if cut.reduction:
            self._added[place].append(combined(cut, variable.name, slots.read(cut)))
        elif own and own[0].children and own[0] not in self._live:
            self._exchanged[own[0].children[-1]] = slots.read(cut)
        elif is_only and self._may_be_declared_later(variable, place, names):
            self._added[place].append(
                f"{declaration(self._editor.unit, variable)} = {slots.read(cut)};"
            )
            self._named.discard(variable)
            return
        else:
            self._added[place] += slots.copy(cut, slots.own_row(cut.rows))
        self._named.add(variable)

    def _may_be_declared_later(self, variable: Variable, place: Node, names: list[Node]) -> bool:
        siblings = place.parent.children if place.parent else []
        own = [
            d for s in siblings if s.kind == "declare" for d in s.children if d.variable is variable
        ]
        is_idle = bool(own) and own[0] not in self._live and variable.type.kind != "array"
        return is_idle and all(name.start >= place.end for name in names)

    def _only_reads(self, name: Node, cut: Cut) -> bool:
        """An element, where the array can only be as the cut left it."""
        step, block = self._reaching.step_of(name), cut.place.parent
        is_behind = cut.place.end <= name.start and block in set(name.ancestors())
        is_indexed = name.parent is not None and inner_lvalue(name.parent) is name
        is_kept = name.variable in self._reaching.writes[step] or name in self._reaching.lent
        return is_behind and is_indexed and not is_kept

    def statement(self, node: Node) -> None:
        added = self._added.get(node, [])
        if node.kind == "declare":
            self._declaration(node, added)
            return
        if not self._stays(node):
            self._editor.replace_with_lines(node, added)
            return
        if added:
            self._editor.surround(node, after=added)
        if node.kind in ("block", "if", *LOOPS):
            for child in node.children:
                if node.kind == "for" and child.kind == "declare":
                    self._exchange_in(child)
                elif child.kind != "empty":
                    self.statement(child)
        else:
            self._exchange_in(node)

    def _stays(self, node: Node) -> bool:
        if node.kind == "block":
            is_used = any(child in self._added or self._stays(child) for child in node.children)
            return node.parent is None or not node.children or is_used
        if node.kind == "declare":
            return any(self._is_declared(one) for one in node.children) or node in self._added
        is_reached = any(part in self._reaching.before for part in node.walk())
        holds_cut = any(part in self._added for part in node.walk() if part is not node)
        return node in self._live or not is_reached or holds_cut

    def _is_declared(self, one: Node) -> bool:
        return one in self._live or one.variable in self._named or one not in self._reaching.before

    def _has_value(self, one: Node) -> bool:
        given = [part for part in one.walk() if part.kind in ("name", "call")]
        is_unread = one not in self._reaching.before
        return one in self._live or not given or is_unread or one.children[-1] in self._exchanged

    def _declaration(self, node: Node, added: Lines) -> None:
        kept = [one for one in node.children if self._is_declared(one)]
        if kept == node.children and all(map(self._has_value, kept)):
            self._exchange_in(node)
            if added:
                self._editor.surround(node, after=added)
            return
        exchange = self._exchanged.get
        lines = [
            declarator_line(self._editor, d, exchange if self._has_value(d) else None) for d in kept
        ]
        self._editor.replace_with_lines(node, [*lines, *added])

    def _exchange_in(self, code: Node) -> None:
        if code.kind in ("declare", "variable"):
            for child in code.children:
                self._exchange_in(child)
        elif not self._exchanged.keys().isdisjoint(code.walk()):
            text = printed(self._editor, code, self._exchanged.get)
            self._editor.replace(code, _NEEDLESS_BRACKETS.sub(r"\1", text))
