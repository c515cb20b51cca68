"""Finds the atomics that hand out places in a list or a bin, and the code that fills those."""

import re
from collections import defaultdict
from dataclasses import dataclass

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access
from clwhy.analysis.origins import origins
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import Node, Variable

_COUNTING = re.compile(r"atom(ic)?_(inc|add)")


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
    calls = {access.node for access in survey.accesses if _hands_out(access)}
    places, others = defaultdict[Variable, set[object]](set), set[Variable]()
    for access in survey.accesses if calls else ():
        node, user = access.node, access.node.parent
        is_store = user and (user.kind, user.op) == ("assign", "=") and access.space == "global"
        value = origins(survey, user.children[1:]) if user and is_store else calls
        if access.loads or calls & value or not (found := calls & origins(survey, [node])):
            others.update(access.objects)
            continue
        index = tuple(survey.unit.spelling(part) for part in root_lvalue(node).children[1:])
        for buffer in access.objects:
            places[buffer].add((frozenset(found), index))
    alike = defaultdict[object, set[Variable]](set)
    for buffer in places.keys() - others:
        alike[frozenset(places[buffer])].add(buffer)
    return list(alike.values())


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
