"""Proves what a transform needs, and notes which launches each proof holds for.

Every method answers for the launch at hand. A yes adds requirements: relations among the launch's
sizes and integer arguments, true of this launch, under which the answer is yes for any other.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from clwhy.source import dependence
from clwhy.source.accesses import Access
from clwhy.source.bounds import value_ranges
from clwhy.source.effects import CountedLoop
from clwhy.source.facts import Facts, Ranges
from clwhy.source.intervals import ANY, Interval
from clwhy.source.polynomial import Polynomial, WorkItem
from clwhy.source.tree import Node

_SIZES = ("get_global_size", "get_global_offset", "get_local_size")


class Requirement(NamedTuple):
    """`value relation 0`, in unbounded integers, over what a host knows before it launches.

    That is the kernel's integer parameters; get_global_size, get_global_offset, get_local_size
    and get_num_groups; and the opaque "/" and "%" of these, of operands that are not negative.
    """

    value: Polynomial
    relation: Literal[">=", "=="]


class Prover:
    def __init__(self, facts: Facts):
        self.facts = facts
        self.requirements: dict[Requirement, None] = {}

    def is_nonnegative(self, value: Polynomial, ranges: Ranges | None = None) -> bool:
        """For every work-item."""
        return self._pinned(self.facts.interval(value, ranges).low >= 0)

    def is_zero(self, value: Polynomial) -> bool:
        """For every work-item. It knows that a global id is group * size + local id + offset."""
        facts = self.facts
        local_ids = {
            WorkItem("get_local_id", d): Polynomial.of(WorkItem("get_global_id", d))
            - Polynomial.of(WorkItem("get_group_id", d)) * Polynomial.of(size)
            - Polynomial.of(facts.launch.origin[d])
            for d, size in enumerate(facts.launch.local_size or ())
        }
        return self._pinned(
            facts.interval(value.substituted(local_ids.copy())) == Interval.of(0)  # type: ignore[arg-type]
        )

    def has_outcome(self, test: Node, outcome: bool) -> bool:
        """For every work-item."""
        return self._pinned(self.facts.decide(test) is outcome)

    def fails_past_the_end(self, test: Node, outcome: bool, dimension: int) -> bool:
        """Whether the test never has that outcome in a work-item that a larger launch would add.

        Such a one lies past the launch's end along the dimension, and anywhere along the others.
        """
        return self._pinned(self.facts.decide(test, self._past(dimension)) is (not outcome))

    def is_skipped_past_the_end(self, loop: CountedLoop, dimension: int) -> bool:
        return self._pinned(self.facts.most_trips(loop, self._past(dimension)) == 0)

    def is_entered(self, loop: CountedLoop) -> bool:
        """Whether every work-item that gets to the loop runs its body."""
        first = self.facts.interval(self.facts.indexes.of(loop.first))
        return self._pinned(bool(self.facts.decide(loop.node.children[1], {loop.counter: first})))

    def lies_within(self, parts: Sequence[Node], low: Polynomial, high: Polynomial) -> bool:
        """Whether the parts' sum does, wherever they are computed. It follows tests and loops."""
        facts = self.facts
        ranges = value_ranges(facts.survey, facts.launch, facts.numbers)
        total = sum((ranges.get(part, ANY) for part in parts), Interval.of(0))
        fits = facts.interval(low).high <= total.low and total.high <= facts.interval(high).low
        return self._pinned(fits)

    def iterations_are_independent(self, loop: CountedLoop, first: Access, second: Access) -> bool:
        """Whether the two never touch one byte in different iterations of a work-item's loop."""
        return self._pinned(not dependence.iterations_may_meet(self.facts, loop, first, second))

    def work_items_are_independent(self, first: Access, second: Access) -> bool:
        """Whether two work-items never touch one byte of global memory through the two."""
        return self._pinned(not dependence.work_items_may_meet(self.facts, first, second))

    def _past(self, dimension: int) -> Ranges:
        ranges = {WorkItem("get_global_id", d): Interval(low=0) for d in range(3)}
        end = self.facts.sizes[dimension] + self.facts.launch.origin[dimension]
        return dict((ranges | {WorkItem("get_global_id", dimension): Interval(low=end)}).items())

    def _pinned(self, holds: bool) -> bool:
        for symbol, number in self.facts.known.items() if holds else ():
            if not isinstance(symbol, WorkItem) or symbol.function in _SIZES:
                self.requirements[
                    Requirement(Polynomial.of(symbol) - Polynomial.of(number), "==")
                ] = None
        return holds
