"""What an expression comes to in each lane, away from the borders that it tests for."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import NamedTuple

from clwhy.analysis.values.polynomial import COMPARISONS, Polynomial
from clwhy.frontend.tree import CType
from clwhy.transforms.preconditions import INT_MAX
from clwhy.transforms.wide.numbers import (
    Atom,
    Needs,
    Numbers,
    at,
    atoms,
    of,
    operand,
    points,
    small_part,
    steps_of,
)

_LARGEST_PINNED = 8  # of an argument that spaces the lanes, such as a number of channels
_ON_SMALL: dict[str, Callable[[int, int], int]] = {
    **COMPARISONS, "&": operator.and_, "|": operator.or_, "^": operator.xor,
    "&&": lambda a, b: bool(a and b), "||": lambda a, b: bool(a or b),
    "/": lambda a, b: int(a / b), "%": lambda a, b: a - int(a / b) * b,
}  # fmt: skip


class Test(NamedTuple):
    """One that comes out alike in all lanes, and can be made ahead of them."""

    text: str
    steps: frozenset[Atom]
    fact: Polynomial | None = None  # is then not below zero, if the needs hold
    needs: Needs = frozenset()


class Way(NamedTuple):
    """Whoever goes this way has passed the tests. If it is sure, they and the needs suffice."""

    needs: Needs = frozenset()
    tests: tuple[Test, ...] = ()
    is_sure: bool = True

    def then(self, later: Way) -> Way:
        tests = tuple(dict.fromkeys([*self.tests, *later.tests]))
        return Way(self.needs | later.needs, tests, self.is_sure and later.is_sure)


UNSURE = Way(is_sure=False)


class LaneValue(NamedTuple):
    amount: Polynomial  # modulo 2^32, where the needs hold. A pointer's is in bytes.
    needs: Needs = frozenset()
    varies: bool = False  # among the lanes
    is_spoken: bool = True  # it can be computed ahead of them, for the first
    steps: frozenset[Atom] = frozenset()  # the counters that its text reads
    may_wrap: bool = False  # in its own type
    exact_if: Needs = frozenset()  # it did not wrap in a narrower type
    is_cast: bool = False  # a pointer that had another type
    is_id: bool = False  # or a size of the launch, which any type of 32 bits holds
    ways: tuple[Way, Way] | None = None  # to be false, and to be true
    gap: Polynomial | None = None  # a comparison holds exactly where this is not below zero
    text: str = ""  # of a variable
    lanes: tuple[LaneValue, ...] = ()  # of a vector of ints

    @property
    def is_uniform(self) -> bool:
        return self.is_spoken and not self.varies


def made_of(amount: Polynomial, *parts: LaneValue) -> LaneValue:
    return LaneValue(
        amount,
        frozenset().union(*(part.needs for part in parts)),
        any(part.varies for part in parts),
        all(part.is_spoken for part in parts),
        frozenset().union(*(part.steps for part in parts)),
        any(part.may_wrap for part in parts),
        frozenset().union(*(part.exact_if for part in parts)),
        any(part.is_cast for part in parts),
    )


def exactly(value: LaneValue, ctype: CType) -> Needs:
    """Where its amount is its very value."""
    lowest = 0 if ctype.scalar.startswith("u") else -INT_MAX
    ends = [value.amount - of(lowest), of(INT_MAX) - value.amount] if value.may_wrap else []
    return value.needs | value.exact_if | frozenset(ends)


def converted(value: LaneValue, source: CType, target: CType) -> LaneValue:
    """Between integers of which the target has 32 bits or more."""
    turns_unsigned = target.scalar[0] == "u" and source.scalar[0] != "u"
    if target.size > source.size:
        exact_if = exactly(value, source) - value.needs
        return value._replace(may_wrap=turns_unsigned and not value.is_id, exact_if=exact_if)
    is_safe = target.scalar == source.scalar or value.is_id
    return value._replace(may_wrap=value.may_wrap or not is_safe, ways=None, gap=None)


class Algebra:
    """Each method gives None where the result is no sum of atoms."""

    def __init__(self, numbers: Numbers, lane: Atom):
        self._numbers, self._lane = numbers, lane
        self.of_rows: set[Atom] = set()  # the results of divisions that all lanes share
        self._divisions: dict[Atom, tuple[Polynomial, Polynomial, Atom]] = {}

    def unknown(self) -> LaneValue:
        return LaneValue(of(self._numbers.atom()), varies=True, is_spoken=False)

    def arithmetic(
        self, op: str, left: LaneValue, right: LaneValue, first: CType, second: CType
    ) -> LaneValue | None:
        """On pointers too."""
        if second.kind == "pointer" and first.kind != "pointer":
            left, right, first, second = right, left, second, first
        if first.kind == "pointer" and op in ("+", "-") and second.is_integer:
            scaled = right.amount * of(first.stride)
            step = right._replace(amount=scaled, exact_if=exactly(right, second), may_wrap=False)
            return self.binary(op, left, step, first)
        if not (first.is_integer and second.is_integer and first.size >= 4):
            return None
        return self.binary(op, left, right, first)

    def binary(self, op: str, left: LaneValue, right: LaneValue, ctype: CType) -> LaneValue | None:
        """`ctype` is that of the operands."""
        count = right.amount.constant
        if op in ("<<", ">>") and count is not None and 0 <= count < 31:
            op, right = "*" if op == "<<" else "/", right._replace(amount=of(1 << count))
            if op == "/" and not self._numbers.may_hold([left.amount]):
                return None
            right = right._replace(needs=right.needs | {left.amount}) if op == "/" else right
        wraps = ctype.scalar != "int" and ctype.kind == "int"
        if op in ("+", "-", "*"):
            found = self._product(left, right) if op == "*" else self._sum(op, left, right)
            return found._replace(may_wrap=found.may_wrap or wraps)
        if op not in _ON_SMALL or op in COMPARISONS:
            return None
        exact = exactly(left, ctype) | (
            right.needs if op == "&" and count else exactly(right, ctype)
        )
        found_or_not = self.on_small(op, left, right)
        if found_or_not is None and left.varies and not right.varies:
            found_or_not = self._masked(op, left, right, exact)
        return found_or_not and found_or_not._replace(needs=found_or_not.needs | exact)

    def _sum(self, op: str, left: LaneValue, right: LaneValue) -> LaneValue:
        """`i - i / n * n` is `i % n`."""
        total = left.amount + right.amount if op == "+" else left.amount - right.amount
        for quotient in atoms(total).intersection(self._divisions):
            whole, by, rest = self._divisions[quotient]
            if total.coefficient(quotient) == -by:
                total += of(quotient) * by - whole + of(rest)
        return made_of(total, left, right)

    def _product(self, left: LaneValue, right: LaneValue) -> LaneValue:
        for spaced, by in ((left, right), (right, left)):
            if self._lane in steps_of(spaced.amount) and (fixed := self.pinned(by)):
                return made_of(spaced.amount * fixed.amount, spaced, fixed)
        return made_of(left.amount * right.amount, left, right)

    def pinned(self, value: LaneValue, largest: int = _LARGEST_PINNED) -> LaneValue | None:
        """A small number that the host knows, as the constant that it is in this launch."""
        known = self._numbers.known(value.amount)
        if known is None or abs(number := self._numbers.number(known)) > largest:
            return value if value.amount.constant is not None else None
        gap = known - of(number)
        return value._replace(amount=of(number), needs=value.needs | {gap, -gap})

    def on_small(self, op: str, left: LaneValue, right: LaneValue) -> LaneValue | None:
        first, second = left.amount, right.amount
        if (first, second) != (small_part(first), small_part(second)):
            return None
        if op in ("/", "%") and not second.constant:
            return None
        amount = self._numbers.computed(
            f"({operand(first)} {op} {operand(second)})",
            steps_of(first, second),
            lambda point: int(_ON_SMALL[op](at(first, point), at(second, point))),
        )
        return made_of(amount, left, right)

    def _masked(self, op: str, left: LaneValue, right: LaneValue, exact: Needs) -> LaneValue | None:
        if op in ("/", "%"):
            return self._divided(op, left, right, exact)
        mask, small = right.amount.constant, small_part(left.amount)
        if mask is None:
            return None
        big, span = left.amount - small, 1 << max(mask, ~mask).bit_length()
        if span > len(self._lane.values or ()) or (mask < 0 and op != "&"):
            is_remainder = op == "&" and mask == span - 1
            return self._divided("%", left, LaneValue(of(span)), exact) if is_remainder else None
        low = self.on_small(op, left._replace(amount=small), right)
        if low is None or not self._numbers.ask(self._numbers.multiple(big, span)):
            return None
        return low if op == "&" and mask >= 0 else low._replace(amount=big + low.amount)

    def _divided(
        self, op: str, left: LaneValue, right: LaneValue, exact: Needs
    ) -> LaneValue | None:
        numbers, whole, by = self._numbers, left.amount, right.amount
        small, lanes = small_part(whole), len(self._lane.values or ())
        big, count = whole - small, by.constant or 0
        if not all(atom.name and self._lane not in atom.steps for atom in atoms(big) | atoms(by)):
            return None
        if 0 < count < lanes and count.bit_count() == 1:  # neighbouring lanes share a result
            low = self.on_small(op, left._replace(amount=small), right)
            if low is None or not numbers.ask(numbers.multiple(big, count)):
                return None
            share = numbers.named(f"({operand(big)} / {count})", steps_of(big))
            share.parts, share.divisor = (big,), count
            amount = low.amount + of(share) if op == "/" else low.amount
            return low._replace(amount=amount, needs=low.needs | {big, small})
        for turns in (0, 1) if op == "%" else ():  # a border that wraps around
            rest = whole - by * of(turns)
            if numbers.may_hold(within := [rest, by - of(1) - rest]):
                wrapped = made_of(rest, left, right)
                return wrapped._replace(needs=wrapped.needs | frozenset(within))
        return self._in_one_row(op, left, right, exact)

    def _in_one_row(
        self, op: str, left: LaneValue, right: LaneValue, exact: Needs
    ) -> LaneValue | None:
        """`i / width` is the same for all lanes, if they divide the width."""
        numbers, by, small = self._numbers, right.amount, small_part(left.amount)
        big = left.amount - small
        span = 1 << max(at(small, point) for point in points(steps_of(small))).bit_length()
        needs = [*exact, big, small, by - of(1)]
        asked = [numbers.multiple(big, span), numbers.multiple(by, span)]
        if None in asked or not numbers.holds_always(needs):
            return None
        numbers.rely_on(needs)
        numbers.ask(one for some in asked for one in some or ())
        quotient, rest = (
            numbers.named(f"({operand(big)} {sign} {operand(by)})", steps_of(big, by))
            for sign in "/%"
        )
        length = numbers.known(by)
        quotient.low, rest.low, rest.high = of(0), of(0), length and length - of(span)
        rest.parts = big, by
        self._divisions[quotient] = big, by, rest
        self.of_rows |= {quotient, rest}
        if op == "%":
            return made_of(of(rest) + small, left, right)._replace(may_wrap=False)
        return made_of(of(quotient), left, right)._replace(varies=False, may_wrap=False)

    def compared(self, op: str, left: LaneValue, right: LaneValue, ctype: CType) -> LaneValue:
        """With its ways, as they are for operands that vary."""
        exact = exactly(left, ctype) | exactly(right, ctype)
        if small := self.on_small(op, left, right):
            ways = Way(exact | {-small.amount}), Way(exact | {small.amount - of(1)})
            return small._replace(needs=exact, ways=ways)
        more, one = left.amount - right.amount, of(1)
        result = made_of(of(self._numbers.atom()), left, right)._replace(needs=exact)
        if op in ("==", "!="):
            apart = more - one if self._numbers.may_hold([more - one]) else -more - one
            equal, unequal = Way(exact | {more, -more}), Way(exact | {apart})
            return result._replace(ways=(unequal, equal) if op == "==" else (equal, unequal))
        gap = {">=": more, ">": more - one, "<=": -more, "<": -more - one}[op]
        return result._replace(ways=(Way(exact | {-gap - one}), Way(exact | {gap})), gap=gap)

    def extreme(
        self, name: str, left: LaneValue, right: LaneValue, ctype: CType
    ) -> LaneValue | None:
        """`min` or `max`, where one operand varies: that one, until it meets the other."""
        inner, limit = (left, right) if left.varies else (right, left)
        gap = inner.amount - limit.amount if name == "max" else limit.amount - inner.amount
        needs = exactly(left, ctype) | exactly(right, ctype) | {gap}
        if not self._numbers.may_hold(needs):
            return None
        return made_of(inner.amount, left, right)._replace(needs=needs, may_wrap=False)

    def chosen(
        self, ways: tuple[Way, Way], otherwise: LaneValue, then: LaneValue, ctype: CType
    ) -> LaneValue:
        """Of two values, by a test."""
        if otherwise is then:
            return then
        for way, taken, other in ((ways[1], then, otherwise), (ways[0], otherwise, then)):
            if way.is_sure and self._numbers.may_hold(way.needs):
                if way.tests:
                    taken = self._by_tests(way.tests, taken, other, ctype)
                needs = taken.needs | way.needs
                if way.needs:
                    taken = taken._replace(varies=True, is_spoken=False, text="")
                return taken._replace(needs=needs, ways=None, gap=None, lanes=())
        return self.unknown()

    def _by_tests(
        self, tests: tuple[Test, ...], then: LaneValue, other: LaneValue, ctype: CType
    ) -> LaneValue:
        """What the two have in common stays outside the choice."""
        common = Polynomial(then.amount.terms & other.amount.terms)
        arms = then.amount - common, other.amount - common
        is_said = all(a.name and not a.buffer for arm in arms for a in atoms(arm))
        if not (is_said and (ctype.kind == "int" or not any(arm.terms for arm in arms))):
            return self.unknown()
        if self._lane in steps_of(*arms):
            return self.unknown()
        test = " && ".join(test.text for test in tests)
        steps = steps_of(*arms).union(*(test.steps for test in tests))
        atom = self._numbers.named(f"({test} ? {operand(arms[0])} : {operand(arms[1])})", steps)
        atom.parts = arms
        found = made_of(common + of(atom), then, other)._replace(may_wrap=True)
        if not (found.is_uniform and then.text and other.text):
            return found._replace(varies=True, is_spoken=False)
        text = f"({test} ? {then.text} : {other.text})"
        return found._replace(text=text, steps=found.steps | steps)


def may_not_fit(ctype: CType) -> bool:
    return ctype.is_integer and ctype.size >= 4 and ctype.scalar != "int"


def as_int(text: str, ctype: CType) -> str:
    return f"(int){text}" if may_not_fit(ctype) else text
