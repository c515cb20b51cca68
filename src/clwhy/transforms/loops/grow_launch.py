"""Launches more work-items for a loop that already strides by the launch's size."""

import dataclasses

from clwhy.analysis.values.loops import CountedLoop
from clwhy.analysis.values.polynomial import Polynomial, WorkItem
from clwhy.frontend.editor import CannotRewriteError
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.loops.parallel_loops import parallel_loop_at, require_headroom
from clwhy.transforms.ndrange.ids import as_global, escapes
from clwhy.transforms.preconditions import NoOffset
from clwhy.transforms.setting import Setting, Site


class GrowLaunch(Transform, frozen=True):
    loop: Site
    items: int

    def rewrite(self, setting: Setting) -> Applied:
        loop = striding_loop(setting, self.loop)
        # Its step is the launch's size, which is about to change.
        by_ones = dataclasses.replace(loop, step=None)
        require_headroom(setting, by_ones, 2 * self.items)
        launch_map = setting.same_launch.with_size(0, self.items).with_group(None)
        return Applied(setting.program.flat.source, launch_map, elastic=(0,))


def striding_loop(setting: Setting, site: Site) -> CountedLoop:
    loop = parallel_loop_at(setting, site)
    ids = [WorkItem(name, 0) for name in ("get_global_id", "get_global_size")]
    start = as_global(setting.polynomial(loop.first))
    strides = (start, setting.step(loop)) == tuple(map(Polynomial.of, ids))
    if not strides or loop.step is None or escapes(setting, ids, [loop.first, loop.step]):
        raise CannotRewriteError("the loop does not stride by the launch's size", loop.node)
    setting.require(NoOffset())
    return loop
