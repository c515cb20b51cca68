"""The one object to ask about a kernel's integers: values, ranges, tests and trip counts."""

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property

from clwhy.analysis.accesses import Access
from clwhy.analysis.paths import outcome
from clwhy.analysis.survey import Survey
from clwhy.analysis.values import intervals
from clwhy.analysis.values.exact_interpreter import ExactInterpreter
from clwhy.analysis.values.expressions import Expressions
from clwhy.analysis.values.interpreter import Interpreter
from clwhy.analysis.values.intervals import ANY, LIMITS, NEGATED, Interval
from clwhy.analysis.values.loops import CountedLoop, counted_loops, trip_count
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol, WorkItem, apply
from clwhy.analysis.values.traced import TracedValues
from clwhy.analysis.values.unrolling import Unrolling
from clwhy.frontend.tree import Node, Variable
from clwhy.records.launch import Launch, in_three

Ranges = Mapping[Symbol, Interval]
ANY_LAUNCH = Launch((1 << 34,) * 3)  # so large that it bounds nothing
_NARROW = {"int": Interval(-(2**23), 2**23 - 1), "uint": Interval(0, 2**24 - 1)}


class Facts(Expressions):
    """What `Expressions` says holds for every launch. The rest is about this one."""

    def __init__(
        self,
        survey: Survey,
        launch: Launch = ANY_LAUNCH,
        numbers: Mapping[Variable, int] | None = None,
    ):
        super().__init__(survey)
        self.kernel = self.unit.functions[survey.kernel]
        assert self.kernel.body
        self.body, self.nodes, self.escaped = self.kernel.body, survey.nodes, survey.escaped
        self.launch, self.sizes = launch, in_three(launch.global_size)
        self._arguments = numbers or {}
        self.numbers = {v: n for v, n in self._arguments.items() if v not in self.changed}
        self.known: dict[Symbol, int] = dict(self.numbers.items())
        self.buffer_bytes: dict[Variable, int] = {}  # where a proof may rest on them
        self._ids: dict[Symbol, Interval] = {}
        for symbol, span in _work_item_ranges(launch).items():
            if symbol.function.endswith("_id"):
                self._ids[symbol] = span
            else:
                self.known[symbol] = int(span.low)

    @cached_property
    def traced(self) -> TracedValues:
        return TracedValues(self, self.known)

    @cached_property
    def unrolling(self) -> Unrolling:
        return Unrolling(self, self.numbers)

    @cached_property
    def has_goto(self) -> bool:
        return any(node.kind == "goto" for node in self.nodes)

    def value(self, node: Node) -> Polynomial:
        """With the launch's sizes and the arguments filled in."""
        return self.polynomial(node).substituted(self.known)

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
        if test.variable and (defined := self.definitions.of(test.variable)):
            return self.decide(defined, ranges)
        if test.kind != "binary" or test.op not in NEGATED:
            return _compare("!=", self.interval(self.polynomial(test), ranges))
        left, right = map(self.polynomial, test.children)
        unsigned = test.children[0].type.scalar.startswith("u")
        if unsigned and min(self.interval(side, ranges).low for side in (left, right)) < 0:
            return None
        return _compare(test.op, self.interval(left - right, ranges))

    def step(self, loop: CountedLoop) -> Polynomial:
        """What each iteration adds to the counter."""
        return loop.increment(self.polynomial)

    def most_trips(self, loop: CountedLoop, ranges: Ranges | None = None) -> float:
        """Over all work-items. Infinite if unknown."""
        step = self.interval(loop.step_size(self.polynomial), ranges).low
        if step < 1 or not loop.nears_bound:
            return math.inf
        bound = self.polynomial(loop.bound)
        limits = least_of(bound) if loop.sign > 0 else [bound]
        span = min(
            self.interval(loop.distance(self.polynomial, end), ranges).high for end in limits
        )
        return trip_count(int(span), int(step)) if math.isfinite(span) else math.inf

    def offsets_reached(self, access: Access) -> Interval:
        """Of its first byte, whatever the tests around it say."""
        offset, around = self.exact.offset(access), [access.node, *access.node.ancestors()]
        ranges: dict[Symbol, Interval] = {}
        for loop in counted_loops(reversed(around)):
            if loop.body in around:
                ranges[loop.counter] = self._counter_range(loop, ranges)
        return self.interval(offset, ranges) if offset else ANY

    def _counter_range(self, loop: CountedLoop, ranges: Ranges) -> Interval:
        """In the loop's body. Anything, if its header may wrap."""
        for part in filter(None, [loop.first, loop.bound, loop.step]):
            exact = self.interval(self.exact.polynomial(part), ranges)
            if exact != self.interval(self.polynomial(part), ranges):
                return ANY
        step = self.interval(self.step(loop), ranges)
        turns = Interval(0, max(self.most_trips(loop, ranges) - 1, 0))
        values = self.interval(self.polynomial(loop.first), ranges) + step * turns
        types = (loop.counter.type.scalar, loop.bound.type.scalar)
        fits = all(LIMITS.get(scalar, ANY).holds(values | values + step) for scalar in types)
        return values if fits else ANY

    def ranges(self) -> dict[Node, Interval]:
        """What each expression that the launch reaches can come to. Empty if that is unknown."""
        run = self._run()
        return run.ranges if run else {}

    def exact_ranges(self, kept: Iterable[Symbol] = ()) -> dict[Node, Interval]:
        """As `ranges`, but fit for proofs: in all launches where the kept symbols are as here."""
        known = {symbol: self.known[symbol] for symbol in kept}
        run = ExactInterpreter(self.survey, known)
        is_done = run.run_kernel({v: n for v, n in self.numbers.items() if v in known})
        return run.ranges if is_done else {}

    def spans_reached(
        self, share: Launch | None = None, only_stores: bool = False
    ) -> dict[Variable, Interval] | None:
        """Of each buffer or array, from the first byte to behind the last. None: it is unknown."""
        if self.survey.unseen or not (run := self._run(share)):
            return None
        spans: dict[Variable, Interval] = {}
        for access, address in run.addresses.items():
            span = address + Interval(access.shift, access.shift + access.size)
            for owner in access.objects if access.stores or not only_stores else ():
                spans[owner] = spans.get(owner, span) | span
        return spans

    def bytes_reached(self) -> dict[Variable, int]:
        """For each pointer parameter that can be bounded, the size that it needs."""
        if (spans := self.spans_reached()) is None:
            return {}
        pointers = (p for p in self.parameters if p.type.kind == "pointer")
        ends = {p: max(spans[p].high, 0) if p in spans else 0 for p in pointers}
        return {pointer: int(end) for pointer, end in ends.items() if math.isfinite(end)}

    def _run(self, share: Launch | None = None) -> Interpreter | None:
        work_items = _work_item_ranges(self.launch, share)
        run = Interpreter(self.survey, work_items, len(self.launch.global_size))
        return run if run.run_kernel(self._arguments) else None


