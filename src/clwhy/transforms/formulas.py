"""Integer formulas over what a host knows before it launches: sizes, offset and arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import msgspec

from clwhy.records.launch import Launch

_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
}
_SUMS = ("+", "-")


@dataclass(frozen=True)
class EarlierCall:
    """A launch that a fix makes ahead of its kernel's. It writes only scratch buffers."""

    suffix: str  # its kernel's name is that of the fixed kernel, and then this
    parameters: tuple[str, ...]  # of the fixed kernel's, those that it takes
    launch: Launch
    local_bytes: tuple[tuple[str, int], ...] = ()


@dataclass(frozen=True)
class ImageView:
    """An image1d_buffer_t over all whole pixels of a buffer. Nothing is copied."""

    name: str  # of the new parameter
    buffer: str
    order: str  # the format, without CL_
    type: str
    pixel_bytes: int


@dataclass(frozen=True)
class Invocation:
    """One call of a kernel by its host."""

    launch: Launch
    numbers: Mapping[str, int | float] = field(default_factory=dict)  # the scalar arguments
    sizes: Mapping[str, int] = field(default_factory=dict)  # the bytes behind each pointer
    overlaps: frozenset[frozenset[str]] = frozenset()  # pairs of buffers
    alignments: Mapping[str, int] = field(default_factory=dict)  # if less than a device's own
    scratch: tuple[str, ...] = ()  # the buffers that a fix adds, as the kernel's last parameters
    earlier: tuple[EarlierCall, ...] = ()
    views: tuple[ImageView, ...] = ()  # the images that a fix adds, likewise
    pixels: Mapping[str, int] = field(default_factory=dict)  # of each image


class Formula(msgspec.Struct, frozen=True, cache_hash=True):
    """Only what is never negative is divided, so C and Python agree on its value."""

    op: str  # an operator, "number", "argument", "bytes", "pixels", or the name of a launch's array
    key: int | str = 0  # the number, the argument's name, or the dimension
    operands: tuple[Formula, ...] = ()

    def __add__(self, other: Formula | int) -> Formula:
        return _combined("+", self, number(other))

    def __sub__(self, other: Formula | int) -> Formula:
        return _combined("-", self, number(other))

    def __mul__(self, other: Formula | int) -> Formula:
        return _combined("*", self, number(other))

    def __floordiv__(self, other: Formula | int) -> Formula:
        return _combined("//", self, number(other))

    def __mod__(self, other: Formula | int) -> Formula:
        return _combined("%", self, number(other))

    def ceil_div(self, other: Formula | int) -> Formula:
        return (self + (number(other) - 1)) // other

    def rounded_up(self, other: Formula | int) -> Formula:
        return self.ceil_div(other) * other

    @property
    def constant(self) -> int | None:
        return int(self.key) if self.op == "number" else None

    @property
    def leaves(self) -> set[Formula]:
        return set().union(*(part.leaves for part in self.operands)) or {self}

    def substituted(self, value_of: Callable[[Formula], Formula]) -> Formula:
        """`value_of` is asked for each leaf."""
        if not self.operands:
            return value_of(self)
        left, right = (part.substituted(value_of) for part in self.operands)
        return _combined(self.op, left, right)

    def value(self, call: Invocation) -> int:
        launch = call.launch
        match self.op, self.key:
            case "number", int(value):
                return value
            case "global_size", int(dimension):
                return launch.global_size[dimension]
            case "local_size", int(dimension) if launch.local_size:
                return launch.local_size[dimension]
            case "offset", int(dimension):
                return launch.origin[dimension]
            case "argument", str(name):
                return int(call.numbers[name])
            case "bytes", str(name):
                return call.sizes[name]
            case "pixels", str(name):
                return call.pixels[name]
        left, right = (part.value(call) for part in self.operands)
        return _OPERATIONS[self.op](left, right)

    def text(self, leaf: Callable[[Formula], str], division: str = "/") -> str:
        if not self.operands:
            return str(self.key) if self.op == "number" else leaf(self)
        left, right = self.operands
        first, second = (part.text(leaf, division) for part in self.operands)
        if left.op in _SUMS and self.op not in _SUMS:
            first = f"({first})"
        if right.operands and (self.op not in _SUMS or right.op in _SUMS):
            second = f"({second})"
        return f"{first} {division if self.op == '//' else self.op} {second}"

    def __str__(self) -> str:
        return self.text(_plain_leaf)


def number(value: Formula | int) -> Formula:
    return value if isinstance(value, Formula) else Formula("number", value)


def global_size(dimension: int) -> Formula:
    return Formula("global_size", dimension)


def local_size(dimension: int) -> Formula:
    return Formula("local_size", dimension)


def global_offset(dimension: int) -> Formula:
    return Formula("offset", dimension)


def argument(name: str) -> Formula:
    return Formula("argument", name)


def bytes_of(name: str) -> Formula:
    return Formula("bytes", name)


def pixels_of(name: str) -> Formula:
    """Of a 2D image: its width times its height."""
    return Formula("pixels", name)


def _plain_leaf(leaf: Formula) -> str:
    if leaf.op in ("argument", "bytes", "pixels"):
        return str(leaf.key) if leaf.op == "argument" else f"{leaf.op}({leaf.key})"
    return f"{leaf.op.removesuffix('_size')}[{leaf.key}]"


def _combined(op: str, left: Formula, right: Formula) -> Formula:
    first, second = left.constant, right.constant
    if first is not None and second is not None and (second or op in "+-*"):
        return number(_OPERATIONS[op](first, second))
    if first is not None and op in "+*":
        return _combined(op, right, left)
    if (op, second) in (("+", 0), ("-", 0), ("*", 1), ("//", 1)):
        return left
    if (op, second) in (("*", 0), ("%", 1)) or (op == "-" and left == right):
        return number(0)
    if op in _SUMS and second and second < 0:
        return _combined("-" if op == "+" else "+", left, number(-second))
    if op in ("//", "%") and left.op == "*" and right in left.operands and second is None:
        return left.operands[left.operands[0] == right] if op == "//" else number(0)
    rounds_up = op == "//" and left.op == "+" and second is None and left.operands[1] == right - 1
    if rounds_up and (left.operands[0] % right).constant == 0:
        return left.operands[0] // right
    inner = left.operands[1].constant if left.operands else None
    if inner and second:
        if op == left.op and op in ("+", "*", "//"):
            merged = inner + second if op == "+" else inner * second
            return _combined(op, left.operands[0], number(merged))
        if left.op == "*" and op in ("//", "%") and inner % second == 0:
            return left.operands[0] * (inner // second if op == "//" else 0)
        scaled = left.operands[0]
        if op == "//" and left.op == "+" and (scaled % second).constant == 0:
            return scaled // second + inner // second
    return Formula(op, operands=(left, right))
