"""Whether a load stays in its buffer in trips that the loop itself may never make."""

from collections.abc import Callable, Iterator, Mapping

from clwhy.analysis import paths
from clwhy.analysis.accesses import Access
from clwhy.analysis.effects import set_variables
from clwhy.analysis.jumps import has_label
from clwhy.analysis.lookahead import Trip, loads_of, window_of
from clwhy.analysis.prover.inequalities import FREE, ONE, Needs, together
from clwhy.analysis.prover.scopes import Scope
from clwhy.analysis.prover.symbolic import Model, Proof, search
from clwhy.analysis.scouting import Choice, Exit, Fetch, ScoutUpdate, Step, flattened
from clwhy.analysis.strides import Bound, Stride, strides
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.intervals import ANY, LIMITS, NEGATED, Interval
from clwhy.analysis.values.loops import induction, loops_around
from clwhy.analysis.values.polynomial import Polynomial, Symbol
from clwhy.frontend.tree import Node, Variable

# The exits at which a scout stops. With a bound, it also stops if it starts beyond that.
Stops = Mapping[paths.Guard, Bound | None]
_Values = Callable[[Variable], Polynomial | None]  # None: the scope knows it


def in_bounds(
    facts: Facts, trip: Trip, steps: list[Step], stops: Stops, load: Node
) -> Proof | None:
    """For a scout that takes these of the trip's steps."""
    accesses = loads_of(facts.survey, load)
    if any(len(access.objects) != 1 for access in accesses):
        return None
    moving = {v: stride for v, stride in strides(trip).items() if stride.update in steps}

    def attempt(model: Model) -> Needs | None:
        def run(steady: dict[Variable, Stride]) -> _AnyTrip:
            return _AnyTrip(model.branch(), trip, stops, steady)

        steady = moving
        while None in (stays := run(steady).never_wrap(steps)).values():
            steady = {v: stride for v, stride in steady.items() if stays.get(v, FREE) is not None}
        model.has_avoided_wrap = True  # a branch does not tell
        pointers = {v: stride for v, stride in steady.items() if v not in stays}
        ways = [(pointers, []), (steady, [*stays.values()])][not stays :]
        return model.known.cheapest(
            together([*needs, *(run(some).to(steps, load, access) for access in accesses)])
            for some, needs in ways
        )

    return search(facts, attempt)


