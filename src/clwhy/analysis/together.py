"""What the work-items of a group have in common: values, and the way to a statement."""

import itertools

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import accesses_in, body_of, has_effects
from clwhy.analysis.survey import Survey
from clwhy.analysis.taint import LANE, Taint
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.tree import Node

_FENCES = {"local": "CLK_LOCAL_MEM_FENCE", "global": "CLK_GLOBAL_MEM_FENCE"}


def fenced(statement: Node) -> set[str]:
    """The address spaces that it orders, if it is a barrier."""
    if not does(statement, "barrier"):
        return set()
    flags = statement.children[0]
    if isinstance(flags.value, int):
        return {space for bit, space in enumerate(_FENCES) if flags.value >> bit & 1}
    return set()


def barrier_for(spaces: set[str]) -> str:
    flags = [flag for space, flag in _FENCES.items() if space in spaces] or [_FENCES["local"]]
    return f"barrier({' | '.join(flags)});"


class Together:
    def __init__(self, survey: Survey):
        self._survey, self.taint = survey, Taint(survey)

    def agree_on(self, value: Node) -> bool:
        """Also on what they load from one address, with a barrier between that and any store."""
        if LANE not in self.taint.of(value):
            return True
        if value.kind == "name" and value.type.space == "private" and value.variable:
            given = self._survey.definitions.of(value.variable)
            return given is not None and not value.variable.is_parameter and self.agree_on(given)
        if does(value, "varying") or has_effects(self._survey.unit, value):
            return False
        if value.type.kind == "array" and value.kind == "name":
            return True
        access = self._survey.access_at.get(value)
        if access and (access.space == "private" or not self._is_settled(value)):
            return False
        is_followed = access or not any(child.type.is_address for child in value.children)
        return bool(is_followed) and all(map(self.agree_on, value.children))

    def all_reach(self, statement: Node) -> bool:
        """Or none does; and all equally often."""
        if LANE not in self.taint.control(statement) | self.taint.left_before(statement):
            return True
        if loops_around(statement) or self._survey.callers(statement):
            return False
        exits = (n for n in body_of(statement).walk() if n.kind in ("return", "goto"))
        places = [statement, *(node for node in exits if node.end <= statement.start)]
        around = (outer for place in places for outer in place.ancestors() if outer.kind != "block")
        return all(outer.kind == "if" and self.agree_on(outer.test) for outer in around)

    def _is_settled(self, load: Node) -> bool:
        survey, access = self._survey, self._survey.access_at[load]
        statements = survey.regions[0].head.children
        waits = [access.space in fenced(statement) for statement in statements]
        phases = dict(zip(statements, itertools.accumulate(waits), strict=True))
        own = next((phases[outer] for outer in load.ancestors() if outer in phases), None)
        near = (a for one in statements if phases[one] == own for a in accesses_in(survey, one))
        return own is not None and not any(
            other.stores and set(other.objects) & set(access.objects) for other in near
        )
