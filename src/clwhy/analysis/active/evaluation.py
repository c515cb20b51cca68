"""What operations make of symbols, as exact polynomials, or else as fresh unknowns.

Of a float it keeps only whether that is 0, 1 or (as 2) anything else, since weights serve as flags.
"""

import itertools
from collections.abc import Callable
from operator import eq, ge, gt, le, lt, ne

from clwhy.analysis.active.aggregates import (
    PARTS,
    lanes_of,
    lists_fields,
    part_types,
    selection,
    table_entries,
)
from clwhy.analysis.active.terms import (
    FALSE,
    ONE_OF,
    TRUE,
    Choices,
    both,
    choices_of,
    extreme,
    is_truth_value,
    negated,
    operated,
    operation,
    truth,
)
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.expressions import Expressions
from clwhy.analysis.values.intervals import NEGATED
from clwhy.analysis.values.polynomial import Opaque, Polynomial, wrapped
from clwhy.frontend.tree import VOID, CType, Node, Variable

_KEPT = ("/", "%", "&", "|")
_EXTREMES = ("min", "max", "clamp", "abs", "abs_diff")
_LEAST_NORMAL = 1e-30  # a device may read less as zero
_ORDER: dict[str, Callable[[float, float], bool]] = {
    "<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne,
}  # fmt: skip


class Evaluation(Expressions):
    """The operations alone. Variables and control flow are left to `execution`."""

    def __init__(self, survey: Survey):
        super().__init__(survey, is_exact=True)
        self._serial = 0  # of the last unknown

    def _operated(self, node: Node) -> Polynomial:
        children, is_integer = node.children, node.type.is_integer
        if selection(node):
            return self._selected(node, self.polynomial(children[0]))
        if is_integer and (entries := table_entries(self.unit, node)):
            self._skipped(node)
            return self._one_of([(TRUE, entry) for entry in entries], node.type)
        if any(part_types(one.type) for one in (node, *children)):
            return self._of_aggregates(node)
        if len(children) == 2 and all(is_real(child.type) for child in children):
            return self._of_reals(node, node.op, *map(self.polynomial, children))
        if not (is_integer and children and all(child.type.is_integer for child in children)):
            return self._skipped(node)
        if node.type.scalar == "bool" and node.kind in ("cast", "convert"):
            return truth(self.polynomial(children[0]))
        if (node.kind, node.op) == ("unary", "!"):
            return negated(self.polynomial(children[0]))
        return self._read(node) if node.type.scalar != "bool" else self._skipped(node)

    def _of_aggregates(self, node: Node) -> Polynomial:
        operands, types = [*map(self.polynomial, node.children)], [c.type for c in node.children]
        if node.kind in ("cast", "convert", "list") and [*map(_shape, types)] == [
            _shape(node.type)
        ]:
            return operands[0]
        if node.type.kind == "struct" and node.kind == "list" and lists_fields(self.unit, node):
            return operation(PARTS, *operands)
        are_followed = (t.is_integer or (t.kind == "int" and part_types(t)) for t in types)
        if node.type.kind == "int" and types and all(are_followed):
            parts = [self._parts(one, t) or [one] for one, t in zip(operands, types, strict=True)]
            if lanes := lanes_of(node, parts):
                return operation(PARTS, *lanes) if node.type.width > 1 else lanes[0]
        return self._unknown(node.type)

    def _parts(self, whole: Polynomial, ctype: CType) -> list[Polynomial]:
        return [self._part(whole, at, own) for at, own in enumerate(part_types(ctype))]

    def _part(self, whole: Polynomial, at: int, ctype: CType) -> Polynomial:
        symbol = whole.symbol
        if isinstance(symbol, Opaque) and symbol.name == ONE_OF:
            choices = [(way, self._part(one, at, ctype)) for way, one in choices_of(symbol)]
            return self._one_of(choices, ctype)
        if isinstance(symbol, Opaque) and symbol.name == PARTS:
            return symbol.operands[at]
        return self._unknown(ctype)

    def _selected(self, node: Node, whole: Polynomial) -> Polynomial:
        types = part_types(node.children[0].type)
        parts = [self._part(whole, at, types[at]) for at in selection(node)]
        return operation(PARTS, *parts) if parts[1:] else parts[0]

    def _of_reals(self, node: Node, name: str, left: Polynomial, right: Polynomial) -> Polynomial:
        unknown, limit = self._unknown(node.type), node.children[-1].value
        if isinstance(left.symbol, Variable) or isinstance(right.symbol, Variable):
            return unknown
        if name in _ORDER and limit is not None and not 0 < abs(limit) < _LEAST_NORMAL:
            ways = [operation("==", left, Polynomial.of(n)) for n in range(3)]
            known = [Polynomial.of(int(_ORDER[name](n, limit))) for n in (0, 1)]
            return self._one_of([*zip(ways, [*known, unknown], strict=True)], node.type)
        if name not in ("+", "*", "fmax", "max", "fmin", "min"):
            return unknown
        neutral = TRUE if name in ("*", "fmin", "min") else FALSE
        stays = both(*(operation("==", side, neutral) for side in (left, right)))
        return self._one_of([(stays, neutral), (negated(stays), unknown)], node.type)

    def _skipped(self, node: Node) -> Polynomial:
        for child in node.children:
            self.polynomial(child)
        return self._unknown(node.type)

    def _read(self, node: Node) -> Polynomial:
        operands = tuple(map(self.polynomial, node.children))
        if node.kind == "call" and node.op in _EXTREMES:
            return extreme(node.op, operands)
        if (node.kind, node.op) == ("call", "select"):
            other, chosen, test = operands
            return self._one_of([(test, chosen), (negated(test), other)], node.type)
        is_truth = node.children[0].type.scalar == "bool" or is_truth_value(operands[0])
        if node.kind in ("cast", "convert") and is_truth:
            return operands[0]
        if (node.kind, node.op) == ("call", f"convert_{node.type.scalar}"):
            return wrapped(operands[0], node.type.scalar, node.children[0].type.scalar)
        if found := self._arithmetic(node, operands) or self._bitwise(node, operands):
            return self._fitted(node, found)
        if node.kind == "binary" and node.op in (*NEGATED, *_KEPT):
            return operated(node.op, *operands)
        return self._unknown(node.type)

    def _unknown(self, ctype: CType = VOID) -> Polynomial:
        self._serial -= 1
        return Polynomial.of(Variable("", ctype if ctype.is_integer else VOID, self._serial, 0))

    def _one_of(self, choices: Choices, ctype: CType) -> Polynomial:
        values = {value for _, value in choices}
        if len(values) == 1:
            return values.pop()
        if not (values and is_followed(ctype)):
            return self._unknown(ctype)
        return operation(ONE_OF, self._unknown(), *itertools.chain(*choices))


def _shape(ctype: CType) -> tuple[object, ...]:
    return ctype.scalar, ctype.width, ctype.fields


def is_followed(ctype: CType) -> bool:
    return ctype.is_integer or is_real(ctype) or bool(part_types(ctype))


def is_real(ctype: CType) -> bool:
    return ctype.kind == "float" and ctype.width == 1
