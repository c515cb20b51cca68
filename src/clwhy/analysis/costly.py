"""Finds the costly operations that have a cheaper form."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from clwhy.analysis.survey import Survey
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.intervals import ANY
from clwhy.analysis.values.loops import loops_around
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.tree import Node, Unit, Variable

_ROUNDINGS = {"floor": "rtn", "ceil": "rtp", "rint": "rte", "round": "away"}
POWERS = ("pow", "powr", "pown")
# These have a slow path with a loop of its own, which NVIDIA's compiler does not move.
NOT_HOISTED = ("sin", "cos", "tan", "fmod", "remainder")
# Each multiplication rounds once. Up to here that stays within the 16 ulp that pow is allowed.
_HIGHEST_POWER = 12
_LONG_CALL = 20  # instructions


@dataclass(frozen=True)
class SmallPower:
    call: Node
    exponent: float  # whole, or half
    may_change: bool  # it is an argument, a variable or a macro


@dataclass(frozen=True)
class RepeatedDivision:
    node: Node
    loop: Node | None  # the outermost in which the divisor holds still; None: it is a constant


@dataclass(frozen=True)
class RepeatedCall:
    call: Node
    loop: Node  # the outermost in which its arguments hold still

    @property
    def stays(self) -> bool:
        return self.call.op in NOT_HOISTED


def repeated_calls(survey: Survey) -> list[RepeatedCall]:
    """Long math functions of the same arguments in every iteration. Short ones are hoisted."""
    facts = Facts(survey)
    found: dict[Node, RepeatedCall] = {}
    for one in (one for region in survey.regions for one in region.operations):
        if one.kind == "math" and one.instructions >= _LONG_CALL * one.lanes:
            call = one.node
            loops = [loop for loop in loops_around(call) if facts.is_invariant(call, loop)]
            if loops and any(argument.value is None for argument in call.children):
                found[call] = RepeatedCall(call, loops[-1])
    return [one for call, one in found.items() if found.keys().isdisjoint(call.ancestors())]


def small_powers(
    survey: Survey, numbers: Mapping[Variable, float] | None = None
) -> list[SmallPower]:
    """With `numbers`, also those whose exponent is an argument of the kernel."""
    found = []
    for call in _computed(survey):
        if call.kind != "call" or call.op not in POWERS or call.children[0].value is not None:
            continue
        given = _unconverted(call.children[1])
        exponent = _value_of(survey, given, numbers or {})
        if exponent and abs(exponent) <= _HIGHEST_POWER and float(2 * exponent).is_integer():
            found.append(SmallPower(call, exponent, not _is_spelled_out(survey.unit, given, call)))
    return found


def powers_of_constants(survey: Survey) -> list[Node]:
    """`pow(2, x)` and its like, which have builtins of their own."""
    calls = (node for node in _computed(survey) if node.kind == "call" and node.op in POWERS[:2])
    return [
        call
        for call in calls
        if exponential_for(call) and call.children[1].value is None
        if call.children[1].kind != "convert"
        and _is_spelled_out(survey.unit, call.children[0], call)
    ]


def exponential_for(power: Node) -> str:
    base = power.children[0].value or 0
    if power.type.scalar == "float" and math.isclose(base, math.e, rel_tol=1e-7):
        return "exp"
    return f"exp{base:g}" if base in (2, 10) else ""


def repeated_divisions(survey: Survey) -> list[RepeatedDivision]:
    """Floating-point divisions by a constant, or by one value throughout a loop."""
    facts, found = Facts(survey), []
    for node in _divisions(survey, "float"):
        dividend, divisor = node.children
        loops = [loop for loop in loops_around(node) if facts.is_invariant(divisor, loop)]
        if divisor.value is not None:
            if divisor.value and not _is_power_of_two(abs(divisor.value)):
                found.append(RepeatedDivision(node, None))
        elif loops and dividend.value != 1 and not is_hoisted(facts, node):
            found.append(RepeatedDivision(node, loops[-1]))
    return found


def divisions_by_arguments(survey: Survey) -> dict[Node, set[Variable]]:
    """Integer divisions and remainders whose divisor is made of the kernel's arguments."""
    facts, found = Facts(survey), {}
    for node in _divisions(survey, "int"):
        divisor = divisor_of(facts, node.children[1])
        arguments = {p for p in facts.parameters if p in divisor.symbols and p.type.kind == "int"}
        is_settled = divisor.substituted(dict.fromkeys(arguments, 7)).constant is not None
        if arguments and is_settled and not arguments & facts.changed:
            found[node] = arguments
    return found


