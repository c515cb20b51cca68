"""Turns a condition into cases, each a set of values that are not negative.

A work-item that meets the condition is in one case at least. What is too hard is left out.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from functools import reduce

from clwhy.analysis.active.host import ZERO, HostChoices, direct_symbols, split
from clwhy.analysis.active.terms import ONE_OF, choices_of, operation
from clwhy.analysis.prover.inequalities import ONE, constant_term
from clwhy.analysis.prover.prover import Prover
from clwhy.analysis.prover.symbolic import in_order, order_of
from clwhy.analysis.values.intervals import LIMITS, NEGATED
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol, WorkItem, wrap_types

Case = frozenset[Polynomial]
MODULO = "modulo"  # the remainder that is never negative
_ALWAYS: list[Case] = [frozenset()]
_LOGIC = (*NEGATED, "!", "&&", "||")
_MOST_CASES, _MOST_STEPS = 96, 1500
_HALF = Polynomial.of(2**31)


class Cases:
    """Their only opaque parts divide by what the host knows, and round down."""

    def __init__(self, host: HostChoices, prover: Prover):
        self._host, self._prover = host, prover
        self._seen: dict[object, list[Case]] = {}
        self._naturals: dict[Polynomial, bool] = {}
        self._steps = 0

    def of(self, value: Polynomial, holds: bool = True) -> list[Case]:
        """In which it is not zero; or is."""
        if (value, holds) not in self._seen:
            self._seen[value, holds] = self._of(value, holds)
        return self._seen[value, holds]

    def _of(self, value: Polynomial, holds: bool) -> list[Case]:
        symbol = value.symbol
        if isinstance(symbol, Opaque) and holds and _holds_bits(value) and wrap_types(symbol):
            return self.of(symbol.operands[0])
        if not isinstance(symbol, Opaque) or symbol.name not in (*_LOGIC, ONE_OF, "|"):
            return self._compared("!=" if holds else "==", value)
        name, operands = symbol.name, symbol.operands
        if name == "!":
            return self.of(operands[0], not holds)
        if name == ONE_OF:
            return _any(
                _all([self.of(way), self.of(one, holds)]) for way, one in choices_of(symbol)
            )
        if name in ("==", "!=") and operands[1] == ZERO:
            return self.of(operands[0], (name == "!=") == holds)
        if name in NEGATED:
            return self._compared(name if holds else NEGATED[name], operands[0] - operands[1])
        return (_all if (name == "&&") == holds else _any)(self.of(one, holds) for one in operands)

    def _compared(self, operator: str, difference: Polynomial) -> list[Case]:
        above = [difference - Polynomial.of("=" not in operator or operator == "!=")]
        below = [-difference - Polynomial.of("=" not in operator or operator == "!=")]
        if operator == "!=":
            return _any([self._natural(above), self._natural(below)])
        return self._natural({"<": below, ">": above, "=": above + below}[operator[0]])

    def _natural(self, values: Sequence[Polynomial]) -> list[Case]:
        """In which none is negative."""
        key = tuple(values)
        if key not in self._seen:
            self._steps += 1
            self._seen[key] = self._resolved(values) if self._steps < _MOST_STEPS else _ALWAYS
        return self._seen[key]

    def _resolved(self, values: Sequence[Polynomial]) -> list[Case]:
        if any(map(_is_tally, values)) and len(values) > 1:
            return _all(self._natural([value]) for value in values)
        if (
            _is_tally(values[0] if values else ZERO)
            and (found := self._tally(values[0])) is not None
        ):
            return found
        symbol = next(filter(None, map(self._in_the_way, values)), None)
        if symbol is None:
            return _all(map(self._plain, values))

        def given(one: Polynomial) -> list[Case]:
            return self._natural([value.substituted({symbol: one}) for value in values])

        name, operands = symbol.name, symbol.operands
        if name == ONE_OF:
            return _any(_all([self.of(way), given(one)]) for way, one in choices_of(symbol))
        if name in _LOGIC or (name == "&" and all(map(_is_logic, operands))):
            truth = operation("&&", *operands) if name == "&" else Polynomial.of(symbol)
            return _any(_all([self.of(truth, bool(n)), given(Polynomial.of(n))]) for n in (0, 1))
        if name in ("min", "max"):
            if all(self._host.knows(one) and not self._in_the_way(one) for one in operands):
                return given(operands[self._host.is_at_most(*operands) == (name == "max")])
            if len(values) > 1:
                return _all(self._natural([value]) for value in values)
            slope = (values[0].coefficient(symbol) or ZERO).constant or 0
            if slope:
                return (_all if (slope > 0) == (name == "min") else _any)(map(given, operands))
            lead = (operands[0] - operands[1]) * Polynomial.of(1 if name == "max" else -1)
            wins = zip((lead, -lead - ONE), operands, strict=True)
            return _any(_all([self._natural([by]), given(one)]) for by, one in wins)
        if types := wrap_types(symbol):
            return self._unwrapped(symbol, types[0], values)
        if (plainer := self._plainer(symbol)) is not None:
            return given(plainer)
        if name == "%" and self._is_divisor(operands[1]) and not self._host.knows(operands[0]):
            rest = operation(MODULO, *operands)  # C's is negative where the dividend is
            below = _all([self._natural([rest - ONE]), given(rest - operands[1])])
            return _any([given(rest), below])
        return self._natural([value for value in values if symbol not in value.symbols])

    def _tally(self, value: Polynomial) -> list[Case] | None:
        """Where it asks for one of the tests to hold, or for none."""
        start = constant_term(value)
        tests = {next(iter(m))[0]: factor for m, factor in value.terms if m}
        truths = [Polynomial.of(symbol) for symbol in sorted(tests, key=order_of)]
        if max(tests.values()) < 0 and start + max(tests.values()) < 0:
            return _all(self.of(truth, False) for truth in truths) if start >= 0 else []
        if start < 0 <= start + min(tests.values()):
            return _any(map(self.of, truths))
        return None

    def _in_the_way(self, value: Polynomial) -> Opaque | None:
        """An opaque part that may not stay; the innermost, unless the outer one makes cases."""
        for symbol in sorted(direct_symbols(value), key=order_of):
            if not isinstance(symbol, Opaque):
                continue
            masks_tests = symbol.name == "&" and all(map(_is_logic, symbol.operands))
            if symbol.name in (*_LOGIC, ONE_OF) or masks_tests:
                return symbol
            if inner := next(filter(None, map(self._in_the_way, symbol.operands)), None):
                return symbol if symbol.name in ("min", "max") else inner
            if symbol.name not in ("/", "%", MODULO) or not self._is_divisor(symbol.operands[1]):
                return symbol
            whole = symbol.operands[0]
            if self._host.knows(whole) if symbol.name == MODULO else not self._is_natural(whole):
                return symbol
        return None

    def _is_divisor(self, value: Polynomial) -> bool:
        return self._host.knows(value) and self._is_natural(value - ONE)

    def _is_natural(self, value: Polynomial) -> bool:
        host = self._host
        if value not in self._naturals:
            is_known = host.knows(value)
            holds = host.number(value) >= 0 if is_known else self._prover.is_nonnegative(value)
            host.needs |= {value} if holds and is_known else set()
            self._naturals[value] = holds
        return self._naturals[value]

    def _unwrapped(self, wrap: Opaque, scalar: str, values: Sequence[Polynomial]) -> list[Case]:
        whole, limits, proves = wrap.operands[0], LIMITS[scalar], self._is_natural
        low, high = Polynomial.of(int(limits.low)), Polynomial.of(int(limits.high))
        if proves(high - whole):
            if proves(whole - low):
                return self._natural([value.substituted({wrap: whole}) for value in values])
            # `(uint)(x - first) < count` tests both ends, since a negative value becomes vast.
            capped = [v for v in values if (v.coefficient(wrap) or ZERO).constant == -1]
            rest = capped[0] + Polynomial.of(wrap) if capped else whole
            is_capped = scalar in ("uint", "ulong") and capped and self._host.knows(rest)
            if is_capped and proves(whole + _HALF) and proves(_HALF - ONE - rest):
                return self._natural([whole, *(v.substituted({wrap: whole}) for v in values)])
        return self._natural([value for value in values if wrap not in value.symbols])

    def _plainer(self, symbol: Opaque) -> Polynomial | None:
        host, name, operands = self._host, symbol.name, symbol.operands
        if name.startswith("mul24"):
            product = operands[0] * operands[1]
            return product if self._prover.is_zero(Polynomial.of(symbol) - product) else None
        if name == "&" and (operands[0].constant is not None or not host.knows(operands[1])):
            operands = operands[::-1]
        if name not in ("&", ">>", "power of two") or not host.knows(operands[-1]):
            return None
        number = host.number(operands[-1])
        if number < 0 or (number & (number + 1) if name == "&" else number > 30):
            return None
        if name == ">>" and not self._is_natural(operands[0]):
            return None
        # No formula says that a value is a power of two, so it has to stay as it is.
        gap = operands[-1] - Polynomial.of(number)
        host.needs |= {gap, -gap}
        if name == "power of two":
            return Polynomial.of(1 << number)
        by = Polynomial.of(number + 1 if name == "&" else 1 << number)
        if name == ">>":
            return operation("/", operands[0], by)
        if not self._is_natural(operands[0]):
            return operation(MODULO, operands[0], by)
        is_below = host.knows(operands[0]) and self._is_natural(by - ONE - operands[0])
        return operands[0] if is_below else operation("%", operands[0], by)

    def _plain(self, value: Polynomial) -> list[Case]:
        if value.constant is not None:
            return _ALWAYS * (value.constant >= 0)
        if self._host.knows(value) and self._host.number(value) >= 0:
            return _ALWAYS
        return [frozenset([value, *self._square_around(value)])]

    def _square_around(self, value: Polynomial) -> list[Polynomial]:
        """Of a disc, `r * r - (x - a) * (x - a) - (y - b) * (y - b)`."""
        host, rest, offsets = self._host, value, []
        squared = [s for m, _ in value.terms for s, power in m if power == 2 and _is_place(s)]
        for symbol in sorted(squared, key=order_of):
            place = Polynomial.of(symbol)
            slope = (rest + place * place).coefficient(symbol)
            centre, odd = split(slope or ONE, Polynomial.of(2))
            if odd.terms or not host.knows(centre):
                return []
            offsets.append(place - centre)
            rest += offsets[-1] * offsets[-1]
        if not (offsets and host.knows(rest)) or host.number(rest) < 0:
            return []
        roots = [Polynomial.of(s) for m, _ in rest.terms for s, power in m if power == 2]
        fitting = (r for r in in_order(roots) if (r * r - rest).constant in (0, 1))
        radius = next(fitting, Polynomial.of(math.isqrt(host.number(rest))))
        if host.number(radius) < 0:
            return []
        host.needs |= {radius, (radius + ONE) * (radius + ONE) - ONE - rest}
        return [side for offset in offsets for side in (radius - offset, radius + offset)]


def _is_place(symbol: Symbol) -> bool:
    """An id, or what is made of one."""
    parts = Polynomial.of(symbol).symbols
    return any(isinstance(part, WorkItem) and part.function.endswith("_id") for part in parts)


def _is_logic(value: Polynomial) -> bool:
    symbol = value.symbol
    return isinstance(symbol, Opaque) and symbol.name in _LOGIC


def _is_tally(value: Polynomial) -> bool:
    terms = [Polynomial(frozenset([(monomial, 1)])) for monomial, _ in value.terms if monomial]
    return bool(terms) and all(map(_is_logic, terms))


def _holds_bits(value: Polynomial) -> bool:
    return any(isinstance(symbol, Opaque) and symbol.name == "|" for symbol in value.symbols)


def _any(parts: Iterable[list[Case]]) -> list[Case]:
    """Without the cases that lie within others."""
    kept: list[Case] = []
    for case in sorted(itertools.chain(*parts), key=len):
        if not any(other <= case for other in kept):
            kept.append(case)
    return kept if len(kept) <= _MOST_CASES else [frozenset.intersection(*kept)]


def _all(parts: Iterable[list[Case]]) -> list[Case]:
    def crossed(first: list[Case], second: list[Case]) -> list[Case]:
        if len(first) * len(second) > 4 * _MOST_CASES:
            second = [frozenset.intersection(*second)]
        joined = (a | b for a in first for b in second if not any(-v - ONE in a for v in b))
        return _any([[*joined]])

    return reduce(crossed, parts, _ALWAYS)
