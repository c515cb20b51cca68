"""The ranges of a kernel's integers and addresses, by abstract interpretation on intervals.

`exact_ranges` allows for wrapping, and so serves proofs. The others take it that no index wraps:
they size buffers and shares, and the instrumented run still checks every access.
"""

import math
from collections.abc import Mapping

from clwhy.analysis import intervals
from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.intervals import ANY, LIMITS, NEGATED, Interval
from clwhy.analysis.pointers import address_operand, inner_lvalue
from clwhy.analysis.polynomial import Symbol, WorkItem
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import LOOPS, CType, Function, Node, Variable
from clwhy.records.launch import Launch, in_three

# Integers by value, pointers by their offset in bytes. What is absent may be anything.
Values = dict[Variable, Interval]

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_ZERO = Interval(0, 0)
_ID_SHAPES = [f"+(*(get_group_id({d}), get_local_size({d})), get_local_id({d}))" for d in range(3)]
_MAX_STEPS = 300_000


class _GaveUpError(Exception):
    pass


def work_item_ranges(launch: Launch, share: Launch | None = None) -> dict[WorkItem, Interval]:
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
    return found


def spans_reached(
    survey: Survey,
    launch: Launch,
    numbers: Mapping[Variable, int],
    share: Launch | None = None,
    only_stores: bool = False,
) -> dict[Variable, Interval] | None:
    """Of each buffer or array, from the first byte to behind the last. None: it is unknown."""
    interpreter = _Interpreter(survey, launch, share)
    if survey.unseen or not interpreter.run_kernel(numbers):
        return None
    spans: dict[Variable, Interval] = {}
    for access, address in interpreter.addresses.items():
        span = address + Interval(access.shift, access.shift + access.size)
        for owner in access.objects if access.stores or not only_stores else ():
            spans[owner] = spans.get(owner, span) | span
    return spans


def bytes_reached(
    survey: Survey, launch: Launch, numbers: Mapping[Variable, int]
) -> dict[Variable, int]:
    """For each pointer parameter that can be bounded, the size that it needs."""
    if (spans := spans_reached(survey, launch, numbers)) is None:
        return {}
    parameters = survey.unit.functions[survey.kernel].parameters
    ends = {p: max(spans.get(p, _ZERO).high, 0) for p in parameters if p.type.kind == "pointer"}
    return {pointer: int(end) for pointer, end in ends.items() if math.isfinite(end)}


def value_ranges(
    survey: Survey, launch: Launch, numbers: Mapping[Variable, int]
) -> dict[Node, Interval]:
    """What each expression that the launch reaches can come to. Empty if the analysis gives up."""
    interpreter = _Interpreter(survey, launch)
    return interpreter.ranges if interpreter.run_kernel(numbers) else {}


def exact_ranges(survey: Survey, known: Mapping[Symbol, int]) -> dict[Node, Interval]:
    """As `value_ranges`, in C's own arithmetic, for all launches that have the known numbers."""
    interpreter = _ExactInterpreter(survey, known)
    numbers = {symbol: number for symbol, number in known.items() if isinstance(symbol, Variable)}
    return interpreter.ranges if interpreter.run_kernel(numbers) else {}


def _join(*paths: Values | None) -> Values | None:
    """None is a path that nobody takes."""
    live = [path for path in paths if path is not None]
    if not live:
        return None
    joined = dict(live[0])
    for path in live[1:]:
        joined = {name: value | path[name] for name, value in joined.items() if name in path}
    return joined


