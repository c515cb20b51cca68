"""Runs a kernel on symbols, to find what must be true of a work-item that has an effect.

Values are exact polynomials. What cannot be followed is a fresh unknown, and a condition is true
if some values of its unknowns make it so. So it may admit too many work-items, never too few.
"""

import itertools
from collections.abc import Iterable, Mapping
from functools import lru_cache

from clwhy.analysis.active.aggregates import (
    PARTS,
    arithmetic,
    part_types,
    selection,
)
from clwhy.analysis.active.evaluation import Evaluation, is_followed, is_real
from clwhy.analysis.active.terms import (
    FALSE,
    TRUE,
    Choices,
    beyond,
    both,
    either,
    negated,
    operation,
    size_in_terms,
    truth,
)
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import changed_variables, has_effects
from clwhy.analysis.jumps import has_label
from clwhy.analysis.pointers import inner_lvalue
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.loops import induction
from clwhy.analysis.values.polynomial import Polynomial, Symbol, wrapped
from clwhy.frontend.tree import LOOPS, CType, Function, Node, Variable

_MOST_STEPS, _LARGEST_VALUE = 6000, 1500
_MOST_PATHS = 64  # conditions nest as deeply as there are paths, or ways out

# A store may count only where each of some subscripts is below a length.
Effects = Mapping[Node, tuple[tuple[Node, int], ...]]
Values = dict[Variable, Polynomial]


class _AnyoneError(Exception):
    """Any work-item may have an effect."""


def condition_of(
    facts: Facts, effects: Effects, named: Mapping[Node, Variable] | None = None
) -> Polynomial:
    """Not zero for each work-item that has one of these. `named` are read as symbols."""
    if facts.has_goto:
        return TRUE
    given = frozenset(effects.items()), frozenset((named or {}).items())
    return _condition_of(facts.survey, frozenset(facts.numbers), *given)


@lru_cache(maxsize=16)
def _condition_of(
    survey: Survey,
    arguments: frozenset[Variable],
    effects: frozenset[tuple[Node, tuple[tuple[Node, int], ...]]],
    named: frozenset[tuple[Node, Variable]],
) -> Polynomial:
    execution = _Execution(survey, arguments, dict(effects))
    execution.named, body = dict(named), survey.entries[survey.kernel].head
    try:
        execution.run(body)
    except _AnyoneError:
        return TRUE
    found = FALSE
    for path in execution.reached:
        found = either(found, path)
    return found if size_in_terms(found) <= _MOST_PATHS * _LARGEST_VALUE // 4 else TRUE


