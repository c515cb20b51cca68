"""Where the shared values lie: in local memory, or in buffers that an earlier launch fills."""

import functools
import math
from collections.abc import Iterator, Sequence

from clwhy.analysis.effects import used_variables
from clwhy.analysis.sharing import Quotient
from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.declared_arrays import element_of, lengths
from clwhy.transforms.memory.group_frame import local_keyword
from clwhy.transforms.printing import Exchange, bracketed, nested
from clwhy.transforms.setting import Setting
from clwhy.transforms.uniform.copying import Lines, is_written, operand_text
from clwhy.transforms.uniform.cuts import Cut, Rows, TableAxis
from clwhy.transforms.uniform.finder import CutFinder
from clwhy.transforms.uniform.teams import Crew
from clwhy.transforms.written_types import type_name, type_of


class Slots:
    def __init__(self, setting: Setting, finder: CutFinder, editor: Editor, cuts: Sequence[Cut]):
        self.setting, self.finder, self.editor, self.cuts = setting, finder, editor, cuts
        self.name = functools.cache(editor.fresh)  # the same for each word
        self.step, self.local = editor.indent_step(setting.body), local_keyword(setting)
        self.in_buffers = finder.sharing.is_launch_wide
        group = setting.launch.local_size or ()
        self.group = (math.prod(group),) if self.in_buffers else group
        self.names = {
            cut: editor.fresh(f"{_stem(cut)}_{'table' if cut.axes else 'shared'}") for cut in cuts
        }
        self.parts = {cut: editor.fresh(f"{_stem(cut)}_parts") for cut in cuts if cut.reduction}
        self.first_row: dict[Quotient, str] = {}
        self._own_row: dict[Quotient, str] = {}
        quotients = dict.fromkeys(cut.rows for cut in cuts if isinstance(cut.rows, Quotient))
        self._row_lines = [line for quotient in quotients for line in self._rows_of(quotient)]

    def declarations(self) -> Lines:
        """Of local memory."""
        lines = []
        for cut in self.cuts:
            sizes = [str(self.finder.row_count(cut.rows))] * (cut.rows is not None)
            sizes += [str(Crew(self.group, cut.rows).count)] if cut.reduction else self._sizes(cut)
            name = self.parts.get(cut, self.names[cut]) + "".join(f"[{size}]" for size in sizes)
            lines += [f"{self.local} {self.type(cut)} {name};"] * (
                cut in self.parts or not self.in_buffers
            )
        return lines + self._row_lines

    def type(self, cut: Cut) -> str:
        name = type_of(self.setting.unit, cut.variable or cut.place)
        return type_name(element_of(cut.type)) if name in ("size_t", "ptrdiff_t") else name

    def at(
        self, cut: Cut, row: str, exchange: Exchange = lambda _: None, inner: Sequence[str] = ()
    ) -> str:
        """`inner` indexes the value, which then is an array."""
        indexes = [*(self._trip(axis, exchange) for axis in cut.axes), *inner]
        if not self.in_buffers:
            return self.names[cut] + row + "".join(f"[{index}]" for index in indexes)
        flat, *others = indexes or ["0"]
        for index, size in zip(others, self._sizes(cut)[1:], strict=False):
            flat = f"{bracketed(flat)} * {bracketed(size)} + {bracketed(index)}"
        return f"{self.names[cut]}[{flat}]"

    def read(self, cut: Cut) -> str:
        """Where a work-item finds the value."""
        if cut.reduction and not self.in_buffers:
            return f"{self.parts[cut]}{self.own_row(cut.rows)}[0]"
        return self.at(cut, self.own_row(cut.rows))

    def array(self, cut: Cut) -> str | None:
        """What may be indexed in place of the cut's array."""
        if cut.axes or (self.in_buffers and self._sizes(cut)[1:]):
            return None
        return self.names[cut] + self.own_row(cut.rows)

    def fits(self, cut: Cut) -> str:
        unknown = (axis for axis in cut.axes if not axis.is_known)
        return " && ".join(f"{self._trip(axis, lambda _: None)} < {axis.room}" for axis in unknown)

    def copy(self, cut: Cut, row: str, exchange: Exchange | None = None) -> Lines:
        """Of a whole variable: into its slot with an `exchange`, else out of it."""
        assert cut.variable
        sizes = lengths(self.editor, cut.variable)
        counters = [self.name(f"{'ijk'[n % 3]}{n // 3 or ''}") for n in range(len(sizes))]
        own = cut.variable.name + "".join(f"[{counter}]" for counter in counters)
        slot = self.at(cut, row, exchange or (lambda _: None), counters)
        lines = [f"{slot} = {own};" if exchange else f"{own} = {slot};"]
        for counter, size in reversed([*zip(counters, sizes, strict=True)]):
            head = f"for (int {counter} = 0; {counter} < {bracketed(size)}; {counter}++)"
            lines = nested(head, lines, self.step)
        return lines

    def own_row(self, rows: Rows) -> str:
        if isinstance(rows, Quotient):
            return f"[{self._own_row[rows]}]"
        return "" if rows is None else f"[get_local_id({rows})]"

    def width(self, quotient: Quotient) -> str:
        return bracketed(str(self.setting.formula(quotient.divisor)))

    def _sizes(self, cut: Cut) -> list[str]:
        own = lengths(self.editor, cut.variable) if cut.variable else []
        return [*map(self._room, cut.axes), *own]

    def _room(self, axis: TableAxis) -> str:
        loop = axis.loop
        is_plain = (axis.step, loop.comparison) == (1, "<") and is_written(
            self.editor, loop.first, 0
        )
        if axis.is_fixed and is_plain and not used_variables(loop.bound) and loop.bound.value:
            start = self.setting.unit.operator_start(loop.node.test) + len("< ")
            return self.editor.text(Node("other", start, loop.node.test.end))
        return str(axis.room)

    def _trip(self, axis: TableAxis, exchange: Exchange) -> str:
        counter, first = axis.loop.counter.name, axis.loop.first
        text = operand_text(self.editor, first, exchange)
        if axis.step < 0:
            gone = f"{text} - {counter}"
        elif (first.kind, first.op) == ("unary", "-") and first.children:
            gone = f"{counter} + {operand_text(self.editor, first.children[0], exchange)}"
        else:
            gone = counter if is_written(self.editor, first, 0) else f"{counter} - {text}"
        return gone if abs(axis.step) == 1 else f"{bracketed(gone)} / {abs(axis.step)}"

    def _rows_of(self, quotient: Quotient) -> Iterator[str]:
        """Declares the group's first row and the work-item's own, unless an earlier turn has."""
        unit, width = self.setting.unit, self.width(quotient)
        ahead = (s for s in self.setting.body.children if s.end <= self.finder.sharing.start)
        known = {
            unit.spelling(one.children[-1]): one.variable.name
            for statement in ahead
            for one in statement.children
            if one.kind == "variable" and one.variable and one.children
            if one.variable.type.const and one.variable.type.scalar == "uint"
        }
        value = f"(uint)(get_group_id(0) * get_local_size(0)) / {width}"
        for role, names in (("first_row", self.first_row), ("own_row", self._own_row)):
            names[quotient] = name = known.get(value) or self.editor.fresh(role)
            if value not in known:
                yield f"const uint {name} = {value};"
            value = f"(uint)get_global_id(0) / {width} - {name}"


def _stem(cut: Cut) -> str:
    user = next(outer for outer in cut.place.ancestors() if outer.kind != "convert")
    is_stored = user.kind == "variable" or (user.kind, user.op) == ("assign", "=")
    holder = cut.variable or (user.variable or user.children[0].variable if is_stored else None)
    return holder.name if holder else cut.place.op if cut.place.kind == "call" else "value"
