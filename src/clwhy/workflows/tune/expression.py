"""The arithmetic of a [tune] table. Python's parser reads it, and only this file evaluates it."""

import ast
import difflib
import itertools
import operator
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from clwhy.records.errors import InputError

Formula = Callable[[Mapping[str, Any]], Any]

MAX_CHARACTERS = 400
MAX_OPERATIONS = 1000  # with those of the variables that it uses, which can double at each step
_LARGEST = 1 << 63
_LARGEST_EXPONENT = 64


def _raising(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def limited(base: Any, exponent: Any) -> Any:
        if not isinstance(exponent, int) or not 0 <= exponent <= _LARGEST_EXPONENT:
            raise OverflowError
        return function(base, exponent)

    return limited


def _divide(left: Any, right: Any) -> Any:
    """Exact where it can be, so that a quotient can serve as a size."""
    return left // right if left % right == 0 else left / right


_BINARY: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _divide,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _raising(operator.pow),
    ast.LShift: _raising(operator.lshift),
    ast.RShift: _raising(operator.rshift),
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "min": min,
    "max": max,
    "ceil_div": lambda size, step: -(-size // step),
    "round_up": lambda size, step: -(-size // step) * step,
}


@dataclass(frozen=True)
class Expression:
    text: str
    names: frozenset[str]  # the parameters that it depends on
    formula: Formula
    operations: int = 0

    @classmethod
    def constant(cls, value: float) -> "Expression":
        return cls(str(value), frozenset(), lambda _: value)

    @classmethod
    def parameter(cls, name: str) -> "Expression":
        return cls(name, frozenset([name]), operator.itemgetter(name))

    def value(self, settings: Mapping[str, Any]) -> Any:
        """None where it has no value: a division by zero, or a number past 2^63."""
        try:
            return self.formula(settings)
        except ArithmeticError:
            return None
        except TypeError:
            raise InputError(f"[tune]: '{self.text}' does arithmetic on text.") from None

    def size(self, settings: Mapping[str, Any]) -> int:
        """0 unless the value is a whole number above zero."""
        value = self.value(settings)
        is_size = isinstance(value, int | float) and 0 < value <= _LARGEST and value == int(value)
        return int(value) if is_size else 0


def parse(text: str, scope: Mapping[str, Expression]) -> Expression:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"[tune]: an expression is longer than {MAX_CHARACTERS} characters.")
    text = " ".join(text.split())
    reader = _ExpressionParser(text, scope)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval")
        formula = reader.read(tree.body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        like_c = any(sign in text.replace("!=", "") for sign in ("&&", "||", "!", "?"))
        hint = " Write and, or, not, and 'A if TEST else B'." if like_c else ""
        raise InputError(f"[tune]: '{text}' is not an expression.{hint}") from None
    if reader.operations > MAX_OPERATIONS:
        raise InputError(
            f"[tune]: with its variables written out, '{text}' is past the limit of "
            f"{MAX_OPERATIONS:,} operations."
        )
    return Expression(text, frozenset(reader.names), formula, reader.operations)


class _ExpressionParser:
    def __init__(self, text: str, scope: Mapping[str, Expression]):
        self.names: set[str] = set()
        self.operations = 0
        self._text = text
        self._scope = scope

    def read(self, node: ast.expr) -> Formula:
        self.operations += 1
        match node:
            case ast.Constant(int() | float() | str() as value):
                return lambda _: value
            case ast.Name(name):
                return self._name(name)
            case ast.BinOp(left, op, right) if type(op) in _BINARY:
                return _arithmetic(_BINARY[type(op)], self.read(left), self.read(right))
            case ast.UnaryOp(ast.USub(), operand):
                return _arithmetic(operator.sub, lambda _: 0, self.read(operand))
            case ast.Call(ast.Name(name), [left, right], []) if name in _FUNCTIONS:
                return _arithmetic(_FUNCTIONS[name], self.read(left), self.read(right))
        return self._logic(node)

    def _logic(self, node: ast.expr) -> Formula:
        match node:
            case ast.UnaryOp(ast.Not(), operand):
                inner = self.read(operand)
                return lambda settings: not inner(settings)
            case ast.BoolOp(op, operands):
                combine = all if isinstance(op, ast.And) else any
                parts = [self.read(operand) for operand in operands]
                return lambda settings: combine(part(settings) for part in parts)
            case ast.IfExp():
                test, yes, no = map(self.read, (node.test, node.body, node.orelse))
                return lambda settings: yes(settings) if test(settings) else no(settings)
            case ast.Compare(first, ops, rest) if all(type(op) in _COMPARISONS for op in ops):
                sides = itertools.pairwise(map(self.read, [first, *rest]))
                links = [(_COMPARISONS[type(op)], *next(sides)) for op in ops]
                return lambda s: all(holds(left(s), right(s)) for holds, left, right in links)
        raise InputError(
            f"[tune]: '{ast.unparse(node)}' is not allowed in '{self._text}'. There are numbers, "
            "names, + - * / // % ** << >>, comparisons, and, or, not, if-else, and these "
            f"functions of two values: {', '.join(_FUNCTIONS)}."
        )

    def _name(self, name: str) -> Formula:
        if name not in self._scope:
            near = difflib.get_close_matches(name, self._scope, 1)
            known = ", ".join(self._scope) or "none"
            hint = f"Did you mean {near[0]}?" if near else f"It can use: {known}."
            raise InputError(f"[tune]: '{self._text}' uses the unknown name {name}. {hint}")
        self.names |= self._scope[name].names
        self.operations += self._scope[name].operations
        return self._scope[name].formula


def _arithmetic(function: Callable[[Any, Any], Any], left: Formula, right: Formula) -> Formula:
    def apply(settings: Mapping[str, Any]) -> Any:
        operands = left(settings), right(settings)
        if any(isinstance(operand, str) for operand in operands):
            raise TypeError  # Python would repeat or format the text
        result = function(*operands)
        if not abs(result) <= _LARGEST:
            raise OverflowError
        return result

    return apply
