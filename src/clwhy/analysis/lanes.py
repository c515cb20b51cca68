"""Works out an integer for every work-item of a group of known shape, in C's own arithmetic."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from clwhy.analysis.paths import conditions
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.intervals import BITS
from clwhy.analysis.values.polynomial import COMPARISONS
from clwhy.frontend.tree import CType, Node, Variable
from clwhy.records.launch import in_three

Values = NDArray[np.object_]  # Python's integers, by linear local id
Mask = NDArray[np.bool_]
Held = Mapping[Variable, Values | None]  # None: its value is unknown

_OPERATORS: dict[str, Callable[..., Values]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "&": operator.and_,
    "|": operator.or_, "^": operator.xor, "min": np.minimum, "max": np.maximum,
}  # fmt: skip


class Lanes:
    def __init__(
        self, survey: Survey, group: Sequence[int], numbers: Mapping[Variable, int] | None = None
    ):
        self.survey, self.group, self.count = survey, in_three(tuple(group)), math.prod(group)
        self.everyone: Mask = np.ones(self.count, bool)
        self.relied_on: dict[Variable, int] = {}  # the arguments that an answer has used
        self._numbers = numbers or {}
        self._defined: dict[Variable, Values | None] = {}

    def same(self, number: int) -> Values:
        return np.full(self.count, number, object)

    def local_ids(self, dimension: int) -> Values:
        below = math.prod(self.group[:dimension])
        return (np.arange(self.count) // below % self.group[dimension]).astype(object)

    def of(self, node: Node, held: Held | None = None) -> Values | None:
        """None if it depends on data, on the group, or on a changing variable that is not held."""
        held = held or {}
        if node.type.kind != "int" or node.type.width > 1 or node.changes_operand:
            return None
        if isinstance(node.value, int):
            return _fitted(self.same(node.value), node.type)
        if node.kind == "name" and node.variable:
            return held[node.variable] if node.variable in held else self._steady(node.variable)
        parts = []
        for child in node.children:
            if (part := self.of(child, held)) is None:
                return None
            parts.append(part)
        found = self._computed(node, parts)
        return None if found is None else _fitted(found, node.type)

    def truth(self, test: Node, held: Held | None = None) -> Mask | None:
        values = self.of(test, held)
        return None if values is None else values != 0

    def assigned(self, change: Node, held: Held) -> Values | None:
        """What a declarator, an assignment or an increment leaves in its variable."""
        if change.kind == "variable":
            return self.of(change.children[0], held) if change.children else None
        target = change.children[0]
        value = self.of(change.children[1], held) if change.kind == "assign" else self.same(1)
        if change.op == "=":
            return value
        old = self.of(target, held)
        if old is None or value is None or (min(*old, *value) < 0 and change.op[0] in "/%"):
            return None  # whether the division is signed depends on both types
        symbol = change.op[:-1] if change.kind == "assign" else change.op[-1]
        found = _binary(symbol, old, value, max(target.type.size, 4))
        return None if found is None else _fitted(found, target.type)

    def may_reach(self, node: Node) -> Mask:
        """Those that no test on their ids keeps from it."""
        found = self.everyone
        for guard in conditions(self.survey, node):
            if (passes := self.truth(guard.test)) is not None:
                found = found & (passes == guard.holds)
        return found

    def _steady(self, variable: Variable) -> Values | None:
        if variable in self._numbers:
            self.relied_on[variable] = self._numbers[variable]
            return self.same(self._numbers[variable])
        if variable not in self._defined:
            self._defined[variable] = None  # ends a cycle
            value = self.survey.definitions.of(variable)
            is_own = variable.type.space == "private"
            self._defined[variable] = self.of(value) if value and is_own else None
        return self._defined[variable]

    def _computed(self, node: Node, parts: list[Values]) -> Values | None:
        if callee := self.survey.unit.callee(node):
            statements = callee.body.children if callee.body else []
            if [statement.kind for statement in statements] != ["return"]:
                return None
            return self.of(
                statements[0].children[0], dict(zip(callee.parameters, parts, strict=False))
            )
        match node.kind, node.op, parts:
            case ("cast" | "convert", _, [value]) | ("unary", "+", [value]):
                return value
            case "unary", "-" | "~", [value]:
                return -value if node.op == "-" else ~value
            case "unary", "!", [value]:
                return _numbers(value == 0)
            case "conditional", _, [test, first, second]:
                return np.where(test != 0, first, second)
            case ("binary", _, [left, right]) | ("call", "min" | "max", [left, right]):
                return _binary(node.op, left, right, node.type.size)
            case "call", "get_local_id", [d] if node.children[0].value in (0, 1, 2):
                return self.local_ids(d[0])
            case "call", "get_local_size", [d] if node.children[0].value in (0, 1, 2):
                return self.same(self.group[d[0]])
            case "call", "get_local_linear_id", []:
                return np.arange(self.count).astype(object)
        return None


def _numbers(truths: Mask) -> Values:
    return truths.astype(int).astype(object)


def _binary(symbol: str, left: Values, right: Values, size: int) -> Values | None:
    if symbol in _OPERATORS:
        return _OPERATORS[symbol](left, right)
    if symbol in COMPARISONS:
        return _numbers(np.asarray(COMPARISONS[symbol](left, right)))  # type: ignore[arg-type]
    if symbol in ("&&", "||"):
        return _numbers((left != 0) & (right != 0) if symbol == "&&" else (left | right) != 0)
    if symbol in ("<<", ">>"):
        count = right & (8 * size - 1)
        shifted: Values = left << count if symbol == "<<" else left >> count
        return shifted
    if symbol not in ("/", "%") or not right.all():
        return None
    quotient: Values = abs(left) // abs(right) * np.where((left < 0) == (right < 0), 1, -1)
    return quotient if symbol == "/" else left - quotient * right


def _fitted(values: Values, ctype: CType) -> Values | None:
    if ctype.scalar == "bool":
        return _numbers(values != 0)
    if ctype.scalar not in BITS:
        return None
    whole = 1 << BITS[ctype.scalar]
    low = 0 if ctype.scalar[0] == "u" else -whole // 2
    fitted: Values = (values - low) % whole + low
    return fitted
