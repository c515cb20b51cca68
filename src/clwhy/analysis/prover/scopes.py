"""What one work-item knows at one place: its expressions, tests and loops as inequalities."""

from __future__ import annotations

import copy
from collections.abc import Iterable

from clwhy.analysis import paths
from clwhy.analysis.builtins import builtin
from clwhy.analysis.effects import has_effects, reads_memory
from clwhy.analysis.prover.equations import Link
from clwhy.analysis.prover.inequalities import FREE, ONE, Needs, together
from clwhy.analysis.prover.integers import OF_WORK_ITEM, Value, limits_of
from clwhy.analysis.prover.symbolic import LARGEST_END, MOST_ADDED, SIZES, Model, order_of
from clwhy.analysis.values.facts import least_of
from clwhy.analysis.values.intervals import ANY, BITS, LIMITS, NEGATED, Interval
from clwhy.analysis.values.loops import Induction, induction
from clwhy.analysis.values.polynomial import Polynomial, Symbol, WorkItem
from clwhy.frontend.tree import Node, Variable

_IDS = ("get_group_id", "get_local_id", "get_global_id")
_ZERO = Interval(0, 0)


class Scope:
    """One work-item at one moment. It shares with its parent all but the `own` variables."""

    def __init__(self, model: Model, parent: Scope | None = None, own: Iterable[Symbol] = ()):
        self.model = model
        self.overrides: dict[Symbol, Polynomial] = {}
        self.turns: dict[Node, Polynomial] = {}  # of each loop, counted from 0
        self._facts = model.facts
        self._exact = model.facts.exact
        self._parent, self._own = parent, set(own)
        self._ids: dict[object, Polynomial] = parent._ids if parent else {}
        self._variables: dict[Variable, Value] = {}
        self._counters: dict[tuple[Node, Variable], Value] = {**parent._counters} if parent else {}
        self._starts: dict[Node, tuple[Value, Value]] = {**parent._starts} if parent else {}
        self._passed: set[paths.Guard] = {*parent._passed} if parent else set()
        self.held: dict[Variable, Polynomial] = parent.held if parent else {}
        self.held_in: Node | None = parent.held_in if parent else None  # where `held` hold still

    def of(self, node: Node, at: Node | None = None) -> Value:
        return self.value(self._exact.polynomial(node), at or node)

    def value(self, value: Polynomial, at: Node | None = None) -> Value:
        """Of a polynomial in the kernel's symbols, computed at that place."""
        around = set(paths.enclosing(self._facts.survey, at)) if at else set()
        return self._lowered(value, around, {})

    def reach(self, node: Node) -> None:
        """Takes it that the work-item has got there."""
        for guard in () if self._facts.has_goto else paths.guards(self._facts.survey, node):
            if guard not in self._passed:
                self._passed.add(guard)
                if guard.loop:
                    self._enter(guard.loop, guard.test)
                else:
                    self.assume(guard.test, guard.holds)

    def reach_within(self, node: Node, kept: Iterable[paths.Guard]) -> None:
        """As if only the nearest loop around it, and those guards, led there."""
        for guard in kept:
            self.assume(guard.test, guard.holds)
        loops = [guard for guard in paths.guards(self._facts.survey, node) if guard.loop]
        if loops and loops[-1].loop:
            self._enter(loops[-1].loop, loops[-1].test)

    def start(self, loop: Node) -> tuple[Induction, Value, Value] | None:
        """With the counter's first value, and the operand of its step."""
        found = induction(loop)
        if found is None or found.counter.type.scalar not in BITS:
            return None
        if found.step and (reads_memory(found.step) or has_effects(self._facts.unit, found.step)):
            return None
        if loop not in self._starts:
            step = self.value(found.step_size(self._exact.polynomial), loop)
            self._starts[loop] = self.of(found.first), step
        return found, *self._starts[loop]

    def set_counter(self, loop: Node, counter: Variable, value: Value) -> None:
        """For the loop's body."""
        self._counters[loop.children[-1], counter] = value

    def assume(self, test: Node, outcome: bool, at: Node | None = None) -> None:
        known = self.model.known
        test, outcome, at = self._plain(test, outcome, at)
        if _is_logical(test):
            for part in test.children if (test.op == "&&") == outcome else ():
                self.assume(part, outcome, at)
        elif compared := self._compared(test, outcome, at):
            operator, (difference, needs) = compared
            if operator == "!=":
                sides = (difference, -difference)
                goals = [side - ONE for side in sides if known.is_plain(side)]
            else:
                goals = _goals(operator, difference)
            for goal in goals:
                known.assume(goal, needs)

    def prove(self, test: Node, outcome: bool, at: Node | None = None) -> Needs | None:
        known = self.model.known
        test, outcome, at = self._plain(test, outcome, at)
        if _is_logical(test):
            parts = (self.prove(part, outcome, at) for part in test.children)
            return together(parts) if (test.op == "&&") == outcome else known.cheapest(parts)
        if (compared := self._compared(test, outcome, at)) is None:
            return None
        operator, (difference, needs) = compared
        ways = ("<", ">") if operator == "!=" else (operator,)
        found = known.cheapest(known.prove(*_goals(way, difference)) for way in ways)
        return together([needs, found])

    def global_id(self, dimension: int) -> Polynomial:
        return self._id(WorkItem("get_global_id", dimension))

    def _plain(self, test: Node, outcome: bool, at: Node | None) -> tuple[Node, bool, Node | None]:
        """Without negations, and through what keeps its truth."""
        inner = test.children[0] if test.children else test
        if (test.kind, test.op) == ("unary", "!"):
            return self._plain(inner, not outcome, at)
        converts = test.kind in ("cast", "convert") and inner.type.kind == test.type.kind == "int"
        keeps = _is_truth(inner) or test.type.scalar == "bool" or test.type.size >= inner.type.size
        if converts and keeps:
            return self._plain(inner, outcome, at)
        defined = test.variable and self._facts.definitions.of(test.variable)
        if defined and test.variable and test.type.kind == "int" and defined.end <= test.start:
            return (
                self._plain(defined, outcome, None)
                if _is_truth(defined.bare)
                else (test, outcome, at)
            )
        return test, outcome, at

    def _compared(self, test: Node, outcome: bool, at: Node | None) -> tuple[str, Value] | None:
        """As `difference operator 0`."""
        compares = test.kind == "binary" and test.op in NEGATED
        sides = test.children if compares else [test]
        if not all(side.type.scalar in LIMITS and side.type.width == 1 for side in sides):
            return None
        operator, values = test.op if compares else "!=", [*map(self._exact.polynomial, sides)]
        difference = values[0] - values[1] if compares else values[0]
        return operator if outcome else NEGATED[operator], self.value(difference, at or test)

    def _enter(self, loop: Node, test: Node) -> None:
        body = loop.children[-1]
        if started := self.start(loop):
            header, first, amount = started
            self.set_counter(loop, header.counter, first)
            self.assume(test, True, body)
            self.set_counter(loop, header.counter, self._counter(header, first, amount))
            if (test.kind, test.op) == ("binary", "!="):
                self._count_up_to(header, first, amount)
        self.assume(test, True, body)

    def _counter(self, header: Induction, first: Value, by: Value) -> Value:
        model, loop, ctype = self.model, header.node, header.counter.type
        limits, needs = LIMITS[ctype.scalar], first.needs | by.needs
        if header.operator not in ("+", "-"):
            return self._scaled(header, first, by)
        turn = model.unknown(Interval(low=0))
        step = by.amount if header.operator == "+" else -by.amount
        counter = first.amount + step * turn
        types = [ctype, *([header.step.type] if header.step else [])]
        if any(t.scalar not in BITS for t in types):
            return Value(model.unknown(limits))
        if any(t.scalar[0] == "u" or not 4 <= ctype.size >= t.size for t in types):
            following = counter + step
            goals = (following - _low(limits), _high(limits) - following)
            stays = self._next_holds(header, Value(counter, needs), goals)
            if stays is None:
                return Value(model.unknown(limits))
            needs |= stays
        model.known.assume_within(counter, limits, needs)
        self.turns[loop] = turn
        return Value(counter, needs)

    def _scaled(self, header: Induction, first: Value, by: Value) -> Value:
        """A counter that is doubled or halved, say, stays on one side of its first value."""
        known, limits = self.model.known, LIMITS[header.counter.type.scalar]
        counter, factor = self.model.unknown(limits), by.amount.constant or 0
        is_whole = header.step and header.step.type.scalar in BITS and 0 < factor < 32
        needs = together([first.needs, by.needs, known.prove(first.amount)]) if is_whole else None
        if needs is not None and header.operator in ("/", ">>"):
            known.assume(counter, needs)
            known.assume(first.amount - counter, needs)
        elif needs is not None and header.operator in ("*", "<<"):
            following = counter * Polynomial.of(factor if header.operator == "*" else 2**factor)
            fits = self._next_holds(header, Value(counter), [_high(limits) - following], counter)
            if fits is not None:
                known.assume(counter - first.amount, needs | fits)
        return Value(counter)

    def _next_holds(
        self,
        header: Induction,
        now: Value,
        goals: Iterable[Polynomial],
        natural: Polynomial | None = None,
    ) -> Needs | None:
        """The step of an induction: the goals, where the counter passes the test."""
        trial = self.model.branch()
        scope = self._copied(trial)
        trial.known.assume_within(now.amount, LIMITS[header.counter.type.scalar])
        trial.known.assume(natural or ONE)
        scope.set_counter(header.node, header.counter, now)
        scope.assume(header.node.test, True, header.body)
        found = trial.known.prove(*goals)
        self.model.has_avoided_wrap |= trial.has_avoided_wrap
        return found

    def _copied(self, model: Model) -> Scope:
        other = copy.copy(self)
        other.model, other._parent = model, self._parent and self._parent._copied(model)
        other._ids, other.held = dict(self._ids), dict(self.held)
        other._variables, other._counters = dict(self._variables), dict(self._counters)
        return other

    def _count_up_to(self, header: Induction, first: Value, by: Value) -> None:
        """`i != n` is `i < n`, where `i` starts no higher and goes up by one."""
        counter, bound = header.node.test.children
        if counter.variable is not header.counter or header.operator != "+" or by != Value(ONE):
            return
        limit = self._exact.polynomial(bound)
        if not self._exact.unsteady(limit, bound) and header.counter not in limit.symbols:
            known, end, now = self.model.known, self.of(bound), self.of(counter, header.body)
            needs = [end.needs, now.needs, first.needs, known.prove(end.amount - first.amount)]
            if (found := together(needs)) is not None:
                known.assume(end.amount - now.amount - ONE, found)

    def _lowered(self, value: Polynomial, around: set[Node], seen: dict[Symbol, Value]) -> Value:
        direct = {symbol for monomial, _ in value.terms for symbol, _ in monomial}
        for symbol in sorted(direct - seen.keys(), key=order_of):
            if symbol not in seen:
                seen[symbol] = self._symbol(symbol, around, seen)
        amount = value.substituted({symbol: seen[symbol].amount for symbol in direct})
        return Value(amount, FREE.union(*(seen[symbol].needs for symbol in direct)))

    def _symbol(self, symbol: Symbol, around: set[Node], seen: dict[Symbol, Value]) -> Value:
        model = self.model
        if symbol in self.overrides:
            return Value(self.overrides[symbol])
        if isinstance(symbol, Variable):
            return self._variable(symbol, around)
        if isinstance(symbol, WorkItem):
            if symbol.dimension in range(3) and symbol.function in SIZES:
                return model.size_read(symbol)
            is_known = symbol.dimension in range(3) and symbol.function in _IDS
            return Value(self._id(symbol) if is_known else model.unknown(Interval(0, LARGEST_END)))
        words = symbol.name.split()
        is_per_item = words[0] == "call" and builtin(words[1]).effects
        if symbol.reads_memory or is_per_item:
            return Value(model.unknown(limits_of(symbol)))
        name, operands = symbol.name, symbol.operands
        if words[0] == "conditional" and len(least := [*least_of(Polynomial.of(symbol))]) == 2:
            name, operands = f"call min {words[1]} None", tuple(least)
        parts = [self._lowered(operand, around, seen) for operand in operands]
        found = model.operate(name, [part.amount for part in parts])
        return Value(found.amount, found.needs.union(*(part.needs for part in parts)))

    def _variable(self, variable: Variable, around: set[Node]) -> Value:
        model, scalar = self.model, variable.type.scalar
        is_integer = variable.type.is_integer
        limits = LIMITS[scalar] if is_integer else ANY
        for (body, counter), value in self._counters.items():
            if counter is variable and body in around:
                return value
        if variable in self._exact.changed:
            is_held = self.held_in in around and variable.type.space == "private"
            if not is_held or variable in self._own:
                return Value(model.unknown(limits))
            if variable not in self.held:
                self.held[variable] = model.unknown(limits)
            return Value(self.held[variable])
        if variable in self._exact.parameters:
            if is_integer:
                model.read[variable] = None
                return Value(model.setting(variable))
            return model.operate(f"argument {variable.start}", [])
        if self._parent and variable not in self._own:
            return self._parent._variable(variable, around)
        if variable not in self._variables:
            self._variables[variable] = Value(model.unknown(limits))
            if is_integer and (defined := self._facts.definitions.of(variable)):
                found = self._variables[variable] = self.of(defined)
                model.known.assume_within(found.amount, limits, found.needs)
        return self._variables[variable]

    def _id(self, symbol: WorkItem) -> Polynomial:
        model, dimension, ids = self.model, symbol.dimension, self._ids
        known, offset = model.known, model.size("get_global_offset", dimension)
        items = model.size("get_global_size", dimension)
        if symbol not in ids:
            for name in _IDS:
                ids[WorkItem(name, dimension)] = model.unknown(Interval(low=0), OF_WORK_ITEM)
        group, local, whole = (ids[WorkItem(name, dimension)] for name in _IDS)
        if dimension not in ids:
            ids[dimension] = whole
            known.assume(whole - offset)
            known.assume(offset + items + Polynomial.of(model.grows * MOST_ADDED - 1) - whole)
            known.assume(Polynomial.of(LARGEST_END - 1) - whole)
        if symbol.function != "get_global_id" and (dimension, "grouped") not in ids:
            ids[dimension, "grouped"] = whole
            sizes = (WorkItem(name, dimension) for name in ("get_local_size", "get_num_groups"))
            side, groups = (
                model.size_read(s).amount if model.grows else model.setting(s) for s in sizes
            )
            known.assume(side - ONE - local)
            known.assume(groups - ONE - group)
            known.assume_within(whole - offset - side * group - local, _ZERO)
            model.links.append(Link(whole - offset, side, local, group, FREE))
        return ids[symbol]


def _goals(operator: str, difference: Polynomial) -> list[Polynomial]:
    """None of them is negative just where `difference operator 0`."""
    return {
        "<": [-difference - ONE], "<=": [-difference], "==": [difference, -difference],
        ">": [difference - ONE], ">=": [difference],
    }[operator]  # fmt: skip


def _is_logical(node: Node) -> bool:
    return node.kind == "binary" and node.op in ("&&", "||")


def _is_truth(node: Node) -> bool:
    return node.kind in ("unary", "binary") and node.op in (*NEGATED, "!", "&&", "||")


def _low(limits: Interval) -> Polynomial:
    return Polynomial.of(int(limits.low))


def _high(limits: Interval) -> Polynomial:
    return Polynomial.of(int(limits.high))
