"""Starts only the work-items, or the groups, that can have an effect.

The kernel keeps its own tests, so the new launch may hold idle ids too. It holds each active id
once, and none from outside the old launch.
"""

import functools
import operator
from collections import Counter, defaultdict
from typing import NamedTuple

from clwhy.analysis.active.boxes import Box, IdSpan
from clwhy.analysis.active.digits import Digit
from clwhy.analysis.active.execution import Effects
from clwhy.analysis.active.host import ZERO
from clwhy.analysis.active.ids import ActiveIds, Level, active_ids, size_of
from clwhy.analysis.effects import synchronises
from clwhy.analysis.prover.inequalities import ONE
from clwhy.analysis.values.polynomial import Polynomial, Symbol, WorkItem
from clwhy.frontend.editor import CannotRewriteError
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import Formula, number
from clwhy.transforms.idle.new_ids import NewIds, require_renumbering, returning
from clwhy.transforms.preconditions import INT_MAX
from clwhy.transforms.printing import bracketed
from clwhy.transforms.setting import Setting

_WHO = {"get_global_id": "work-items", "get_group_id": "groups", "get_local_id": "work-items"}


class ShrinkLaunch(Transform, frozen=True):
    """Without `by_groups`, the work-items must work alone, and the group is left to be chosen."""

    by_groups: bool = False

    def rewrite(self, setting: Setting) -> Applied:
        return shrunk(setting, "get_group_id" if self.by_groups else "get_global_id")


def shrunk(setting: Setting, level: Level, effects: Effects | None = None) -> Applied:
    require_renumbering(setting, level)
    if (active := active_ids(setting, setting.prover, level, effects)) is None:
        raise CannotRewriteError(
            f"the sizes and arguments do not show which {_WHO[level]} are idle"
        )
    if active.limits and level == "get_local_id" and synchronises(setting.survey, setting.body):
        raise CannotRewriteError("some work-items would have to leave ahead of a barrier")
    new = NewIds(setting, active.host, level, sorted({digit.dimension for digit in active.digits}))
    numbering = _Numbering(new, active)
    return new.applied(numbering.lines(), numbering.counts(setting))


class _Place(NamedTuple):
    """A coordinate: the low end of its span, plus the text of what lies beyond that."""

    span: IdSpan
    beyond: str = ""


