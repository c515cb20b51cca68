"""Finds the variables that a loop only adds to, or takes the least or greatest into."""

from collections.abc import Callable
from dataclasses import dataclass

from clwhy.analysis.effects import (
    body_of,
    changed_variables,
    declared_variables,
    escaped_variables,
    read_before_set,
    set_variables,
    used_variables,
)
from clwhy.analysis.pointers import root_lvalue
from clwhy.frontend.tree import Node, Variable

OPERATORS = {"+": "+", "-": "+", "*": "*", "&": "&", "|": "|", "^": "^"}
EXTREMES = ("min", "max", "fmin", "fmax")


@dataclass(frozen=True)
class Reduction:
    variable: Variable
    operation: str  # an operator, or the name of a builtin
    statements: tuple[Node, ...]

    @property
    def rounds(self) -> bool:
        """Another order of its terms gives another rounding."""
        return self.variable.type.kind == "float" and self.operation in ("+", "*")


def reductions(loop: Node) -> dict[Variable, Reduction]:
    """Nothing else in the loop reads these variables, so their terms may come in any order."""
    carried = changed_variables(loop) - declared_variables(loop) - escaped_variables(body_of(loop))
    found = {}
    for variable in sorted(carried, key=lambda variable: variable.start):
        ctype = variable.type
        if not ctype.is_number or ctype.space != "private" or ctype.volatile or ctype.size < 4:
            continue
        uses = [node for node in loop.walk() if node.kind == "name" and node.variable is variable]
        steps = [use.parent for use in uses if use.parent and _assigns(use.parent, use)]
        operations = {operation_of(step, variable) for step in steps}
        own_uses = sum(2 if step.op == "=" else 1 for step in steps)
        if len(operations) == 1 and (operation := operations.pop()) and own_uses == len(uses):
            found[variable] = Reduction(variable, operation, tuple(steps))
    return found


def recurrences(loop: Node) -> set[Variable]:
    """Those that a trip takes from the last, other than reductions and counters."""
    changing = set_variables(loop)
    parts = loop.children[1:] if loop.kind == "for" else loop.children
    carried = changing & set().union(*map(read_before_set, parts))
    irregular = set[Variable | None]()
    for node in (node for part in parts for node in part.walk() if node.changes_operand):
        step = node.children[-1]
        is_even = node.op in ("+=", "-=") and not (used_variables(step) & changing)
        if not (node.kind == "unary" or is_even):
            irregular.add(root_lvalue(node.children[0]).variable)
    # Sums in the lanes of a vector, or in an array's elements, are reductions too.
    added = {root_lvalue(n.children[0]) for n in loop.walk() if n.op in ("+=", "-=")}
    read = {node.variable for node in loop.walk() if node not in added}
    ordered = (carried & irregular).intersection(read) - reductions(loop).keys()
    return {variable for variable in ordered if variable.type.kind != "array"}


def _assigns(node: Node, use: Node) -> bool:
    return node.changes_operand and node.children[0] is use and node.is_statement


def operation_of(step: Node, variable: Variable) -> str | None:
    if step.kind == "unary":
        return "+"
    value = step.children[1]
    if step.op == "=":
        return combines(value, variable)
    # `whole += 0.5f` truncates at every step.
    truncates = variable.type.kind == "int" and value.type.kind == "float"
    return None if truncates else OPERATORS.get(step.op[:-1])


def combines(value: Node, variable: Variable) -> str | None:
    return operation_from(value, lambda node: node.variable is variable)


def operation_from(value: Node, is_accumulator: Callable[[Node], bool]) -> str | None:
    """The one operation on the way from the accumulator to this value."""
    parts = value.children
    if value.kind == "call" and value.op in ("fma", "mad") and len(parts) == 3:
        operation, ways = "+", parts[2:]
    elif value.kind == "call" and value.op in EXTREMES:
        operation, ways = value.op, parts
    elif value.kind == "binary" and value.op in OPERATORS:
        operation, ways = OPERATORS[value.op], parts[:1] if value.op == "-" else parts
    else:
        return None
    leads = (
        is_accumulator(way) or operation_from(way, is_accumulator) == operation for way in ways
    )
    return operation if any(leads) else None
