"""Takes 64-bit remainders without dividing, and divides in 32 bits where the operands fit."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from clwhy.analysis.costly import divisor_of, wide_divisions
from clwhy.analysis.remainders import RemainderPlan, planned
from clwhy.analysis.values.intervals import ANY, LIMITS, Interval
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.helpers import declare_helper, where_possible
from clwhy.transforms.setting import Setting

_NATURAL = Interval(0, 2**31 - 1)


class _Division(NamedTuple):
    node: Node
    body: tuple[str, ...] = ()  # of the helper that stands for it
    narrow: str = ""  # or else the type in which to divide


class CheapenRemainders(Transform, frozen=True):
    """For the divisors that `values` give, behind a test that `Specialise` lets the compiler drop.

    With `by_inverse`, for any divisor: the compiler takes its inverse once, ahead of the loop.
    """

    values: dict[str, int] = {}  # noqa: RUF012 - msgspec copies it
    by_inverse: bool = False

    def rewrite(self, setting: Setting) -> Applied:
        found = wide_divisions(setting.survey)
        ranges = setting.exact_ranges() if found else {}
        sites = {node: site for node in found if (site := self._site(setting, node, ranges))}
        return Applied(where_possible(setting.unit, sites, _write))

    def _site(self, setting: Setting, node: Node, ranges: dict[Node, Interval]) -> _Division | None:
        dividend, divisor = node.children
        values = ranges.get(dividend, ANY) & LIMITS[node.type.scalar]
        if narrow := _narrow_type(node, values, ranges.get(divisor.bare, ANY)):
            return _Division(node, narrow=narrow)
        if node.op not in ("%", "%=") or values.low < 0:
            return None
        given, fixed = divisor_of(setting, divisor), setting.parameters_in(self.values)
        modulus = given.substituted(dict(fixed.items())).constant
        if modulus is None or not 0 < modulus < 2**63:
            is_natural = node.type.scalar == "ulong" or ranges.get(divisor, ANY).low >= 0
            return _Division(node, _BY_INVERSE) if self.by_inverse and is_natural else None
        if given.symbol in setting.numbers and setting.numbers[given.symbol] == modulus:
            is_as_given = ranges.get(divisor) and _is_only_widened(setting, divisor)
            values &= (
                setting.exact_ranges([given.symbol]).get(dividend, ANY) if is_as_given else ANY
            )
        plan = planned(modulus, int(values.high))
        return _Division(node, _lines(node, plan, modulus)) if plan else None


def _is_only_widened(setting: Setting, divisor: Node) -> bool:
    """On every way from the kernel's argument, so that equal divisors mean equal arguments."""
    inner = divisor.children[0] if divisor.kind in ("cast", "convert") else None
    if inner:
        is_wider = inner.type.kind == "int" and inner.type.size <= divisor.type.size
        return is_wider and _is_only_widened(setting, inner)
    variable = divisor.variable
    if variable is None or variable in setting.changed:
        return False
    given = setting.definitions.given.get(variable, [])
    return variable in setting.numbers or all(map(partial(_is_only_widened, setting), given))


def _narrow_type(node: Node, dividend: Interval, divisor: Interval) -> str:
    """A negative int is vast as a uint and as a ulong, so a natural int gives the same by both."""
    bare = node.children[1].bare.type
    divisor &= LIMITS.get(bare.scalar, ANY)
    if LIMITS["uint"].holds(dividend | divisor):
        return "uint"
    is_int = _NATURAL.holds(dividend) and LIMITS["int"].holds(divisor)
    return ("uint" if node.type.scalar == "ulong" else "int") if is_int else ""


_BY_INVERSE = (
    "// The quotient is right, or one too small.",
    "const ulong rest = value - mul_hi(value, ULONG_MAX / max(divisor, 1UL)) * divisor;",
    "return rest < divisor ? rest : rest - divisor;",
)


