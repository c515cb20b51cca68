"""Numbers that a host can work out. The launch at hand settles each choice among them."""

import itertools
from collections.abc import Iterable

from clwhy.analysis.active.terms import operation
from clwhy.analysis.prover.inequalities import FREE, ONE, Needs, constant_term
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol

ZERO = Polynomial()


class HostChoices:
    """`needs` are what the choices rest on: values that are not negative in the launch at hand."""

    def __init__(self, facts: Facts, needs: Iterable[Polynomial] = ()):
        self.facts, self.needs = facts, set(needs)

    def knows(self, value: Polynomial) -> bool:
        """Not if it divides by zero, or divides what is negative."""
        known, symbols = self.facts.known, value.symbols
        is_given = all(s in known or _is_division(s) for s in symbols)
        return is_given and (symbols <= known.keys() or value.at(known) is not None)

    def number(self, value: Polynomial) -> int:
        found = value.at(self.facts.known)
        assert found is not None, value
        return found

    def is_at_most(self, low: Polynomial, high: Polynomial) -> bool:
        """Either answer becomes a need."""
        holds = self.number(low) <= self.number(high)
        tops = [one.operands for one in map(_quotient_in, (low, high)) if one]
        if len(tops) == 2 and tops[0][1] == tops[1][1]:
            # Quotients by one divisor are in the order of their dividends.
            spare = high - operation("/", *tops[1]) - low + operation("/", *tops[0])
            if holds and spare.constant is not None:
                gap = tops[1][0] + spare * tops[0][1] - tops[0][0]
                if self.number(gap) >= 0:
                    self.needs.add(gap)
                    return True
        self.needs.add(high - low if holds else low - high - ONE)
        return holds

    def floor(self, whole: Polynomial, by: Polynomial) -> tuple[Polynomial, Needs] | None:
        """`whole / by` rounded down, for a positive `by`. None: a host would get it wrong."""
        if by == ONE:
            return whole, FREE
        quotient, rest = split(whole, by)
        number, divisor = self.number(rest), self.number(by)
        if rest.constant is not None and by.constant:
            return quotient + Polynomial.of(number // divisor), FREE
        if -divisor <= number < divisor and (rest.constant is not None or quotient.symbols):
            below = Polynomial.of(number < 0)
            rest += by * below
            return quotient - below, frozenset([rest, by - ONE - rest])
        if self.number(whole) < 0:
            return None
        return operation("/", whole, by), frozenset([whole, by - ONE])


def split(value: Polynomial, by: Polynomial) -> tuple[Polynomial, Polynomial]:
    """As `by * quotient + rest`, with all terms in the quotient that `by` divides."""
    if len(by.terms) != 1:
        return (ONE, value - by) if _differs_by_a_constant(value, by) else (ZERO, value)
    ((head, size),) = by.terms
    terms = []
    for monomial, factor in value.terms:
        powers = dict(monomial)
        if factor % size == 0 and all(powers.get(s, 0) >= power for s, power in head):
            powers |= {s: powers[s] - power for s, power in head}
            terms.append((frozenset(item for item in powers.items() if item[1]), factor // size))
    quotient = Polynomial(frozenset(terms))
    return quotient, value - quotient * by


def direct_symbols(value: Polynomial) -> set[Symbol]:
    return {symbol for symbol, _ in itertools.chain(*(monomial for monomial, _ in value.terms))}


def _differs_by_a_constant(value: Polynomial, other: Polynomial) -> bool:
    return value - other == Polynomial.of(constant_term(value) - constant_term(other))


def _is_division(symbol: Symbol) -> bool:
    return isinstance(symbol, Opaque) and symbol.name in ("/", "%")


def _quotient_in(value: Polynomial) -> Opaque | None:
    """If it is one, plus a constant."""
    symbol = (value - Polynomial.of(constant_term(value))).symbol
    return symbol if isinstance(symbol, Opaque) and symbol.name == "/" else None
