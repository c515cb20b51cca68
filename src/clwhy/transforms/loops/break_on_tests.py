"""Leaves only the counter in a test such as `i < n && !found`. The rest becomes a `break`."""

from clwhy.analysis.effects import changed_variables, has_effects, reads_memory
from clwhy.analysis.lookahead import statements_of
from clwhy.analysis.paths import Guard, conjuncts
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.printing import conjunct, negated, nested
from clwhy.transforms.setting import Setting, Site


class BreakOnTests(Transform, frozen=True):
    loop: Site

    def rewrite(self, setting: Setting) -> Applied:
        loop, editor = setting.at(self.loop, "for"), Editor(setting.unit)
        if (kept := counting_test(setting, loop)) is None:
            raise CannotRewriteError("the loop does not test a counter and more", loop)
        others = (one for one in conjuncts(Guard(loop.test, True)) if one.test is not kept)
        ends = (
            negated(test, editor.text(test)) if holds else conjunct(test, editor.text(test))
            for test, holds, _ in others
        )
        lines = nested(f"if ({' || '.join(ends)})", ["break;"], editor.indent_step(setting.body))
        editor.replace(loop.test, editor.text(kept))
        editor.surround(statements_of(loop.children[-1])[0], lines)
        return Applied(editor.source(), reads_constants=False)


def counting_test(setting: Setting, loop: Node) -> Node | None:
    """It loads nothing, so it may be made ahead of the others."""
    if loop.kind not in ("for", "while") or has_effects(setting.unit, loop.test):
        return None
    parts, body = conjuncts(Guard(loop.test, True)), statements_of(loop.children[-1])
    if len(parts) < 2 or not body or setting.has_goto:
        return None
    counters = changed_variables(loop.children[2] if loop.kind == "for" else body[-1])
    for test, holds, _ in parts:
        compares = holds and test.kind == "binary" and test.op in ("<", "<=", ">", ">=", "!=")
        if compares and test.children[0].bare.variable in counters and not reads_memory(test):
            return test
    return None
