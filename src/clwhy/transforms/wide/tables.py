"""Small arrays that never change, such as the offsets of a pixel's neighbours."""

import re

from clwhy.analysis.effects import changed_variables, declared_variables
from clwhy.frontend.tree import Variable
from clwhy.transforms.setting import Setting

_NUMBERS = re.compile(r"[^=]*= \{((?: (?:- )?(?:0|[1-9]\d?) ,)+) \}")  # any signed type holds them


def is_table(setting: Setting, variable: Variable) -> bool:
    """Its numbers are only ever read, one by one, and its name means nothing else."""
    element = variable.type.element
    if variable.type.kind != "array" or not element or not element.is_number or element.volatile:
        return False
    if variable.type.space not in ("private", "constant"):
        return False
    users = (use.parent for use in setting.uses[variable])
    own = (*setting.parameters, *declared_variables(setting.body))
    return (
        all(user and user.kind == "index" for user in users)
        and variable not in changed_variables(setting.body)
        and all(other is variable or other.name != variable.name for other in own)
    )


def listed_numbers(setting: Setting, table: Variable) -> list[int]:
    """Empty unless all its elements are written out as small integers."""
    text = re.sub(
        r"(?: ,)? \}$", " , }", " ".join(setting.unit.text[table.start : table.end].split())
    )
    found, element = _NUMBERS.fullmatch(text), table.type.element
    numbers = [int(word) for word in found[1].replace(" ", "").split(",")[:-1]] if found else []
    assert element
    is_kept = element.scalar in ("char", "short", "int") or (
        element.scalar in ("uchar", "ushort", "uint") and min(numbers, default=0) >= 0
    )
    return numbers if is_kept and len(numbers) * element.size == table.type.size else []
