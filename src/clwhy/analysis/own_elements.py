"""The buffers in which each work-item keeps to an element that its global id names."""

from collections.abc import Mapping
from typing import NamedTuple

from clwhy.analysis.survey import Survey
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.polynomial import Polynomial, Symbol, WorkItem

_IDS = [WorkItem("get_global_id", d) for d in range(3)]


class BufferUse(NamedTuple):
    loads: bool
    stores: bool
    offset: Polynomial | None  # in bytes, over the ids. None: it is not one such element.


def buffer_uses(survey: Survey, numbers: Mapping[int, int]) -> dict[int, BufferUse]:
    """By the argument's position, as `numbers` is. For findings, never for proofs."""
    facts, found = Facts(survey), {}
    given: dict[Symbol, int] = {
        p: numbers[at]
        for at, p in enumerate(survey.parameters)
        if at in numbers and p.type.kind == "int" and p not in facts.changed
    }
    for at, parameter in enumerate(survey.parameters):
        if own := [
            one for one in survey.accesses if parameter in one.objects and one.space != "local"
        ]:
            first, *others = {_over_ids(facts.offset(one), given) for one in own}
            is_plain = not others and not any(one.atomic for one in own)
            loads, stores = any(one.loads for one in own), any(one.stores for one in own)
            found[at] = BufferUse(loads, stores, first if is_plain else None)
    return found


def _over_ids(offset: Polynomial | None, given: Mapping[Symbol, int]) -> Polynomial | None:
    if offset is None:
        return None
    in_group: dict[Symbol, Polynomial] = {
        WorkItem("get_local_id", d): Polynomial.of(_IDS[d])
        - Polynomial.of(WorkItem("get_group_id", d)) * Polynomial.of(WorkItem("get_local_size", d))
        for d in range(3)
    }
    offset = offset.substituted(given).substituted(in_group)
    sizes = {WorkItem("get_global_size", d) for d in range(3)}
    return offset if _IDS[0] in offset.symbols <= {*_IDS, *sizes} else None