def least_of(value: Polynomial) -> Iterator[Polynomial]:
    """The operands of `min(a, b)` or of `a < b ? a : b`. Anything else is its own least."""
    symbol = value.symbol
    if isinstance(symbol, Opaque) and symbol.name.startswith("call min "):
        yield from symbol.operands
    elif isinstance(symbol, Opaque) and _picks_least(symbol):
        yield from symbol.operands[1:]
    else:
        yield value


def _work_item_ranges(launch: Launch, share: Launch | None = None) -> dict[WorkItem, Interval]:
    """What get_global_id and its kin can return: in a launch, or in a share of its groups."""
    found: dict[WorkItem, Interval] = {}
    share = share or launch
    for d in range(3):
        items, origin = in_three(launch.global_size)[d], launch.origin[d]
        first = (share if share.offset else launch).origin[d]
        last = first + in_three(share.global_size)[d] - 1
        ranges = {
            "get_global_id": Interval(first, last),
            "get_global_size": Interval.of(items),
            "get_global_offset": Interval.of(origin),
        }
        if share.local_size:
            side = in_three(share.local_size)[d]
            ranges |= {
                "get_local_id": Interval(0, side - 1),
                "get_local_size": Interval.of(side),
                "get_group_id": Interval((first - origin) // side, (last - origin) // side),
                "get_num_groups": Interval.of(-(-items // side)),
            }
        found |= {WorkItem(name, d): span for name, span in ranges.items()}
    if launch.global_size == ANY_LAUNCH.global_size:
        return {s: span for s, span in found.items() if s.function.endswith(("_id", "local_size"))}
    return found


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
