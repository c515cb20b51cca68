"""Writes out the short loops over rows of local memory, so that a tree's cells have names."""

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.liveness import live_after
from clwhy.analysis.lookahead import statements_of
from clwhy.analysis.values.loops import CountedLoop, counted_loops
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.collectives.rewritten import Rewriter
from clwhy.transforms.setting import Setting

_MOST_ROWS = 8
_SUFFIXES = {"int": "", "uint": "u", "long": "L", "ulong": "UL"}


class WriteOutRows(Transform, frozen=True):
    def rewrite(self, setting: Setting) -> Applied:
        editor = Editor(setting.unit)
        out = Rewriter(editor, setting.body)
        loops = {one.node: one for one in counted_loops(setting.body.walk()) if _rows(setting, one)}
        if not loops or setting.has_goto:
            raise CannotRewriteError("no short loop goes over rows of local memory")
        for loop in (one for one in loops.values() if loops.keys().isdisjoint(one.body.walk())):
            lines, statements = list[str](), statements_of(loop.body)
            for row in _rows(setting, loop):
                value = f"{row}{_SUFFIXES[loop.counter.type.scalar]}"
                out.texts = dict.fromkeys(setting.uses[loop.counter], value)
                own = [line for statement in statements for line in out.remarked(statement)]
                declares = any(statement.kind == "declare" for statement in statements)
                lines += ["{", *(out.step + line for line in own), "}"] if declares else own
            editor.replace_with_lines(loop.node, lines)
        return Applied(editor.source())


def _rows(setting: Setting, loop: CountedLoop) -> range:
    """The values of its counter, if they pick rows."""

    def is_picked(access: Access) -> bool:
        return access.space == "local" and loop.counter in effects.used_variables(access.node)

    first, end = loop.first.value, loop.bound.value
    is_plain = (loop.operator, loop.step, loop.comparison) == ("+", None, "<")
    is_plain &= loop.counter.type.scalar in _SUFFIXES and not has_jump(loop.body)
    is_short = isinstance(first, int) and isinstance(end, int) and 0 <= first < end <= _MOST_ROWS
    if not (is_plain and is_short) or effects.synchronises(setting.survey, loop.node):
        return range(0)
    picks = any(map(is_picked, effects.accesses_in(setting.survey, loop.body)))
    is_spent = loop.counter not in live_after(loop.node)
    return range(int(first or 0), int(end or 0)) if picks and is_spent else range(0)
