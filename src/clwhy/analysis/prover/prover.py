"""Proves what a transform needs, and notes which launches each proof holds for.

Every method answers for the launch at hand. A yes adds requirements: relations among the launch's
sizes and integer arguments, true of this launch, under which the answer is yes for any other.
All take the limits in `symbolic` for granted, and that signed arithmetic does not overflow.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.lookahead import Trip
from clwhy.analysis.paths import Guard
from clwhy.analysis.prover import dependence, speculation
from clwhy.analysis.prover.inequalities import Needs, together
from clwhy.analysis.prover.scopes import Scope
from clwhy.analysis.prover.speculation import Stops
from clwhy.analysis.prover.symbolic import Hints, Model, Proof, in_order, search
from clwhy.analysis.scouting import Step
from clwhy.analysis.values.facts import Facts, Ranges
from clwhy.analysis.values.intervals import ANY, Interval
from clwhy.analysis.values.loops import CountedLoop
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol, WorkItem
from clwhy.frontend.tree import Node

_ARITHMETIC = ("binary", "unary", "cast", "convert", "index", "call")


class Requirement(NamedTuple):
    """`value relation 0`, in unbounded integers, over what a host knows before it launches.

    That is the kernel's integer parameters; its buffers, which stand for their bytes;
    get_global_size, get_global_offset, get_local_size and get_num_groups; and the opaque "/" and
    "%" of these, of operands that are not negative.
    """

    value: Polynomial
    relation: Literal[">=", "=="]


class Prover:
    def __init__(self, facts: Facts):
        self.facts = facts
        self.requirements: dict[Requirement, None] = {}
        self._runs: dict[frozenset[Symbol], dict[Node, Interval]] = {}

    def is_exact(self, node: Node) -> bool:
        """Whether `Facts.polynomial` is its value wherever it is computed: nothing in it wraps."""
        error = self.facts.exact.polynomial(node) - self.facts.polynomial(node)

        def attempt(scope: Scope) -> Needs | None:
            scope.reach(node)
            amount, needs = scope.value(error, node)
            return together([needs, scope.model.known.prove(amount, -amount)])

        return not error.terms or self._holds(attempt)

    def is_nonnegative(self, value: Polynomial, ranges: Ranges | None = None) -> bool:
        """For every work-item."""

        def attempt(scope: Scope) -> Needs | None:
            scope.overrides = {s: scope.model.unknown(span) for s, span in (ranges or {}).items()}
            amount, needs = scope.value(value)
            return together([needs, scope.model.known.prove(amount)])

        return self._holds(attempt)

    def is_nonnegative_at(self, value: Polynomial, node: Node) -> bool:
        """For every work-item that gets there."""

        def attempt(scope: Scope) -> Needs | None:
            scope.reach(node)
            amount, needs = scope.value(value, node)
            return together([needs, scope.model.known.prove(amount)])

        return self._holds(attempt)

    def is_zero(self, value: Polynomial) -> bool:
        """For every work-item. It knows that a global id is group * size + local id + offset."""

        def attempt(scope: Scope) -> Needs | None:
            amount, needs = scope.value(value)
            return together([needs, scope.model.known.prove(amount, -amount)])

        return self._holds(attempt)

    def has_outcome(self, test: Node, outcome: bool) -> bool:
        """For every work-item."""
        return self._holds(lambda scope: scope.prove(test, outcome))

    def fails_past_the_end(self, test: Node, outcome: bool, dimension: int) -> bool:
        """Whether the test never has that outcome in a work-item that a larger launch would add.

        Such a one lies past the launch's end along the dimension, and anywhere along the others.
        The larger launch adds at most `MOST_ADDED` along each.
        """
        return self._holds(lambda scope: scope.prove(test, not outcome), past=dimension)

    def is_skipped_past_the_end(self, loop: CountedLoop, dimension: int) -> bool:
        return self._holds(lambda scope: _first_test(scope, loop, False), past=dimension)

    def is_entered(self, loop: CountedLoop) -> bool:
        """Whether every work-item that gets to the loop runs its body."""

        def attempt(scope: Scope) -> Needs | None:
            scope.reach(loop.node)
            return _first_test(scope, loop, True)

        return self._holds(attempt)

    def lies_within(self, parts: Sequence[Node], low: Polynomial, high: Polynomial) -> bool:
        """Whether the parts' sum does, wherever they are computed. It follows tests and loops."""
        whole = _expression_of(parts)

        def attempt(scope: Scope) -> Needs | None:
            total, needs = Polynomial(), []
            for index, part in enumerate(parts):
                own = scope if whole or not index else Scope(scope.model)
                own.reach(whole or part)
                value = own.of(part)
                total += value.amount
                needs.append(value.needs)
            least, most = (scope.value(end, parts[0] if parts else None) for end in (low, high))
            found = scope.model.known.prove(total - least.amount, most.amount - total)
            return together([*needs, least.needs, most.needs, found])

        return self._holds(attempt) or self._runs_within(parts, low, high)

    def is_in_buffer(self, access: Access, guards: Sequence[Guard]) -> bool:
        """Whether it would be in each turn of its loop, if it had no other guards than these."""
        offset, buffer = self.facts.exact.offset(access), access.objects[0]

        def attempt(scope: Scope) -> Needs | None:
            assert offset
            scope.reach_within(access.node, guards)
            start, needs = scope.value(offset, access.node)
            room = scope.model.setting(buffer) - start - Polynomial.of(access.size)
            return together([needs, scope.model.known.prove(start, room)])

        return bool(offset) and buffer in self.facts.buffer_bytes and self._holds(attempt)

    def stays_in_buffer(self, trip: Trip, steps: list[Step], stops: Stops, load: Node) -> bool:
        """Whether a scout's load does, if it takes these steps and only the `stops` end it."""
        return self._note(speculation.in_bounds(self.facts, trip, steps, stops, load))

    def iterations_are_independent(self, loop: CountedLoop, first: Access, second: Access) -> bool:
        """Whether the two never touch one byte in different iterations of a work-item's loop."""
        return self._note(dependence.iterations_apart(self.facts, loop, first, second))

    def work_items_are_independent(self, first: Access, second: Access) -> bool:
        """Whether two work-items never touch one byte of global memory through the two."""
        return self._note(dependence.work_items_apart(self.facts, first, second))

    def rely_on(self, values: Iterable[Polynomial]) -> None:
        """Requires that none is negative. The host knows them, and this launch meets that."""
        self._note(Proof(in_order(value for value in values if value.constant is None), []))

    def _holds(self, attempt: Callable[[Scope], Needs | None], past: int | None = None) -> bool:
        def in_model(model: Model) -> Needs | None:
            scope = Scope(model)
            if past is not None:
                end = model.size("get_global_offset", past) + model.size("get_global_size", past)
                model.known.assume(scope.global_id(past) - end)
            return attempt(scope)

        return self._note(search(self.facts, in_model, grows=past is not None))

    def _runs_within(self, parts: Sequence[Node], low: Polynomial, high: Polynomial) -> bool:
        """The last resort, for variables that change freely: to run the kernel on intervals."""
        facts = self.facts

        def span(kept: frozenset[Symbol]) -> Interval:
            if kept not in self._runs:
                self._runs[kept] = facts.exact_ranges(kept)
            return sum((self._runs[kept].get(part, ANY) for part in parts), Interval.of(0))

        asked = {n.children[0].value for n in facts.nodes if does(n, "work-item") and n.children}
        used = {variable for variable, uses in facts.uses.items() if uses}
        kept = frozenset(
            s
            for s in facts.known
            if (s.dimension in asked if isinstance(s, WorkItem) else s in used)
        )
        found = span(kept)
        if not Interval(facts.interval(low).high, facts.interval(high).low).holds(found):
            return False
        for symbol in [symbol for symbol in facts.known if symbol in kept]:
            kept = kept - {symbol} if span(kept - {symbol}) == found else kept
        before = dict(self.requirements)
        ends = Polynomial.of(int(found.low)) - low, high - Polynomial.of(int(found.high))
        if not all(map(self.is_nonnegative, ends)):
            self.requirements.clear()
            self.requirements.update(before)
            return False
        pins = (Polynomial.of(s) - Polynomial.of(n) for s, n in facts.known.items() if s in kept)
        return self._note(Proof([], [*pins]))

    def _note(self, proof: Proof | None) -> bool:
        if proof is None:
            return False
        added = [Requirement(value, "==") for value in proof.zero]
        added += [Requirement(value, ">=") for value in proof.at_least_zero]
        if not self.requirements.keys() >= set(added):
            kept = self._simplest([*dict.fromkeys([*self.requirements, *added])])
            self.requirements.clear()
            self.requirements.update(dict.fromkeys(kept))
        return True

    def _simplest(self, requirements: list[Requirement]) -> list[Requirement]:
        """Without those that the others imply. Divisions follow what their operands need."""
        for one in reversed(requirements[:]):
            value, others = one.value, [other for other in requirements if other != one]
            # A division says nothing of its operands: it relies on what is required of them.
            premises = [other for other in others if _depth(other.value) <= _depth(value)]
            if self._imply(premises, value, *([-value] if one.relation == "==" else [])):
                requirements = others
            elif one.relation == ">=" and self._imply(premises, -value):
                index = requirements.index(one)
                leads = next((factor for monomial, factor in value.terms if monomial), 0)
                is_turned = len(value.symbols) == 1 and leads < 0
                requirements[index] = Requirement(-value if is_turned else value, "==")
        return sorted(requirements, key=lambda one: _depth(one.value))

    def _imply(self, requirements: list[Requirement], *goals: Polynomial) -> bool:
        model = Model(self.facts, Hints(), avoids_wraps=False)
        for value, relation in sorted(requirements, key=lambda one: len(one.value.symbols)):
            allowed = Interval(0, 0) if relation == "==" else Interval(low=0)
            model.known.assume_within(model.read_back(value), allowed)
        return model.known.is_plain(*map(model.read_back, goals))


def _depth(value: Polynomial) -> int:
    """Of the divisions in it."""
    operands = (part for s in value.symbols if isinstance(s, Opaque) for part in s.operands)
    return max((1 + _depth(part) for part in operands), default=0)


def _first_test(scope: Scope, loop: CountedLoop, outcome: bool) -> Needs | None:
    scope.set_counter(loop.node, loop.counter, scope.of(loop.first))
    return scope.prove(loop.node.children[1], outcome, loop.body)


def _expression_of(parts: Sequence[Node]) -> Node | None:
    """The one that computes them all, whenever it is computed."""
    chains = [[part, *itertools.takewhile(_computes_all, part.ancestors())] for part in parts]
    shared = (node for chain in chains for node in chain if all(node in c for c in chains))
    return next(shared, None)


def _computes_all(node: Node) -> bool:
    return node.kind in _ARITHMETIC and node.op not in ("&&", "||")
