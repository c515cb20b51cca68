"""Whether a kernel stays safe when an ablation gives some of its expressions other values."""

import math
from collections.abc import Iterable, Mapping

from clwhy.analysis.accesses import Access
from clwhy.analysis.bounds import bytes_reached
from clwhy.analysis.dependence import offsets_reached
from clwhy.analysis.effects import accesses_in, changed_variables
from clwhy.analysis.facts import Facts
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import JUMPS, LOOPS, Node, Variable


def loads_of(facts: Facts, objects: Iterable[Variable]) -> list[Node]:
    wanted = set(objects)
    return [a.node for a in facts.survey.accesses if a.loads and wanted.intersection(a.objects)]


def taints_control(facts: Facts, sources: Iterable[Node], sizes: Mapping[str, int]) -> bool:
    """Whether the values can reach an address, a loop's test, or a test that guards an access.

    It follows them through variables, memory and calls, and ignores the order of statements.
    """
    accesses = {access.node: access for access in facts.survey.accesses}
    pending = list(sources)
    seen, guarded = set(pending), set[Access]()
    while pending:
        node = pending.pop()
        parent = node.parent
        if parent is None or node.is_statement:
            continue
        if _steers(node, parent, accesses):
            return True
        reached = [parent, *_receivers(facts, node, parent, accesses)]
        if _chooses(node, parent):
            jumps = any(part.kind in JUMPS for part in parent.walk())
            behind = [facts.body] if jumps else parent.children[1:]
            guarded |= {access for arm in behind for access in accesses_in(facts.survey, arm)}
            reached += [
                use for variable in changed_variables(parent) for use in facts.uses[variable]
            ]
        pending += set(reached) - seen
        seen.update(reached)
    return not _stay_inside(facts, guarded, sizes)


def _steers(node: Node, parent: Node, accesses: Mapping[Node, Access]) -> bool:
    is_index = parent.kind == "index" and node is parent.children[1]
    is_offset = parent in accesses and accesses[parent].step > 0 and node is parent.children[-2]
    return is_index or is_offset or parent.kind in LOOPS or parent.type.kind == "pointer"


def _chooses(node: Node, parent: Node) -> bool:
    branches = parent.kind in ("if", "switch", "conditional") or parent.op in ("&&", "||")
    return branches and node is parent.children[0]


def _stay_inside(facts: Facts, accesses: set[Access], sizes: Mapping[str, int]) -> bool:
    """Whatever the data."""
    ends = bytes_reached(facts.survey, facts.launch, facts.numbers) if accesses else {}
    for access in accesses:
        offsets = offsets_reached(facts, access)
        for owner in access.objects:
            end = min(offsets.high + access.size, ends.get(owner, math.inf))
            if offsets.low < 0 or end > sizes.get(owner.name, owner.type.size):
                return False
    return True


def _receivers(
    facts: Facts, node: Node, parent: Node, accesses: Mapping[Node, Access]
) -> list[Node]:
    """Where the value that `node` gives to `parent` shows up again."""
    if parent.kind == "return":
        name = facts.unit.function_of(parent).name
        return [call for call in facts.nodes if (call.kind, call.op) == ("call", name)]
    if parent.kind == "call" and parent.op in facts.unit.functions:
        return facts.uses[facts.unit.functions[parent.op].parameters[parent.children.index(node)]]
    target = parent.children[0] if parent.changes_operand else parent
    if target in accesses and accesses[target].stores:
        return loads_of(facts, accesses[target].objects)
    return facts.uses[root_lvalue(target).variable if parent.changes_operand else parent.variable]


def decides_work(survey: Survey, sources: list[Node], sinks: tuple[str, ...]) -> bool:
    """Whether their values can reach a loop's test, a branch or an index. Order is ignored."""
    nodes = list(survey.unit.nodes(survey.kernel))
    pending, seen = list(sources), set(sources)
    while pending:
        node = pending.pop()
        parent = node.parent
        if parent is None or node.is_statement:
            continue
        if node.type.kind == "array" and parent.kind == "index":
            pending += {parent} - seen  # its elements hold the values, not its address
            seen.add(parent)
            continue
        if parent.kind in (*LOOPS, "return") or parent.op in survey.unit.functions:
            return True
        if parent.kind in ("if", "switch") and "branch" in sinks:
            return True
        if (parent.kind == "index" or parent.type.is_address) and "index" in sinks:
            return True
        stored = changed_variables(parent) if parent.changes_operand else {parent.variable}
        reached = [n for n in nodes if n.kind == "name" and n.variable and n.variable in stored]
        fresh = {parent, *reached} - seen
        seen |= fresh
        pending += fresh
    return False
