"""Keeps in a variable what a work-item stores in a buffer only to load it again itself."""

from collections.abc import Iterable

from clwhy.analysis.effects import has_effects, read_before_set
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import type_of


def elements(setting: Setting, buffer: Variable) -> list[list[Node]] | None:
    """For each element that a work-item has in the buffer, the `buffer[i]` that mean it.

    None unless those are all its uses, and each load follows a store on every path.
    """
    found: dict[Polynomial, list[Node]] = {}
    for use in setting.uses[buffer]:
        element = use.parent
        if element is None or element.kind != "index" or element.children[0] is not use:
            return None
        is_exact = setting.prover.is_exact(element.children[1])
        index = (setting if is_exact else setting.exact).polynomial(element.children[1])
        moves = any(isinstance(s, Variable) and s not in setting.parameters for s in index.symbols)
        is_steady = not (moves or setting.unsteady(index, setting.body))
        is_plain = element.type.is_number and element.type.scalar != "half"
        if (
            not (is_steady and is_plain)
            or has_effects(setting.unit, element)
            or _is_addressed(element)
        ):
            return None
        found.setdefault(index, []).append(element)
    first = next(iter(found), Polynomial())
    if not found or any((index - first).constant is None for index in found):
        return None
    held = {node: Variable("", node.type, 0, 0) for nodes in found.values() for node in nodes[:1]}
    held = {node: held[nodes[0]] for nodes in found.values() for node in nodes}
    is_loaded = any(not _is_assigned(node) for node in held)
    is_live = read_before_set(_with_variables(setting.body, held)) & {*held.values()}
    return [*found.values()] if is_loaded and not is_live else None


def forward(setting: Setting, editor: Editor, buffer: Variable, places: list[list[Node]]) -> None:
    """The parameter goes, so that a lone element can take its name."""
    ctype = type_of(setting.unit, buffer)
    for number, nodes in enumerate(places):
        name = editor.fresh(f"{buffer.name}_{number}") if places[1:] else buffer.name
        first, *others = sorted(nodes, key=lambda node: node.start)
        statement = first.parent
        block = statement.parent if statement and _is_assigned(first) else None
        is_declaration = block and block.kind == "block" and _all_within(block, others)
        if not is_declaration:
            editor.surround(setting.body.children[0], [f"{ctype} {name};"])
        editor.replace(first, f"{ctype} {name}" if is_declaration else name)
        for node in others:
            editor.replace(node, name)


def _all_within(block: Node, nodes: Iterable[Node]) -> bool:
    return all(block in node.ancestors() for node in nodes)


def _is_assigned(element: Node) -> bool:
    user = element.parent
    return bool(user and (user.kind, user.op) == ("assign", "=") and user.children[0] is element)


def _is_addressed(element: Node) -> bool:
    return any(outer.takes_address for outer in element.ancestors())


def _with_variables(node: Node, held: dict[Node, Variable]) -> Node:
    if node in held:
        return Node("name", node.start, node.end, variable=held[node])
    children = [_with_variables(child, held) for child in node.children]
    return Node(node.kind, node.start, node.end, node.type, children, node.op, node.variable)
