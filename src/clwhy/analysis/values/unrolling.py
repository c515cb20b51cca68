"""Which addresses a compiler can work out, once it inlines helpers and unrolls loops."""

import math
import re
from collections.abc import Mapping

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import changed_variables, set_variables, with_callees
from clwhy.analysis.pointers import address_operand
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.addresses import Address, address_of, address_reached
from clwhy.analysis.values.expressions import Expressions
from clwhy.analysis.values.loops import counted_loop, loops_around, tested_counters
from clwhy.analysis.values.polynomial import Polynomial, Symbol
from clwhy.frontend.tree import LOOPS, Node, Unit, Variable

_UNROLLED_UNASKED, _UNROLLED_ON_REQUEST = 256, 4096  # iterations, roughly
_FEWEST_HALVINGS = 8
_CONTROLS = (*LOOPS, "if", "switch", "conditional")
_Loops = set[Node] | None  # those whose unrolling makes a value constant; None: nothing does


def has_unroll_hint(unit: Unit, loop: Node) -> bool:
    before = unit.expanded.text[max(loop.start - 200, 0) : loop.start]
    return bool(re.search(r"unroll[^;{}]*$", before))


def _constant_tables(survey: Survey) -> set[Variable]:
    """Compilers keep one copy, as constant data, of a table that is never written."""
    definitions = survey.definitions
    written = {held for access in survey.accesses if access.stores for held in access.objects}
    return set(survey.unit.constants) | {
        array
        for array, (declaration, *others) in definitions.changes.items()
        if array.type.kind == "array" and declaration.kind == "variable"
        if not others and array not in written
        if all(p.value is not None or p.kind == "list" for p in declaration.children[0].walk())
    }