class _Numbering:
    """Dimensions in which all boxes agree keep their place. The others are numbered through."""

    def __init__(self, new: NewIds, active: ActiveIds):
        self._new, self._active, boxes = new, active, active.boxes
        if new.level == "get_global_id" or boxes[1:]:
            boxes = [{s: IdSpan(*map(new.pinned, span)) for s, span in b.items()} for b in boxes]
        differing = {s for box in boxes for s, span in box.items() if span != boxes[0][s]}
        self._mixed = sorted({d.dimension for d in active.digits if d.coordinate in differing})
        self._parts = [self._part(box, self._mixed) for box in boxes]
        self._alone = {d: self._part(boxes[0], [d]) for d in new.dimensions if d not in self._mixed}
        self._common: dict[Symbol, _Place] = {}
        for dimension, part in self._alone.items():
            self._common |= self._places(part, new.own(dimension))
        self._has_shift = any(digit.shifted for digit in active.digits)
        new.has_wide_ids = new.needs_wide_ids and not self._has_shift

    def counts(self, setting: Setting) -> dict[int, Formula]:
        def count(box: Box) -> Formula:
            return functools.reduce(operator.mul, map(setting.formula, _lengths(box)), number(1))

        found = dict.fromkeys(self._mixed, number(1))
        if self._mixed:
            alike = Counter(map(count, self._parts))
            found[self._mixed[0]] = sum((one * times for one, times in alike.items()), number(0))
        return found | {dimension: count(part) for dimension, part in self._alone.items()}

    def lines(self) -> list[str]:
        new = self._new
        tests = [
            f"{new.own(dimension)} >= {new.product(_lengths(part))}"
            for dimension, part in self._alone.items()
            if new.level == "get_global_id" and _lengths(part)
        ]
        body = self._chain() if self._mixed else self._declared(self._ids(self._common))
        lines = [*returning(tests), *body, *returning(self._limits())]
        return [f"// Only the {_WHO[new.level]} that have work are started.", *lines] * bool(lines)

    @property
    def _type(self) -> str:
        return "size_t" if self._new.has_wide_ids else "int"

    def _part(self, box: Box, dimensions: list[int]) -> Box:
        own = (digit.coordinate for digit in self._active.digits if digit.dimension in dimensions)
        return {symbol: box[symbol] for symbol in own}

    def _places(self, box: Box, count: str) -> dict[Symbol, _Place]:
        """Of the point with that number. The first coordinate runs fastest."""
        new, found = self._new, {symbol: _Place(span) for symbol, span in box.items()}
        varying = [symbol for symbol, span in box.items() if span.length != ONE]
        count = f"(int){count}" if varying[1:] and "(" in count else count
        for index, symbol in enumerate(varying):
            before = new.product(box[one].length for one in varying[:index])
            text = f"{count} / {bracketed(before)}" if index else count
            if symbol != varying[-1]:
                text += f" % {bracketed(new.text(box[symbol].length))}"
            found[symbol] = _Place(box[symbol], text)
        return found

    def _digit(self, digit: Digit, places: dict[Symbol, _Place]) -> str:
        new, (span, beyond) = self._new, places[digit.coordinate]
        if not digit.shifted:
            return " + ".join([new.text(span.low)] * (span.low != ZERO) + [beyond] * bool(beyond))
        terms = {s: self._term(s, places) for s in [digit.coordinate, *digit.shift.symbols]}
        value = (Polynomial.of(digit.coordinate) + digit.shift).substituted(terms)
        if not (digit.is_cyclic and digit.radix):
            return new.text(value, True)
        whole, by = (bracketed(new.text(part, True)) for part in (value, digit.radix))
        if (period := digit.radix.constant) and period.bit_count() == 1:
            return f"({whole} & {period - 1})"
        new.host.needs.add(Polynomial.of(INT_MAX // 2) - digit.radix)
        return f"({whole} % {by} + {by}) % {by}"

    def _term(self, symbol: Symbol, places: dict[Symbol, _Place]) -> Polynomial:
        """Of a shift, which rests on unshifted digits alone."""
        new = self._new
        if isinstance(symbol, WorkItem) and symbol.function == new.level:
            d, place = symbol.dimension, places.get(symbol)
            is_own = place is None or (place.span.low, place.beyond) == (ZERO, new.own(d))
            return new.word(new.own(d) if is_own else new.old(d), size_of(new.level, d))
        if symbol not in places:
            return Polynomial.of(symbol)
        span, beyond = places[symbol]
        return span.low + (new.word(beyond, span.length) if beyond else ZERO)

    def _ids(self, places: dict[Symbol, _Place]) -> dict[int, str]:
        """Those that are not the new ones, in an order in which they can be computed."""
        new, terms = self._new, defaultdict[int, list[str]](list)
        for digit in reversed(self._active.digits):
            text = self._digit(digit, places)
            if text and digit.weight != ONE:
                weight = bracketed(new.text(digit.weight))
                text = weight if text == "1" else f"{bracketed(text)} * {weight}"
            elif terms[digit.dimension] and " - " in text and not digit.is_cyclic:
                text = f"({text})"  # so that no partial sum passes the id
            terms[digit.dimension] += [text] * bool(text)
        late = {digit.dimension for digit in self._active.digits if digit.shifted}
        found = {
            d: " + ".join(terms[d]) or "0" for d in sorted(new.dimensions, key=late.__contains__)
        }
        return {d: text for d, text in found.items() if text != new.own(d)}

    def _declared(self, ids: dict[int, str]) -> list[str]:
        return [f"const {self._type} {self._new.old(d)} = {text};" for d, text in ids.items()]

    def _chain(self) -> list[str]:
        new, step = self._new, ""
        place = new.editor.fresh("place")
        ways = [self._ids(self._common | self._places(part, place)) for part in self._parts]
        same = {d: v for d, v in ways[0].items() if d not in self._mixed and not self._has_shift}
        names = ", ".join(new.old(d) for d in sorted(ways[0]) if d not in same)
        lines = [*self._declared(same), f"int {place} = {new.own(self._mixed[0])};"]
        lines.append(f"{self._type} {names};")
        for way, part in zip(ways, self._parts, strict=True):
            count = new.product(_lengths(part))
            lines.append(f"{'} else ' * bool(step)}if ({step or place} < {count}) {{")
            lines += [f"\t{new.old(d)} = {text};" for d, text in way.items() if d not in same]
            step = f"({place} -= {count})"
        if new.level == "get_global_id":
            return [*lines, "} else {", "\treturn;", "}"]
        last = max(index for index, line in enumerate(lines) if line.startswith("} else"))
        before = f"\t{place} -= {new.product(_lengths(self._parts[-2]))};"
        return [*lines[:last], "} else {", before, *lines[last + 1 :], "}"]

    def _limits(self) -> list[str]:
        new, tests = self._new, []
        for (symbol, side), end in self._active.limits.items():
            digit = next((one for one in self._active.digits if one.symbol == symbol), None)
            if isinstance(symbol, WorkItem):
                word = new.old(symbol.dimension)
            elif self._mixed or digit is None:
                raise CannotRewriteError("the ids that have work lie in too many pieces")
            else:
                word = self._digit(digit, self._common)
            limit = f"< {new.text(end, True)}" if side < 0 else f">= {new.text(end + ONE)}"
            tests.append(f"{word} {limit}")
        return tests


def _lengths(box: Box) -> list[Polynomial]:
    return [span.length for span in box.values() if span.length != ONE]
