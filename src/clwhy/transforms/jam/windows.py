"""Finds a filter's short loops over neighbours. Unrolled, they let adjacent parts' loads merge."""

import math
from collections.abc import Collection

from clwhy.analysis.effects import accesses_in, synchronises
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.loops import counted_loop, loops_around
from clwhy.analysis.values.polynomial import WorkItem
from clwhy.frontend.tree import LOOPS, Node

_MOST_COPIES = 1024  # of a statement, once the nest and the parts are unrolled


def is_window(facts: Facts, node: Node, ids: Collection[WorkItem], parts: int) -> bool:
    """Whether a turn moves some load as far as a step of one of the ids does."""
    loop = counted_loop(node)
    if loop is None or not ids or synchronises(facts.survey, node):
        return False
    nest = (counted_loop(one) for one in (*loops_around(node), *node.walk()) if one.kind in LOOPS)
    trips = [(one and one.trips(facts.polynomial)) or math.inf for one in nest]
    if parts * math.prod(trips) > _MOST_COPIES:
        return False
    loads = (a for a in accesses_in(facts.survey, node) if a.loads and a.space != "private")
    return any(
        along.terms and offset.coefficient(loop.counter) in (along, -along)
        for offset in filter(None, map(facts.offset, loads))
        for along in filter(None, map(offset.coefficient, ids))
    )
