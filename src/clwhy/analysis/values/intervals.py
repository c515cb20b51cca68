"""Ranges of integers, and arithmetic on them. An end may be infinite."""

from __future__ import annotations

import math
from dataclasses import dataclass

from clwhy.frontend.tree import SCALAR_SIZES


@dataclass(frozen=True)
class Interval:
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, *values: float) -> Interval:
        return cls(min(values), max(values))

    def __or__(self, other: Interval) -> Interval:
        return Interval(min(self.low, other.low), max(self.high, other.high))

    def __and__(self, other: Interval) -> Interval:
        return Interval(max(self.low, other.low), min(self.high, other.high))

    def __add__(self, other: Interval) -> Interval:
        return Interval(self.low + other.low, self.high + other.high)

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low)

    def __mul__(self, other: Interval) -> Interval:
        ends = (self.low, self.high), (other.low, other.high)
        products = [a * b if a and b else 0 for a in ends[0] for b in ends[1]]
        return Interval(min(products), max(products))

    @property
    def is_empty(self) -> bool:
        return self.low > self.high

    def holds(self, other: Interval) -> bool:
        return self.low <= other.low and other.high <= self.high

    def widened(self, later: Interval) -> Interval:
        """An end that still moves is given up, so that a loop's analysis ends."""
        low = self.low if later.low >= self.low else -math.inf
        return Interval(low, self.high if later.high <= self.high else math.inf)


_FLOATS = ("half", "float", "double")
ANY = Interval()
TRUTH = Interval(0, 1)
NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
BITS = {name: 8 * size for name, size in SCALAR_SIZES.items() if name not in _FLOATS}
# What each integer type can hold.
LIMITS = {"bool": TRUTH} | {
    name: Interval(0, 2**bits - 1)
    if name.startswith("u")
    else Interval(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
    for name, bits in BITS.items()
}


def fitted(value: Interval, scalar: str) -> Interval:
    """As a value of that type."""
    return value if LIMITS[scalar].holds(value) else LIMITS[scalar]


def combine(operator: str, left: Interval, right: Interval) -> Interval:
    """C's binary operators on mathematical integers."""
    if operator in ("+", "-"):
        return left + (right if operator == "+" else -right)
    if operator == "*":
        return left * right
    if operator in ("<<", ">>") and right.low >= 0:
        powers = Interval(2 ** min(right.low, 64), 2**right.high if right.high < 64 else math.inf)
        if operator == "<<":
            return left * powers
        return _quotient(left, powers) + Interval(-1 if left.low < 0 else 0, 0)
    if operator == "/" and right.low >= 0 and right.high > 0:
        return _quotient(left, Interval(max(right.low, 1), right.high))
    if operator == "%":
        most = max(abs(right.low), abs(right.high), 1) - 1
        return Interval(-most, most) & (left | Interval(0, 0))
    if operator == "&" and max(left.low, right.low) >= 0:
        return Interval(0, min(side.high for side in (left, right) if side.low >= 0))
    if operator in ("|", "^") and min(left.low, right.low) >= 0:
        most = max(left.high, right.high)
        return Interval(0, most if math.isinf(most) else 2 ** int(most).bit_length() - 1)
    return TRUTH if operator in ("<", "<=", ">", ">=", "==", "!=", "&&", "||") else ANY


def call(name: str, arguments: list[Interval]) -> Interval:
    """The integer builtins that indexes are made of."""
    match name, arguments:
        case "min", [a, b]:
            return Interval(min(a.low, b.low), min(a.high, b.high))
        case "max", [a, b]:
            return Interval(max(a.low, b.low), max(a.high, b.high))
        case "clamp", [value, low, high]:
            return call("min", [call("max", [value, low]), high])
        case "abs", [a]:
            return Interval(0, max(-a.low, a.high))
        case "mul24", [a, b]:
            return a * b
        case "mad24", [a, b, c]:
            return a * b + c
    return ANY


def satisfying(operator: str, other: Interval) -> Interval:
    """All x for which `x operator y` can hold, with y in `other`."""
    return {
        "<": Interval(high=other.high - 1),
        "<=": Interval(high=other.high),
        ">": Interval(low=other.low + 1),
        ">=": Interval(low=other.low),
        "==": other,
    }.get(operator, ANY)


def _quotient(left: Interval, right: Interval) -> Interval:
    def divide(a: float, b: float) -> float:
        if math.isinf(a) or math.isinf(b):
            return a if math.isinf(a) else 0
        return a // b if a >= 0 else -(-a // b)

    return Interval.of(
        *(divide(a, b) for a in (left.low, left.high) for b in (right.low, right.high))
    )
