"""Whether each work-item may have more to do in a larger problem, as in a matrix product."""

from collections.abc import Iterator

from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import LOOPS, Node

_COMPARISONS = ("<", "<=", ">", ">=", "!=")


def work_may_grow(survey: Survey) -> bool:
    """A loop that goes over the data may; one that only computes is as long at any size."""
    touching = [access.node for access in survey.accesses if access.space != "private"]
    return any(
        not _has_fixed_bounds(loop)
        for node in (*touching, *survey.unseen)
        for loop in _loops_around(survey, node)
    )


def _loops_around(survey: Survey, node: Node) -> Iterator[Node]:
    """In its callers too."""
    around = [node, *node.ancestors()]
    yield from (one for one in around if one.kind in LOOPS)
    names = [f.name for f in survey.unit.reachable(survey.kernel) if f.body is around[-1]]
    for call in survey.unit.nodes(survey.kernel):
        if call.kind == "call" and call.op in names:
            yield from _loops_around(survey, call)


def _has_fixed_bounds(loop: Node) -> bool:
    if loop.kind != "for":
        return False
    start, test = loop.children[0], loop.children[1].bare
    starts_anywhere = any(
        part.kind == "call" or (part.kind == "name" and not _is_set(part)) for part in start.walk()
    )
    is_comparison = test.kind == "binary" and test.op in _COMPARISONS
    has_limit = is_comparison and any(side.bare.value is not None for side in test.children)
    return has_limit and start.kind != "empty" and not starts_anywhere


def _is_set(name: Node) -> bool:
    parent = name.parent
    return bool(parent and parent.kind == "assign" and parent.children[0] is name)