class _AnyTrip:
    """Any one trip of a scout. The `steady` variables are taken never to have wrapped."""

    def __init__(self, model: Model, trip: Trip, stops: Stops, steady: dict[Variable, Stride]):
        self._model, self._trip, self._stops, self._steady = model, trip, stops, steady
        self._facts, self._exact = model.facts, model.facts.exact
        self._scope = Scope(model)
        self._needs: list[Needs | None] = []
        self._bases: dict[Variable, Polynomial] = {}
        self._earlier: dict[tuple[Variable, Node], Polynomial | None] = {}
        self._now: dict[Variable, Polynomial] = {}
        self._scope.reach(trip.loop)
        firsts = {v: self._before(v, trip.body) or self._unknown(v) for v in steady}
        amounts = {v: self._of(one.amount) if one.amount else ONE for v, one in steady.items()}
        turns = model.unknown(Interval(low=0))
        for variable, stride in steady.items():
            step = amounts[variable] * Polynomial.of(stride.sign * variable.type.stride)
            now = self._now[variable] = firsts[variable] + step * turns
            model.known.assume_within(now, _limits(variable))

    def never_wrap(self, steps: list[Step]) -> dict[Variable, Needs | None]:
        """The step of an induction: the trip leaves each integer within its type."""
        found = {}
        for step in steps:
            self._take([step], None)
            if isinstance(step, ScoutUpdate) and step.variable in self._steady:
                limits, now = _limits(step.variable), self._now[step.variable]
                if limits != ANY:
                    low, high = Polynomial.of(int(limits.low)), Polynomial.of(int(limits.high))
                    proof = self._model.known.prove(now - low, high - now)
                    found[step.variable] = together([*self._needs, proof])
        return found

    def to(self, steps: list[Step], load: Node, access: Access) -> Needs | None:
        model, buffer = self._model, access.objects[0]
        if buffer.type.kind != "pointer":
            size = Polynomial.of(buffer.type.size)
        elif buffer in self._facts.buffer_bytes:
            size = model.setting(buffer)
        else:
            return None
        self._take(steps, load)
        self._enter_helper(load, access)
        offset = self._value(self._exact.address(access), access.node) - self._base(buffer)
        room = size - offset - Polynomial.of(access.size)
        return together([*self._needs, model.known.prove(offset, room)])

    def _take(self, steps: list[Step], load: Node | None) -> None:
        """Up to the load."""
        for step in steps:
            match step:
                case Fetch(node, _) if node is load:
                    return
                case ScoutUpdate(node, variable):
                    self._now[variable] = self._assigned(node, variable, self._current)
                case Exit(guard) if guard in self._stops:
                    self._assume(guard, self._stops[guard])
                case Choice(test, then, otherwise):
                    if step.window:
                        self._forget(step)
                        self._enter_windows([step.window])
                    for holds, arm in ((True, then), (False, otherwise)):
                        if any(isinstance(s, Fetch) and s.node is load for s in flattened(arm)):
                            for guard in paths.conjuncts(paths.Guard(test, holds)):
                                self._assume(guard)
                            self._take(arm, load)
                            return
                    self._forget(step)

    def _forget(self, choice: Choice) -> None:
        updates = (step for step in flattened([choice]) if isinstance(step, ScoutUpdate))
        self._now |= {one.variable: self._unknown(one.variable) for one in updates}

    def _enter_windows(self, loops: list[Node]) -> None:
        for counter, values in filter(None, map(window_of, loops)):
            self._now[counter] = self._model.unknown(values)

    def _enter_helper(self, load: Node, access: Access) -> None:
        if (helper := self._facts.unit.callee(load)) is None:
            return
        passed = [*map(self._of, load.children)]
        for parameter, value in zip(helper.parameters, passed, strict=False):
            if parameter not in self._facts.changed:
                self._now[parameter] = value
        self._enter_windows(loops_around(access.node))
        for guard in paths.conditions(self._facts.survey, access.node):
            if helper.start <= guard.test.start < helper.end:
                self._assume(guard)

    def _assume(self, guard: paths.Guard, bound: Bound | None = None) -> None:
        if bound:
            gap = (self._of(bound.limit) if bound.limit else Polynomial()) - self._of(bound.side)
            least = bound.side.type.stride if bound.side.type.kind == "pointer" else 1
            strict = Polynomial.of(least * ("=" not in bound.operator))
            self._model.known.assume(gap * Polynomial.of(bound.stride.sign) - strict)
        elif guard.test.op in NEGATED and guard.test.children[0].type.kind == "int":
            self._bind(guard.test, self._exact.polynomial(guard.test), self._current)
            self._scope.assume(guard.test, guard.holds)

    def _of(self, node: Node, values: _Values | None = None) -> Polynomial:
        return self._value(self._exact.polynomial(node), node, values)

    def _value(self, value: Polynomial, node: Node, values: _Values | None = None) -> Polynomial:
        self._bind(node, value, values or self._current)
        amount, needs = self._scope.value(value, node)
        self._needs.append(needs)
        return amount

    def _bind(self, node: Node, value: Polynomial, values: _Values) -> None:
        """A scope knows nothing of variables that change, so it is told their values here."""
        variables = {symbol for symbol in value.symbols if isinstance(symbol, Variable)}
        found: dict[Symbol, Polynomial | None] = {
            variable: values(variable) for variable in sorted(variables, key=lambda v: v.start)
        }
        for part in node.walk() if values == self._current else ():
            symbol = self._exact.polynomial(part).symbol if part.changes_operand else None
            if symbol and part.children[0].variable in self._now and part.children[0].variable:
                found[symbol] = self._now[part.children[0].variable]
        self._scope.overrides = {s: amount for s, amount in found.items() if amount is not None}

    def _current(self, variable: Variable) -> Polynomial | None:
        if variable in self._now:
            return self._now[variable]
        function = self._facts.unit.function_of(self._trip.loop)
        if variable in self._trip.changed:
            self._now[variable] = self._unknown(variable)
        elif variable.type.kind == "array":
            return self._base(variable)
        elif function.start <= variable.start < function.end or self._is_settled(variable):
            return self._before(variable, self._trip.body)
        elif defined := self._facts.definitions.of(variable):  # a helper's
            is_inside = self._facts.unit.function_of(defined) is not function
            return self._of(defined) if is_inside else self._unknown(variable)
        return self._now.get(variable, self._unknown(variable))

    def _assigned(self, node: Node, variable: Variable, values: _Values) -> Polynomial:
        ctype = variable.type
        is_whole = node.kind == "variable" or node.children[0].variable is variable
        is_wide = ctype.kind == "pointer" or (ctype.kind == "int" and ctype.size >= 4)
        if not (is_whole and is_wide and ctype.width == 1 and node.children):
            return self._unknown(variable)
        if node.kind == "variable" or node.op == "=":
            return self._of(node.children[-1], values)
        operator, old = node.op.strip("x")[0], values(variable)
        amount = node.children[1] if node.kind == "assign" else None
        if operator not in "+-" or old is None or (amount and amount.type.kind != "int"):
            return self._unknown(variable)
        each = (ctype.stride if ctype.kind == "pointer" else 1) * (1 if operator == "+" else -1)
        new = old + (self._of(amount, values) if amount else ONE) * Polynomial.of(each)
        if ctype.kind == "pointer" or (values == self._current and variable in self._steady):
            return new
        wrapped = self._model.operate(f"wrap {ctype.scalar} ", [new])
        self._needs.append(wrapped.needs)
        return wrapped.amount

    def _before(self, variable: Variable, place: Node) -> Polynomial | None:
        """Its value ahead of a statement; or, for the loop's body, ahead of the first trip."""
        if (variable, place) not in self._earlier:
            self._earlier[variable, place] = self._reaching(variable, place)
        return self._earlier[variable, place]

    def _reaching(self, variable: Variable, place: Node) -> Polynomial | None:
        facts, loop = self._facts, self._trip.loop
        is_buffer = variable in facts.parameters and variable.type.kind == "pointer"
        if variable not in facts.changed and (is_buffer or variable.type.kind == "array"):
            return self._base(variable)
        if variable in facts.escaped:
            return self._unknown(variable)
        if self._is_settled(variable):
            return None
        for earlier in _preceding(place, loop):
            if variable not in set_variables(earlier):
                continue
            around = induction(earlier) if earlier in place.ancestors() else None
            if around and around.counter is variable:
                return None
            is_plain = earlier.kind == "variable" or earlier.changes_operand
            is_plain &= earlier not in place.ancestors()
            if not is_plain or any(part.changes_operand for part in [*earlier.walk()][1:]):
                return self._unknown(variable)
            return self._assigned(earlier, variable, self._ahead_of(earlier))
        if is_buffer:
            return self._base(variable)
        passed = facts.survey.passed(variable)
        if len(passed) == 1 and not any(part.changes_operand for part in passed[0].walk()):
            return self._of(passed[0], self._ahead_of(passed[0]))
        return (
            self._model.setting(variable)
            if self._is_argument(variable)
            else self._unknown(variable)
        )

    def _ahead_of(self, statement: Node) -> _Values:
        return lambda variable: self._before(variable, statement)

    def _is_argument(self, variable: Variable) -> bool:
        ctype = variable.type
        return variable in self._facts.numbers and ctype.scalar in LIMITS and ctype.width == 1

    def _is_settled(self, variable: Variable) -> bool:
        """It never changes, nor does anything that it is made of."""
        if variable in self._facts.changed or variable.type.is_address:
            return variable not in self._facts.changed and variable in self._facts.parameters
        if (defined := self._facts.definitions.of(variable)) is None:
            return variable in self._facts.parameters
        symbols = self._exact.polynomial(defined).symbols - {variable}
        variables = [s for s in symbols if isinstance(s, Variable)]
        return all(self._is_settled(s) for s in variables)

    def _base(self, buffer: Variable) -> Polynomial:
        if buffer not in self._bases:
            self._bases[buffer] = self._model.unknown()
        return self._bases[buffer]

    def _unknown(self, variable: Variable) -> Polynomial:
        return self._model.unknown(_limits(variable))


def _limits(variable: Variable) -> Interval:
    return LIMITS[variable.type.scalar] if variable.type.is_integer else ANY


def _preceding(place: Node, own: Node) -> Iterator[Node]:
    """The code that may have run before it, latest first. Another loop around it comes whole."""
    for outer in place.ancestors():
        if outer is own:
            earlier = [own.children[0]] if own.kind == "for" and place is own.children[3] else []
        elif outer.kind == "if":
            earlier = [outer.test]
        elif outer.kind == "declare" or (outer.kind == "block" and not has_label(outer)):
            earlier = outer.children[: outer.children.index(place)]
        else:
            earlier = [outer]
        for node in reversed(earlier):
            yield from reversed(_plain_parts(node))
        place = outer


def _plain_parts(node: Node) -> list[Node]:
    if node.kind == "declare" or (node.kind, node.op) == ("binary", ","):
        return [part for child in node.children for part in _plain_parts(child)]
    return [node]
