"""Lets a small team do the work of a group, and takes a tree's first levels in registers.

Between two barriers, each work-item plays several of the old ones in turn. Those are the ones whose
cells a tree combines first, so the result is the same bit for bit. Only a tree whose operation
commutes is regrouped, where that keeps neighbours' loads together.
"""

import dataclasses

from clwhy.analysis import effects
from clwhy.analysis.accesses import reaches_private_memory
from clwhy.analysis.builtins import does
from clwhy.frontend.editor import CannotRewriteError
from clwhy.transforms.base import Applied, Dimension, PowerOfTwo, Transform
from clwhy.transforms.collectives.fold_plan import FoldPlan
from clwhy.transforms.collectives.fold_writer import FoldWriter
from clwhy.transforms.formulas import argument, global_size, number
from clwhy.transforms.ndrange import ids
from clwhy.transforms.preconditions import Divisible, Equals, NoOffset, group_is
from clwhy.transforms.setting import Setting


class FoldGroup(Transform, frozen=True):
    """The group gets `turns` times shorter along the dimension."""

    dimension: Dimension
    turns: PowerOfTwo

    def rewrite(self, setting: Setting) -> Applied:
        d, group = self.dimension, list(setting.launch.local_size or ())
        if (
            d >= len(group)
            or self.turns.bit_count() != 1
            or self.turns < 2
            or group[d] % self.turns
        ):
            raise CannotRewriteError("the turns do not divide the group")
        _require_followed(setting, d)
        plan = FoldPlan.of(setting, d, self.turns)
        writer = FoldWriter(plan)
        source = writer.written().source()
        setting.require(NoOffset(), *group_is(group))
        setting.require(
            *(Divisible(global_size(at), number(side)) for at, side in enumerate(group))
        )
        setting.require(
            *(Equals(argument(v.name), number(n)) for v, n in plan.lanes.relied_on.items())
        )
        group[d] //= self.turns
        launch_map = setting.same_launch.with_size(d, global_size(d) // self.turns).with_group(
            group
        )
        launch_map = dataclasses.replace(launch_map, local_bytes=tuple(writer.local_bytes.items()))
        return Applied(source, launch_map, "reordered" if plan.reorders else "identical")


def _require_followed(setting: Setting, dimension: int) -> None:
    ids.require_any_lane_order(setting)
    ids.require_own_code(setting, [setting.body])
    own = set(setting.body.walk())
    if not effects.synchronises(setting.survey, setting.body) or setting.has_goto:
        raise CannotRewriteError("the kernel has no barriers, or jumps")
    if effects.groups_interact(setting.survey) and any(
        a.operand_type.volatile for a in setting.survey.accesses
    ):
        raise CannotRewriteError("the work-items may wait for each other through memory")
    for node in setting.nodes:
        if does(node, "collective", "print", "signal"):
            raise CannotRewriteError(f"the kernel calls {node.op}", node)
        variable = node.variable if node in own else None
        if variable and variable.type.kind == "pointer" and reaches_private_memory(variable):
            raise CannotRewriteError(f"{variable.name} points to private memory", node)
    for call, d in ids.id_calls(setting).items():
        if d == dimension and call not in own and call.op not in ("get_group_id", "get_num_groups"):
            raise CannotRewriteError("a helper reads the ids", call)