class Unrolling:
    def __init__(self, expressions: Expressions, numbers: Mapping[Variable, int]):
        self._expressions, self._survey = expressions, expressions.survey
        self._numbers: dict[Symbol, int] = dict(numbers.items())
        self.tables = _constant_tables(self._survey)
        self._known: dict[Node, _Loops] = {}

    def loops_for(self, access: Access) -> _Loops:
        loops = self._address(address_reached(access))
        return None if loops is None or self._trips(loops) > _UNROLLED_ON_REQUEST else loops

    def whole_loops(self, most: int) -> list[Node]:
        """Those of a known length, unless that would copy some body more often than `most`."""
        known = [n for n in self._survey.nodes if n.kind == "for" and self._counter(n) is not None]
        copies: dict[Node, float] = {}

        def copies_of(loop: Node) -> float:
            if loop not in copies:
                inner = (n for n in with_callees(self._survey, loop.children[3]) if n.kind in LOOPS)
                own = self._length(loop, unknown=self._guess(loop)) if loop in known else 1
                copies[loop] = own * max(
                    (copies_of(n) for n in inner if n.kind == "for"), default=1
                )
            return copies[loop]

        return [loop for loop in known if copies_of(loop) <= most]

    def _guess(self, loop: Node) -> int:
        """Of a length that cannot be worked out: the largest number in the test, or its bits."""
        parts = (self._read(n).constant for n in loop.test.walk() if n.type.kind == "int")
        largest = max((abs(part) for part in parts if part), default=1)
        is_geometric = any(n.op in ("*=", "/=", "<<=", ">>=") for n in loop.children[2].walk())
        return max(largest.bit_length(), _FEWEST_HALVINGS) if is_geometric else largest

    def needs_request(self, loops: set[Node]) -> bool:
        unasked = {loop for loop in loops if not has_unroll_hint(self._survey.unit, loop)}
        return self._trips(unasked) > _UNROLLED_UNASKED

    def _trips(self, loops: set[Node]) -> float:
        """Of the deepest nest among them, as far as their lengths can be worked out."""
        nests = ({loop, *loops_around(loop)} & loops for loop in loops)
        return max((math.prod(map(self._length, nest)) for nest in nests), default=1)

    def _length(self, node: Node, unknown: int = 1) -> int:
        loop = counted_loop(node)
        return (loop and loop.trips(self._read)) or unknown

    def _read(self, node: Node) -> Polynomial:
        """A helper's parameter stands for what all its callers pass."""
        value = self._expressions.polynomial(node).substituted(self._numbers)
        for variable in (s for s in value.symbols if isinstance(s, Variable) and s.is_parameter):
            passed = (
                {self._read(given) for given in self._given(variable)}
                if variable not in self._expressions.changed
                else set()
            )
            value = value.substituted({variable: passed.pop()}) if len(passed) == 1 else value
        return value

    def _given(self, variable: Variable) -> list[Node]:
        values = self._survey.definitions.given.get(variable, [])
        return [value for value in values if not (value.parent and _is_general_path(value.parent))]

    def _value(self, node: Node) -> _Loops:
        if node not in self._known:
            self._known[node] = None  # ends a cycle
            self._known[node] = self._fold(node)
        return self._known[node]

    def _fold(self, node: Node) -> _Loops:
        if node.value is not None:
            return set()
        if node.type.kind == "array":
            return self._address(address_of(node))
        if node.takes_address:
            return self._address(address_of(node.children[0]))
        if node.kind == "name" and node.variable:
            return self._variable(node, node.variable)
        if node.kind == "index":
            # An entry of a constant table, such as a permutation, folds too.
            access = self._survey.access_at.get(node)
            read = access.objects if access else [node.children[0].variable]
            return self._address(address_of(node)) if self.tables.issuperset(read) else None
        if address_operand(node) or does(node, "query") or not node.children:
            return None
        return _joined([self._value(child) for child in node.children])

    def _address(self, address: Address) -> _Loops:
        pointer = [address.base] if address.is_pointer else []
        return _joined([self._value(part) for part in (*pointer, *dict(address.indexes))])

    def _variable(self, use: Node, variable: Variable) -> _Loops:
        for loop in (outer for outer in loops_around(use) if outer.kind == "for"):
            if variable in tested_counters(loop):
                return {loop} if self._caps(variable, loop) else self._counter(loop)
        if variable in self._numbers:
            return set()
        if not self._given(variable):
            return None
        changes = self._survey.definitions.changes.get(variable, [])
        whole = (c for c in changes if c.changes_operand and c.children[0].variable)
        own = [self._change(change, use) for change in whole]
        return _joined([*own, *map(self._value, self._given(variable))])

    def _caps(self, counter: Variable, loop: Node) -> bool:
        """Asked to, a compiler unrolls `for (i = 0; i < 8 && more; i++)` whole."""
        start, test, step, body = loop.children
        while test.op == "&&":
            test = test.children[0].bare
        first = start.children[0] if start.kind == "declare" else start
        moves = [n for n in step.walk() if n.changes_operand and n.children[0].variable is counter]
        return (
            (test.op, [move.kind for move in moves]) == ("<", ["unary"])
            and test.children[0].variable is counter
            and counter in set_variables(first) - changed_variables(body)
            and all(part.children and part.children[-1].value is not None for part in (first, test))
            and has_unroll_hint(self._survey.unit, loop)
        )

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
        counters = tested_counters(loop)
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
        unset = counters - set_variables(start)
        if not all(map(self._given, unset)):
            return None
        leaves += [value for counter in unset for value in self._given(counter)]
        return _joined([{loop}, *map(self._value, leaves)])


def _joined(parts: list[_Loops]) -> _Loops:
    known = [part for part in parts if part is not None]
    return set().union(*known) if len(known) == len(parts) else None


def _is_general_path(call: Node) -> bool:
    """The second call in `if (n == 16) work(16); else work(n);`, which is not the usual one."""
    branch = call.parent
    if branch is None or branch.kind != "if" or branch.children[2:] != [call]:
        return False
    test, usual = branch.children[:2]
    return test.op in ("==", "&&") and usual.kind == call.kind == "call" and usual.op == call.op
