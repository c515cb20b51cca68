"""Conditions and choices as polynomials, simplified as they are made."""

from functools import lru_cache

from clwhy.analysis.values.intervals import NEGATED
from clwhy.analysis.values.polynomial import Opaque, Polynomial, apply

TRUE, FALSE = Polynomial.of(1), Polynomial()
# Its operands are an unknown that tells it from all others, then pairs of a condition and a value.
ONE_OF = "one of"

Choices = list[tuple[Polynomial, Polynomial]]


def operation(name: str, *operands: Polynomial) -> Polynomial:
    return Polynomial.of(Opaque(name, operands))


def choices_of(one_of: Opaque) -> Choices:
    return [*zip(one_of.operands[1::2], one_of.operands[2::2], strict=True)]


def both(first: Polynomial, second: Polynomial) -> Polynomial:
    if FALSE in (first, second):
        return FALSE
    return second if first == TRUE else first if second == TRUE else operation("&&", first, second)


def either(first: Polynomial, second: Polynomial) -> Polynomial:
    if TRUE in (first, second):
        return TRUE
    return (
        second if first == FALSE else first if second == FALSE else operation("||", first, second)
    )


def negated(value: Polynomial) -> Polynomial:
    return operation("!", value) if value.constant is None else Polynomial.of(not value.constant)


def truth(value: Polynomial) -> Polynomial:
    return negated(negated(value))


def is_truth_value(value: Polynomial) -> bool:
    symbol = value.symbol
    return isinstance(symbol, Opaque) and symbol.name in (*NEGATED, "!", "&&", "||")


def beyond(path: Polynomial, start: Polynomial) -> Polynomial:
    """What a path adds to one that it continues."""
    if path == start:
        return TRUE
    symbol = path.symbol
    if isinstance(symbol, Opaque) and symbol.name == "&&":
        return both(beyond(symbol.operands[0], start), symbol.operands[1])
    return path


def operated(name: str, left: Polynomial, right: Polynomial) -> Polynomial:
    if name == "|" and FALSE in (left, right):
        return left + right
    if name == "|" and is_truth_value(left) and is_truth_value(right):
        return operation("||", left, right)
    if name == "&" and isinstance(left.symbol, Opaque) and left.symbol.name == "|":
        return operation("|", *(operated("&", part, right) for part in left.symbol.operands))
    return apply(Opaque(name, (left, right)))


def extreme(name: str, operands: tuple[Polynomial, ...]) -> Polynomial:
    if name == "clamp":
        return operation("min", operation("max", *operands[:2]), operands[2])
    if name in ("min", "max"):
        return operation(name, *operands)
    value = operands[0] - operands[1] if name == "abs_diff" else operands[0]
    return operation("max", value, -value)


@lru_cache(maxsize=4096)
def size_in_terms(value: Polynomial) -> int:
    symbols = (symbol for monomial, _ in value.terms for symbol, _ in monomial)
    inner = (part for symbol in symbols if isinstance(symbol, Opaque) for part in symbol.operands)
    return len(value.terms) + sum(map(size_in_terms, inner))
