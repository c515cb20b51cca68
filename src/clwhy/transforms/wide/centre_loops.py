"""Lets a loop over a neighbourhood, as from `x - 1` to `x + 1`, count the distance from `x`."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from clwhy.analysis.effects import declared_variables
from clwhy.analysis.values.loops import CountedLoop, counted_loops
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.setting import Setting

_FARTHEST = 8  # where a border cuts the loop short, since those turns are then taken idly


class _End(NamedTuple):
    node: Node
    centre: Variable
    distance: Node | None


class CentreLoops(Transform, frozen=True):
    """The turns are then the same for all work-items, so that `Widen` can unroll them."""

    def rewrite(self, setting: Setting) -> Applied:
        editor, loops = Editor(setting.unit), counted_loops(setting.body.walk())
        found = [(loop, ends) for loop in loops if (ends := _around(setting, loop))]
        if not found or setting.has_goto:
            raise CannotRewriteError("no loop runs over a neighbourhood")
        for loop, ends in found:
            _centre(editor, loop, *ends)
        return Applied(editor.source())


def _around(setting: Setting, loop: CountedLoop) -> tuple[_End, _End] | None:
    limits = loop.first, loop.bound
    is_plain = loop.node.children[0].kind == "declare" and loop.step is None and loop.sign > 0
    is_plain &= loop.comparison in ("<", "<=") and loop.counter.type.scalar == "int"
    if not (is_plain and all(setting.is_invariant(end, loop.node) for end in limits)):
        return None
    names = Counter(v.name for v in (*setting.parameters, *declared_variables(setting.body)))
    for low in _ends(setting, loop.first, "max"):
        for high in _ends(setting, loop.bound, "min"):
            is_fixed = low.centre not in setting.changed and names[low.centre.name] == 1
            is_fixed &= low.centre.type.space == "private" and not low.centre.type.volatile
            is_near = all(map(_is_near, (low, high))) or (low.node, high.node) == limits
            if low.centre is high.centre and is_fixed and is_near:
                return low, high
    return None


def _ends(setting: Setting, node: Node, extreme: str) -> Iterator[_End]:
    """The sums that it does not go beyond. All are ints, so none of them wraps."""
    if node.type.scalar != "int" or node.type.width > 1:
        return
    if node.kind == "binary" and node.op in ("+", "-") and node.children[0].variable:
        yield _End(node, node.children[0].variable, node.children[1])
    elif node.kind == "call" and node.op == extreme and not setting.unit.callee(node):
        for child in node.children:
            yield from _ends(setting, child, extreme)
    elif node.kind == "name" and node.variable:
        yield _End(node, node.variable, None)
        value = setting.definitions.of(node.variable)
        if value and value.parent and value.parent.kind == "variable":
            yield from _ends(setting, value, extreme)


def _is_near(end: _End) -> bool:
    value = end.distance.value if end.distance else 0
    return value is not None and abs(value) <= _FARTHEST


def _distance(editor: Editor, end: _End, is_in_header: bool) -> str:
    """Elsewhere its words may mean something else, so its number is written."""
    if end.distance is None:
        return "0"
    if not is_in_header:
        return str((end.distance.value or 0) * (-1 if end.node.op == "-" else 1))
    return "-" * (end.node.op == "-") + editor.operand(end.distance)


def _centre(editor: Editor, loop: CountedLoop, low: _End, high: _End) -> None:
    name, node, body = loop.counter.name, loop.node, loop.body
    away = editor.fresh(f"d{name}")
    first = _distance(editor, low, low.node is loop.first)
    last = _distance(editor, high, high.node is loop.bound)
    head = f"for (int {away} = {first}; {away} {loop.comparison} {last}; {away}++)"
    closing = editor.unit.text.rindex(")", node.start, body.start) + 1
    editor.replace_range(node.start, closing, head)
    beyond = ">" if loop.comparison == "<=" else ">="
    tests = [f"{name} < {editor.operand(loop.first)}"] * (low.node is not loop.first)
    tests += [f"{name} {beyond} {editor.operand(loop.bound)}"] * (high.node is not loop.bound)
    lines = [f"const int {name} = {low.centre.name} + {away};"]
    lines += [f"if ({' || '.join(tests)}) continue;"] * bool(tests)
    if body.kind != "block":
        editor.surround(body, lines)
    elif body.children:
        editor.insert_above(body.children[0], lines)