class _Interpreter:
    def __init__(self, survey: Survey, launch: Launch, share: Launch | None = None):
        self.addresses: dict[Access, Interval] = {}
        self.ranges: dict[Node, Interval] = {}
        self._unit, self._accesses, self._escaped = survey.unit, survey.access_at, survey.escaped
        self._kernel = survey.unit.functions[survey.kernel]
        self._dimensions, self._ids = len(launch.global_size), work_item_ranges(launch, share)
        self._steps = 0
        self._exits: dict[str, list[Values]] = {"break": [], "continue": []}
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

    def _enter(self, function: Function, values: Values) -> Interval:
        assert function.body
        outer, self._results = self._results, []
        self._run(function.body, values)
        results, self._results = self._results, outer
        return Interval.of(*(end for r in results or [ANY] for end in (r.low, r.high)))

    def _run(self, node: Node, values: Values | None) -> Values | None:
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

    def _switch(self, node: Node, entry: Values) -> Values | None:
        test, body = node.children
        self._value(test, entry)
        values = None
        for statement in body.children if body.kind == "block" else [body]:
            while statement.kind == "case":
                values, statement = _join(values, entry), statement.children[0]
            values = self._run(statement, values)
        return _join(values, entry)

    def _loop(self, node: Node, entry: Values) -> Values | None:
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

    def _iterate(self, node: Node, values: Values) -> tuple[Values | None, Values | None]:
        """What the next iteration starts with, and what the loop's test lets out."""
        self._exits["continue"] = []
        parts = node.children
        if node.kind == "do":
            end = _join(self._run(parts[0], values), *self._exits["continue"])
            return self._test(parts[1], end) if end is not None else (None, None)
        inside, out = self._test(parts[node.kind == "for"], values)
        end = _join(self._run(parts[-1], inside), *self._exits["continue"])
        return (self._run(parts[2], end) if node.kind == "for" else end), out

    def _test(self, test: Node, values: Values) -> tuple[Values | None, Values | None]:
        self._value(test, values)
        return self._assume(test, values, True), self._assume(test, values, False)

    def _assume(self, test: Node, values: Values | None, holds: bool) -> Values | None:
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
            for side, other, op in ((left, right, operator), (right, left, _MIRRORED[operator])):
                self._narrow(side, intervals.satisfying(op, self._value(other, narrowed)), narrowed)
        return None if any(value.is_empty for value in narrowed.values()) else narrowed

    def _narrow(self, node: Node, allowed: Interval, values: Values) -> None:
        node = node.bare
        if node.kind == "name" and node.variable and node.variable not in self._escaped:
            values[node.variable] = values.get(node.variable, ANY) & allowed
        elif node.kind == "binary" and node.op in ("+", "-"):
            left, right = node.children
            undo = "-" if node.op == "+" else "+"
            self._narrow(left, intervals.combine(undo, allowed, self._value(right, values)), values)

    def _value(self, node: Node, values: Values) -> Interval:
        """Also applies the expression's assignments to `values`, and notes its accesses."""
        found = self._evaluate(node, values)
        self.ranges[node] = self.ranges.get(node, found) | found
        return found

    def _evaluate(self, node: Node, values: Values) -> Interval:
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

    def _assign(self, node: Node, operands: list[Interval], values: Values) -> Interval:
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

    def _choice(self, node: Node, values: Values) -> Interval:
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

    def _address(self, lvalue: Node, values: Values) -> Interval:
        inner, pointer = inner_lvalue(lvalue), address_operand(lvalue)
        base = inner or pointer
        if base is None:
            return _ZERO
        address = self._address(inner, values) if inner else self._value(base, values)
        if lvalue.kind == "index":
            index = self._value(next(c for c in lvalue.children if c is not base), values)
            stride = 0 if base.type.is_number else base.type.stride  # a lane has no address
            return address + index * Interval.of(stride)
        struct = base.type.element or base.type
        offsets = [part.offset for part in struct.fields if part.name == lvalue.op]
        return address + Interval.of(*offsets or [0])

    def _note(self, node: Node, address: Interval) -> None:
        if access := self._accesses.get(node):
            self.addresses[access] = self.addresses.get(access, address) | address

    def _fit(self, value: Interval, ctype: CType) -> Interval:
        """Small types wrap. Wide ones are taken not to: an index that does is out of bounds."""
        if ctype.is_address:
            return value
        if ctype.kind != "int" or ctype.width > 1:
            return ANY
        unsigned = ctype.scalar.startswith(("u", "b"))
        if ctype.size > 2:
            return value & Interval(low=0) if unsigned and value.high >= 0 else value
        count = 256**ctype.size
        least = 0 if unsigned else -count // 2
        whole = Interval(least, least + count - 1)
        return value if value & whole == value else whole

    def _work_item(self, name: str, dimension: float | None) -> Interval:
        if not isinstance(dimension, int) or dimension < 0:
            return ANY
        if dimension >= self._dimensions:
            return _ZERO if name.endswith(("_id", "_offset")) else Interval(1, 1)
        return self._ids.get(WorkItem(name, dimension), Interval(low=0))


