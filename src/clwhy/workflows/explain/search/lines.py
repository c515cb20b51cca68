"""A later step is planned on a kernel that the user never sees, so its lines are not theirs."""

import dataclasses
import re
from difflib import SequenceMatcher

from clwhy.rules.measured.evidence import Attempt
from clwhy.transforms.chain import Chain

_LINE = re.compile(r"\bline (\d+)")


def in_users_lines(attempt: Attempt, made_by: Chain | None) -> Attempt:
    """Its words name lines of the kernel that the chain left."""
    if not (made_by and _LINE.search(attempt.change) and (at := made_by.original.location)):
        return attempt
    old, new = (
        [line.strip() for line in kernel.source.files.get(at.file, "").split("\n")]
        for kernel in (made_by.original, made_by.kernel)
    )
    blocks = SequenceMatcher(None, new, old, autojunk=False).get_matching_blocks()
    kept = {one.a + n + 1: f"line {one.b + n + 1}" for one in blocks for n in range(one.size)}
    change = _LINE.sub(lambda found: kept.get(int(found[1]), "a rewritten line"), attempt.change)
    return dataclasses.replace(attempt, change=change)
