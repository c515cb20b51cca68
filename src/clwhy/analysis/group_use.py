"""Whether a kernel's result can depend on the shape of its groups."""

import re
from typing import Literal

from clwhy.frontend.program import Program
from clwhy.frontend.tokens import code_tokens

GroupUse = Literal["none", "ids", "cooperation"]

_COOPERATION = re.compile(r"(__)?local|\w*(barrier|work_group|sub_group)\w*|(__)?asm(__)?")
_IDS = re.compile(r"get_(local_\w+|group_id|num_groups|enqueued_local_size)")


def group_use(program: Program, kernel: str) -> GroupUse:
    """It reads words, not the tree, so that it also serves where clang refuses the source."""
    unit = program.unit
    if unit and not program.problem:
        text = " ".join(unit.text[f.start : f.end] for f in unit.reachable(kernel))
    else:
        text = program.expanded.text if program.expanded else program.flat.for_driver
    return group_use_in(text)


def group_use_in(text: str) -> GroupUse:
    words = {token.text for token in code_tokens(text) if token.kind == "name"}
    if any(map(_COOPERATION.fullmatch, words)):
        return "cooperation"
    return "ids" if any(map(_IDS.fullmatch, words)) else "none"
