"""Coordinates in which a kernel's tests of its ids become ranges.

An id that is taken apart with `/` and `%` is a sum of digits. A digit may be shifted by others:
around its period, as in a checkerboard, or along a line, as in a diagonal or a band.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from clwhy.analysis.active.cases import Case
from clwhy.analysis.active.host import ZERO, HostChoices, direct_symbols, split
from clwhy.analysis.active.terms import operation
from clwhy.analysis.prover.inequalities import ONE
from clwhy.analysis.prover.symbolic import in_order, order_of
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol, WorkItem
from clwhy.frontend.tree import VOID, Variable

_FIRST_SERIAL, _MOST_DIGITS = -(10**6), 8  # below those of an execution's unknowns


@dataclass(frozen=True)
class Digit:
    symbol: Symbol
    dimension: int
    weight: Polynomial = ONE
    radix: Polynomial | None = None  # None: it is the highest of its id
    shifted: Symbol | None = None  # the digit is this plus the shift
    shift: Polynomial = ZERO
    is_cyclic: bool = False  # that sum is taken modulo the radix

    @property
    def coordinate(self) -> Symbol:
        return self.shifted or self.symbol


def linear(
    host: HostChoices, value: Polynomial
) -> tuple[dict[Symbol, Polynomial], Polynomial] | None:
    """The factor of each symbol that the host does not know, and the rest."""
    factors: dict[Symbol, Polynomial] = {}
    rest = ZERO
    for monomial, number in value.terms:
        open_ = [one for one in monomial if not host.knows(Polynomial.of(one[0]))]
        term = Polynomial(frozenset([(monomial.difference(open_), number)]))
        if not open_:
            rest += term
        elif open_[1:] or open_[0][1] > 1 or isinstance(open_[0][0], Opaque):
            return None
        else:
            factors[open_[0][0]] = factors.get(open_[0][0], ZERO) + term
    return dict(sorted(factors.items(), key=lambda item: order_of(item[0]))), rest


class Digits:
    """Of the ids that one function gives, such as get_global_id."""

    def __init__(self, host: HostChoices, function: str, dimensions: int):
        self.host, self._function = host, function
        self.all = [Digit(WorkItem(function, d), d) for d in range(dimensions)]
        self._serial = _FIRST_SERIAL

    def copy(self) -> Digits:
        other = Digits(HostChoices(self.host.facts, self.host.needs), self._function, 0)
        other.all, other._serial = [*self.all], self._serial
        return other

    def of(self, dimension: int) -> list[Digit]:
        """The lowest first."""
        return [digit for digit in self.all if digit.dimension == dimension]

    def take_apart(self, cases: Iterable[Case]) -> None:
        for value in in_order(frozenset().union(*cases)):
            self._rewritten(value, may_split=True)

    def rewritten(self, case: Case) -> list[Polynomial]:
        """Without what the digits cannot say."""
        values = [*filter(None, map(self._rewritten, in_order(case)))]
        lines = {
            digit.symbol: Polynomial.of(digit.shifted) + digit.shift
            for digit in self.all
            if digit.shifted and not digit.is_cyclic
        }
        return [*dict.fromkeys([*values, *(value.substituted(lines) for value in values)])]

    def banded(self, case: Case) -> Iterator[Digits]:
        """For each digit that the case holds between two parallel lines."""
        values = self.rewritten(case)
        for first, second in itertools.permutations(values, 2):
            form = linear(self.host, first) if self.host.knows(first + second) else None
            if form is None or len(form[0]) < 2:
                continue
            line = first - form[1]
            for digit in self._shiftable(form[0]):
                other = self.copy()
                other._shift(digit, Polynomial.of(digit.symbol) - line, is_cyclic=False)
                yield other

    def _rewritten(self, value: Polynomial, may_split: bool = False) -> Polynomial | None:
        while True:
            ids = {
                WorkItem(self._function, d): sum(
                    (digit.weight * Polynomial.of(digit.symbol) for digit in self.of(d)), ZERO
                )
                for d in {digit.dimension for digit in self.all}
            }
            before = [*self.all]
            found = self._divided(value.substituted(dict(ids.items())), may_split)
            if self.all == before:
                return found

    def _divided(self, value: Polynomial, may_split: bool) -> Polynomial | None:
        """None too if the digits had to change."""
        results: dict[Symbol, Polynomial] = {}
        for symbol in sorted(direct_symbols(value), key=order_of):
            if isinstance(symbol, Opaque) and not self.host.knows(Polynomial.of(symbol)):
                whole = self._divided(symbol.operands[0], may_split)
                found = whole and self._division(symbol.name, whole, symbol.operands[1], may_split)
                if found is None:
                    return None
                results[symbol] = found
        return value.substituted(results)

    def _division(
        self, name: str, whole: Polynomial, by: Polynomial, may_split: bool
    ) -> Polynomial | None:
        host, (quotient, rest) = self.host, split(whole, by)
        form, digits = linear(host, rest), {digit.symbol: digit for digit in self.all}
        if form is None or not form[0].keys() <= digits.keys():
            return None
        factors, offset = form
        for digit in self.all if name != "/" else ():
            is_same = digit.radix == by and Polynomial.of(digit.symbol) - digit.shift == rest
            if digit.shifted and digit.is_cyclic and is_same:
                return Polynomial.of(digit.shifted)
        parts = [offset, *factors.values()]
        is_plain = all(host.number(part) >= 0 for part in parts)
        radixes = {symbol: digits[symbol].radix for symbol in factors}
        if is_plain and all(radixes.values()):
            room = by - ONE - rest.substituted({s: r - ONE for s, r in radixes.items() if r})
            if host.number(room) >= 0:
                host.needs |= {room, *parts}
                return quotient if name == "/" else rest
        if not may_split or len(self.all) >= _MOST_DIGITS:
            return None
        own = [digit for digit in self.all if digit.symbol in factors]
        is_one_id = len({digit.dimension for digit in own}) == 1
        if is_plain and is_one_id and offset == ZERO and len({*factors.values()}) == len(own):
            part, odd = split(by, factors[own[-1].symbol])
            if odd == ZERO:
                self._split(own[-1], part)
        elif name != "/" and (shiftable := self._shiftable(factors)):
            digit = shiftable[0]
            if digit.radix == by:
                self._shift(digit, Polynomial.of(digit.symbol) - rest, is_cyclic=True)
            else:
                self._split(digit, by)
        return None

    def _shiftable(self, factors: Mapping[Symbol, Polynomial]) -> list[Digit]:
        """Those with the factor 1, if all are plain digits, and no shift rests on them."""
        plain = [digit for digit in self.all if digit.symbol in factors and not digit.shifted]
        used = set().union(*(digit.shift.symbols for digit in self.all))
        free = [d for d in plain if factors[d.symbol] == ONE and d.symbol not in used]
        return free if len(plain) == len(factors) else []

    def _split(self, digit: Digit, radix: Polynomial) -> None:
        host, upper = self.host, None
        if digit.shifted or host.number(radix) < 2:
            return
        if digit.radix:
            whole, by = host.number(digit.radix), host.number(radix)
            if whole <= by or whole % by:
                return
            upper, odd = split(digit.radix, radix)
            if odd != ZERO:
                upper = operation("/", digit.radix, radix)
                host.needs.add(-operation("%", digit.radix, radix))
        host.needs.add(radix - ONE)
        low = replace(digit, symbol=self._fresh(), radix=radix)
        high = replace(digit, symbol=self._fresh(), weight=digit.weight * radix, radix=upper)
        both = {digit.symbol: Polynomial.of(low.symbol) + radix * Polynomial.of(high.symbol)}
        at = self.all.index(digit)
        self.all[at : at + 1] = [low, high]
        self.all = [replace(one, shift=one.shift.substituted(both)) for one in self.all]

    def _shift(self, digit: Digit, shift: Polynomial, is_cyclic: bool) -> None:
        moved = replace(digit, shifted=self._fresh(), shift=shift, is_cyclic=is_cyclic)
        self.all[self.all.index(digit)] = moved

    def _fresh(self) -> Variable:
        self._serial -= 1
        return Variable("", VOID, self._serial, 0)
