"""What a piece of a kernel changes and touches, through the functions that it calls too."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from clwhy.analysis.accesses import Access
from clwhy.analysis.builtins import SYNCHRONISING, builtin, does
from clwhy.analysis.pointers import address_operand, root_lvalue
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import Node, Unit, Variable


def with_callees(survey: Survey, node: Node) -> Iterator[Node]:
    pending, seen = [node], set()
    while pending:
        for part in pending.pop().walk():
            yield part
            callee = survey.unit.callee(part)
            if callee and callee.body and callee not in seen:
                seen.add(callee)
                pending.append(callee.body)


def accesses_in(survey: Survey, node: Node) -> list[Access]:
    inside = set(with_callees(survey, node))
    return [access for access in survey.accesses if access.node in inside]


def accesses_outside(survey: Survey, skipped: Iterable[Node]) -> list[Access]:
    """All that the kernel makes elsewhere. A helper's may be both outside and inside."""
    body = survey.unit.functions[survey.kernel].body
    pending, seen = [body] if body else [], set(skipped)
    reached = set()
    while pending:
        node = pending.pop()
        if node not in seen:
            seen.add(node)
            reached.add(node)
            callee = survey.unit.callee(node)
            pending += [*node.children, callee.body] if callee and callee.body else node.children
    return [access for access in survey.accesses if access.node in reached]


def synchronises(survey: Survey, node: Node) -> bool:
    return any(p.is_opaque or does(p, *SYNCHRONISING) for p in with_callees(survey, node))


def has_unseen_effects(survey: Survey, node: Node) -> bool:
    """printf, assembly, images or copies: what no list of accesses shows."""
    return any(part in survey.unseen or does(part, "print") for part in with_callees(survey, node))


def groups_interact(survey: Survey) -> bool:
    """Whether a group may wait for, or take work from, the others."""
    generic = (access for region in survey.regions for access in region.generic)
    return any(
        access.space in ("global", "generic")
        and (access.operand_type.volatile or (access.atomic and not access.node.is_statement))
        for access in [*survey.accesses, *generic]
    )


def changed_variables(node: Node) -> set[Variable]:
    """Those that it assigns, in whole or part, or whose address it takes. Declaring is neither."""
    roots = (
        root_lvalue(part.children[0])
        for part in node.walk()
        if part.changes_operand or part.takes_address
    )
    return {root.variable for root in roots if root.kind == "name" and root.variable}


def used_variables(node: Node) -> set[Variable]:
    return {part.variable for part in node.walk() if part.kind == "name" and part.variable}


def declared_variables(node: Node) -> set[Variable]:
    return {part.variable for part in node.walk() if part.kind == "variable" and part.variable}


@lru_cache(maxsize=64)
def set_variables(node: Node) -> frozenset[Variable]:
    """Those that may differ each time that it runs."""
    return frozenset(changed_variables(node) | declared_variables(node))


def body_of(node: Node) -> Node:
    """That of the function which holds it."""
    return [node, *node.ancestors()][-1]


@lru_cache(maxsize=16)
def escaped_variables(body: Node) -> frozenset[Variable]:
    """Those that a pointer may change."""
    roots = (root_lvalue(part.children[0]) for part in body.walk() if part.takes_address)
    variables = (root.variable for root in roots if root.kind == "name")
    return frozenset(v for v in variables if v and v.type.kind != "array")


def has_effects(unit: Unit, node: Node) -> bool:
    """Whether computing it twice, or never, could matter."""
    return any(
        part.changes_operand
        or part.kind == "other"
        or (part.type.volatile and not _is_only_addressed(part))
        or (part.kind == "call" and _may_have_effects(unit, part))
        for part in node.walk()
    )


def is_pure(survey: Survey, node: Node) -> bool:
    """Unlike `has_effects`, it looks into helpers. It may load."""
    for part in with_callees(survey, node):
        acts = part.kind == "call" and builtin(part.op).effects
        if (acts and not does(part, "query", "load", "read-only")) or part.kind == "other":
            return False
    for part in node.walk():
        pointees = (child.type.element for child in part.children if part.kind == "call")
        if part.changes_operand or any(p and p.space in ("private", "generic") for p in pointees):
            return False
    return not any(a.stores or a.operand_type.volatile for a in accesses_in(survey, node))


def reads_memory(node: Node) -> bool:
    return any(_is_load(part) for part in node.walk())


def read_before_set(node: Node) -> set[Variable]:
    """The variables whose value on entry it may read. It must hold no goto."""
    return _exposed(node, set()) - declared_variables(node)


@lru_cache(maxsize=64)
def read_behind(block: Node) -> dict[Node, frozenset[Variable]]:
    """For each of its statements, `read_before_set` of all those that follow."""
    found, live, has_cases = {}, frozenset[Variable](), False
    for statement in reversed(block.children):
        found[statement], settled = live, set[Variable]()
        read = _exposed(statement, settled)
        has_cases |= statement.kind == "case"
        live = ((live if has_cases else live - settled) | read) - declared_variables(statement)
    return found


def _exposed(node: Node, settled: set[Variable]) -> set[Variable]:
    """Adds to `settled` what every path through the node assigns."""
    children = node.children
    if node.kind == "name":
        return {node.variable} - settled if node.variable else set()
    if (node.kind, node.op) == ("assign", "=") and (target := children[0].variable):
        found = _exposed(children[1], settled)
        settled.add(target)
        return found
    certain = len(children)
    if node.kind in ("if", "conditional", "switch", "while") or node.op in ("&&", "||"):
        certain = 1
    elif node.kind == "for":
        certain = 2
    elif node.kind == "do" or any(child.kind == "case" for child in children):
        certain = 0
    found = set().union(*[_exposed(child, settled) for child in children[:certain]])
    paths = [set(settled) for _ in children[certain:]]
    found = found.union(*map(_exposed, children[certain:], paths))
    if node.kind == "if" and len(paths) == 2:
        settled |= paths[0] & paths[1]
    return found


def _may_have_effects(unit: Unit, call: Node) -> bool:
    takes_memory = any(not argument.type.is_number for argument in call.children)
    together = does(call, "collective")
    return call.op in unit.functions or takes_memory or together or call.type.kind == "void"


def _is_only_addressed(node: Node) -> bool:
    return node.parent is not None and node.parent.takes_address


def _is_load(node: Node) -> bool:
    if _is_only_addressed(node):
        return False
    if node.kind == "name":
        return node.type.space in ("local", "global") and node.type.kind != "array"
    return node.type.kind != "array" and (node.kind == "index" or address_operand(node) is not None)