class _ExactInterpreter(_Interpreter):
    """What leaves its type's range may be anywhere in it."""

    def __init__(self, survey: Survey, known: Mapping[Symbol, int]):
        super().__init__(survey, Launch((1,)))
        self._known = known

    def _fit(self, value: Interval, ctype: CType) -> Interval:
        if ctype.kind == "int" and ctype.width == 1 and ctype.scalar in LIMITS:
            return intervals.fitted(value, ctype.scalar)
        return super()._fit(value, ctype)

    def _evaluate(self, node: Node, values: Values) -> Interval:
        found = super()._evaluate(node, values)
        if node.kind == "name" and node.type.kind == "int" and node.type.width == 1:
            is_shared = node.type.space != "private"  # other work-items may change it
            return (ANY if is_shared else found) & LIMITS.get(node.type.scalar, ANY)
        return self._fit(found, node.type) if node.value is not None else found

    def _apply(self, node: Node, operands: list[Interval]) -> Interval:
        narrow = Interval(0, 2**23 - 1)
        if node.op in ("mul24", "mad24") and not all(map(narrow.holds, operands[:2])):
            return ANY
        found = super()._apply(node, operands)
        return found & Interval(0, 2**31 - 2) if _spells_global_id(node) else found

    def _binary(self, node: Node, operator: str, left: Interval, right: Interval) -> Interval:
        if node.kind == "assign" and operator in ("/", "%") and min(left.low, right.low) < 0:
            return ANY  # the operands may be converted
        if operator in ("<<", ">>") and not Interval(0, 31).holds(right):
            return ANY
        found = super()._binary(node, operator, left, right)
        types = {c.type.scalar for c in node.children}
        is_signed = node.type.kind == "int" and types in ({"int"}, {"long"})
        kept = found & LIMITS[types.pop()] if is_signed and operator in ("+", "-", "*") else found
        return found if kept.is_empty else kept  # signed arithmetic may not overflow

    def _narrow(self, node: Node, allowed: Interval, values: Values) -> None:
        if node.kind == "convert":
            inner = node.children[0]
            if LIMITS.get(node.type.scalar, ANY).holds(self._value(inner, values)):
                self._narrow(inner, allowed, values)
        elif node.kind == "name" or node.type.scalar in ("int", "long"):
            super()._narrow(node, allowed, values)

    def _work_item(self, name: str, dimension: float | None) -> Interval:
        def size(function: str) -> Interval:
            number = self._known.get(WorkItem(function, int(dimension or 0)))
            return (
                Interval(0, 2**31 - 1) if None in (number, dimension) else Interval.of(number or 0)
            )

        if name == "get_global_id":
            first = size("get_global_offset")
            return Interval(first.low, min((first + size("get_global_size")).high, 2**31 - 1) - 1)
        counts = {"get_local_id": "get_local_size", "get_group_id": "get_num_groups"}
        if name in counts:
            return Interval(0, size(counts[name]).high - 1)
        return size(name) | Interval.of(1) if name == "get_local_size" else size(name)


def _spells_global_id(node: Node) -> bool:
    """`group * size + local id`, which is far smaller than the ranges of its parts suggest."""
    is_sum = (node.kind, node.op, node.type.scalar) == ("binary", "+", "ulong")
    return is_sum and _shape(node) in _ID_SHAPES


def _shape(node: Node) -> str:
    parts = sorted(map(_shape, node.children))
    return f"{node.op}({', '.join(parts)})" if parts and node.value is None else str(node.value)
