"""A program that spares a kernel its bank conflicts and spoils its result, to bound their cost.

It still works out the old address and uses a value that depends on it, so that a compiler can
drop nothing else.
"""

from clwhy.analysis.accesses import Access
from clwhy.analysis.effects import changed_variables, used_variables
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.survey import Survey
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.base import Applied, Transform, ablation
from clwhy.transforms.branches import condition_of
from clwhy.transforms.memory.local_arrays import LocalArray, local_arrays
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import type_name

_LANE = (
    "(uint)(get_local_id(0) + get_local_size(0) * "
    "(get_local_id(1) + get_local_size(1) * get_local_id(2)))"
)


class RemoveConflicts(Transform, frozen=True):
    accesses: tuple[int, ...]  # by their rank among the kernel's
    row_bytes: int

    def rewrite(self, setting: Setting) -> Applied:
        accesses = [setting.survey.accesses[rank] for rank in self.accesses]
        text = _without_conflicts(setting.survey, accesses, local_arrays(setting), self.row_bytes)
        return ablation(setting, text)


def _without_conflicts(
    survey: Survey, accesses: list[Access], arrays: list[LocalArray], row_bytes: int
) -> str:
    """Each access stays in its row of banks, and takes its own lane's bank."""
    _check_harmless(survey, accesses)
    sizes = {array.variable: array for array in arrays}
    text, edits = survey.unit.expanded.text, []
    for access in accesses:
        node, ctype = access.operand, access.operand.type
        array = sizes.get(access.objects[0]) if len(access.objects) == 1 else None
        if array is None or access.by_pointer or not ctype.is_number or ctype.size > row_bytes:
            raise CannotRewriteError("the access is not to a number in one known array")
        if not _is_in_scope(survey, array.variable, node):
            raise CannotRewriteError("the access lies in a helper")
        pointer = f"({'volatile ' * ctype.volatile}local {type_name(ctype)} *)"
        start, lanes = f"{pointer}{array.name}", row_bytes // ctype.size
        last = array.nbytes // ctype.size - 1
        opening = f"({start})[min((uint)({pointer}&("
        closing = f") - {start}) / {lanes} * {lanes} + {_LANE} % {lanes}, {last}u)]"
        edits += [Edit(node.start, node.start, opening), Edit(node.end, node.end, closing)]
    return splice(text, edits)


def _is_in_scope(survey: Survey, variable: Variable, node: Node) -> bool:
    return any(f.start <= variable.start < node.start < f.end for f in survey.unit.declarations)


def _check_harmless(survey: Survey, accesses: list[Access]) -> None:
    """A spoilt value must not pick an address, or decide how much work is done."""
    spoilt = {buffer for access in accesses for buffer in access.objects}
    at = {access.node: access for access in survey.accesses}
    nodes = list(survey.unit.nodes(survey.kernel))
    holders: set[Variable | str] = set()  # private variables, and functions for their results

    def is_spoilt(node: Node) -> bool:
        return any(
            (part in at and at[part].loads and not spoilt.isdisjoint(at[part].objects))
            or (part.kind == "name" and part.variable in holders)
            or (part.kind == "call" and part.op in holders)
            for part in node.walk()
        )

    known = -1
    while known < len(spoilt) + len(holders):
        known = len(spoilt) + len(holders)
        for node in nodes:
            if node in at and at[node].stores and is_spoilt(_whole(node)):
                spoilt.update(at[node].objects)
            if node.kind in ("assign", "variable", "call", "return") and is_spoilt(node):
                holders |= _receivers(survey, node)
    addresses = [[a.operand] if a.by_pointer else a.operand.children for a in at.values()]
    offsets = [a.node.children[-2] for a in at.values() if a.step]
    tests = [condition_of(node) for node in nodes if node.kind in (*LOOPS, "if", "switch")]
    indexes = [part for parts in addresses for part in parts]
    if survey.unseen or any(map(is_spoilt, [*indexes, *offsets, *tests])):
        raise CannotRewriteError("the values steer the kernel")


def _whole(node: Node) -> Node:
    """The expression that stores to it."""
    return node if node.kind == "call" or node.parent is None else node.parent


def _receivers(survey: Survey, node: Node) -> set[Variable | str]:
    functions = survey.unit.functions
    if node.kind == "return":
        return {name for name, f in functions.items() if f.start <= node.start < f.end}
    if node.kind == "call":
        callee = functions.get(node.op)
        values = [p for p in callee.parameters if not p.type.is_address] if callee else []
        arrays = [v for v in used_variables(node) if v.type.kind == "array"]
        return {
            *values,
            *changed_variables(node),
            *(v for v in arrays if v.type.space == "private"),
        }
    variable = node.variable if node.kind == "variable" else root_lvalue(node.children[0]).variable
    return {variable} if variable and variable.type.space == "private" else set()
