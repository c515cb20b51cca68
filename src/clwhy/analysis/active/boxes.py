"""Boxes whose bounds a host can work out: the one around a case, and the union of several."""

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

from clwhy.analysis.active.digits import linear
from clwhy.analysis.active.host import HostChoices
from clwhy.analysis.prover.inequalities import FREE, ONE, Needs
from clwhy.analysis.values.polynomial import Polynomial, Symbol, WorkItem

_ROUNDS = 3
_WORTH_A_NEED = 0.25  # of a range; a bound that follows from others must cut off so much


class IdBound(NamedTuple):
    value: Polynomial
    needs: Needs = FREE


class IdSpan(NamedTuple):
    low: Polynomial
    high: Polynomial

    @property
    def length(self) -> Polynomial:
        return self.high - self.low + ONE


Bounds = dict[tuple[Symbol, int], IdBound]  # -1 is a symbol's low end, and 1 its high end
Box = dict[Symbol, IdSpan]


def bounds_of(
    host: HostChoices,
    values: Iterable[Polynomial],
    given: Bounds,
    may_combine: Callable[[Collection[Symbol]], bool],
) -> Bounds | None:
    """Tighter than those given, where no value is negative. None: there is no such place."""
    bounds = dict(given)
    forms = sorted(filter(None, (linear(host, v) for v in values)), key=lambda f: len(f[0]))
    forms = [form for form in forms if all(map(host.number, form[0].values()))]
    for _ in range(_ROUNDS):
        before = dict(bounds)
        for factors, rest in forms:
            most = _most(host, bounds, factors, rest)
            if most and host.number(most.value) < 0:
                host.needs |= {-most.value - ONE, *most.needs}
                return None
            for symbol in factors if may_combine(factors) else ():
                side = 1 if host.number(factors[symbol]) < 0 else -1
                others = {s: factor for s, factor in factors.items() if s != symbol}
                by = factors[symbol] * Polynomial.of(-side)
                most = _most(host, bounds, others, rest)
                found = most and _solved(host, most, by, side)
                if found and _is_better(host, bounds, given, (symbol, side), found, bool(others)):
                    bounds[symbol, side] = found
        if bounds == before:
            break
    for (symbol, side), high in bounds.items():
        low = bounds.get((symbol, -1)) if side == 1 else None
        if low and host.number(high.value) < host.number(low.value):
            host.needs |= {low.value - high.value - ONE, *low.needs, *high.needs}
            return None
    return bounds


def _most(
    host: HostChoices, bounds: Bounds, factors: Mapping[Symbol, Polynomial], rest: Polynomial
) -> IdBound | None:
    needs = FREE
    for symbol, factor in factors.items():
        side = 1 if host.number(factor) > 0 else -1
        if (end := bounds.get((symbol, side))) is None:
            return None
        rest += factor * end.value
        needs |= {factor * Polynomial.of(side), *end.needs}
    return IdBound(rest, needs)


def _solved(host: HostChoices, most: IdBound, by: Polynomial, side: int) -> IdBound | None:
    """Of a symbol for which `by * side * symbol <= most`."""
    found = host.floor(most.value if side == 1 else by - ONE - most.value, by)
    return found and IdBound(found[0], found[1] | most.needs | {by - ONE})


def _is_better(
    host: HostChoices,
    bounds: Bounds,
    given: Bounds,
    end: tuple[Symbol, int],
    new: IdBound,
    follows: bool,
) -> bool:
    """Of two that are alike, the kernel's own is better: it holds in more launches."""
    (symbol, side), old = end, bounds.get(end)
    if old is None:
        return True
    cut = side * (host.number(old.value) - host.number(new.value))
    is_of_launch = old == given.get(end) and any(isinstance(s, WorkItem) for s in old.value.symbols)
    other = bounds.get((symbol, -side))
    if is_of_launch or (other and other.value == new.value != old.value):
        return cut >= 0
    if not follows:
        return cut > 0
    width = abs(host.number(old.value - other.value)) + 1 if other else 1
    return cut >= _WORTH_A_NEED * width


def volume(host: HostChoices, box: Box) -> int:
    return math.prod(host.number(span.length) for span in box.values())


def hull(host: HostChoices, spans: Iterable[IdSpan]) -> IdSpan:
    lows, highs = zip(*spans, strict=True)
    low, high = min(lows, key=host.number), max(highs, key=host.number)
    for pair in [*((low, one) for one in lows), *((one, high) for one in highs)]:
        host.is_at_most(*pair)
    return IdSpan(low, high)


def disjoint(host: HostChoices, boxes: Iterable[Box]) -> list[Box]:
    """They cover the same points, each once. Those with long rows stay whole."""
    kept: list[Box] = []
    for box in sorted(boxes, key=lambda box: [-host.number(s.length) for s in box.values()]):
        parts = [box]
        for other in kept:
            parts = [part for whole in parts for part in _without(host, whole, other)]
        kept += parts
    while pair := next(filter(_joined, itertools.permutations(kept, 2)), None):
        kept[kept.index(pair[0])] = _joined(pair) or {}
        kept.remove(pair[1])
    return kept


def _without(host: HostChoices, box: Box, other: Box) -> list[Box]:
    gaps = [
        second[symbol].low - first[symbol].high - ONE
        for symbol in box
        for first, second in ((box, other), (other, box))
    ]
    if apart := [gap for gap in gaps if host.number(gap) >= 0]:
        host.needs.add(min(apart, key=lambda gap: len(gap.symbols)))
        return [box]
    host.needs |= {-gap for gap in gaps}
    parts = []
    for symbol, (low, high) in reversed(other.items()):  # rows along dimension 0 stay whole
        if not host.is_at_most(low, box[symbol].low):
            parts.append(box | {symbol: IdSpan(box[symbol].low, low - ONE)})
            box = box | {symbol: IdSpan(low, box[symbol].high)}
        if not host.is_at_most(box[symbol].high, high):
            parts.append(box | {symbol: IdSpan(high + ONE, box[symbol].high)})
            box = box | {symbol: IdSpan(box[symbol].low, high)}
    return parts


def _joined(pair: tuple[Box, ...]) -> Box | None:
    first, second = pair
    symbol, *others = [s for s in first if first[s] != second[s]]
    if others or first[symbol].high + ONE != second[symbol].low:
        return None
    return first | {symbol: IdSpan(first[symbol].low, second[symbol].high)}
