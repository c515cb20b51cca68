"""Ranges in C's own arithmetic, where values wrap, for all launches that share some numbers."""

from collections.abc import Mapping

from clwhy.analysis.survey import Survey
from clwhy.analysis.values import intervals
from clwhy.analysis.values.interpreter import Interpreter, State
from clwhy.analysis.values.intervals import ANY, LIMITS, Interval
from clwhy.analysis.values.polynomial import Symbol, WorkItem
from clwhy.frontend.tree import CType, Node

_ID_SHAPES = [f"+(*(get_group_id({d}), get_local_size({d})), get_local_id({d}))" for d in range(3)]


class ExactInterpreter(Interpreter):
    """What leaves its type's range may be anywhere in it."""

    def __init__(self, survey: Survey, known: Mapping[Symbol, int]):
        super().__init__(survey, {}, 3)
        self._known = known

    def _fit(self, value: Interval, ctype: CType) -> Interval:
        if ctype.is_integer:
            return intervals.fitted(value, ctype.scalar)
        return super()._fit(value, ctype)

    def _evaluate(self, node: Node, values: State) -> Interval:
        found = super()._evaluate(node, values)
        if node.kind == "name" and node.type.is_integer:
            is_shared = node.type.space != "private"  # other work-items may change it
            return (ANY if is_shared else found) & LIMITS.get(node.type.scalar, ANY)
        return self._fit(found, node.type) if node.value is not None else found

    def _apply(self, node: Node, operands: list[Interval]) -> Interval:
        narrow = Interval(0, 2**23 - 1)
        if node.op in ("mul24", "mad24") and not all(map(narrow.holds, operands[:2])):
            return ANY
        found = super()._apply(node, operands)
        return found & Interval(0, 2**31 - 2) if _spells_global_id(node) else found

    def _binary(self, node: Node, operator: str, left: Interval, right: Interval) -> Interval:
        if node.kind == "assign" and operator in ("/", "%") and min(left.low, right.low) < 0:
            return ANY  # the operands may be converted
        if operator in ("<<", ">>") and not Interval(0, 31).holds(right):
            return ANY
        found = super()._binary(node, operator, left, right)
        types = {c.type.scalar for c in node.children}
        is_signed = node.type.kind == "int" and types in ({"int"}, {"long"})
        kept = found & LIMITS[types.pop()] if is_signed and operator in ("+", "-", "*") else found
        return found if kept.is_empty else kept  # signed arithmetic may not overflow

    def _narrow(self, node: Node, allowed: Interval, values: State) -> None:
        if node.kind == "convert":
            inner = node.children[0]
            if LIMITS.get(node.type.scalar, ANY).holds(self._value(inner, values)):
                self._narrow(inner, allowed, values)
        elif node.kind == "name" or node.type.scalar in ("int", "long"):
            super()._narrow(node, allowed, values)

    def _work_item(self, name: str, dimension: float | None) -> Interval:
        def size(function: str) -> Interval:
            number = self._known.get(WorkItem(function, int(dimension or 0)))
            return (
                Interval(0, 2**31 - 1) if None in (number, dimension) else Interval.of(number or 0)
            )

        if name == "get_global_id":
            first = size("get_global_offset")
            return Interval(first.low, min((first + size("get_global_size")).high, 2**31 - 1) - 1)
        counts = {"get_local_id": "get_local_size", "get_group_id": "get_num_groups"}
        if name in counts:
            return Interval(0, size(counts[name]).high - 1)
        return size(name) | Interval.of(1) if name == "get_local_size" else size(name)


def _spells_global_id(node: Node) -> bool:
    """`group * size + local id`, which is far smaller than the ranges of its parts suggest."""
    is_sum = (node.kind, node.op, node.type.scalar) == ("binary", "+", "ulong")
    return is_sum and _shape(node) in _ID_SHAPES


def _shape(node: Node) -> str:
    parts = sorted(map(_shape, node.children))
    return f"{node.op}({', '.join(parts)})" if parts and node.value is None else str(node.value)
