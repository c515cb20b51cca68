"""What one launch settles about a kernel's integers: values, ranges, the outcome of tests."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

from clwhy.analysis import intervals
from clwhy.analysis.effects import CountedLoop
from clwhy.analysis.indexes import Indexes
from clwhy.analysis.intervals import ANY, NEGATED, Interval
from clwhy.analysis.paths import outcome
from clwhy.analysis.polynomial import Opaque, Polynomial, Symbol, apply
from clwhy.analysis.ranges import work_item_ranges
from clwhy.frontend.tree import Node, Variable
from clwhy.records.launch import Launch, in_three

Ranges = Mapping[Symbol, Interval]
_NARROW = {"int": Interval(-(2**23), 2**23 - 1), "uint": Interval(0, 2**24 - 1)}


class Facts:
    def __init__(self, indexes: Indexes, launch: Launch, numbers: Mapping[Variable, int]):
        self.indexes = indexes
        self.survey = indexes.survey
        self.unit = self.survey.unit
        self.kernel = self.unit.functions[self.survey.kernel]
        assert self.kernel.body
        self.body = self.kernel.body
        self.nodes, self.escaped = self.survey.nodes, self.survey.escaped
        self.launch = launch
        self.sizes = in_three(launch.global_size)
        self.numbers = {v: number for v, number in numbers.items() if v not in indexes.changed}
        self.known: dict[Symbol, int] = dict(self.numbers.items())
        self._ids: dict[Symbol, Interval] = {}
        for symbol, span in work_item_ranges(launch).items():
            if symbol.function.endswith("_id"):
                self._ids[symbol] = span
            else:
                self.known[symbol] = int(span.low)

    @cached_property
    def uses(self) -> Mapping[Variable | None, list[Node]]:
        """The names that refer to each variable."""
        found: defaultdict[Variable | None, list[Node]] = defaultdict(list)
        for node in self.nodes:
            if node.kind == "name" and node.variable:
                found[node.variable].append(node)
        return found

    @cached_property
    def has_goto(self) -> bool:
        return any(node.kind == "goto" for node in self.nodes)

    def value(self, node: Node) -> Polynomial:
        """With the launch's sizes and the arguments filled in."""
        return self.indexes.of(node).substituted(self.known)

    def interval(self, value: Polynomial, ranges: Ranges | None = None) -> Interval:
        """Over all work-items. `ranges` overrides what is known of some symbols."""
        total = Interval.of(0)
        for monomial, factor in value.substituted(self.known).terms:
            product = Interval.of(factor)
            for symbol, power in monomial:
                for _ in range(power):
                    product *= self._range(symbol, ranges or {})
            total += product
        return total

    def _range(self, symbol: Symbol, ranges: Ranges) -> Interval:
        if symbol in ranges:
            return ranges[symbol]
        if not isinstance(symbol, Opaque):
            return self._ids.get(symbol, ANY)
        operands = [self.interval(operand, ranges) for operand in symbol.operands]
        if all(operand.low == operand.high for operand in operands):
            numbers = tuple(Polynomial.of(int(operand.low)) for operand in operands)
            if (exact := apply(symbol._replace(operands=numbers)).constant) is not None:
                return Interval.of(exact)
        match symbol.name.split(), operands:
            case ["call", name, *_], _ if name not in self.unit.functions:
                return intervals.call(name, operands)
            case ["wrap", scalar, *_], [whole]:
                return intervals.fitted(whole, scalar)
            case ["mul24", scalar], [left, right] if _NARROW[scalar].holds(left | right):
                return intervals.fitted(left * right, scalar)
            case ["conditional", *_], [_, first, second]:
                return first | second
            case [operator], [left, right]:
                return intervals.combine(operator, left, right)
        return ANY

    def decide(self, test: Node, ranges: Ranges | None = None) -> bool | None:
        """Its outcome, if that is the same for all work-items within the ranges."""
        return outcome(test, lambda part: self._decide_part(part, ranges))

    def _decide_part(self, test: Node, ranges: Ranges | None) -> bool | None:
        if test.variable and (defined := self.indexes.definition(test.variable)):
            return self.decide(defined, ranges)
        if test.kind != "binary" or test.op not in NEGATED:
            return _compare("!=", self.interval(self.indexes.of(test), ranges))
        left, right = map(self.indexes.of, test.children)
        unsigned = test.children[0].type.scalar.startswith("u")
        if unsigned and min(self.interval(side, ranges).low for side in (left, right)) < 0:
            return None
        return _compare(test.op, self.interval(left - right, ranges))

    def step(self, loop: CountedLoop) -> Polynomial:
        """What each iteration adds to the counter."""
        amount = self.indexes.of(loop.step) if loop.step else Polynomial.of(1)
        return amount * Polynomial.of(loop.sign)

    def most_trips(self, loop: CountedLoop, ranges: Ranges | None = None) -> float:
        """Infinite if unknown."""
        direction = Polynomial.of(loop.sign)
        step = self.interval(self.step(loop) * direction, ranges).low
        if step < 1 or loop.comparison[0] != ("<" if loop.sign > 0 else ">"):
            return math.inf
        first, bound = self.indexes.of(loop.first), self.indexes.of(loop.bound)
        limits = least_of(bound) if loop.sign > 0 else [bound]
        span = min(self.interval((limit - first) * direction, ranges).high for limit in limits)
        span += loop.comparison.endswith("=")
        return max(math.ceil(span / step), 0) if math.isfinite(span) else math.inf


def least_of(value: Polynomial) -> Iterator[Polynomial]:
    """The operands of `min(a, b)` or of `a < b ? a : b`. Anything else is its own least."""
    symbol = value.symbol
    if isinstance(symbol, Opaque) and symbol.name.startswith("call min "):
        yield from symbol.operands
    elif isinstance(symbol, Opaque) and _picks_least(symbol):
        yield from symbol.operands[1:]
    else:
        yield value


def _picks_least(choice: Opaque) -> bool:
    test = choice.operands[0].symbol if choice.name.startswith("conditional") else None
    if not isinstance(test, Opaque):
        return False
    arms = choice.operands[1:]
    expected = {"<": arms, "<=": arms, ">": arms[::-1], ">=": arms[::-1]}
    return test.operands == expected.get(test.name)


def _compare(operator: str, difference: Interval) -> bool | None:
    """`difference operator 0`."""
    if operator == "!=":
        equal = _compare("==", difference)
        return None if equal is None else not equal
    holding = difference & intervals.satisfying(operator, Interval.of(0))
    return False if holding.is_empty else True if holding == difference else None