class _Execution(Evaluation):
    def __init__(self, survey: Survey, arguments: Iterable[Variable], effects: Effects):
        super().__init__(survey)
        self.reached: dict[Polynomial, None] = {}
        self.named: dict[Node, Variable] = {}
        self._effects, self._escaped = effects, survey.escaped
        self._values: Values = {argument: Polynomial.of(argument) for argument in arguments}
        self._latest: dict[Node, Polynomial] = {}
        self._path = TRUE
        self._results: list[Choices] = [[]]  # of each call under way
        self._assigned: list[dict[Variable, Choices]] = []  # in each loop around
        self._breaks: list[list[Polynomial]] = []
        self._steps = self._exits = 0

    def run(self, node: Node) -> None:
        if self._path == FALSE:
            return
        if node.kind in ("block", "declare", "label"):
            for child in node.children:
                self.run(child)
        elif node.kind == "variable":
            self._declare(node)
        elif node.kind == "if":
            self._branch(self._test(node.test), node.children[1:])
        elif node.kind in LOOPS:
            self._loop(node)
        elif node.kind == "switch":
            self._switch(node)
        elif node.kind in ("return", "break", "continue"):
            for result in [*map(self.polynomial, node.children)]:
                self._results[-1].append((self._path, result))
            if node.kind == "break":
                self._breaks[-1].append(self._path)
            self._path = FALSE
        else:
            self.polynomial(node)

    def polynomial(self, node: Node) -> Polynomial:
        """Each call runs the expression once."""
        self._steps += 1
        if self._steps > _MOST_STEPS or node.is_opaque or node.kind == "block":
            raise _AnyoneError
        found = self._evaluated(node)
        self._latest[node] = found
        if node in self._effects and (path := self._path) != FALSE:
            for index, length in self._effects[node]:
                path = both(path, operation("<", self._latest[index], Polynomial.of(length)))
            if path == TRUE or len(self.reached) > _MOST_PATHS:
                raise _AnyoneError
            self.reached[path] = None
        return found if size_in_terms(found) <= _LARGEST_VALUE else self._unknown(node.type)

    def _evaluated(self, node: Node) -> Polynomial:
        if isinstance(node.value, int) and node.type.is_integer:
            return super().polynomial(node)
        if node.value is not None and is_real(node.type):
            return Polynomial.of(int(node.value) if node.value in (0, 1) else 2)
        if node in self.named:
            return Polynomial.of(self.named[node])
        if node.kind == "name" and node.variable:
            return self._held(node.variable)
        if node.changes_operand:
            return self._assign(node)
        if helper := self.unit.callee(node):
            return self._call(helper, node)
        chooses = node.kind == "conditional" or (node.kind == "binary" and node.op in ("&&", "||"))
        if chooses and node.test.type.width == 1:
            return self._choose(node)
        return self._operated(node)

    def _test(self, node: Node) -> Polynomial:
        return TRUE if node.kind == "empty" else self.polynomial(node)

    def _held(self, variable: Variable) -> Polynomial:
        found = self._values.get(variable)
        return self._unknown(variable.type) if found is None else found

    def _hold(self, variable: Variable, value: Polynomial) -> None:
        ctype = variable.type
        is_own = ctype.space == "private" and variable not in self._escaped
        if is_own and is_followed(ctype):
            self._values[variable] = value
            for assigned in self._assigned:
                assigned.setdefault(variable, []).append((self._path, value))

    def _declare(self, node: Node) -> None:
        """To read a variable that was never set is undefined, so zero is as right as any value."""
        assert node.variable
        self._hold(node.variable, [FALSE, *map(self.polynomial, node.children)][-1])

    def _assign(self, node: Node) -> Polynomial:
        target, *given = node.children
        operand = self.polynomial(given[0]) if given else TRUE
        old, ctype = self.polynomial(target), target.type
        operator = node.op[:-1] if given else node.op[-1]
        source = given[0].type if given else ctype
        new = operand if not operator else self._unknown(ctype)
        if operator and ctype.is_integer and source.is_integer:
            new = _updated(operator, old, operand, ctype, source) or new
        elif operator and given and is_real(ctype) and is_real(source):
            new = self._of_reals(node, operator, old, operand)
        self._store(target, new)
        return old if node.op in ("x++", "x--") else new

    def _store(self, target: Node, value: Polynomial) -> None:
        base = inner_lvalue(target)
        if target.kind == "name" and target.variable:
            self._hold(target.variable, value)
        elif base and part_types(base.type):
            whole = self._unknown()
            if len(chosen := selection(target)) == 1:
                parts = self._parts(self._stored(base), base.type)
                parts[chosen[0]] = value
                whole = operation(PARTS, *parts)
            self._store(base, whole)

    def _stored(self, place: Node) -> Polynomial:
        """What lies there now. Nothing is run."""
        if selection(place):
            return self._selected(place, self._stored(place.children[0]))
        return self._held(place.variable) if place.variable else self._unknown()

    def _call(self, helper: Function, call: Node) -> Polynomial:
        assert helper.body
        arguments = [*map(self.polynomial, call.children)]
        if len(self._results) > len(self.unit.functions):  # a recursion
            raise _AnyoneError
        path, values, assigned = self._path, self._values, self._assigned
        self._values, self._assigned = {}, []
        for parameter, argument in zip(helper.parameters, arguments, strict=False):
            self._hold(parameter, argument)
        self._results.append([])
        self.run(helper.body)
        results = [(beyond(way, path), value) for way, value in self._results.pop()]
        self._path, self._values, self._assigned = path, values, assigned
        return self._one_of(results, call.type)

    def _choose(self, node: Node) -> Polynomial:
        test, *arms = node.children
        value = self.polynomial(test)
        if node.op == "||":
            return operation("||", value, self._branch(negated(value), arms)[0])
        results = self._branch(value, arms)
        if node.op == "&&":
            return operation("&&", value, results[0])
        return self._one_of([(value, results[0]), (negated(value), results[1])], node.type)

    def _branch(self, test: Polynomial, arms: list[Node]) -> list[Polynomial]:
        """The values of the arms, if they are expressions."""
        path, before, results = self._path, self._values, []
        ends: list[tuple[Polynomial, Values]] = []
        passes = True
        for way, arm in itertools.zip_longest((truth(test), negated(test)), arms):
            self._path = start = both(path, way)
            self._values = dict(before)
            if arm and arm.is_statement:
                self.run(arm)
            elif arm:
                results.append(self.polynomial(arm))
            passes &= self._path == start
            if self._path != FALSE:
                ends.append((both(way, beyond(self._path, start)), self._values))
        self._exits += not passes
        if self._exits > _MOST_PATHS:
            raise _AnyoneError
        ways = [way for way, _ in ends]
        self._path = path if passes else both(path, either(*[*ways, FALSE, FALSE][:2]))
        self._values = {
            variable: self._one_of([(way, v[variable]) for way, v in ends], variable.type)
            for variable in before
            if ends and all(variable in values for _, values in ends)
        }
        for variable in self._values if passes and len(ends) == 2 else ():
            taken, other = (values[variable] for _, values in ends)
            # A tally stays one sum, where choices would double with each test.
            if variable.type.is_integer and taken - other == TRUE:
                self._values[variable] = other + ways[0]
        return results

    def _loop(self, node: Node) -> None:
        parts = node.children
        if node.kind == "for":
            self.run(parts[0])
        path, before = self._path, dict(self._values)
        self._assigned.append({})
        self._breaks.append([])
        if node.kind != "do":
            self._path = both(path, truth(self._test(node.test)))
        serial, changed = self._serial, changed_variables(node) & before.keys()
        self._forget(changed)
        self._stride(node, before, changed)
        self._path = both(self._path, self._counting(node, before))
        if node.kind != "do":
            self._path = both(self._path, truth(self._test(node.test)))
        turn, values = self._path, dict(self._values)
        self.run(parts[0 if node.kind == "do" else -1])
        if node.kind != "while":  # a `continue` gets here from anywhere in the body
            self._path, self._values = turn, values
            self._forget(changed)
            self.run(parts[1 if node.kind == "do" else 2])
        self._leave(path, before, changed, serial)

    def _stride(self, loop: Node, before: Values, changed: set[Variable]) -> None:
        """A loop that strides by the size of the launch often has just one trip."""
        found = induction(loop)
        if not (found and found.step and found.counter in before):
            return
        if has_effects(self.unit, found.step) or has_effects(self.unit, loop.test):
            return
        held = found.step.bare.variable
        step = (held and self.definitions.of(held)) or found.step
        if any(does(part, "work-item") for part in step.walk()):
            counter = found.counter
            self._values[counter] = before[counter]
            self.run(loop.children[2])
            goes_on = truth(self._test(loop.test))
            self._forget(changed)  # that test saw the second trip's values
            choices = [(TRUE, before[counter]), (goes_on, self._held(counter))]
            self._values[counter] = self._one_of(choices, counter.type)

    def _counting(self, loop: Node, before: Values) -> Polynomial:
        """On which side of its first value the counter stays."""
        found = induction(loop)
        if found is None or found.counter not in before:
            return TRUE
        first, now, ctype = before[found.counter], self._held(found.counter), found.counter.type
        step = found.step.value if found.step else 1
        if not isinstance(step, int) or not 0 < step < 2**31:
            return TRUE
        if found.step and found.step.type.scalar not in ("int", ctype.scalar):
            return TRUE
        if found.operator in ("/", ">>"):
            return operation("<=", now, operation("max", first, FALSE))
        if found.operator in ("+", "-") and ctype.scalar in ("int", "long"):
            return operation(">=" if found.operator == "+" else "<=", now, first)
        return TRUE

    def _switch(self, node: Node) -> None:
        value, body = self.polynomial(node.test), node.children[1]
        path, before = self._path, dict(self._values)
        serial, changed = self._serial, changed_variables(node) & before.keys()
        cases = [n for n in body.walk() if n.kind == "case" and _switch_of(n) is node]
        labels = {case: _label(case, node.test.type) for case in cases}
        unmatched = TRUE
        for known in (label for label in labels.values() if label is not None):
            unmatched = both(unmatched, operation("!=", value, known))
        self._assigned.append({})
        self._breaks.append([])
        self._path = FALSE
        for statement in body.children if body.kind == "block" else [body]:
            while statement.kind == "case":
                label = labels[statement]
                enters = unmatched if label is None else operation("==", value, label)
                self._path = both(path, either(beyond(self._path, path), enters))
                self._values = dict(before)
                self._forget(changed)
                statement = statement.children[0]
            if has_label(statement):
                raise _AnyoneError
            self.run(statement)
        has_default = any(case.op == "default" for case in cases)
        leaves = FALSE if has_default else unmatched
        for end in [*self._breaks[-1], self._path]:
            leaves = either(leaves, beyond(end, path))
        self._leave(path, before, changed, serial)
        self._path = both(path, leaves)

    def _forget(self, variables: Iterable[Variable]) -> None:
        for variable in sorted(variables, key=lambda variable: variable.start):
            self._values[variable] = self._unknown(variable.type)

    def _leave(self, path: Polynomial, before: Values, changed: set[Variable], serial: int) -> None:
        """Each variable has the value that it had, or one that some trip gave it."""
        assigned, _ = self._assigned.pop(), self._breaks.pop()
        self._path, self._values = path, before
        for variable in sorted(changed, key=lambda variable: variable.start):
            choices = [(beyond(way, path), value) for way, value in assigned.get(variable, [])]
            value = self._one_of([(TRUE, before[variable]), *choices], variable.type)
            if size_in_terms(value) > _LARGEST_VALUE:
                value = self._unknown(variable.type)
            # Another variable may have got its value in another trip.
            own = (s for s in value.symbols if isinstance(s, Variable) and s.start < serial)
            fresh: dict[Symbol, Polynomial] = {
                s: self._unknown(s.type) for s in sorted(own, key=lambda s: s.start)
            }
            self._values[variable] = value.substituted(fresh)


def _switch_of(case: Node) -> Node:
    return next(outer for outer in case.ancestors() if outer.kind == "switch")


def _updated(
    operator: str, old: Polynomial, operand: Polynomial, ctype: CType, source: CType
) -> Polynomial | None:
    """Of `variable operator= operand`. A quotient depends on the type in which it is taken."""
    if source.scalar == ctype.scalar and ctype.size >= 4:
        return arithmetic(operator, old, operand, ctype.scalar)
    if operator in ("/", "%") or not (value := arithmetic(operator, old, operand, "long")):
        return None
    if ctype.scalar == "bool":
        return truth(value) if operator in ("&", "|") else None
    return wrapped(value, ctype.scalar)


def _label(case: Node, ctype: CType) -> Polynomial | None:
    """None for the default, and for a range."""
    is_number = case.op not in ("", "default") and ctype.is_integer
    return wrapped(Polynomial.of(int(case.op)), ctype.scalar) if is_number else None
