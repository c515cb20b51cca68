"""Runs a kernel on symbols, to find what must be true of a work-item that has an effect.

Values are exact polynomials. What cannot be followed is a fresh unknown, and a condition is true
if some values of its unknowns make it so. So it may admit too many work-items, never too few.
Of a float it keeps only whether that is 0, 1 or (as 2) anything else, since weights serve as flags.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from operator import eq, ge, gt, le, lt, ne

from clwhy.analysis.active.terms import (
    FALSE,
    ONE_OF,
    TRUE,
    beyond,
    both,
    either,
    extreme,
    is_truth_value,
    negated,
    operated,
    operation,
    size_in_terms,
    truth,
)
from clwhy.analysis.effects import changed_variables
from clwhy.analysis.jumps import has_label
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.expressions import Expressions
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.intervals import LIMITS, NEGATED
from clwhy.analysis.values.loops import induction
from clwhy.analysis.values.polynomial import Polynomial, Symbol, wrapped
from clwhy.frontend.tree import LOOPS, VOID, CType, Function, Node, Variable

_KEPT = ("/", "%", "&", "|")
_CASE = re.compile(r"case (- )?(0|[1-9]\d*)[uU]? :")
_EXTREMES = ("min", "max", "clamp", "abs", "abs_diff")
_MOST_STEPS, _LARGEST_VALUE = 6000, 1500
_MOST_PATHS = 64  # conditions nest as deeply as there are paths, or ways out
_LEAST_NORMAL = 1e-30  # a device may read less as zero
_ORDER: dict[str, Callable[[float, float], bool]] = {
    "<": lt, "<=": le, ">": gt, ">=": ge, "==": eq, "!=": ne,
}  # fmt: skip
_LANES = {"x": 0, "y": 1, "z": 2, "w": 3, "s0": 0, "s1": 1, "s2": 2, "s3": 3}

# A store may count only where each of some subscripts is below a length.
Effects = Mapping[Node, tuple[tuple[Node, int], ...]]
Values = dict[Variable, Polynomial]
Choices = list[tuple[Polynomial, Polynomial]]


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


class _Execution(Expressions):
    def __init__(self, survey: Survey, arguments: Iterable[Variable], effects: Effects):
        super().__init__(survey, is_exact=True)
        self.reached: dict[Polynomial, None] = {}
        self.named: dict[Node, Variable] = {}
        self._effects, self._escaped = effects, survey.escaped
        self._values: Values = {argument: Polynomial.of(argument) for argument in arguments}
        self._lanes: dict[Variable, list[Polynomial]] = {}
        self._latest: dict[Node, Polynomial] = {}
        self._path = TRUE
        self._results: list[Choices] = [[]]  # of each call under way
        self._assigned: list[dict[Variable, Choices]] = []  # in each loop around
        self._breaks: list[list[Polynomial]] = []
        self._serial = self._steps = self._exits = 0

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
        children, is_integer = node.children, _is_integer(node.type)
        if isinstance(node.value, int) and is_integer:
            return super().polynomial(node)
        if node.value is not None and _is_real(node.type):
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
        if node.kind == "swizzle" and (vector := children[0].bare.variable) in self._lanes:
            return self._lanes[vector][_LANES[node.op]] if node.op in _LANES else self._unknown()
        if len(children) == 2 and all(_is_real(child.type) for child in children):
            return self._of_reals(node, node.op, *map(self.polynomial, children))
        if not (is_integer and children and all(_is_integer(child.type) for child in children)):
            return self._skipped(node)
        if node.type.scalar == "bool" and node.kind in ("cast", "convert"):
            return truth(self.polynomial(children[0]))
        if (node.kind, node.op) == ("unary", "!"):
            return negated(self.polynomial(children[0]))
        return self._read(node) if node.type.scalar != "bool" else self._skipped(node)

    def _of_reals(self, node: Node, name: str, left: Polynomial, right: Polynomial) -> Polynomial:
        unknown, limit = self._unknown(node.type), node.children[-1].value
        if isinstance(left.symbol, Variable) or isinstance(right.symbol, Variable):
            return unknown
        if name in _ORDER and limit is not None and not 0 < abs(limit) < _LEAST_NORMAL:
            ways = [operation("==", left, Polynomial.of(n)) for n in range(3)]
            known = [Polynomial.of(int(_ORDER[name](n, limit))) for n in (0, 1)]
            return self._one_of([*zip(ways, [*known, unknown], strict=True)], node.type)
        if name not in ("+", "*", "fmax", "max", "fmin", "min"):
            return unknown
        neutral = TRUE if name in ("*", "fmin", "min") else FALSE
        stays = both(*(operation("==", side, neutral) for side in (left, right)))
        return self._one_of([(stays, neutral), (negated(stays), unknown)], node.type)

    def _skipped(self, node: Node) -> Polynomial:
        for child in node.children:
            self.polynomial(child)
        return self._unknown(node.type)

    def _read(self, node: Node) -> Polynomial:
        operands = tuple(map(self.polynomial, node.children))
        if node.kind == "call" and node.op in _EXTREMES:
            return extreme(node.op, operands)
        is_truth = node.children[0].type.scalar == "bool" or is_truth_value(operands[0])
        if node.kind in ("cast", "convert") and is_truth:
            return operands[0]
        if found := self._arithmetic(node, operands) or self._bitwise(node, operands):
            return self._fitted(node, found)
        if node.kind == "binary" and node.op in (*NEGATED, *_KEPT):
            return operated(node.op, *operands)
        return self._unknown(node.type)

    def _unknown(self, ctype: CType = VOID) -> Polynomial:
        self._serial -= 1
        return Polynomial.of(Variable("", ctype if _is_integer(ctype) else VOID, self._serial, 0))

    def _test(self, node: Node) -> Polynomial:
        return TRUE if node.kind == "empty" else self.polynomial(node)

    def _held(self, variable: Variable) -> Polynomial:
        found = self._values.get(variable)
        return self._unknown(variable.type) if found is None else found

    def _hold(self, variable: Variable, value: Polynomial) -> None:
        ctype = variable.type
        is_own = ctype.space == "private" and variable not in self._escaped
        if is_own and (_is_integer(ctype) or _is_real(ctype)):
            self._values[variable] = value
            for assigned in self._assigned:
                assigned.setdefault(variable, []).append((self._path, value))

    def _declare(self, node: Node) -> None:
        """To read a variable that was never set is undefined, so zero is as right as any value."""
        variable, given = node.variable, node.children[-1] if node.children else None
        assert variable
        is_steady = variable not in self.changed and variable.type.kind == "int"
        if given and is_steady and (lanes := _lanes_of(given)):
            self._lanes[variable] = [*map(self.polynomial, lanes)]
        else:
            self._hold(variable, [FALSE, *map(self.polynomial, node.children)][-1])

    def _assign(self, node: Node) -> Polynomial:
        target, *given = node.children
        operand = self.polynomial(given[0]) if given else TRUE
        old, ctype = self.polynomial(target), target.type
        operator = node.op[:-1] if given else node.op[-1]
        source = given[0].type if given else ctype
        new = operand if not operator else self._unknown(ctype)
        if operator and _is_integer(ctype) and source.scalar == ctype.scalar and ctype.size >= 4:
            if operator in ("+", "-", "*"):
                new = {"+": old + operand, "-": old - operand, "*": old * operand}[operator]
                new = wrapped(new, ctype.scalar) if ctype.scalar[0] == "u" else new
            elif operator in _KEPT:
                new = operated(operator, old, operand)
        elif operator and given and _is_real(ctype) and _is_real(source):
            new = self._of_reals(node, operator, old, operand)
        if target.kind != "name" or not target.variable:
            return self._unknown(node.type)
        self._hold(target.variable, new)
        return old if node.op in ("x++", "x--") else new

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
            if _is_integer(variable.type) and taken - other == TRUE:
                self._values[variable] = other + ways[0]
        return results

    def _one_of(self, choices: Choices, ctype: CType) -> Polynomial:
        values = {value for _, value in choices}
        if len(values) == 1:
            return values.pop()
        if not (values and (_is_integer(ctype) or _is_real(ctype))):
            return self._unknown(ctype)
        return operation(ONE_OF, self._unknown(), *itertools.chain(*choices))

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
        labels = {case: self._label(case, node.test.type) for case in cases}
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
        has_default = any(self.unit.text.startswith("default", case.start) for case in cases)
        leaves = FALSE if has_default else unmatched
        for end in [*self._breaks[-1], self._path]:
            leaves = either(leaves, beyond(end, path))
        self._leave(path, before, changed, serial)
        self._path = both(path, leaves)

    def _label(self, case: Node, ctype: CType) -> Polynomial | None:
        """None for the default, and for a label that is no plain number."""
        found = _CASE.match(self.unit.text, case.start)
        if found is None or not _is_integer(ctype):
            return None
        return wrapped(Polynomial.of(int(found[2]) * (-1 if found[1] else 1)), ctype.scalar)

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


def _lanes_of(value: Node) -> list[Node]:
    """Those of a vector literal that spells out each."""
    width = value.type.width
    while value.kind in ("cast", "convert", "list") and len(value.children) == 1:
        if value.children[0].type.scalar != value.type.scalar:
            return []
        value = value.children[0]
    is_plain = all(lane.type.scalar == value.type.scalar for lane in value.children)
    return (
        value.children
        if value.kind == "list" and is_plain and len(value.children) == width > 1
        else []
    )


def _is_integer(ctype: CType) -> bool:
    return ctype.kind == "int" and ctype.width == 1 and ctype.scalar in LIMITS


def _is_real(ctype: CType) -> bool:
    return ctype.kind == "float" and ctype.width == 1
