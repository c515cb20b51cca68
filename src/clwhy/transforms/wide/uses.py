"""The accesses of the lanes, and the addresses that they reach."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from clwhy.analysis.accesses import Access, is_packed
from clwhy.analysis.pointers import address_operand, root_lvalue
from clwhy.analysis.values.addresses import address_of
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.tree import CType, Node
from clwhy.transforms.wide.numbers import (
    Atom,
    of,
)
from clwhy.transforms.wide.values import (
    Algebra,
    LaneValue,
    Way,
    made_of,
)


class ShortLoop(NamedTuple):
    node: Node
    counter: Atom
    pins: frozenset[Polynomial]  # the needs under which it counts so
    numbers: dict[Node, int]  # of the parts of its header that they fix


class ElementUse(NamedTuple):
    """An access, with the address of the element that holds it."""

    access: Access
    address: LaneValue
    way: Way
    loops: tuple[ShortLoop, ...]


def is_field(access: Access) -> bool:
    """Whether a window holds numbers for it, and not the struct that it lies in.

    That is so where its index varies, or where the struct has arrays and all else has its type.
    """
    root, field = root_lvalue(access.node), access.operand
    pointer = address_operand(root)
    whole = pointer.type.element if pointer else None
    if whole is None or whole.kind != "struct" or access.by_pointer or not field.type.is_number:
        return False
    is_indexed = any(root not in index.ancestors() for index, _ in address_of(field).indexes)
    has_arrays = any(part.type.kind == "array" for part in whole.fields)
    is_alike = has_arrays and scalars_of(whole) == {field.type.scalar}
    return not is_packed(field) and (is_indexed or is_alike)


def scalars_of(ctype: CType) -> set[str]:
    inner = [ctype.element] if ctype.kind == "array" else [part.type for part in ctype.fields]
    return set().union(*map(scalars_of, filter(None, inner))) or {ctype.scalar}


class LaneAddresses:
    def __init__(self, algebra: Algebra, values: Mapping[Node, LaneValue]):
        """The values are those of the expressions that have been read."""
        self._algebra, self._values = algebra, values

    def of_element(self, lvalue: Node) -> LaneValue:
        pointer = address_operand(lvalue)
        if (
            pointer is None
            or pointer.type.kind != "pointer"
            or lvalue.kind not in ("index", "unary")
        ):
            return self._algebra.unknown()
        return self._indexed(pointer, next((c for c in lvalue.children if c is not pointer), None))

    def _indexed(self, pointer: Node, index: Node | None, step: int = 1) -> LaneValue:
        start = self._values.get(pointer) or self._algebra.unknown()
        if index is None:
            return start
        scaled = self._values[index]._replace(amount=self._values[index].amount * of(step))
        found = self._algebra.arithmetic("+", start, scaled, pointer.type, index.type)
        return found or self._algebra.unknown()

    def reached_by(self, access: Access) -> LaneValue:
        if access.node.kind == "call":
            index = access.node.children[-2] if access.step else None
            return (
                self._indexed(access.operand, index, access.step)
                if index
                else self._algebra.unknown()
            )
        root = root_lvalue(access.node)
        pointer = address_operand(root)
        if pointer and is_field(access):
            parts = address_of(access.operand)
            found = self._values.get(pointer) or self._algebra.unknown()
            for index, stride in parts.indexes:
                found = made_of(
                    found.amount + self._values[index].amount * of(stride),
                    found,
                    self._values[index],
                )
            return found._replace(amount=found.amount + of(parts.offset), is_cast=True)
        is_part = pointer and pointer.type.kind == "pointer" and root.kind in ("member", "swizzle")
        return self._indexed(pointer, None) if pointer and is_part else self.of_element(root)