def wide_divisions(survey: Survey) -> list[Node]:
    """Divisions and remainders of 64-bit scalars. `%=` counts where it sets a plain variable."""
    return [
        node
        for node in _divisions(survey, "int")
        if node.type.scalar in ("long", "ulong") and node.type.width == 1 and node.value is None
        if node.kind == "binary"
        or (
            node.children[0].kind == "name"
            and node.children[1].type.scalar in (node.type.scalar, "uint")
        )
        if not ((divisor := node.children[1].value) and _is_power_of_two(abs(divisor)))
    ]


def rounding_of(node: Node) -> str | None:
    """The mode of a call that rounds floats to whole numbers, unless a cast would do the same."""
    if node.kind != "call" or not node.children or node.children[0].type.kind != "float":
        return None
    mode = node.op.rpartition("_")[2]
    is_conversion = node.op.startswith("convert_") and node.type.kind == "int"
    return mode if is_conversion and mode in ("rte", "rtn", "rtp") else _ROUNDINGS.get(node.op)


def signed_powers_of_two(survey: Survey) -> list[Node]:
    """`i / 8` and `i % 8` where the compiler must allow for a negative `i` that cannot occur."""
    found = [
        node
        for node in _divisions(survey, "int")
        if node.kind == "binary"
        and node.type.scalar in ("int", "long")
        and _is_spelled_out(survey.unit, node.children[1], node)
        and (divisor := node.children[1].value or 0) > 1
        and _is_power_of_two(divisor)
        and node.type.width == 1
    ]
    if not found:
        return []
    ranges = Facts(survey).exact_ranges()
    shared = survey.unit.other_kernels_reach(survey.kernel)  # where others pass their own values
    own = (node for node in found if survey.unit.function_of(node) not in shared)
    return [node for node in own if ranges.get(node.children[0], ANY).low >= 0]


def is_hoisted(facts: Facts, node: Node) -> bool:
    """It has the same value throughout its loop, so any compiler computes it once."""
    return any(facts.is_invariant(node, loop) for loop in loops_around(node)[:1])


def _computed(survey: Survey) -> Iterator[Node]:
    nodes = (operation.node for region in survey.regions for operation in region.operations)
    return iter(dict.fromkeys(nodes))


def _divisions(survey: Survey, kind: str) -> Iterator[Node]:
    for node in _computed(survey):
        if node.op in ("/", "/=", "%", "%=") and all(c.type.kind == kind for c in node.children):
            yield node


def _unconverted(node: Node) -> Node:
    """Also through `(float4)(2.0f)`, and casts to a floating-point type."""
    keeps = node.kind in ("cast", "convert", "list") and node.type.kind == "float"
    is_open = keeps and node.value is None and len(node.children) == 1
    return _unconverted(node.children[0]) if is_open else node


def _is_spelled_out(unit: Unit, constant: Node, user: Node) -> bool:
    """It is written as a number where it is used, so no -D option or declaration changes it."""
    mark = unit.operator_start(user) if user.kind == "binary" else user.start
    opening, last = unit.expanded.token_at(mark), unit.expanded.token_before(constant.end)
    has_names = any(part.kind == "name" for part in constant.walk())
    if has_names or not (opening.spelled and last.spelled):
        return False
    written = unit.expanded.flat.for_driver[opening.spelled.start : last.spelled.end]
    return bool(written) and "#" not in written and opening.is_from_macro == last.is_from_macro


def _value_of(survey: Survey, node: Node, numbers: Mapping[Variable, float]) -> float | None:
    """Follows a name through declarations and helpers, to a constant or a kernel's argument."""
    variable, definitions = node.variable, survey.definitions
    if node.value is not None or variable is None or variable in definitions.changed:
        return node.value
    if variable in numbers:
        return numbers[variable]
    given = definitions.given.get(variable, [])
    sources = [source for source in map(_unconverted, given) if source.variable is not variable]
    values = {_value_of(survey, source, numbers) for source in sources}
    return values.pop() if len(values) == 1 else None


def divisor_of(facts: Facts, node: Node) -> Polynomial:
    """A helper's parameter stands for what all its callers pass."""
    variable = node.bare.variable
    if variable and variable not in facts.changed:
        passed = {divisor_of(facts, value) for value in facts.survey.passed(variable)}
        if len(passed) == 1:
            return passed.pop()
    return facts.polynomial(node)


def _is_power_of_two(value: float) -> bool:
    numerator, denominator = value.as_integer_ratio()
    return (numerator * denominator).bit_count() == 1
