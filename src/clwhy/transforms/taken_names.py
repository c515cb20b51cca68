"""New code calls builtins whose names a program may have taken for something else."""

import re

from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.program import Program

_OFTEN_TAKEN = ("min", "max", "clamp")


def require_builtins_intact(old: Program, new: Program) -> None:
    """A macro that brackets all is as good as the builtin; an own function may narrow its types."""
    before, after = old.flat.for_driver, new.flat.for_driver
    own = {name.partition("#")[0] for name in old.unit.functions} if old.unit else set()
    for name in _OFTEN_TAKEN:
        call = re.compile(rf"\b{name}\s*\(")
        if len(call.findall(after)) <= len(call.findall(before)):
            continue
        macros = re.findall(rf"#\s*define\s+{name}\b(?:\((.*?)\))?((?:.*\\\r?\n)*.*)", before)
        if name in own or not all(_brackets_all(*macro) for macro in macros):
            raise CannotRewriteError(f"the new code calls {name}, which the program defines anew")


def _brackets_all(parameters: str, body: str) -> bool:
    rest = re.sub(r"//.*|/\*.*?\*/|[\s\\]", "", body)
    for parameter in re.findall(r"\w+", parameters):
        rest = rest.replace(f"({parameter})", "@")
    if not parameters or re.search(r"\w", rest):
        return False
    while (fewer := re.sub(r"\([^()]*\)", "@", rest)) != rest:
        rest = fewer
    return rest == "@"
