"""Gives a counter to each loop that steps a pointer up to an end."""

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.jumps import continues
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.loops.heads import count_from_zero, start_would_hide
from clwhy.transforms.setting import Setting


class CountPointers(Transform, frozen=True):
    def rewrite(self, setting: Setting) -> Applied:
        loops = [
            n for n in setting.body.walk() if n.kind in ("for", "while") and _walks(setting, n)
        ]
        if not loops or setting.has_goto:
            raise CannotRewriteError("no loop steps a pointer up to an end")
        editor = Editor(setting.unit)
        for loop in loops:
            pointer, end = (side.bare for side in loop.test.children)
            assert pointer.variable
            ctype = "int" if memory_type(pointer.variable).space == "local" else "long"
            count, trip = editor.fresh("count"), editor.fresh("trip")
            counted = f"const {ctype} {count} = {editor.operand(end)} - {pointer.op};"
            count_from_zero(editor, loop, ctype, trip, count, [counted])
        return Applied(editor.source(), reads_constants=False)


def _walks(setting: Setting, loop: Node) -> bool:
    """`p < end` or `p != end`, where each trip takes `p` one element further."""
    test = loop.test
    if test.kind != "binary" or test.op not in ("<", "!="):
        return False
    pointer, end = test.children[0].bare.variable, test.children[1]
    if pointer is None or pointer.type.kind != "pointer" or pointer in setting.escaped:
        return False
    start = loop.children[0] if loop.kind == "for" else test
    changes = setting.definitions.changes.get(pointer, ())
    steps = [one for one in changes if start.end <= one.start < loop.end]
    if [step.op for step in steps] not in (["++"], ["x++"]) or not setting.is_invariant(end, loop):
        return False
    if start_would_hide(setting, loop):
        return False
    if loop.kind == "for" and steps[0] is loop.children[2]:
        return True
    is_once = loops_around(steps[0])[0] is loop and not continues(loop)
    return (
        is_once
        and steps[0].start >= loop.children[-1].start
        and setting.always_runs(steps[0], loop)
    )
