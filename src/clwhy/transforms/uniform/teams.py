"""The work-items who fill a table or split a sum, and the loops by which they share its trips."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

from clwhy.analysis.values.loops import CountedLoop, loops_around
from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.printing import Exchange, nested
from clwhy.transforms.setting import Setting
from clwhy.transforms.uniform.copying import Lines, is_written, operand_text, text_of
from clwhy.transforms.uniform.cuts import Cut, Rows, TableAxis
from clwhy.transforms.written_types import type_of


@dataclass(frozen=True)
class Crew:
    """A group, or its work-items that lie in one row."""

    group: tuple[int, ...]
    rows: Rows = None

    @property
    def dimensions(self) -> list[int]:
        return [d for d in range(len(self.group)) if d != self.rows]

    @property
    def count(self) -> int:
        return math.prod(self.group[d] for d in self.dimensions)

    @property
    def size(self) -> str:
        return " * ".join(f"get_local_size({d})" for d in self.dimensions)

    @property
    def place(self) -> str:
        sizes = [f"get_local_size({d})" for d in self.dimensions]
        terms = ([*sizes[:at], f"get_local_id({d})"] for at, d in enumerate(self.dimensions))
        return " + ".join(" * ".join(term) for term in terms)

    @property
    def is_first(self) -> str:
        return " && ".join(f"get_local_id({d}) == 0" for d in self.dimensions)


class Dealer:
    def __init__(
        self,
        setting: Setting,
        editor: Editor,
        crew: Crew,
        exchange: Exchange,
        name: Callable[[str], str],
    ):
        self._setting, self._editor, self._crew = setting, editor, crew
        self._exchange, self._name = exchange, name
        self._step = editor.indent_step(setting.body)

    def loops(self, cut: Cut) -> dict[Node, Callable[[Lines], Lines]]:
        """For each loop that is dealt out: what to write, given the lines of its body."""
        spread = [axis for axis in cut.axes if not axis.is_serial]
        if loop := cut.dealt:
            return {loop.node: functools.partial(self._strided, loop)}
        if len(spread) == 1 and spread[0].is_known and spread[0].loop.first.value is not None:
            return {spread[0].loop.node: functools.partial(self._strided, spread[0].loop)}
        entry, total, crew = self._name("entry"), math.prod(a.room for a in spread), self._crew
        head = f"for (int {entry} = {crew.place}; {entry} < {total}; {entry} += {crew.size})"
        found: dict[Node, Callable[[Lines], Lines]] = {}
        for at, axis in enumerate(spread):
            inner = math.prod(one.room for one in spread[at + 1 :])
            trip = entry + f" / {inner}" * (inner > 1) + f" % {axis.room}" * (at > 0)
            found[axis.loop.node] = functools.partial(self._one_trip, axis, trip, head * (at == 0))
        return found

    def _strided(self, loop: CountedLoop, body: Lines) -> Lines:
        setting, start, stride = self._setting, self._crew.place, self._crew.size
        step = loop.increment(setting.polynomial).constant or 0
        counter, ctype = loop.counter.name, type_of(setting.unit, loop.counter)
        is_plain = step == 1 and is_written(self._editor, loop.first, 0)
        if not is_plain:
            start, stride = self._moved(loop, _as_int(start), step), _as_int(stride)
        moves = f"{'+' if step > 0 else '-'}= {stride}" + f" * {abs(step)}" * (abs(step) > 1)
        if loop.first.value is not None and setting.formula_if_known(
            loop.distance(setting.polynomial)
        ):
            head = f"for ({ctype} {counter} = {start}; {self._test(loop)}; {counter} {moves})"
            return nested(head, body, self._step)
        # Nothing bounds it, so the counter's own type might not hold the steps past the end.
        at = self._name("at")
        start = start if is_plain else f"(long){start}"
        head = f"for (long {at} = {start}; {self._wide_test(loop, at)}; {at} {moves})"
        return nested(head, [f"const {ctype} {counter} = {at};", *body], self._step)

    def _one_trip(self, axis: TableAxis, trip: str, head: str, body: Lines) -> Lines:
        setting, loop = self._setting, axis.loop
        value = self._moved(loop, trip, axis.step)
        own = f"const {type_of(setting.unit, loop.counter)} {loop.counter.name} = {value};"
        if axis.is_fixed:
            lines = [own, *body]
        elif setting.formula_if_known(setting.polynomial(loop.first)):
            lines = [own, *nested(f"if ({self._test(loop)})", body, self._step)]
        else:
            test = self._wide_test(loop, f"(long){value}")
            lines = nested(f"if ({test})", [own, *body], self._step)
        if head:
            return nested(head, lines, self._step)
        outer = loops_around(loop.node)[0]
        names = [n.variable.name for n in outer.walk() if n.kind == "variable" and n.variable]
        may_merge = loop.node.parent in (outer, outer.children[-1]) and len({*names}) == len(names)
        return lines if may_merge else ["{", *(self._step + line for line in lines), "}"]

    def _test(self, loop: CountedLoop) -> str:
        return text_of(self._editor, loop.node.test, self._exchange)

    def _wide_test(self, loop: CountedLoop, value: str) -> str:
        """The bound keeps the value that the loop's own test gave it."""
        bound, scalar = (
            operand_text(self._editor, loop.bound, self._exchange),
            loop.bound.type.scalar,
        )
        is_turned = scalar[0] == "u" and loop.bound.bare.type.scalar[0] != "u"
        return f"{value} {loop.comparison} {f'({scalar})' * is_turned}{bound}"

    def _moved(self, loop: CountedLoop, trips: str, step: int) -> str:
        distance = trips + f" * {abs(step)}" * (abs(step) > 1)
        if step > 0 and is_written(self._editor, loop.first, 0):
            return distance
        first = operand_text(self._editor, loop.first, self._exchange)
        return f"{first} {'+' if step > 0 else '-'} {distance}"


def _as_int(text: str) -> str:
    return f"(int)({text})" if " " in text else f"(int){text}"
