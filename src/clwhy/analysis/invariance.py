"""What holds of an expression wherever it runs: it is pure, steady in a loop, never negative."""

import itertools

from clwhy.analysis.builtins import does
from clwhy.analysis.effects import (
    changed_variables,
    counted_loop,
    declared_variables,
    used_variables,
)
from clwhy.analysis.pointers import address_operand
from clwhy.frontend.tree import LOOPS, Node, Unit, Variable

_ID_SHAPES = [f"+(*(get_group_id({d}), get_local_size({d})), get_local_id({d}))" for d in range(3)]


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


def initial_value(variable: Variable, body: Node) -> Node | None:
    """What it is declared with, if it keeps that value."""
    if variable in changed_variables(body):
        return None
    declared = (n for n in body.walk() if n.kind == "variable" and n.variable is variable)
    return next((node.children[0] for node in declared if node.children), None)


def never_negative(node: Node) -> bool:
    """Signed arithmetic may not overflow, and ids are taken to fit the type that holds them."""
    if node.type.kind != "int" or node.type.width > 1:
        return False
    if node.type.scalar.startswith(("u", "b")):
        return True
    if node.value is not None:
        return node.value >= 0
    parts = node.children
    if node.kind in ("cast", "convert"):
        source = parts[0].type
        if node.type.size >= 4 and _is_made_of_ids(parts[0]):
            return True
        widens = node.type.size > source.size or node.type.scalar == source.scalar
        return widens and never_negative(parts[0])
    if node.kind == "name" and node.variable:
        return _holds_no_negative(node, node.variable)
    if node.op in ("&", "max") and len(parts) == 2:
        return any(map(never_negative, parts))
    if node.kind == "binary" and node.op in ("%", ">>"):
        return never_negative(parts[0])
    return node.op in ("+", "*", "/", "|", "^", "min") and _all_never_negative(parts)


def _all_never_negative(parts: list[Node]) -> bool:
    return len(parts) == 2 and all(map(never_negative, parts))


def _is_made_of_ids(node: Node) -> bool:
    """An id or a size, or `group * size + local id`. A larger number may not fit an int."""
    return _shape(node) in _ID_SHAPES or (does(node, "work-item") and bool(node.children))


def _shape(node: Node) -> str:
    parts = sorted(map(_shape, node.children))
    return f"{node.op}({', '.join(parts)})" if parts and node.value is None else str(node.value)


def _holds_no_negative(use: Node, variable: Variable) -> bool:
    body = body_of(use)
    for loop in filter(None, map(counted_loop, loops_around(use))):
        if loop.counter is variable and variable not in escaped_variables(body):
            step = loop.step
            is_signed = step is None or step.type.scalar in ("int", variable.type.scalar)
            rises = loop.sign > 0 and is_signed and (step is None or (step.value or 0) > 0)
            return rises and variable.type.size >= 4 and never_negative(loop.first)
    value = initial_value(variable, body)
    return value is not None and value.end <= use.start and never_negative(value)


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
