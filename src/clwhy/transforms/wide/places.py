"""Where in its buffer an access lies, lane by lane."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

from clwhy.analysis.accesses import WIDEST_REQUEST, Access
from clwhy.analysis.effects import is_pure
from clwhy.analysis.pointers import address_operand, root_lvalue
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.addresses import address_of
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.tree import CType, Node
from clwhy.transforms.wide.numbers import (
    Atom,
    Point,
    at,
    atoms,
    divided,
    of,
    points,
    small_part,
    steps_of,
)
from clwhy.transforms.wide.reader import LaneReader
from clwhy.transforms.wide.uses import ElementUse, is_field

_LONGEST = 256  # bytes of a window
_MOST_POINTS = 4096


@dataclass(eq=False)
class Place:
    """A use's address, as `pointer + start + shift` in bytes. Only the shift differs by lane."""

    use: ElementUse
    pointer: Atom
    start: Polynomial
    shift: Polynomial
    element: CType
    span: int  # from the first lane to the next work-item's
    within: range  # the bytes that it touches, from its element on
    piece: int  # that one instruction moves
    is_exact: bool  # it touches all of them

    @cached_property
    def points(self) -> list[tuple[Point, int]]:
        use = self.use
        steps = steps_of(self.start, self.shift, *use.address.needs, *use.way.needs)
        steps = steps.union(*(test.steps for test in use.way.tests))
        return [(point, at(self.shift, point)) for point in points(steps)]

    def share(self, origin: int, room: range) -> float:
        """Of its points, at which it lies there."""
        ends = (self.touched(shift - origin) for _, shift in self.points)
        return sum(end.start in room and end.stop - 1 in room for end in ends) / len(self.points)

    def touched(self, shift: int) -> range:
        return range(shift + self.within.start, shift + self.within.stop)


def place_of(reader: LaneReader, use: ElementUse) -> Place | None:
    access, address, lane = use.access, use.address.amount, reader.lane
    pointers = [atom for atom in atoms(address) if atom.buffer]
    if access.space not in ("global", "constant") or access.operand_type.volatile:
        return None
    if [atom.buffer for atom in pointers] != access.objects or len(pointers) != 1:
        return None
    parts = access.node.children[-2:] if access.node.kind == "call" else access.node.children
    if not all(_can_be_dropped(reader.setting.survey, part) for part in parts):
        return None
    offset, shape = address - of(pointers[0]), _shape(access)
    if shape is None or not all(atom.name and not atom.buffer for atom in atoms(offset)):
        return None
    small, lanes = small_part(offset), len(lane.values or ())
    by_lane = Polynomial(
        frozenset(t for t in small.terms if lane in steps_of(Polynomial(frozenset([t]))))
    )
    first = next(points(steps_of(by_lane)))
    span = abs(at(by_lane, {**first, lane: 2 * lanes}) - at(by_lane, {**first, lane: lanes}))
    span = span if lanes > 1 else _LONGEST
    nearby = span if lanes > 1 else 4 * WIDEST_REQUEST
    rows = [(m, f) for m, f in (small - by_lane).terms if m and abs(f) >= nearby]
    shift = small - Polynomial(frozenset(rows))
    steps = steps_of(offset, *use.address.needs, *use.way.needs)
    if lane in steps_of(offset - shift) or not 0 < span <= _LONGEST:
        return None
    if math.prod(len(a.values or ()) for a in steps) > _MOST_POINTS:
        return None
    is_whole = divided(shift, shape[0].size) is not None
    return (
        Place(use, pointers[0], offset - shift, shift, shape[0], span, *shape[1:])
        if is_whole
        else None
    )


def _can_be_dropped(survey: Survey, address: Node) -> bool:
    """Its only effects are steps such as `p++` that it always takes, which the writer keeps."""
    if address.kind in ("call", "conditional", "block") or address.op in ("&&", "||"):
        return is_pure(survey, address)
    check = is_pure if address.changes_operand else _can_be_dropped
    return all(check(survey, child) for child in address.children)


def _shape(access: Access) -> tuple[CType, range, int, bool] | None:
    """The element, the bytes that are touched, those of one instruction, and whether all are."""
    if access.node.kind == "call":
        element = access.operand_type
        return (element, range(access.size), element.size, True) if access.step else None
    if is_field(access):
        is_whole = access.node is access.operand
        return access.operand_type, range(access.operand_type.size), access.piece, is_whole
    root = root_lvalue(access.node)
    pointer = address_operand(root)
    whole = pointer.type.element if pointer else None
    if whole is None or not (whole.is_number or (whole.kind == "struct" and _is_plain(whole))):
        return None
    address = address_of(access.operand)
    inner = [index for index, _ in address.indexes if root not in index.ancestors()]
    has_lanes = access.node.kind == "swizzle" and access.node.type.width > 1
    if inner or access.by_pointer or (access.node.kind == "index" and access.node is not root):
        return whole, range(whole.size), access.piece, False
    start = address.offset + access.shift
    return whole, range(start, start + access.size), access.piece, not has_lanes


def _is_plain(struct: CType) -> bool:
    parts = [struct.element] if struct.element else [part.type for part in struct.fields]
    return struct.kind != "pointer" and not struct.volatile and all(map(_is_plain, parts))


def store_of(access: Access) -> Node:
    """The assignment or the call."""
    return access.node if access.node.kind == "call" else access.node.parent or access.node
