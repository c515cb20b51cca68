"""What a compiler saves in loops: it hoists what holds still, and unrolls short fixed ones."""

import functools
import math
from collections.abc import Iterator

from clwhy.analysis.accesses import Access
from clwhy.analysis.effects import (
    CountedLoop,
    accesses_in,
    changed_variables,
    counted_loop,
    declared_variables,
    synchronises,
    used_variables,
)
from clwhy.analysis.facts import Facts
from clwhy.analysis.indexes import Indexes
from clwhy.analysis.invariance import loops_around
from clwhy.analysis.operations import Operation
from clwhy.analysis.reuse import blocked_by_overlap, still_accesses
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import Node, Variable

_MOST_COPIES = 256
_PLAIN = ("binary", "name", "literal", "convert", "cast")
_LOOP_CONTROL = 0.5  # other loops are unrolled in part


def hoisted(facts: Facts) -> dict[Access, Node]:
    """The global accesses that a compiler is free to move out of their loop, with that loop."""
    still = dict(still_accesses(facts))
    return {
        access: loop
        for access, loop in still.items()
        if not blocked_by_overlap(facts, access, loop)
        and all(
            other in still or not (access.stores or other.stores)
            for other in accesses_in(facts.survey, loop)
            if access.objects[0] in other.objects
        )
    }


def repeats(survey: Survey, indexes: Indexes, access: Access) -> int:
    """How many copies of a load read one address, and so become one.

    Global loads are left to `hoisted`, since their buffers may overlap.
    """
    offset = None if access.stores or access.space == "global" else indexes.offset(access)
    if offset is None or indexes.unsteady(offset, access.node):
        return 1
    alike = 1
    for loop, trips in _unrolled_around(access.node):
        stores = (a.stores and a.space == access.space for a in accesses_in(survey, loop.node))
        if synchronises(survey, loop.node) or any(stores):
            break
        alike *= 1 if loop.counter in offset.symbols else trips
    return alike


def instructions(operation: Operation) -> float:
    """Unrolling leaves no loop control, and makes the steps of an index constant offsets."""
    node, parent = operation.node, operation.node.parent
    controls = parent is not None and parent.kind == "for" and node is not parent.children[-1]
    indexing = operation.type == "int" and operation.kind in ("add", "multiply", "multiply-add")
    if operation.type == "int" and not controls and (alike := _copies_alike(node)) > 1:
        return operation.instructions / alike
    if controls or (indexing and any(outer.kind == "index" for outer in node.ancestors())):
        for _, trips in _unrolled_around(node):
            return operation.instructions / trips
    return operation.instructions * (_LOOP_CONTROL if controls else 1)


def _copies_alike(node: Node) -> float:
    """How many unrolled copies share one computation of it. Infinite if it becomes a constant."""
    if any(part.kind not in _PLAIN or part.changes_operand for part in node.walk()):
        return 1
    used, loops = used_variables(node), list(_unrolled_around(node))
    if loops and used <= {loop.counter for loop, _ in loops}:
        return math.inf
    return math.prod(trips for loop, trips in loops if used.isdisjoint(_varying(loop.node)))


@functools.lru_cache(maxsize=16)
def _varying(loop: Node) -> set[Variable]:
    return changed_variables(loop) | declared_variables(loop)


def _unrolled_around(node: Node) -> Iterator[tuple[CountedLoop, int]]:
    """Innermost first, each with its number of trips."""
    copies = 1
    for loop in map(counted_loop, loops_around(node)):
        if loop is None or loop.first.value is None or loop.bound.value is None:
            return
        step = loop.step.value if loop.step else 1
        if not step:
            return
        distance = abs(loop.bound.value - loop.first.value) + (loop.comparison in ("<=", ">="))
        trips = max(int(-(-distance // abs(step))), 1)
        copies *= trips
        if copies > _MOST_COPIES:
            return
        yield loop, trips
