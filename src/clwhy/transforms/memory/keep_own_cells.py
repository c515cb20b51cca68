"""Keeps in a register, across barriers too, the cell of a local array that a work-item owns.

Every store goes to the work-item's own cell, so the register holds whatever that does.
"""

import itertools
from contextlib import suppress
from typing import NamedTuple

from clwhy.analysis.effects import declared_variables, is_pure
from clwhy.analysis.values.polynomial import Polynomial, Symbol, WorkItem
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import global_size, number
from clwhy.transforms.memory.local_arrays import LocalArray, local_arrays, subscripts
from clwhy.transforms.ndrange.ids import require_own_code
from clwhy.transforms.preconditions import Dimensions, Divisible, group_is
from clwhy.transforms.printing import printed
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import type_of


class OwnCell(NamedTuple):
    array: LocalArray
    loads: list[Node]  # the elements that it reads, and does not store to
    stores: list[Node]  # the assignments
    is_shared: bool  # other work-items may read it


class KeepOwnCells(Transform, frozen=True):
    def rewrite(self, setting: Setting) -> Applied:
        require_own_code(setting, [setting.body])
        if not (cells := own_cells(setting)):
            raise CannotRewriteError("no work-item reads back a cell that only it stores to")
        editor, lines = Editor(setting.unit), []
        for array, loads, stores, is_shared in cells:
            name = editor.fresh(f"own_{array.name}")
            lines.append(f"{type_of(setting.unit, array.variable)} {name} = 0;")
            for element in loads:
                editor.replace(element, name)
            for target in (store.children[0] for store in stores):
                own = printed(editor, target, {_element(target): name}.get)
                editor.replace(target, f"{editor.text(target)} = {own}" if is_shared else own)
            declared = (n for n in setting.nodes if n.kind == "variable" and not is_shared)
            for declarator in (n for n in declared if n.variable is array.variable):
                editor.undeclare(declarator)
        margin, start = editor.indentation(setting.body.children[0]), setting.body.start
        editor.wrap(start, start + 1, "", "".join(f"\n{margin}{line}" for line in lines))
        return Applied(editor.source())


def own_cells(setting: Setting) -> list[OwnCell]:
    found: list[OwnCell] = []
    for array in () if setting.survey.unseen else local_arrays(setting):
        with suppress(CannotRewriteError):
            found += filter(None, [_own_cell(setting, array)])
    return found


def _own_cell(setting: Setting, array: LocalArray) -> OwnCell | None:
    made = [access for access in setting.survey.accesses if array.variable in access.objects]
    uses = {indexes[-1].parent: indexes for indexes in subscripts(setting, array)}
    is_own = array.variable in {*setting.kernel.parameters, *declared_variables(setting.body)}
    if not (is_own and array.element.is_number) or array.element.volatile:
        return None
    if uses.keys() != {_element(a.node) for a in made} or any(a.atomic for a in made):
        return None
    places = {a: _place(setting, array, uses[_element(a.node)]) for a in made}
    stored = {place for access, place in places.items() if access.stores}
    if len(stored) != 1 or (own := stored.pop()) is None:
        return None
    mine = [access for access in made if places[access] == own]
    stores = [access.node.parent for access in mine if access.stores and access.node.parent]
    if not any(access.loads for access in mine) or any(s.kind != "assign" for s in stores):
        return None
    indexes = (index for access in mine for index in uses[_element(access.node)])
    if not (all(map(setting.prover.is_exact, indexes)) and _is_one_each(setting, own)):
        return None
    loads = [_element(access.node) for access in mine if not access.stores]
    return OwnCell(array, loads, stores, is_shared=len(mine) < len(made))


def _element(access: Node) -> Node:
    """Without the lanes that it picks."""
    return _element(access.children[0]) if access.kind == "swizzle" else access


def _place(setting: Setting, array: LocalArray, indexes: list[Node]) -> Polynomial | None:
    """In elements, if the local ids alone give it."""
    place = Polynomial()
    for index, length in zip(indexes, array.lengths, strict=True):
        place = place * Polynomial.of(length) + setting.polynomial(index)
    is_plain = all(is_pure(setting.survey, index) for index in indexes)
    names = (symbol.function if isinstance(symbol, WorkItem) else "" for symbol in place.symbols)
    return place if is_plain and {*names} <= {"get_local_id", "get_local_size"} else None


def _is_one_each(setting: Setting, place: Polynomial) -> bool:
    group = setting.launch.local_size or ()
    ids: list[Symbol] = [WorkItem("get_local_id", d) for d in range(len(group))]
    sized = place.substituted(setting.known)
    items = (dict(zip(ids, item, strict=True)) for item in itertools.product(*map(range, group)))
    if len({sized.at(item) for item in items} - {None}) < setting.launch.group_items:
        return False
    setting.require(Dimensions(len(group)))
    if len(group) > 1 or place != Polynomial.of(ids[0]):
        whole = (Divisible(global_size(d), number(side)) for d, side in enumerate(group))
        setting.require(*group_is(group), *whole)
    return True