def _lines(node: Node, plan: RemainderPlan, modulus: int) -> tuple[str, ...]:
    word, suffix = ("uint", "u") if modulus < 2**32 else ("ulong", "UL")
    m, lines = f"{modulus}{suffix}", []
    if node.children[1].value is None:
        general = (
            "value % divisor" if node.type.scalar == "ulong" else "(long)value % (long)divisor"
        )
        lines += [f"if (divisor != {m})", f"\treturn {general};"]
    if plan.shift is None:
        lines.append(f"// That is 2^{plan.bits} - 1, so the higher bits can be added to the lower.")
        lines += [f"value = (value & {m}) + (value >> {plan.bits});"] * plan.folds
        lines.append(f"{'const ' * (not plan.trims_high)}{word} high = value >> {plan.bits};")
        lines += [f"high = min(high, high - {m});"] * plan.trims_high
        lines.append(f"const {word} rest = (({word})value & {m}) + high;")
    else:
        lines += [f"// 2^32 leaves {plan.weight}."] * bool(plan.folds)
        lines += [f"value = (value >> 32) * {plan.weight}u + (uint)value;"] * plan.folds
        lines += [
            f"// Barrett's reduction: {plan.inverse} is 2^{32 + plan.shift} / {modulus}.",
            f"const uint quotient = mul_hi((uint)(value >> {plan.shift}), {plan.inverse}u);",
            f"uint rest = (uint)value - quotient * {m};",
            *[f"rest = min(rest, rest - 2 * {m});"] * (plan.excess > 2),
        ]
    return (*lines, f"return min(rest, rest - {m});")


def _write(editor: Editor, sites: Iterable[_Division]) -> None:
    names: dict[tuple[str, tuple[str, ...]], str] = {}
    for node, body, narrow in sorted(sites, key=lambda site: (site.node.start, -site.node.end)):
        (dividend, divisor), at = node.children, editor.unit.operator_start(node)
        if narrow:
            _narrow(editor, node, narrow)
            continue
        result = node.type.scalar
        is_tested = any("divisor" in line for line in body)
        if (result, body) not in names:
            names[result, body] = name = editor.fresh(
                "modulo" if is_tested else f"modulo_{divisor.value}"
            )
            parameters = "ulong value" + ", ulong divisor" * is_tested
            lines = [*map(editor.own_extremes, body)]
            declare_helper(editor, node, f"{result} {name}({parameters})", lines)
        opening = f"{names[result, body]}("
        if node.kind == "assign":
            rest = f", {editor.text(divisor)})" if is_tested else ")"
            editor.replace_range(at, node.end, f"= {opening}{editor.text(dividend)}{rest}")
            continue
        text, tokens = editor.unit.text, editor.unit.expanded
        # A bracket around the dividend becomes the call's own.
        is_bracketed = (
            text[node.start : dividend.start] == "( " and text[dividend.end : at] == " ) "
        )
        is_own = not (
            tokens.token_at(node.start).is_from_macro or tokens.token_before(at).is_from_macro
        )
        start = at - 2 if is_bracketed and is_own else at
        if start == at:
            with suppress(CannotRewriteError):
                editor.replace_gap(at - 1, at, "")
        editor.replace_range(start, at + 1 if is_tested else node.end, "," * is_tested)
        editor.wrap(node.start, node.end, opening if start == at else opening[:-1], ")")


def _narrow(editor: Editor, node: Node, narrow: str) -> None:
    unit = editor.unit
    at = unit.operator_start(node)
    if node.kind == "assign":
        left, right = (f"({narrow}){editor.operand(child)}" for child in node.children)
        editor.replace_range(at, node.end, f"= {left} {node.op[0]} {right}")
        return
    for operand, start, end in (
        (node.children[0], node.start, at - 1),
        (node.children[1], at + 2, node.end),
    ):
        if operand.bare.type.scalar != narrow:
            is_tight = (
                operand.bare.kind in ("name", "literal", "call", "index") or operand.start > start
            )
            editor.wrap(start, end, f"({narrow})" + "(" * (not is_tight), ")" * (not is_tight))
    user = node.parent.parent if node.parent and node.parent.kind == "convert" else node.parent
    if not (user and (user.kind in ("variable", "index", "cast") or user.op == "=")):
        editor.wrap(node.start, node.end, f"(({node.type.scalar})(", "))")
