"""Finds the double precision in single-precision code."""

import ctypes
import math

from clwhy.frontend.tree import CType, Node, Unit

_FLOAT_RANGE = (1.2e-38, 3.4e38)


def promoting_literals(unit: Unit, kernel: str) -> list[Node]:
    """Double literals in arithmetic that is done at run time and has no other double in it."""
    literals = []
    for node in unit.nodes(kernel):
        if is_double(node) and node.value is None and not _is_double_operand(node):
            leaves = _double_leaves(node)
            if all(leaf.kind == "literal" and fits_float(leaf) for leaf in leaves):
                literals += leaves
        elif node.kind in ("assign", "binary") and not is_double(node):
            # `x *= 0.5` and `x < 0.5` compute in double, and have another type.
            operands = [child for child in node.children if is_double(child)]
            constant = [c for c in operands if c.value is not None and c.kind != "convert"]
            if node.op != "=" and all(c.kind == "convert" or c in constant for c in operands):
                leaves = [leaf for operand in constant for leaf in _double_leaves(operand)]
                literals += [leaf for leaf in leaves if leaf.kind == "literal" and fits_float(leaf)]
    return literals


def holds_double(ctype: CType) -> bool:
    parts = [part.type for part in ctype.fields] + ([ctype.element] if ctype.element else [])
    return ctype.scalar == "double" or any(map(holds_double, parts))


def is_narrowed(node: Node) -> bool:
    """One operation on floats whose result is a float again: compilers do it in single precision.

    It may also be one of the conversions around such an operation.
    """
    if node.kind == "convert":
        around = node.parent if is_double(node) else node.children[0]
        return around is not None and around.kind != "convert" and is_narrowed(around)
    if node.kind not in ("binary", "assign") or not all(map(_is_exact_float, node.children)):
        return False
    result = node.parent if is_double(node) else node
    return result is not None and (result is node or result.type.scalar == "float")


def is_double(node: Node) -> bool:
    return node.type.scalar == "double"


def fits_float(literal: Node) -> bool:
    size = abs(literal.value or 0)
    return size == 0 or math.isinf(size) or _FLOAT_RANGE[0] < size < _FLOAT_RANGE[1]


def _is_exact_float(node: Node) -> bool:
    if node.value is None:
        return node.bare.type.scalar == "float"
    return fits_float(node) and ctypes.c_float(node.value).value == node.value


def _passes_doubles_on(node: Node) -> bool:
    computes = node.kind in ("binary", "conditional") or (node.kind, node.op) == ("unary", "-")
    return is_double(node) and (computes or node.kind in ("call", "convert"))


def _is_double_operand(node: Node) -> bool:
    """Whether a larger double expression, or a double variable, takes its value."""
    parent = node.parent
    if parent is None:
        return False
    if parent.kind == "variable" and parent.variable:
        return parent.variable.type.scalar == "double"
    beside = [child for child in parent.children if child is not node and is_double(child)]
    meets_double = any(child.kind != "convert" and child.value is None for child in beside)
    return is_double(parent) or parent.kind == "return" or meets_double


def _double_leaves(node: Node) -> list[Node]:
    """Where its double precision comes from."""
    if not _passes_doubles_on(node):
        return [node]
    return [leaf for child in node.children if is_double(child) for leaf in _double_leaves(child)]
