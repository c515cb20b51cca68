"""How the printed host code takes each of a kernel's arguments."""

import re
from typing import Literal, NamedTuple

from clwhy.analysis.accesses import memory_type
from clwhy.frontend.tree import Variable
from clwhy.transforms.chain import Chain
from clwhy.transforms.formulas import argument
from clwhy.transforms.written_types import type_of

_PLAIN_TYPE = re.compile(r"(unsigned|signed|u?char|u?short|u?int|u?long|float|double| )+")


class Passed(NamedTuple):
    name: str
    # A value is bytes, passed on unread. Scratch and views are the fix's own.
    kind: Literal["memory", "local", "number", "value", "scratch", "view"]
    scalar: str = ""


def passed(chain: Chain, parameter: Variable) -> Passed:
    name, ctype, unit = parameter.name, parameter.type, chain.original.program.unit
    if ctype.kind == "pointer":
        return Passed(name, "local" if memory_type(parameter).space == "local" else "memory")
    if "image" in ctype.spelling and ctype.kind == "opaque":
        return Passed(name, "memory")
    # Behind a macro or a typedef, the type may be another in the next build.
    is_plain = ctype.is_number and ctype.width == 1
    is_fixed = unit and is_plain and _PLAIN_TYPE.fullmatch(type_of(unit, parameter))
    if is_fixed or argument(name) in chain.leaves:
        return Passed(name, "number", ctype.scalar)
    return Passed(name, "value")
