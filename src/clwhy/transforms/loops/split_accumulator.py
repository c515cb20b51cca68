"""Spreads a loop's sum over several accumulators, so that its additions need not wait in line.

The accumulators take turns. Once the loop is unrolled by their number the turning costs nothing,
and any loop can have it: no remainder is needed.
"""

import itertools

from clwhy.analysis.jumps import has_jump
from clwhy.analysis.reductions import reductions
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import LOOPS, Node, Unit
from clwhy.records.source import Source
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.program.specialise import ask_to_unroll
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.written_types import type_of

_IDENTITIES = {"+": "0", "*": "1"}


class SplitAccumulator(Transform, frozen=True):
    loop: Site
    count: int

    def rewrite(self, setting: Setting) -> Applied:
        loop = setting.at(self.loop, "for")
        if loop.kind not in LOOPS:
            raise CannotRewriteError("there is no loop", loop)
        source = _with_accumulators(setting.unit, loop, self.count)
        rounds = any(reduction.rounds for reduction in reductions(loop).values())
        return Applied(source, None, "reordered" if rounds else "identical", reads_constants=False)


def _with_accumulators(unit: Unit, loop: Node, count: int) -> Source:
    found = [r for r in reductions(loop).values() if r.variable.type.kind == "float"]
    if not found or has_jump(loop):
        raise CannotRewriteError("the loop has no sum whose terms may come in any order")
    editor, body = Editor(unit), loop.children[0 if loop.kind == "do" else -1]
    before, turns, after = [], [], []
    for reduction in found:
        name, ctype = reduction.variable.name, type_of(unit, reduction.variable)
        others = [editor.fresh(f"{name}_{number}") for number in range(1, count)]
        start = _IDENTITIES.get(reduction.operation, name)
        before.append(f"{ctype} {', '.join(f'{other} = {start}' for other in others)};")
        latest = editor.fresh(f"latest_{name}")
        moves = itertools.pairwise([name, *others, latest])
        turns += [f"const {ctype} {latest} = {name};", " ".join(f"{a} = {b};" for a, b in moves)]
        after.append(_total(name, others, reduction.operation))
    if body.kind == "block" and not body.children:
        raise CannotRewriteError("the sum is made in the loop's header")
    editor.surround(loop, before, after)
    ask_to_unroll(editor, loop, count)
    editor.surround(body.children[-1] if body.kind == "block" else body, after=turns)
    return editor.source()


def _total(name: str, others: list[str], operation: str) -> str:
    if operation in _IDENTITIES:
        return f"{name} {operation}= {f' {operation} '.join(others)};"
    total = name
    for other in others:
        total = f"{operation}({total}, {other})"
    return f"{name} = {total};"
