"""Calls sincos for the sine and the cosine of one angle, which then is reduced only once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from clwhy.analysis.effects import has_effects, reads_memory, set_variables, used_variables
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.editor import Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.helpers import where_possible
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import type_of


class Pair(NamedTuple):
    calls: list[Node]
    first: Node  # the statement of the earliest


class PairSines(Transform, frozen=True):
    def rewrite(self, setting: Setting) -> Applied:
        sites = {pair.calls[0]: pair for pair in pairs(setting)}
        source = where_possible(setting.unit, sites, _join)
        return Applied(source, exactness="reordered", reads_constants=False)


def pairs(setting: Setting) -> Iterator[Pair]:
    unit, alike = setting.unit, defaultdict[object, list[Node]](list)
    for call in setting.nodes:
        if call.kind == "call" and call.op in ("sin", "cos") and not unit.callee(call):
            angle, statement = call.children[0], _statement_of(call)
            if statement and angle.value is None and not has_effects(unit, angle):
                words = unit.text[angle.start : angle.end]
                alike[statement.parent, words, frozenset(used_variables(angle))].append(call)
    for calls in alike.values():
        while calls:
            ends = range(len(calls), 0, -1)
            end = next((end for end in ends if _holds_still(setting, calls[:end])), 1)
            taken, calls = calls[:end], calls[end:]
            is_nested = any(n.op in ("sin", "cos") for n in taken[0].children[0].walk())
            if (
                len({call.op for call in taken}) == 2
                and not is_nested
                and (first := _statement_of(taken[0]))
            ):
                yield Pair(taken, first)


def _statement_of(call: Node) -> Node | None:
    """A plain one, in a block."""
    statement = next(node for node in (call, *call.ancestors()) if node.is_statement)
    is_plain = statement.kind in ("declare", "assign", "return", "call")
    in_block = statement.parent is not None and statement.parent.kind == "block"
    return (
        statement
        if is_plain and in_block and loops_around(statement) == loops_around(call)
        else None
    )


def _holds_still(setting: Setting, calls: list[Node]) -> bool:
    """From the start of the first one's statement, up to the last."""
    first, last, angle = _statement_of(calls[0]), _statement_of(calls[-1]), calls[0].children[0]
    assert first
    assert first.parent
    siblings = first.parent.children
    between = siblings[siblings.index(first) : siblings.index(last or first)]
    if last:  # an assignment is made once its operands are known
        between += last.children[1:] if last.kind == "assign" else [last]
    used = used_variables(angle)
    if any(used & set_variables(one) or (has_jump(one) and one is not last) for one in between):
        return False
    if not (reads_memory(angle) or used & setting.escaped):
        return True
    nodes = [node for one in between for node in one.walk()]
    targets = (root_lvalue(node.children[0]) for node in nodes if node.changes_operand)
    stores = any(
        not (t.kind == "name" and t.type.space == "private")
        or t.type.kind in ("array", "struct")
        or t.variable in setting.escaped
        for t in targets
    )
    acts = any(n.kind == "call" and has_effects(setting.unit, n) for n in nodes)
    return not (stores or acts) and setting.always_runs(calls[0], first)


def _join(editor: Editor, found: Iterable[Pair]) -> None:
    for calls, first in found:
        angle, ctype = calls[0].children[0], type_of(editor.unit, calls[0])
        text = editor.text(angle)
        word = text if text.isidentifier() else "angle"
        names = {op: editor.fresh(f"{op}_{word}") for op in ("sin", "cos")}
        lines = [
            f"{ctype} {names['cos']};",
            f"const {ctype} {names['sin']} = sincos({text}, &{names['cos']});",
        ]
        editor.surround(first, lines)
        for call in calls:
            editor.replace(call, names[call.op])
