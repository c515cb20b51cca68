"""Any launch of a kernel, as unknowns, and the search for the most general proof about it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from clwhy.analysis.prover.inequalities import FREE, ONE, Given, Needs
from clwhy.analysis.prover.integers import OF_LAUNCH, Integers, Value
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.intervals import LIMITS, Interval
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol, WorkItem
from clwhy.frontend.tree import Variable

# What every proof takes for granted.
LARGEST_END = 2**31 - 1  # a global size plus its offset
LARGEST_GROUP_SIDE = 2**15
MOST_ADDED = 2**16  # work-items along a dimension, when a launch is made larger

SIZES = {"get_global_offset": 3, "get_local_size": 1, "get_num_groups": 3, "get_global_size": 2}
_MULTIPLES = (64, 32, 16, 8, 4, 2)


class Hints(NamedTuple):
    """What a proof may take from the launch at hand, when nothing more general will do."""

    pinned: frozenset[Symbol] = frozenset()
    multiples: Mapping[Symbol, int] = {}


class Model(Integers):
    """A launch. With `grows`, the kernel runs in a larger one than the host's."""

    def __init__(self, facts: Facts, hints: Hints, avoids_wraps: bool, grows: bool = False):
        super().__init__(avoids_wraps)
        self.facts, self.grows = facts, grows
        self.read: dict[Symbol, None] = {}  # the host's symbols that the code mentions
        self._hints = hints
        self._settings: dict[object, Polynomial] = {}

    def branch(self) -> Model:
        """For assumptions that are to be taken back."""
        other = copy.copy(self)
        other.known, other.links = self.known.branch(), []
        other.results, other._settings = dict(self.results), dict(self._settings)
        return other

    def setting(self, symbol: Symbol) -> Polynomial:
        """An integer argument, a buffer's bytes, or a size of the host's launch."""
        if symbol in self._settings:
            return self._settings[symbol]
        if isinstance(symbol, Variable) and symbol.type.kind == "pointer":
            size = Given(self.facts.buffer_bytes[symbol], Polynomial.of(symbol), FREE, 0)
            self._settings[symbol] = self.given(size, Interval(low=0))
            return self._settings[symbol]
        if isinstance(symbol, Variable):
            self._settings[symbol] = self._setting(symbol, LIMITS[symbol.type.scalar], 0)
            return self._settings[symbol]
        assert isinstance(symbol, WorkItem)
        of_groups = symbol.function in ("get_local_size", "get_num_groups")
        names = [*SIZES][1:3] if of_groups else ["get_global_offset", "get_global_size"]
        first, second = (self._size(name, symbol.dimension) for name in names)
        if of_groups:
            items = self.size("get_global_size", symbol.dimension)
            excess = first * second - items
            self.known.assume(excess)
            self.known.assume(first - ONE - excess if self._may_be_uneven else -excess)
            self.known.assume(items - second)
        else:
            self.known.assume(Polynomial.of(LARGEST_END) - first - second)
        return self._settings[symbol]

    def size(self, function: str, dimension: int) -> Polynomial:
        return self.setting(WorkItem(function, dimension))

    def read_back(self, formula: Polynomial) -> Polynomial:
        """In unknowns again, what `formula` made."""
        values: dict[Symbol, Polynomial] = {}
        for symbol in sorted(
            {s for monomial, _ in formula.terms for s, _ in monomial}, key=order_of
        ):
            if isinstance(symbol, Opaque):
                operands = [*map(self.read_back, symbol.operands)]
                values[symbol] = self.operate(symbol.name, operands).amount
            else:
                values[symbol] = self.setting(symbol)
        return formula.substituted(values)

    def size_read(self, symbol: WorkItem) -> Value:
        """As the kernel sees it."""
        if self.grows and symbol.function != "get_global_offset":
            if (symbol, "grown") not in self._settings:
                self._settings[symbol, "grown"] = self.unknown(Interval(1, LARGEST_END), OF_LAUNCH)
            return Value(self._settings[symbol, "grown"])
        self.read[symbol] = None
        size = self.setting(symbol)
        if symbol.function != "get_local_size" or not self._may_be_uneven:
            return Value(size)
        items = self.size("get_global_size", symbol.dimension)
        needs = self.known.prove(-self.operate("%", [items, size]).amount)
        smaller = Interval(1, LARGEST_GROUP_SIDE)  # in the last group
        return Value(self.unknown(smaller)) if needs is None else Value(size, needs)

    @property
    def _may_be_uneven(self) -> bool:
        """From OpenCL C 2.0 on, the group size need not divide the global size."""
        options = self.facts.unit.expanded.flat.source.options
        is_recent = any(o.startswith("-cl-std=") and "CL1" not in o.upper() for o in options)
        return is_recent and "-cl-uniform-work-group-size" not in options

    def _size(self, function: str, dimension: int) -> Polynomial:
        most = LARGEST_GROUP_SIDE if function == "get_local_size" else LARGEST_END
        symbol, span = WorkItem(function, dimension), Interval(1, most)
        if function == "get_global_offset":
            span = Interval(0, most - 1)
        self._settings[symbol] = self._setting(symbol, span, SIZES[function])
        return self._settings[symbol]

    def _setting(self, symbol: Symbol, span: Interval, weight: int) -> Polynomial:
        number, formula = self.facts.known.get(symbol), Polynomial.of(symbol)
        if number is None:
            return self.unknown(span, OF_LAUNCH)
        if symbol in self._hints.pinned:
            return Polynomial.of(number)
        if (times := self._hints.multiples.get(symbol)) is None:
            return self.given(Given(number, formula, FREE, weight), span)
        formula = Polynomial.of(Opaque("/", (formula, Polynomial.of(times))))
        span = Interval(int(span.low > 0), span.high // times)
        return self.given(Given(number // times, formula, FREE, weight), span) * Polynomial.of(
            times
        )


class Proof(NamedTuple):
    at_least_zero: list[Polynomial]  # in the kernel's own symbols
    zero: list[Polynomial]


def search(
    facts: Facts, attempt: Callable[[Model], Needs | None], grows: bool = False
) -> Proof | None:
    """The most general proof that the attempt yields."""
    read: dict[Symbol, None] = {}

    def run(hints: Hints) -> list[Polynomial] | None:
        found = []
        for avoids_wraps in (True, False):
            model = Model(facts, hints, avoids_wraps, grows)
            needs = attempt(model)
            read.update(model.read)
            if needs is not None:
                found.append(in_order(map(model.formula, needs)))
            if needs == FREE or not model.has_avoided_wrap:
                break
        return min(found, key=len, default=None)

    if (found := run(Hints())) is not None:
        return Proof(found, [])
    hints = Hints(frozenset(read.keys() & facts.known.keys()))
    if not hints.pinned or (found := run(hints)) is None:
        return None
    for symbol in [symbol for symbol in read if symbol in hints.pinned]:
        looser, number = hints._replace(pinned=hints.pinned - {symbol}), facts.known[symbol]
        if (freer := run(looser)) is not None:
            hints, found = looser, freer
            continue
        for times in (times for times in _MULTIPLES if number > 0 and number % times == 0):
            looser = looser._replace(multiples={**looser.multiples, symbol: times})
            if (freer := run(looser)) is None:
                break
            hints, found = looser, freer
    zero = [Polynomial.of(s) - Polynomial.of(facts.known[s]) for s in read if s in hints.pinned]
    for symbol, times in hints.multiples.items():
        found.insert(0, Polynomial.of(symbol))
        zero.append(Polynomial.of(Opaque("%", (Polynomial.of(symbol), Polynomial.of(times)))))
    return Proof(found, zero)


def in_order(values: Iterable[Polynomial]) -> list[Polynomial]:
    """The same on every run, which the order of a set is not."""
    return sorted(values, key=_written)


def _written(value: Polynomial) -> str:
    terms = ((sorted((order_of(s), power) for s, power in m), factor) for m, factor in value.terms)
    return str(sorted(terms))


@lru_cache(maxsize=1024)
def order_of(symbol: Symbol) -> str:
    if isinstance(symbol, Variable):
        return f"0 {symbol.start:09}"
    if isinstance(symbol, WorkItem):
        return f"1 {symbol.dimension} {symbol.function}"
    return f"2 {symbol.name} {hash(tuple(map(ord, ''.join(map(_written, symbol.operands)))))}"
