"""The ranges of a kernel's integers and addresses, by abstract interpretation on intervals.

It takes it that no index wraps: it sizes buffers and shares, and the instrumented run still checks
every access. Proofs use `ExactInterpreter`.
"""

from collections.abc import Mapping

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.pointers import address_operand, inner_lvalue
from clwhy.analysis.survey import Survey
from clwhy.analysis.values import intervals
from clwhy.analysis.values.addresses import address_of
from clwhy.analysis.values.intervals import ANY, LIMITS, MIRRORED, NEGATED, Interval
from clwhy.analysis.values.polynomial import WorkItem
from clwhy.frontend.tree import LOOPS, CType, Function, Node, Variable

# Integers by value, pointers by their offset in bytes. What is absent may be anything.
State = dict[Variable, Interval]

_ZERO = Interval(0, 0)
_MAX_STEPS = 300_000


class _GaveUpError(Exception):
    pass


def _join(*paths: State | None) -> State | None:
    """None is a path that nobody takes."""
    live = [path for path in paths if path is not None]
    if not live:
        return None
    joined = dict(live[0])
    for path in live[1:]:
        joined = {name: value | path[name] for name, value in joined.items() if name in path}
    return joined


class Interpreter:
    def __init__(self, survey: Survey, work_items: Mapping[WorkItem, Interval], dimensions: int):
        self.addresses: dict[Access, Interval] = {}
        self.ranges: dict[Node, Interval] = {}
        self._unit, self._accesses, self._escaped = survey.unit, survey.access_at, survey.escaped
        self._kernel = survey.unit.functions[survey.kernel]
        self._dimensions, self._ids = dimensions, work_items
        self._steps = 0
        self._exits: dict[str, list[State]] = {"break": [], "continue": []}
        self._results: list[Interval] = []

    def run_kernel(self, numbers: Mapping[Variable, int]) -> bool:
        """False if the analysis gives up."""
        pointers = (p for p in self._kernel.parameters if p.type.kind == "pointer")
        values = {variable: Interval.of(value) for variable, value in numbers.items()}
        try:
            self._enter(self._kernel, values | dict.fromkeys(pointers, _ZERO))
        except (_GaveUpError, RecursionError, OverflowError):
            return False
        return True

    def _enter(self, function: Function, values: State) -> Interval:
        assert function.body
        outer, self._results = self._results, []
        self._run(function.body, values)
        results, self._results = self._results, outer
        return Interval.of(*(end for r in results or [ANY] for end in (r.low, r.high)))

    def _run(self, node: Node, values: State | None) -> State | None:
        if node.kind in ("goto", "label"):
            raise _GaveUpError
        if node.kind == "block":
            for child in node.children:
                values = self._run(child, values)
            return values
        if values is None:
            return None
        if node.kind == "if":
            test, then, *otherwise = node.children
            self._value(test, values)
            taken, rest = self._assume(test, values, True), self._assume(test, values, False)
            return _join(
                self._run(then, taken), self._run(otherwise[0], rest) if otherwise else rest
            )
        if node.kind in LOOPS or node.kind == "switch":
            outer = dict(self._exits)
            self._exits["break"] = []
            run = self._switch if node.kind == "switch" else self._loop
            after = run(node, values)
            after, self._exits = _join(after, *self._exits["break"]), outer
            return after
        if node.kind in self._exits:
            self._exits[node.kind].append(values)
        elif node.kind == "return":
            self._results += [self._value(child, values) for child in node.children]
        else:
            self._value(node, values)
            return values
        return None

    def _switch(self, node: Node, entry: State) -> State | None:
        test, body = node.children
        self._value(test, entry)
        values = None
        for statement in body.children if body.kind == "block" else [body]:
            while statement.kind == "case":
                values, statement = _join(values, entry), statement.children[0]
            values = self._run(statement, values)
        return _join(values, entry)

    def _loop(self, node: Node, entry: State) -> State | None:
        if node.kind == "for":
            self._value(node.children[0], entry)
        head, known = entry, (dict(self.addresses), dict(self.ranges))
        while True:
            again, _ = self._iterate(node, dict(head))
            merged = _join(head, again) or {}
            widened = {name: head[name].widened(value) for name, value in merged.items()}
            if widened == head:
                break
            head = widened
        # One more pass, from what a widened iteration can leave, takes back the overshoot.
        self.addresses, self.ranges = known
        return self._iterate(node, _join(entry, again) or {})[1]

    def _iterate(self, node: Node, values: State) -> tuple[State | None, State | None]:
        """What the next iteration starts with, and what the loop's test lets out."""
        self._exits["continue"] = []
        parts = node.children
        if node.kind == "do":
            end = _join(self._run(parts[0], values), *self._exits["continue"])
            return self._test(node.test, end) if end is not None else (None, None)
        inside, out = self._test(node.test, values)
        end = _join(self._run(parts[-1], inside), *self._exits["continue"])
        return (self._run(parts[2], end) if node.kind == "for" else end), out

    def _test(self, test: Node, values: State) -> tuple[State | None, State | None]:
        self._value(test, values)
        return self._assume(test, values, True), self._assume(test, values, False)

    def _assume(self, test: Node, values: State | None, holds: bool) -> State | None:
        """A copy of the values, narrowed by the test's outcome."""
        test = test.bare
        if values is None or any(part.changes_operand for part in test.walk()):
            return _join(values)
        if (test.kind, test.op) == ("unary", "!"):
            return self._assume(test.children[0], values, not holds)
        if test.kind == "binary" and test.op in ("&&", "||"):
            left, right = test.children
            first = self._assume(left, values, holds)
            if (test.op == "&&") == holds:
                return self._assume(right, first, holds)
            return _join(first, self._assume(right, values, holds))
        narrowed = dict(values)
        if test.kind == "binary" and test.op in NEGATED and test.children[0].type.kind == "int":
            operator = test.op if holds else NEGATED[test.op]
            left, right = test.children
            for side, other, op in ((left, right, operator), (right, left, MIRRORED[operator])):
                self._narrow(side, intervals.satisfying(op, self._value(other, narrowed)), narrowed)
        return None if any(value.is_empty for value in narrowed.values()) else narrowed

    def _narrow(self, node: Node, allowed: Interval, values: State) -> None:
        node = node.bare
        if node.kind == "name" and node.variable and node.variable not in self._escaped:
            values[node.variable] = values.get(node.variable, ANY) & allowed
        elif node.kind == "binary" and node.op in ("+", "-"):
            left, right = node.children
            undo = "-" if node.op == "+" else "+"
            self._narrow(left, intervals.combine(undo, allowed, self._value(right, values)), values)

    def _value(self, node: Node, values: State) -> Interval:
        """Also applies the expression's assignments to `values`, and notes its accesses."""
        found = self._evaluate(node, values)
        self.ranges[node] = self.ranges.get(node, found) | found
        return found

    def _evaluate(self, node: Node, values: State) -> Interval:
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise _GaveUpError
        if isinstance(node.value, int):
            return Interval(node.value, node.value)
        if node.type.kind == "array":
            return self._address(node, values)
        if node.kind == "name":
            return values.get(node.variable, ANY) if node.variable else ANY
        if inner_lvalue(node) or address_operand(node):
            self._note(node, self._address(node, values))
            return self._fit(ANY, node.type)
        if node.kind == "conditional" or (node.kind == "binary" and node.op in ("&&", "||")):
            return self._choice(node, values)
        if node.takes_address:
            return self._address(node.children[0], values)
        operands = [self._value(child, values) for child in node.children]
        if node.kind == "variable" or node.changes_operand:
            return self._assign(node, operands, values)
        return self._fit(self._apply(node, operands), node.type)

    def _apply(self, node: Node, operands: list[Interval]) -> Interval:
        if node.kind == "call":
            return self._call(node, operands)
        if node.kind == "binary" and len(operands) == 2:
            return operands[1] if node.op == "," else self._binary(node, node.op, *operands)
        if node.kind in ("cast", "convert") and operands:
            return operands[0] if node.type.is_address == node.children[0].type.is_address else ANY
        if node.kind == "unary" and node.op in ("+", "-"):
            return operands[0] if node.op == "+" else -operands[0]
        return ANY

    def _binary(self, node: Node, operator: str, left: Interval, right: Interval) -> Interval:
        first, second = node.children[0].type, node.children[-1].type
        if first.is_address and not (second.is_address and node.kind == "binary"):
            right *= Interval.of(first.stride)
        elif second.is_address:
            left = ANY if first.is_address else left * Interval.of(second.stride)
        return intervals.combine(operator, left, right)

    def _assign(self, node: Node, operands: list[Interval], values: State) -> Interval:
        target = node.variable if node.kind == "variable" else node.children[0].variable
        if node.kind == "variable" or node.op == "=":
            result = operands[-1] if operands else ANY
        elif node.kind == "assign":
            result = self._binary(node, node.op[:-1], *operands)
        else:
            result = self._binary(node, node.op[-1], operands[0], Interval(1, 1))
        if target and target not in self._escaped:
            values[target] = result = self._fit(result, target.type)
        return operands[0] if node.op in ("x++", "x--") else result

    def _choice(self, node: Node, values: State) -> Interval:
        test, *arms = node.children
        self._value(test, values)
        outcomes = (True, False) if node.kind == "conditional" else (node.op == "&&",)
        paths = [self._assume(test, values, outcome) for outcome in outcomes]
        results = [self._value(a, p) for a, p in zip(arms, paths, strict=False) if p is not None]
        values.update(_join(values, *paths) or {})
        if node.kind != "conditional":
            return intervals.TRUTH
        return results[0] | results[-1] if results else ANY

    def _call(self, node: Node, operands: list[Interval]) -> Interval:
        if function := self._unit.functions.get(node.op):
            passed = zip(function.parameters, operands, strict=False)
            return self._enter(function, {p: v for p, v in passed if p not in self._escaped})
        if access := self._accesses.get(node):
            stride = Interval.of(access.step * access.operand.type.stride)
            skipped = operands[-2] * stride if access.step else _ZERO
            self._note(node, operands[node.children.index(access.operand)] + skipped)
        if does(node, "work-item") and len(operands) == 1:
            return self._work_item(node.op, node.children[0].value)
        return intervals.call(node.op, operands)

    def _address(self, lvalue: Node, values: State) -> Interval:
        base, is_pointer, indexes, offset = address_of(lvalue)
        start = self._value(base, values) if is_pointer else _ZERO
        steps = (self._value(index, values) * Interval.of(stride) for index, stride in indexes)
        return sum(steps, start + Interval.of(offset))

    def _note(self, node: Node, address: Interval) -> None:
        if access := self._accesses.get(node):
            self.addresses[access] = self.addresses.get(access, address) | address

    def _fit(self, value: Interval, ctype: CType) -> Interval:
        """Small types wrap. Wide ones are taken not to: an index that does is out of bounds."""
        if ctype.is_address:
            return value
        if ctype.kind != "int" or ctype.width > 1:
            return ANY
        if ctype.size <= 2 and ctype.scalar in LIMITS:
            return intervals.fitted(value, ctype.scalar)
        is_natural = ctype.scalar.startswith("u") and value.high >= 0
        return value & Interval(low=0) if is_natural else value

    def _work_item(self, name: str, dimension: float | None) -> Interval:
        if not isinstance(dimension, int) or dimension < 0:
            return ANY
        if dimension >= self._dimensions:
            return _ZERO if name.endswith(("_id", "_offset")) else Interval(1, 1)
        return self._ids.get(WorkItem(name, dimension), Interval(low=0))
