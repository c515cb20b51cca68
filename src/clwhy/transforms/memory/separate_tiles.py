"""Makes an array of each tile that a kernel cuts out of one block of local memory.

That gains nothing by itself. Each tile can then grow along its own dimension.
"""

import dataclasses
import re
from collections import defaultdict

from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.declarators import declarator_of
from clwhy.transforms.declared_arrays import require_unmeasured
from clwhy.transforms.formulas import number
from clwhy.transforms.memory.local_arrays import (
    LocalArray,
    length_range,
    local_arrays,
    subscripts,
)
from clwhy.transforms.ndrange.ids import require_own_code
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import type_of

_MOST_LAYERS = 4
_SMALLEST_TILE = 32  # elements; a smaller constant picks a neighbour


class SeparateTiles(Transform, frozen=True):
    array: str

    def rewrite(self, setting: Setting) -> Applied:
        array = next((one for one in local_arrays(setting) if one.name == self.array), None)
        if array is None or array.element.volatile or array.variable in setting.escaped:
            raise CannotRewriteError(f"{self.array} is no plain array in local memory")
        require_unmeasured(setting.unit, setting.nodes, [array.variable])
        require_own_code(setting, [setting.body])
        if len(array.lengths) > 1:
            return _layers_apart(setting, array)
        tiles = _tiles(setting, array)
        shifted = _shifted(setting, array) if len(tiles) == 1 else {}
        starts, editor, lines = sorted({*tiles, *shifted}), Editor(setting.unit), []
        if len(starts) < 2 or starts[0] < 0 or starts[-1] >= array.lengths[0]:
            raise CannotRewriteError(f"{self.array} is not cut into tiles")
        values = [setting.definitions.of(pointer) for start in starts for pointer in tiles[start]]
        moved = [*filter(None, values), *(use for uses in shifted.values() for use in uses)]
        element = type_of(setting.unit, array.variable)
        for start, end in zip(starts, [*starts[1:], array.lengths[0]], strict=True):
            for pointer in tiles[start]:
                _require_within(setting, pointer, end - start, moved)
            stem = f"{tiles[start][0].name}_tile" if tiles[start] else array.name
            name = editor.fresh(stem) if start else array.name
            for use, constant in shifted.get(start, {}).items():
                _require_element(setting, use, start, end)
                editor.replace(use, name)
                _drop_term(editor, constant)
            lines += [f"__local {element} {name}[{end - start}];"] * bool(start)
            for value in filter(None, map(setting.definitions.of, tiles[start])):
                editor.replace(value, name)
        editor.surround(setting.body.children[0], lines)
        if not array.variable.is_parameter:
            editor.replace_range(*length_range(editor, array, 0), str(starts[1]))
            return Applied(editor.source())
        nbytes = ((array.name, number(starts[1] * array.element.size)),)
        return Applied(
            editor.source(), dataclasses.replace(setting.same_launch, local_bytes=nbytes)
        )


def _layers_apart(setting: Setting, array: LocalArray) -> Applied:
    """`tiles[0][y][x]` becomes `tiles_0[y][x]`."""
    editor, (count, *lengths) = Editor(setting.unit), array.lengths
    node = next(n for n in setting.nodes if n.kind == "variable" and n.variable is array.variable)
    rest = re.fullmatch(r"\[[^][]*\]\s*(\[.*)", declarator_of(editor, node).after, re.S)
    uses = subscripts(setting, array)
    layers = {indexes[0].value for indexes in uses}
    if not (rest and 1 < count <= _MOST_LAYERS and layers == set(range(count))):
        raise CannotRewriteError(f"{array.name} is not cut into tiles")
    for _, *indexes in uses:
        for index, length in zip(indexes, lengths, strict=True):
            if not setting.prover.lies_within([index], Polynomial(), Polynomial.of(length - 1)):
                raise CannotRewriteError(f"{array.name} may reach into the next tile", index)
    names = [editor.fresh(f"{array.name}_{layer}") for layer in range(count)]
    editor.replace(node, ", ".join(name + rest[1] for name in names))
    for row, layer in {indexes[0].parent: indexes[0].value for indexes in uses}.items():
        assert row
        assert isinstance(layer, int)
        editor.replace(row, names[layer])
    return Applied(editor.source())


def _tiles(setting: Setting, array: LocalArray) -> dict[int, list[Variable]]:
    """The pointers into it, by the element at which they start."""
    found = defaultdict(list, {0: [array.variable]})
    if array.variable.is_parameter and array.variable in setting.changed:
        return found
    for pointer in (node.variable for node in setting.body.walk() if node.kind == "variable"):
        value = setting.definitions.of(pointer) if pointer else None
        if not (pointer and value and pointer.type.kind == "pointer"):
            continue
        offset = setting.exact.polynomial(value) - Polynomial.of(array.variable)
        nbytes = setting.interval(offset)
        is_alike = pointer.type.element and pointer.type.element.spelling == array.element.spelling
        is_fixed = nbytes.low == nbytes.high and nbytes.low % array.element.size == 0
        if (
            is_alike
            and is_fixed
            and setting.prover.is_zero(offset - Polynomial.of(int(nbytes.low)))
        ):
            found[int(nbytes.low) // array.element.size].append(pointer)
    return found


def _shifted(setting: Setting, array: LocalArray) -> dict[int, dict[Node, Node]]:
    """By start, each use such as `room[256 + i]` with its constant."""
    found = defaultdict[int, dict[Node, Node]](dict)
    if array.variable.is_parameter and array.variable in setting.changed:
        return found
    for use in setting.uses[array.variable]:
        index = use.parent.children[1] if use.parent and use.parent.kind == "index" else use
        terms = _terms(index)
        for term in terms if len(terms) > 1 else ():
            # Without a wider constant, the other terms would be summed in another type.
            is_int = term.bare.type.scalar == "int"
            if is_int and isinstance(term.value, int) and term.value >= _SMALLEST_TILE:
                found[term.value][use] = term
                break
    return found


def _terms(index: Node) -> list[Node]:
    if (index.kind, index.op) == ("binary", "+"):
        return [term for child in index.children for term in _terms(child)]
    return [index]


def _drop_term(editor: Editor, term: Node) -> None:
    assert term.parent
    (other,) = (child for child in term.parent.children if child is not term)
    is_tight = other.bare.kind == "binary" and other.bare.op in ("+", "*", "/", "%")
    editor.replace(term.parent, editor.text(other) if is_tight else editor.operand(other))


def _require_within(setting: Setting, pointer: Variable, length: int, moved: list[Node]) -> None:
    for use in setting.uses[pointer]:
        if not any(node.start <= use.start < node.end for node in moved):
            _require_element(setting, use, 0, length)


def _require_element(setting: Setting, use: Node, start: int, end: int) -> None:
    user = use.parent
    is_element = user and user.kind == "index" and user.children[0] is use
    if not (user and is_element and user in setting.survey.access_at):
        raise CannotRewriteError(f"{use.op} is passed on", use)
    if not setting.prover.lies_within(user.children[1:], *map(Polynomial.of, (start, end - 1))):
        raise CannotRewriteError(f"{use.op} may reach into the next tile", user)
