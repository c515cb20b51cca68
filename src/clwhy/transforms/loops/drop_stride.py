"""Gives each turn of a loop that strides by the launch's size a work-item of its own."""

from clwhy.analysis.jumps import continues, exits
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import number
from clwhy.transforms.loops.drop_loops import write_as_tests
from clwhy.transforms.loops.grow_launch import striding_loop
from clwhy.transforms.preconditions import LIMIT, AtMost
from clwhy.transforms.setting import Setting, Site

_ROUNDED_TO = 4096  # so that later steps and a group can divide the launch


class DropStride(Transform, frozen=True):
    """The loop becomes the usual bounds test, which `Widen` can read."""

    loop: Site

    def rewrite(self, setting: Setting) -> Applied:
        loop, editor = striding_loop(setting, self.loop), Editor(setting.unit)
        node = loop.node
        if node is not setting.body.children[-1] or loop.comparison != "<":
            raise CannotRewriteError("the loop is not all that is left of the kernel", node)
        if exits(node) or continues(node):
            raise CannotRewriteError("the loop has a jump", node)
        count = setting.formula(setting.polynomial(loop.bound))
        if not setting.prover.is_exact(loop.bound):
            raise CannotRewriteError("the loop's bound may wrap", node)
        setting.require(AtMost(number(1), count), AtMost(count, number(LIMIT)))
        write_as_tests(setting, editor, [node])
        launch_map = setting.same_launch.with_size(0, count.rounded_up(_ROUNDED_TO))
        return Applied(editor.source(), launch_map.with_group(None))
