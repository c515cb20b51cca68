"""Finds the atomics that hand out places in a list or a bin, and the code that fills those."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import does
from clwhy.analysis.origins import origins
from clwhy.analysis.paths import Guard, conditions
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.tree import Node, Variable

_COUNTING = re.compile(r"atom(ic)?_(inc|add)")
_ORDERS = ("<", "<=", ">", ">=")


@dataclass(frozen=True)
class Append:
    access: Access
    code: tuple[Node, ...]  # statements in a row: the atomic's, and all that need its result

    @property
    def call(self) -> Node:
        return self.access.node

    @property
    def counter(self) -> Variable:
        return self.access.objects[0]


def appends(survey: Survey) -> list[Append]:
    return [Append(one, _code(one.node)) for one in survey.accesses if _hands_out(one)]


def unordered_buffers(survey: Survey) -> list[set[Variable]]:
    """Those whose elements lie in the order in which work-items reached a counter.

    The places that it hands out say where values go, and nothing about what they are. Buffers that
    are indexed alike hold parts of the same entries, and come together.
    """
    found = appends(survey)
    calls = {one.call for one in found if not may_keep_order(survey, one, found)}
    places, others = defaultdict[Variable, set[object]](set), set[Variable]()
    for access in survey.accesses if calls else ():
        node, user = access.node, access.node.parent
        is_store = user and (user.kind, user.op) == ("assign", "=") and access.space == "global"
        value = origins(survey, user.children[1:]) if user and is_store else calls
        if access.loads or calls & value or not (placing := calls & origins(survey, [node])):
            others.update(access.objects)
            continue
        index = tuple(survey.unit.spelling(part) for part in root_lvalue(node).children[1:])
        for buffer in access.objects:
            places[buffer].add((frozenset(placing), index))
    alike = defaultdict[object, set[Variable]](set)
    for buffer in places.keys() - others:
        alike[frozenset(places[buffer])].add(buffer)
    return list(alike.values())


def may_keep_order(survey: Survey, append: Append, all_appends: list[Append]) -> bool:
    """One work-item may fill the bin by itself, as a list of neighbours. That order is defined."""
    index, loops = append.call.children[0], loops_around(append.call)
    has_twin = sum(other.counter is append.counter for other in all_appends) > 1
    if not (loops or has_twin or survey.callers(append.call)):
        return False
    if any(_picks_one(survey, guard) for guard in conditions(survey, append.call)):
        return True
    if not any(does(node, "query") for node in origins(survey, [index])):
        return False
    moves = loops and effects.set_variables(loops[0]) & effects.used_variables(index)
    return has_twin or not moves or _is_of_ids(survey, index)


def _picks_one(survey: Survey, guard: Guard) -> bool:
    """As `i == 0` or `!i` does."""
    test = guard.test
    is_equal = guard.holds if test.op == "==" else not guard.holds and test.op not in _ORDERS
    return is_equal and _is_of_ids(survey, test)


def _is_of_ids(survey: Survey, value: Node) -> bool:
    return any(does(node, "query") for node in _computed_from(survey, value, set()))


def _computed_from(survey: Survey, node: Node, seen: set[Variable]) -> Iterator[Node]:
    """Its origins, short of the addresses of loads."""
    if node in survey.access_at:
        return
    yield node
    parts = [*node.children]
    if node.kind == "name" and node.variable and node.variable not in seen:
        seen.add(node.variable)
        parts += survey.definitions.changes.get(node.variable, ())
    for part in parts:
        yield from _computed_from(survey, part, seen)


def _hands_out(access: Access) -> bool:
    call = access.node
    counts = access.atomic and _COUNTING.fullmatch(call.op) and access.size == 4
    is_known = access.space == "global" and len(access.objects) == 1
    return bool(counts) and is_known and not call.is_statement


def _code(call: Node) -> tuple[Node, ...]:
    first = next(node for node in call.ancestors() if node.is_statement)
    block = first.parent
    later = block.children[block.children.index(first) :] if block and block.kind == "block" else []
    count, made = 1, set(effects.set_variables(first))
    for place, statement in enumerate(later[1:], 2):
        if made & effects.used_variables(statement):
            count = place
            made.update(*map(effects.set_variables, later[:count]))
    return tuple(later[:count]) or (first,)
