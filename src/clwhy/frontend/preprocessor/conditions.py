"""The arithmetic of #if: 64-bit integers, signed or not, as in C."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from clwhy.frontend.limits import MAX_NESTING, LimitError, SourceError

INTEGER = re.compile(r"(0[xX][0-9a-fA-F]{1,64}|0[bB][01]{1,64}|0[0-7]{0,64}|[1-9]\d{0,19})[uUlL]*")
_BITS = 64
_SIGN = 1 << _BITS - 1
_CHARACTER = re.compile(r"'(?:([^\\])|\\([0-7]{1,3})|\\x([0-9a-fA-F]{1,2})|\\(.))'")
_ESCAPES = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_LOOSEST_FIRST = ("?", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_RANKS = {sign: rank for rank, signs in enumerate(_LOOSEST_FIRST) for sign in signs.split()}


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "|": operator.or_, "^": operator.xor, "&": operator.and_,
    "+": operator.add, "-": operator.sub, "*": operator.mul,
    "/": _quotient, "%": lambda left, right: left - right * _quotient(left, right),
}  # fmt: skip
_TESTS: dict[str, Callable[[int, int], object]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, ">": operator.gt,
    "<=": operator.le, ">=": operator.ge,
    "&&": lambda left, right: left and right, "||": lambda left, right: left or right,
}  # fmt: skip
_UNARY: dict[str, Callable[[int], int]] = {"+": operator.pos, "-": operator.neg, "~": operator.inv}


class _Value(NamedTuple):
    number: int
    unsigned: bool = False


def holds(words: Sequence[str], offset: int) -> bool:
    """The words have their macros expanded. `offset` places a fault."""
    reader = _ConditionParser(words, offset)
    value = reader.expression(0, 0, live=True)
    reader.expect("")
    return bool(value.number)


class _ConditionParser:
    """What is not `live` is on a side that is not taken, where dividing by zero is allowed."""

    def __init__(self, words: Sequence[str], offset: int):
        self._pending = ["", *reversed(words)]
        self._offset = offset

    def expect(self, sign: str) -> None:
        if self._pending[-1] != sign:
            raise self._malformed()
        self._pending.pop()

    def expression(self, rank: int, depth: int, live: bool) -> _Value:
        left = self._operand(depth, live)
        while _RANKS.get(self._pending[-1], -1) >= rank:
            sign = self._pending.pop()
            if sign == "?":
                yes = self.expression(0, depth + 1, live and bool(left.number))
                self.expect(":")
                no = self.expression(0, depth + 1, live and not left.number)
                left = _wrapped((yes if left.number else no).number, yes.unsigned or no.unsigned)
                continue
            is_needed = live and sign != ("||" if left.number else "&&")
            right = self.expression(_RANKS[sign] + 1, depth + 1, is_needed)
            if sign in "/%" and not right.number:
                if live:
                    raise SourceError(self._offset, "a condition divides by zero")
                right = right._replace(number=1)
            left = _combined(sign, left, right)
        return left

    def _operand(self, depth: int, live: bool) -> _Value:
        if depth > MAX_NESTING:
            raise LimitError(self._offset, "a condition nests", MAX_NESTING, "levels")
        word = self._pending[-1]
        if word not in ("(", "!", *_UNARY):
            return self._constant(word)
        self._pending.pop()
        if word == "(":
            value = self.expression(0, depth + 1, live)
            self.expect(")")
            return value
        number, unsigned = self._operand(depth + 1, live)
        return _Value(int(not number)) if word == "!" else _wrapped(_UNARY[word](number), unsigned)

    def _constant(self, word: str) -> _Value:
        if integer := INTEGER.fullmatch(word):
            number = int(integer[1], 8 if word[0] == "0" and integer[1].isdecimal() else 0)
            value = _wrapped(number, "u" in word.lower() or number >= _SIGN)
        elif character := _CHARACTER.fullmatch(word):
            value = _Value(_code(*character.groups()))
        elif word.replace("$", "_").isidentifier():
            value = _Value(int(word == "true"))
        else:
            raise self._malformed()
        self._pending.pop()
        if word.isidentifier() and self._pending[-1] == "(":
            self._skip_arguments()
        return value

    def _skip_arguments(self) -> None:
        """Of __has_builtin and its kin, whose answers only the driver knows."""
        self._pending.pop()
        depth = 1
        while depth and self._pending[-1]:
            depth += {"(": 1, ")": -1}.get(self._pending.pop(), 0)

    def _malformed(self) -> SourceError:
        where = f"'{self._pending[-1][:40]}'" if self._pending[-1] else "its end"
        return SourceError(self._offset, f"a condition is malformed at {where}")


def _combined(sign: str, left: _Value, right: _Value) -> _Value:
    if sign in ("<<", ">>"):
        count = right.number if 0 <= right.number < _BITS else _BITS
        shifted = left.number << count if sign == "<<" else left.number >> count
        return _wrapped(shifted, left.unsigned)
    unsigned = left.unsigned or right.unsigned
    numbers = _wrapped(left.number, unsigned).number, _wrapped(right.number, unsigned).number
    if sign in _TESTS:
        return _Value(1 if _TESTS[sign](*numbers) else 0)
    return _wrapped(_ARITHMETIC[sign](*numbers), unsigned)


def _wrapped(number: int, unsigned: bool) -> _Value:
    lowest = 0 if unsigned else -_SIGN
    return _Value((number - lowest) % (1 << _BITS) + lowest, unsigned)


def _code(plain: str | None, octal: str | None, hexadecimal: str | None, escape: str) -> int:
    if octal or hexadecimal:
        code = int(octal or hexadecimal or "", 8 if octal else 16)
        return (code + 128) % 256 - 128  # OpenCL's char is signed
    return ord(plain or _ESCAPES.get(escape, escape))
