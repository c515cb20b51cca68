"""Whether an expression is pure, and holds still: in a loop, or throughout a launch."""

import itertools

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import (
    changed_variables,
    declared_variables,
    used_variables,
)
from clwhy.analysis.pointers import address_operand
from clwhy.frontend.tree import LOOPS, Node, Unit, Variable


def body_of(node: Node) -> Node:
    """That of the function which holds it."""
    return [node, *node.ancestors()][-1]


def loops_around(node: Node) -> list[Node]:
    """Innermost first. The start of a `for` runs once, so it is outside."""
    path = [node, *node.ancestors()]
    return [
        outer
        for inner, outer in itertools.pairwise(path)
        if outer.kind in LOOPS and not (outer.kind == "for" and inner is outer.children[0])
    ]


def escaped_variables(body: Node) -> set[Variable]:
    """Those that a pointer may change."""
    taken = (part for part in body.walk() if part.takes_address)
    return {v for part in taken for v in changed_variables(part) if not v.type.is_address}


def has_effects(unit: Unit, node: Node) -> bool:
    """Whether computing it twice, or never, could matter."""
    return any(
        part.changes_operand
        or part.kind == "other"
        or (part.type.volatile and not _is_only_addressed(part))
        or (part.kind == "call" and _may_have_effects(unit, part))
        for part in node.walk()
    )


def reads_memory(node: Node) -> bool:
    return any(_is_load(part) for part in node.walk())


def is_invariant(unit: Unit, node: Node, loop: Node) -> bool:
    """Whether it may be computed ahead of the loop, or behind it, with the same value."""
    if has_effects(unit, node) or reads_memory(node):
        return False
    moving = changed_variables(loop) | declared_variables(loop) | escaped_variables(body_of(loop))
    return not used_variables(node) & moving


def is_same_for_all(unit: Unit, node: Node) -> bool:
    """In a kernel's own body: whether it is made of constants and the kernel's arguments."""
    is_given = all(variable.is_parameter for variable in used_variables(node))
    asks = any(does(part, "query") for part in node.walk())
    return is_given and not asks and is_invariant(unit, node, body_of(node))


def initial_value(variable: Variable, body: Node) -> Node | None:
    """What it is declared with, if it keeps that value."""
    if variable in changed_variables(body):
        return None
    declared = (n for n in body.walk() if n.kind == "variable" and n.variable is variable)
    return next((node.children[0] for node in declared if node.children), None)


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
