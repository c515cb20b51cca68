"""Whether a helper's expressions mean the same when they are written again in the kernel."""

import re

from clwhy.analysis.effects import declared_variables
from clwhy.analysis.values.facts import Facts
from clwhy.frontend.tree import Function, Node, Unit


def can_be_quoted(facts: Facts, helper: Function) -> bool:
    """No macro changes in between, and no `sizeof` hides one of its variables from the tree."""
    assert helper.body
    unit = facts.unit
    own = {variable.name for variable in (*helper.parameters, *declared_variables(helper.body))}
    leaves = (node for node in helper.body.walk() if node.value is not None and not node.children)
    if any(
        own.intersection(unit.text[leaf.start : leaf.end].split())
        for leaf in leaves
        if leaf.kind != "name"
    ):
        return False
    return not macros_change(unit, helper.body, facts.body)


def macros_change(unit: Unit, body: Node, place: Node) -> bool:
    """Whether a macro that a helper's body may use is another by the end of that place."""
    expanded, text = unit.expanded, unit.expanded.flat.for_driver
    starts = [expanded.token_at(node.start).used.start for node in (body, place)]
    ends = [expanded.token_before(node.end).used.end for node in (body, place)]
    between = text[min(starts) : max(ends)]
    earlier = re.findall(r"#\s*define(?:.*\\\r?\n)*.*", text[: min(starts)])
    words = set(re.findall(r"\w+", " ".join([text[starts[0] : ends[0]], *earlier])))
    defined = re.findall(r"#\s*define\s+(\w+)", between)
    return bool(re.search(r"#\s*undef", between) or words.intersection(defined))
