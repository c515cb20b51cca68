"""Gives a counter to a loop that ends at a pointer, or counts down in its test."""

from clwhy.analysis.effects import declared_variables
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.loops.heads import count_from_zero, start_would_hide
from clwhy.transforms.ndrange.ids import orphans
from clwhy.transforms.preconditions import LIMIT
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.wide.numbers import of, written
from clwhy.transforms.wide.stretches import walker_at
from clwhy.transforms.wide.turns import turns_of


class CountTurns(Transform, frozen=True):
    """`IndexWalkers` and the transforms of counted loops can then read it."""

    loop: Site

    def rewrite(self, setting: Setting) -> Applied:
        loop = setting.at(self.loop, "for")
        if loop.kind not in ("for", "while") or setting.body not in loop.ancestors():
            raise CannotRewriteError("the kernel itself has no such loop", loop)
        walker = walker_at(setting, [loop], 1)
        if loop.kind == "for":
            walker.run(loop.children[0])
        turns, editor = turns_of(walker, loop, 1), walker.editor
        if turns.total is None or not _ends_so(setting, loop, turns.taken):
            raise CannotRewriteError("the loop's turns are not counted by a pointer", loop)
        needs = [turns.total, of(LIMIT) - turns.total]
        names = {variable.name for variable in declared_variables(setting.body)}
        is_hidden = any(parameter.name in names for parameter in setting.parameters)
        is_hidden |= start_would_hide(setting, loop)
        if is_hidden or not walker.numbers.holds_always(needs):
            raise CannotRewriteError("the number of the loop's turns cannot be written", loop)
        walker.numbers.rely_on(needs)
        walker.numbers.settle()
        count = written(turns.total)
        count_from_zero(editor, loop, "int", editor.fresh("turn"), count)
        for declaration in orphans(setting, {loop.test: count}, []):
            editor.remove(declaration)
        return Applied(editor.source())


def _ends_so(setting: Setting, loop: Node, taken: Node | None) -> bool:
    """At a pointer; or by a count that nothing else reads, since it will no longer fall."""
    if taken is None:
        return any(side.type.kind == "pointer" for side in loop.test.children)
    return len(setting.uses[taken.children[0].variable]) == 1 and not loops_around(loop)
