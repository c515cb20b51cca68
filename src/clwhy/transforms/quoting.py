"""Whether a helper's expressions mean the same when they are written again in the kernel."""

import re

from clwhy.analysis.effects import declared_variables
from clwhy.analysis.values.facts import Facts
from clwhy.frontend.tree import Function

_UNDEF = re.compile(r"#\s*undef")


def can_be_quoted(facts: Facts, helper: Function) -> bool:
    """No macro changes in between, and no `sizeof` hides one of its variables from the tree."""
    assert helper.body
    unit, both = facts.unit, (helper.body, facts.body)
    start = min(unit.expanded.token_at(body.start).used.start for body in both)
    end = max(unit.expanded.token_before(body.end).used.end for body in both)
    own = {variable.name for variable in (*helper.parameters, *declared_variables(helper.body))}
    leaves = (node for node in helper.body.walk() if node.value is not None and not node.children)
    if any(
        own.intersection(unit.text[leaf.start : leaf.end].split())
        for leaf in leaves
        if leaf.kind != "name"
    ):
        return False
    return not _UNDEF.search(unit.expanded.flat.for_driver, start, end)
