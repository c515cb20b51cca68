"""An array in local memory: its declaration, and the subscripts by which it is reached."""

import math
import re
from dataclasses import dataclass

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.builtins import does
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import CType, Node, Variable
from clwhy.transforms.declared_arrays import require_unmeasured
from clwhy.transforms.setting import Setting


@dataclass(frozen=True)
class LocalArray:
    variable: Variable
    lengths: tuple[int, ...]
    element: CType

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def nbytes(self) -> int:
        return math.prod(self.lengths) * self.element.size


def local_arrays(setting: Setting) -> list[LocalArray]:
    """Those that the kernel declares, and those that are passed to it."""
    found = []
    for parameter in setting.kernel.parameters:
        held = memory_type(parameter)
        if held.space == "local" and held.size:
            count = setting.argument_bytes[parameter.name] // held.size
            found.append(LocalArray(parameter, (count,), held))
    for node in setting.nodes:
        if node.kind == "variable" and node.variable and node.variable.type.space == "local":
            ctype, lengths = node.variable.type, []
            while ctype.kind == "array" and ctype.element and ctype.element.size:
                lengths.append(ctype.size // ctype.element.size)
                ctype = ctype.element
            found += [LocalArray(node.variable, tuple(lengths), ctype)] if lengths else []
    return found


def subscripts(setting: Setting, array: LocalArray) -> list[list[Node]]:
    """For each use, one index a dimension. Most pointers into the array would see its layout."""
    require_unmeasured(setting.unit, setting.nodes, [array.variable])
    depth = len(array.lengths)
    return [use for name in setting.uses[array.variable] for use in _indexes(setting, name, depth)]


def summed_indexes(setting: Setting, array: LocalArray) -> list[list[Node]]:
    """For each use of a flat array, the terms of its index, those in a row pointer too."""
    require_unmeasured(setting.unit, setting.nodes, [array.variable])
    sums = []
    for name in setting.uses[array.variable]:
        parent, start = name.parent, []
        if parent and (parent.kind, parent.op) == ("binary", "+") and parent.children[0] is name:
            name, start = parent, [parent.children[1]]
        elif parent and parent.kind == "index" and _escapes(parent) and parent.parent:
            name, start = parent.parent, [parent.children[1]]
        sums += [[*start, *use] for use in _indexes(setting, name, 1, may_be_held=True)]
    return sums


def _indexes(
    setting: Setting, address: Node, depth: int, may_be_held: bool = False
) -> list[list[Node]]:
    """The subscripts applied to it, through a pointer that is only ever given this row too."""
    outer = address.parent
    if outer and outer.kind == "index" and outer.children[0] is address:
        if depth > 1:
            inner = _indexes(setting, outer, depth - 1, may_be_held=depth == 2)
            return [[outer.children[1], *rest] for rest in inner]
        if not _escapes(outer):
            return [[outer.children[1]]]
    holder = outer.variable if outer and outer.kind == "variable" and may_be_held else None
    held, element = holder and holder.type.element, address.type.element
    if holder and held and element and held.size == element.size:
        return [use for name in setting.uses[holder] for use in _indexes(setting, name, 1)]
    raise CannotRewriteError("a local array is used through a pointer")


def length_range(editor: Editor, array: LocalArray, dimension: int) -> tuple[int, int]:
    """Where, in the expanded text, the declaration gives that length."""
    variable, text = array.variable, editor.unit.text
    declarator = re.compile(rf"\b{variable.name}((?: \[ [^][]+ \])+)")
    found = declarator.search(text, variable.start, variable.end)
    lengths = list(re.compile(r"\[ ([^][]+) \]").finditer(text, *found.span(1))) if found else []
    if len(lengths) != len(array.lengths):
        raise CannotRewriteError(f"a typedef gives the size of {array.name}")
    return lengths[dimension].span(1)


def _escapes(element: Node) -> bool:
    """An atomic takes an element's address, and touches no other."""
    parent = element.parent
    if parent is None or not parent.takes_address:
        return False
    return not (parent.parent and does(parent.parent, "atomic"))
