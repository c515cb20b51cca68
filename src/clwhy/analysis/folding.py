"""Which addresses a compiler can work out, once it inlines helpers and unrolls loops."""

import math
import re
from collections.abc import Mapping

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import (
    changed_variables,
    counted_loop,
    declared_variables,
    used_variables,
)
from clwhy.analysis.indexes import Indexes
from clwhy.analysis.invariance import body_of, loops_around
from clwhy.analysis.pointers import address_operand, inner_lvalue
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import LOOPS, Node, Unit, Variable

_UNROLLED_UNASKED, _UNROLLED_ON_REQUEST = 256, 4096  # iterations, roughly
_CONTROLS = (*LOOPS, "if", "switch", "conditional")
_Loops = set[Node] | None  # those whose unrolling makes a value constant; None: nothing does


def has_unroll_hint(unit: Unit, loop: Node) -> bool:
    before = unit.expanded.text[max(loop.start - 200, 0) : loop.start]
    return bool(re.search(r"unroll[^;{}]*$", before))


def _constant_tables(survey: Survey) -> set[Variable]:
    """Compilers keep one copy, as constant data, of a table that is never written."""
    nodes = survey.nodes
    written = {held for access in survey.accesses if access.stores for held in access.objects}
    written = written.union(*(changed_variables(node) for node in nodes if node.changes_operand))
    filled = {
        node.variable
        for node in nodes
        if node.kind == "variable" and node.variable and node.children
        if all(part.value is not None or part.kind == "list" for part in node.children[0].walk())
    }
    return {v for v in filled - written if v.type.kind == "array"} | set(survey.unit.constants)


class Folding:
    def __init__(self, survey: Survey, numbers: Mapping[Variable, int]):
        self._unit, self._numbers = survey.unit, numbers
        self.tables = _constant_tables(survey)
        self._indexes = Indexes(survey)
        self._reached = {access.node: set(access.objects) for access in survey.accesses}
        self._given: dict[Variable, list[Node]] = {}
        self._known: dict[Node, _Loops] = {}
        for node in survey.nodes:
            callee = survey.unit.callee(node)
            if callee and not _is_general_path(node):
                for parameter, argument in zip(callee.parameters, node.children, strict=False):
                    self._given.setdefault(parameter, []).append(argument)
            elif node.kind == "variable" and node.variable and node.children:
                self._given.setdefault(node.variable, []).append(node.children[0])
            elif (node.kind, node.op) == ("assign", "=") and node.children[0].variable:
                self._given.setdefault(node.children[0].variable, []).append(node.children[1])

    def loops_for(self, access: Access) -> _Loops:
        place = self._value(access.operand) if access.by_pointer else self._address(access.operand)
        loops = _joined([place, self._value(access.node.children[-2])]) if access.step else place
        return None if loops is None or self._trips(loops) > _UNROLLED_ON_REQUEST else loops

    def needs_request(self, loops: set[Node]) -> bool:
        unasked = {loop for loop in loops if not has_unroll_hint(self._unit, loop)}
        return self._trips(unasked) > _UNROLLED_UNASKED

    def _trips(self, loops: set[Node]) -> float:
        """Of the deepest nest among them, as far as their lengths can be worked out."""
        nests = ({loop, *loops_around(loop)} & loops for loop in loops)
        return max((math.prod(map(self._length, nest)) for nest in nests), default=1)

    def _length(self, node: Node) -> float:
        if (loop := counted_loop(node)) is None:
            return 1
        distance = self._indexes.of(loop.bound) - self._indexes.of(loop.first)
        steps = distance.substituted(dict(self._numbers.items())).constant
        return abs((steps or 1) / ((loop.step and loop.step.value) or 1))

    def _value(self, node: Node) -> _Loops:
        if node not in self._known:
            self._known[node] = None  # ends a cycle
            self._known[node] = self._fold(node)
        return self._known[node]

    def _fold(self, node: Node) -> _Loops:
        if node.value is not None:
            return set()
        if node.type.kind == "array":
            return self._address(node)
        if node.takes_address:
            return self._address(node.children[0])
        if node.kind == "name" and node.variable:
            return self._variable(node, node.variable)
        if node.kind == "index":
            # An entry of a constant table, such as a permutation, folds too.
            read = self._reached.get(node, {node.children[0].variable})
            return self._address(node) if read <= self.tables else None
        if address_operand(node) or does(node, "query") or not node.children:
            return None
        return _joined([self._value(child) for child in node.children])

    def _address(self, lvalue: Node) -> _Loops:
        inner, pointer = inner_lvalue(lvalue), address_operand(lvalue)
        indexes = [self._value(c) for c in lvalue.children if c is not (inner or pointer)]
        base = self._address(inner) if inner else self._value(pointer) if pointer else set()
        return _joined([base, *indexes])

    def _variable(self, use: Node, variable: Variable) -> _Loops:
        for loop in (outer for outer in loops_around(use) if outer.kind == "for"):
            if variable in _counters(loop):
                return self._counter(loop)
        if variable in self._numbers and variable not in self._indexes.changed:
            return set()
        if variable not in self._given:
            return None
        changes = (node for node in body_of(use).walk() if node.changes_operand)
        own = [self._change(node, use) for node in changes if node.children[0].variable is variable]
        return _joined([*own, *map(self._value, self._given[variable])])

    def _change(self, change: Node, use: Node) -> _Loops:
        """No branch may decide whether the use sees it. Loops that are unrolled may."""
        if change.op == "=" and change.parent in set(use.ancestors()):
            return set()
        declared = change.children[0].variable
        assert declared
        around = [o for o in change.ancestors() if o.kind in _CONTROLS and o.start > declared.start]
        loops = [self._counter(outer) if outer.kind == "for" else None for outer in around]
        return _joined([*loops, *map(self._value, change.children[1:])])

    def _counter(self, loop: Node) -> _Loops:
        """Any `for` whose header depends on its own counters and on constants alone."""
        start, test, step, body = loop.children
        counters = _counters(loop)
        if not counters or counters & changed_variables(body):
            return None
        settings = [
            node
            for node in (*start.walk(), *step.walk())
            if (node.children[0] if node.changes_operand else node).variable in counters
            and node.kind != "name"
        ]
        leaves = [
            part
            for header in (test, *settings)
            for part in header.walk()
            if part.kind in ("name", "call", "index", "member") and part.variable not in counters
        ]
        # One that the header does not set starts from what it was given before.
        unset = counters - changed_variables(start) - declared_variables(start)
        if not unset <= self._given.keys():
            return None
        leaves += [value for counter in unset for value in self._given[counter]]
        return _joined([{loop}, *map(self._value, leaves)])


def _counters(loop: Node) -> set[Variable]:
    return changed_variables(loop.children[2]) & used_variables(loop.children[1])


def _joined(parts: list[_Loops]) -> _Loops:
    known = [part for part in parts if part is not None]
    return set().union(*known) if len(known) == len(parts) else None


def _is_general_path(call: Node) -> bool:
    """The second call in `if (n == 16) work(16); else work(n);`, which is not the usual one."""
    branch = call.parent
    if branch is None or branch.kind != "if" or branch.children[2:] != [call]:
        return False
    test, usual = branch.children[:2]
    return test.op in ("==", "&&") and (usual.kind, usual.op) == ("call", call.op)
