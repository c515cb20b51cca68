"""Indexes as sums of what can be written down ahead of a run of lanes, and of lane numbers.

An index is right modulo 2^32, which is enough within a buffer of fewer than 2^31 elements.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from clwhy.analysis.values.polynomial import Polynomial, Symbol
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import VOID, Variable
from clwhy.transforms.formulas import Formula, number
from clwhy.transforms.preconditions import Aligned, AtMost, Divisible, Precondition
from clwhy.transforms.setting import Setting

of = Polynomial.of
Point = Mapping["Atom", int]  # a lane, and a turn of each short loop
Needs = frozenset[Polynomial]  # none of them may be below zero


@dataclass(eq=False)
class Atom(Variable):
    """Its name is its text, as an operand of type int. Without one, it cannot be written."""

    values: range | None = None  # of the lane, or of a short loop's counter
    compute: Callable[[Point], int] | None = None  # from the lane and the counters alone
    steps: frozenset[Atom] = frozenset()  # the lane and the counters that it depends on
    given: Symbol | None = None  # what the host knows it as
    low: Polynomial | None = None  # in what the host knows
    high: Polynomial | None = None
    needs: Needs = frozenset()  # on which those two rest
    parts: tuple[Polynomial, ...] = ()  # it is a sum of multiples of these,
    divisor: int = 1  # divided by this without a remainder
    buffer: Variable | None = None  # that a pointer leads into

    @property
    def is_small(self) -> bool:
        return self.values is not None or self.compute is not None


def atoms(value: Polynomial) -> set[Atom]:
    return {symbol for symbol in value.symbols if isinstance(symbol, Atom)}


def steps_of(*values: Polynomial) -> frozenset[Atom]:
    return frozenset().union(*(atom.steps for value in values for atom in atoms(value)))


def part_of(value: Polynomial, wanted: Callable[[Atom], bool]) -> Polynomial:
    """The constant, and the terms that are made of such atoms alone."""
    kept = (t for t in value.terms if all(isinstance(s, Atom) and wanted(s) for s, _ in t[0]))
    return Polynomial(frozenset(kept))


def small_part(value: Polynomial) -> Polynomial:
    return part_of(value, lambda atom: atom.is_small)


def constant_part(value: Polynomial) -> int:
    return sum(factor for monomial, factor in value.terms if not monomial)


def divided(value: Polynomial, by: int) -> Polynomial | None:
    if any(factor % by for _, factor in value.terms):
        return None
    return Polynomial(frozenset((monomial, factor // by) for monomial, factor in value.terms))


def points(steps: Iterable[Atom]) -> Iterator[dict[Atom, int]]:
    ordered = sorted(steps, key=lambda atom: atom.start)
    for values in itertools.product(*(atom.values or () for atom in ordered)):
        yield dict(zip(ordered, values, strict=True))


def at(small: Polynomial, point: Point) -> int:
    total = 0
    for monomial, factor in small.terms:
        for atom, power in monomial:
            assert isinstance(atom, Atom)
            factor *= (atom.compute(point) if atom.compute else point[atom]) ** power
        total += factor
    return total


def written(value: Polynomial) -> str:
    """As C. Products come first and the constant last, as people write an index."""
    terms = []
    for monomial, factor in value.terms:
        own = sorted((s for s, power in monomial for _ in range(power) if isinstance(s, Atom)),
                     key=lambda atom: (bool(atom.given), atom.start))  # fmt: skip
        words = [atom.name for atom in own] + [str(abs(factor))] * (abs(factor) != 1 or not own)
        is_small = all(atom.is_small for atom in own)
        order = not own, factor < 0, is_small, -len(own), -abs(factor), [a.start for a in own]
        terms.append((order, "- " if factor < 0 else "+ ", " * ".join(words)))
    terms.sort()
    if len(terms) == 2 and (terms[0][1], terms[1][1]) == ("- ", "+ "):
        terms.reverse()
    text = " ".join(sign + product for _, sign, product in terms) or "+ 0"
    return text[2:] if text[0] == "+" else f"-{text[2:]}"


def operand(value: Polynomial) -> str:
    return written(value) if value.symbol or written(value).isdigit() else f"({written(value)})"


def summand(value: Polynomial) -> str:
    return written(value) if [factor > 0 for _, factor in value.terms] == [True] else operand(value)


class Numbers:
    """Makes atoms, and proves things of them. The launch at hand picks the line of argument."""

    def __init__(self, setting: Setting):
        self.setting = setting
        self._serials = itertools.count()
        self._named: dict[object, Atom] = {}
        self._least: dict[Polynomial, tuple[Polynomial, Needs] | None] = {}
        self._slack: dict[Polynomial, tuple[Polynomial, int | None]] = {}
        self._relied: dict[Polynomial, int] = {}
        self._fitting: dict[tuple[Polynomial, Formula], int] = {}
        self._asked: list[Precondition] = []

    def atom(self, name: str = "", steps: Iterable[Atom] = ()) -> Atom:
        return Atom(name, VOID, next(self._serials), 0, steps=frozenset(steps))

    def named(self, name: str, steps: Iterable[Atom] = ()) -> Atom:
        """One for each text."""
        key = name, frozenset(steps)
        return self._named.setdefault(key, self.atom(*key))

    def rebind(self, name: str) -> None:
        """The name has a new value, so a text with it no longer means the atom that it did."""
        for key, atom in list(self._named.items()):
            if not (atom.given or atom.is_small) and name in re.findall(r"\w+", atom.name):
                del self._named[key]

    def counter(self, name: str, values: range) -> Atom:
        """Loops that count alike have the same."""
        atom = self._named.setdefault((name, values), self.atom(name))
        atom.values, atom.steps = values, frozenset([atom])
        atom.low, atom.high = of(min(values)), of(max(values))
        return atom

    def computed(self, name: str, steps: Iterable[Atom], how: Callable[[Point], int]) -> Polynomial:
        atom = self.named(name, steps)
        results = {how(point) for point in points(atom.steps)}
        atom.compute, atom.low, atom.high = how, of(min(results)), of(max(results))
        return of(atom) if len(results) > 1 else atom.low

    def given(self, name: str, symbol: Symbol) -> Atom:
        atom = self._named.setdefault(symbol, self.atom(name))
        atom.given = symbol
        return atom

    def narrow(self, fact: Polynomial) -> None:
        """Takes it that this is never below zero from here on."""
        for atom, low, high in self._implied(fact):
            atom.low, atom.high = low, high
        self._least.clear()
        self._slack.clear()

    def _implied(self, fact: Polynomial) -> list[tuple[Atom, Polynomial | None, Polynomial | None]]:
        """The bounds of its one unknown, if it has one and they are tighter."""
        unknown = [atom for atom in atoms(fact) if not atom.given and atom.low != atom.high]
        slope = fact.coefficient(unknown[0]) if len(unknown) == 1 else None
        if slope is None or slope.constant not in (1, -1) or unknown[0].is_small:
            return []
        atom, rest = unknown[0], self.known(fact - slope * of(unknown[0]))
        if rest is None:
            return []
        if slope.constant == 1:
            is_tighter = atom.low is None or self.number(atom.low) <= -self.number(rest)
            return [(atom, -rest, atom.high)] * is_tighter
        is_tighter = atom.high is None or self.number(rest) <= self.number(atom.high)
        return [(atom, atom.low, rest)] * is_tighter

    def known(self, value: Polynomial) -> Polynomial | None:
        """In the host's terms, if it has them."""
        others = {atom: atom.low for atom in atoms(value) if not atom.given}
        if any(low is None or low != atom.high or atom.needs for atom, low in others.items()):
            return None
        return value.substituted({atom: low for atom, low in others.items() if low})

    def number(self, known: Polynomial) -> int:
        return self._of_host(known).at(self.setting.known) or 0

    def formula(self, known: Polynomial) -> Formula:
        return self.setting.formula(self._of_host(known))

    def least(
        self, value: Polynomial, facts: Iterable[Polynomial] = ()
    ) -> tuple[Polynomial, Needs] | None:
        """A lower bound in the host's terms, and what that rests on."""
        tighter = {atom: ends for fact in facts for atom, *ends in self._implied(fact)}
        needs = set()
        while unknown := [atom for atom in atoms(value) if not atom.given]:
            atom = max(unknown, key=lambda one: (one.low == one.high, one.start))
            low, high = tighter.get(atom, (atom.low, atom.high))
            if low is None or low != high:
                slope = value.coefficient(atom)
                if slope is None or not all(one.given for one in atoms(slope)):
                    return None
                rises = self.number(slope) >= 0
                needs |= {slope if rises else -slope} if slope.constant is None else set()
                low = low if rises else high
            if low is None:
                return None
            needs |= atom.needs
            value = value.substituted({atom: low})
        return value, frozenset(needs)

    def holds(self, need: Polynomial, point: Point) -> bool:
        if need not in self._slack:
            found = self._lower(need)
            self._slack[need] = small_part(need), found and self.number(found[0])
        small, slack = self._slack[need]
        return slack is not None and slack + at(small, point) >= 0

    def holds_always(self, needs: Iterable[Polynomial]) -> bool:
        return all(self.holds(need, point) for need in needs for point in points(steps_of(need)))

    def may_hold(self, needs: Iterable[Polynomial]) -> bool:
        return all(any(self.holds(n, point) for point in points(steps_of(n))) for n in needs)

    def rely_on(self, needs: Iterable[Polynomial], where: Iterable[Point] | None = None) -> None:
        """They hold at those points, or else at all."""
        chosen = None if where is None else list(where)
        for need in needs:
            small, found = small_part(need), self._lower(need)
            least = min((at(small, p) for p in chosen or points(steps_of(need))), default=None)
            if found and least is not None and chosen != []:
                rest = found[0] - of(added := constant_part(found[0]))
                self._relied[rest] = min(added + least, self._relied.get(rest, added + least))
                self.rely_on(found[1])

    def _lower(self, need: Polynomial) -> tuple[Polynomial, Needs] | None:
        big = need - small_part(need)
        if big not in self._least:
            self._least[big] = self.least(big)
        return self._least[big]

    def multiple(self, value: Polynomial, of_what: int) -> list[Precondition] | None:
        """What makes it a multiple of a power of two."""
        asked = []
        for monomial, factor in value.terms:
            lacking = of_what // math.gcd(of_what, factor)
            own = (symbol for symbol, _ in monomial if isinstance(symbol, Atom))
            for atom in sorted(own, key=lambda atom: (bool(atom.given), atom.start)):
                for share in (lacking >> n for n in range(lacking.bit_length() - 1)):
                    if (found := self._multiple(atom, share)) is not None:
                        asked += found
                        lacking //= share
                        break
            if lacking > 1:
                return None
        return asked

    def _multiple(self, atom: Atom, by: int) -> list[Precondition] | None:
        if atom.given:
            divides = self.setting.known[atom.given] % by == 0
            formula = self.setting.formula(of(atom.given))
            return [Divisible(formula, number(by))] if divides else None
        if atom.buffer and not atom.parts:
            aligned = Aligned(atom.buffer.name, by)
            return [aligned] if aligned.holds(self.setting.call) else None
        if atom.is_small:
            return [] if all(at(of(atom), p) % by == 0 for p in points(atom.steps)) else None
        found = [self.multiple(part, by * atom.divisor) for part in atom.parts]
        return [*itertools.chain(*filter(None, found))] if found and None not in found else None

    def ask(self, preconditions: Iterable[Precondition] | None) -> bool:
        self._asked += preconditions or ()
        return preconditions is not None

    def fit(self, known: Polynomial, size: Formula) -> None:
        rest = known - of(added := constant_part(known))
        self._fitting[rest, size] = max(added, self._fitting.get((rest, size), added))

    def settle(self) -> None:
        """States to the setting all that was relied on."""
        self.setting.require(*self._asked)
        for (rest, size), added in self._fitting.items():
            self.setting.require(AtMost(self.formula(rest + of(added)), size))
        for rest, added in sorted(self._relied.items(), key=lambda one: written(one[0])):
            need = self._of_host(rest + of(added))
            if rest.terms and not self.setting.prover.is_nonnegative(need):
                raise CannotRewriteError("the bounds of an index cannot be proved")

    def _of_host(self, known: Polynomial) -> Polynomial:
        return known.substituted({atom: of(atom.given) for atom in atoms(known) if atom.given})
