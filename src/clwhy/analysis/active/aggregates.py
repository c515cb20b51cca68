"""Vectors of integers, structs and constant tables, as the values that they hold."""

import dataclasses
import itertools
import re
from collections.abc import Sequence
from functools import lru_cache, reduce

from clwhy.analysis.active.terms import (
    FALSE,
    both,
    either,
    extreme,
    is_truth_value,
    negated,
    operated,
    operation,
)
from clwhy.analysis.pointers import inner_lvalue, root_lvalue
from clwhy.analysis.values.intervals import NEGATED
from clwhy.analysis.values.polynomial import Polynomial, wrapped
from clwhy.frontend.tree import CType, Node, Unit

PARTS = "parts"  # its operands are the lanes, or the fields
_WIDE = ("int", "uint", "long", "ulong")
_DESIGNATOR = re.compile(r"[{,]\s+(\.\s|\[|\w+\s+:)")
_NUMBER = r"(?:- )?(?:0|[1-9]\d{0,8})(?= [,}])"
_TABLE = re.compile(rf"[^=]*= \{{(?: (?:{_NUMBER}|[{{}},]))*")
_MOST_ENTRIES = 8  # that differ

Lanes = Sequence[Polynomial]


@lru_cache(maxsize=256)
def part_types(ctype: CType) -> tuple[CType, ...]:
    """Empty for what is not followed part by part, such as a union."""
    if ctype.kind == "int" and ctype.width > 1 and ctype.scalar in _WIDE:
        return (dataclasses.replace(ctype, width=1, size=ctype.scalar_size),) * ctype.width
    pairs = itertools.pairwise(ctype.fields)
    is_union = any(first.offset + first.type.size > second.offset for first, second in pairs)
    return () if is_union else tuple(field.type for field in ctype.fields)


def selection(node: Node) -> list[int]:
    """Which parts of its operand a member or a swizzle names. Empty if that is not followed."""
    base = inner_lvalue(node)
    if base is None or not (count := len(part_types(base.type))):
        return []
    if node.kind == "member":
        return [at for at, field in enumerate(base.type.fields) if field.name == node.op][:1]
    is_numbered = node.op[:1] in ("s", "S")
    names, letters = ("0123456789abcdef", node.op[1:]) if is_numbered else ("xyzw", node.op)
    found = [names.find(letter) for letter in letters.lower()]
    return found if all(0 <= at < count for at in found) else []


def lists_fields(unit: Unit, node: Node) -> bool:
    """Whether a struct's initialiser gives each field, in order."""
    given = [(child.type.kind, child.type.scalar, child.type.size) for child in node.children]
    is_whole = given == [(one.kind, one.scalar, one.size) for one in part_types(node.type)]
    return is_whole and not _DESIGNATOR.search(unit.text, node.start, node.end)


def table_entries(unit: Unit, node: Node) -> list[Polynomial]:
    """All that an element of a constant array of plain integers can be. Empty if it is none."""
    table, ctype = root_lvalue(node).variable, node.type
    if node.kind != "index" or table is None or table.is_parameter or table.type.kind != "array":
        return []
    if any(part.kind == "member" for part in node.walk()):  # it may be a union's
        return []
    text = " ".join(unit.text[table.start : table.end].split())
    if not ((ctype.const or ctype.space == "constant") and _TABLE.fullmatch(text)):
        return []
    numbers = {0, *(int(n.replace(" ", "")) for n in re.findall(_NUMBER, text.partition("=")[2]))}
    is_few = len(numbers) <= _MOST_ENTRIES and ctype.scalar != "bool"
    return [wrapped(Polynomial.of(n), ctype.scalar) for n in sorted(numbers)] if is_few else []


def lanes_of(node: Node, operands: Sequence[Lanes]) -> Lanes | None:
    """Of an operation on integers, one of them a vector. A scalar is one lane."""
    ctype, sources = node.type, [child.type.scalar for child in node.children]
    has_bool = any(child.bare.type.scalar == "bool" for child in node.children)  # true becomes -1
    if ctype.scalar not in _WIDE or has_bool:
        return None
    if node.kind == "list":
        lanes = [*itertools.chain(*operands)]
        return lanes if len(lanes) == ctype.width and {*sources} == {ctype.scalar} else None
    if node.kind == "call" and node.op in ("any", "all"):
        signs = (
            -one if is_truth_value(-one) else operation("<", one, FALSE) for one in operands[0]
        )
        return [reduce(either if node.op == "any" else both, signs)]
    if any(len(lanes) not in (1, ctype.width) for lanes in operands):
        return None
    columns = zip(*([*lanes] * (ctype.width // len(lanes)) for lanes in operands), strict=True)
    found = [_lane(node, column) for column in columns]
    return [*filter(None, found)] if all(found) else None


def _lane(node: Node, operands: tuple[Polynomial, ...]) -> Polynomial | None:
    """A vector's test gives -1 where it holds."""
    scalar, name, first = node.type.scalar, node.op, operands[0]
    source = node.children[0].type.scalar
    if node.kind in ("cast", "convert") or name == f"convert_{scalar}{node.type.width}":
        return wrapped(first, scalar, source)
    if any(child.type.scalar != source for child in node.children):
        return None
    if node.kind == "call":
        return extreme(name, operands) if name in ("min", "max", "clamp") else None
    if (node.kind, name) == ("unary", "!"):
        return -negated(first)
    if node.kind != "binary":
        return None
    second = operands[1]
    if name in NEGATED or name in ("&&", "||"):
        return -operation(name, first, second)
    if name in ("&", "|") and is_truth_value(-first) and is_truth_value(-second):
        return -operation(name * 2, -first, -second)
    return arithmetic(name, first, second, scalar)


def arithmetic(name: str, left: Polynomial, right: Polynomial, scalar: str) -> Polynomial | None:
    """In a type of 32 bits or more."""
    if name in ("/", "%", "&", "|"):
        return operated(name, left, right)
    if name not in ("+", "-", "*"):
        return None
    value = left * right if name == "*" else left + (right if name == "+" else -right)
    return wrapped(value, scalar) if scalar[0] == "u" else value
