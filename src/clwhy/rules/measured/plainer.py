"""Plans a refused experiment once more, on a kernel that says the same in plainer words."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Iterator
from difflib import SequenceMatcher
from typing import Concatenate, ParamSpec

from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment
from clwhy.transforms.chain import Chain

_Rest = ParamSpec("_Rest")
_LINE = re.compile(r"\bline (\d+)")


def or_plainer(
    plan: Callable[Concatenate[Evidence, _Rest], Iterable[Attempt]],
) -> Callable[Concatenate[Evidence, _Rest], Iterator[Attempt]]:
    """For a planner that reads the chain's kernel, and takes no nodes of the counted one."""

    @functools.wraps(plan)
    def planned(
        evidence: Evidence, /, *args: _Rest.args, **named: _Rest.kwargs
    ) -> Iterator[Attempt]:
        refusals, is_made = list[Attempt](), False
        for attempt in plan(evidence, *args, **named):
            if isinstance(attempt, Experiment):
                is_made = True
                yield attempt
            else:
                refusals.append(attempt)
        for chain in evidence.plainer if refusals and not is_made else ():
            for attempt in plan(dataclasses.replace(evidence, made_by=chain), *args, **named):
                if isinstance(attempt, Experiment):
                    is_made, refusals = True, []
                    yield in_earlier_lines(attempt, chain, evidence.chain)
            if is_made:
                break
        yield from refusals

    return planned


def in_earlier_lines(
    attempt: Attempt, made_by: Chain | None, start: Chain | None = None
) -> Attempt:
    """Its words name lines that `made_by` left. They become those of `start`, or the user's."""
    if not (made_by and _LINE.search(attempt.change) and (at := made_by.original.location)):
        return attempt
    old, new = (
        [line.strip() for line in kernel.source.files.get(at.file, "").split("\n")]
        for kernel in (start.kernel if start else made_by.original, made_by.kernel)
    )
    blocks = SequenceMatcher(None, new, old, autojunk=False).get_matching_blocks()
    kept = {one.a + n + 1: f"line {one.b + n + 1}" for one in blocks for n in range(one.size)}
    change = _LINE.sub(lambda found: kept.get(int(found[1]), "a rewritten line"), attempt.change)
    return dataclasses.replace(attempt, change=change)
