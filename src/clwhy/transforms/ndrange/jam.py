"""Gives each work-item the work of several, statement by statement, across barriers too.

Groups have no order, so in a kernel without races they are independent, and so are work-items that
know nothing of their group. What two of them load from one address is then the same.
"""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from functools import cached_property

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import groups_interact
from clwhy.analysis.values.polynomial import WorkItem
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import Formula, bytes_of, global_size, local_size, number
from clwhy.transforms.jam.plan import Plan, is_local_memory, lies_in
from clwhy.transforms.jam.stand_ins import can_spare
from clwhy.transforms.jam.statements import View
from clwhy.transforms.jam.writing import PartWriter
from clwhy.transforms.ndrange import ids
from clwhy.transforms.preconditions import LIMIT, AtMost, Divisible, Equals, NoOffset
from clwhy.transforms.setting import Setting

_MOST_PARTS = 64


class Jam(Transform, frozen=True):
    """Each group stands for so many adjacent ones along each dimension.

    Work-items that know nothing of their group are gathered themselves, and may then be grouped in
    any way. Along dimension 0 those lie a launch apart, so that neighbours stay neighbours.

    `within_groups` gathers the work-items of each group instead. The groups shrink, and keep their
    number and their local memory.
    """

    factors: tuple[int, ...]
    within_groups: bool = False

    def rewrite(self, setting: Setting) -> Applied:
        if len(self.factors) != setting.dimensions or min(self.factors) < 1:
            raise CannotRewriteError("it takes a factor for each of the launch's dimensions")
        if not 1 < math.prod(self.factors) <= _MOST_PARTS:
            raise CannotRewriteError(f"it takes from 2 to {_MOST_PARTS} parts")
        factors = {d: factor for d, factor in enumerate(self.factors) if factor > 1}
        plan = plan_of(setting, factors, self.within_groups)
        if plan.repeated_loops(factors) > _MOST_PARTS:
            raise CannotRewriteError("the parts would take too many loops one after another")
        if self.within_groups:
            return _Members(plan, factors).applied()
        return (_Items if are_lone(setting) else _Groups)(plan, factors).applied()


def plan_of(setting: Setting, dimensions: Iterable[int], within_groups: bool = False) -> Plan:
    """It serves for any factors along them."""
    axes = frozenset(dimensions)
    _require_independent(setting)
    setting.require(NoOffset())
    if within_groups:
        _require_only_barriers(setting)
    if are_lone(setting) and not within_groups:
        seeds = {node: d for d in sorted(axes) for node in ids.global_id_reads(setting, d)}
    else:
        calls = ids.id_calls(setting).items()
        asked = ("get_global_id", "get_local_id" if within_groups else "get_group_id")
        seeds = {node: d for node, d in calls if d in axes and node.op in asked}
    return Plan(setting, seeds, axes, within_groups)


def are_lone(setting: Setting) -> bool:
    """Whether the work-items know nothing of their group."""
    try:
        ids.require_any_group(setting)
    except CannotRewriteError:
        return False
    return True


def _require_independent(setting: Setting) -> None:
    survey = setting.survey
    ids.require_own_code(setting, [setting.body])
    unseen = (node for node in survey.unseen if not does(node, "image"))
    foreign = (node for node in setting.nodes if node.kind == "other" and node.value is None)
    if at := next(unseen, None) or next(foreign, None):
        raise CannotRewriteError("the kernel has effects that cannot be followed", at)
    if at := next((node for node in setting.nodes if does(node, "external")), None):
        raise CannotRewriteError(f"the kernel calls {at.op}", at)
    arrays = (n for n in setting.nodes if n.kind == "variable" and not lies_in(n, [setting.body]))
    if at := next((n for n in arrays if n.variable and n.variable.type.space == "local"), None):
        raise CannotRewriteError("a kernel that it calls has local memory of its own", at)
    if groups_interact(survey):
        raise CannotRewriteError("the work-items talk to each other through memory")


def _require_only_barriers(setting: Setting) -> None:
    """In no other way may the work-items of a group wait for each other."""
    ids.require_any_lane_order(setting)
    others = (node for node in setting.nodes if does(node, "collective", "fence", "signal"))
    if at := next(others, None):
        raise CannotRewriteError(f"the kernel calls {at.op}", at)


class _Parts(PartWriter):
    asks: tuple[str, ...]  # the queries of sizes that get another answer

    def __init__(self, plan: Plan, factors: Mapping[int, int]):
        names = {d: f"p{'xyz'[d]}" if len(factors) > 1 else "part" for d in factors}
        super().__init__(plan, factors, names)
        calls = ids.id_calls(self.setting).items()
        self.sizes = {node: d for node, d in calls if d in factors and node.op in self.asks}
        for node in (*plan.seeds, *self.sizes):
            if self.setting.body not in node.ancestors():
                raise CannotRewriteError("a helper reads the ids", node)

    def in_place(self, text: str, node: Node) -> str:
        """With brackets only where it is an operand."""
        user = next(outer for outer in node.ancestors() if outer.kind != "convert")
        expanded = self.setting.unit.expanded
        is_whole = user.kind in ("variable", "index") or (user.kind, user.op) == ("assign", "=")
        return text if is_whole and not expanded.token_at(node.start).is_from_macro else f"({text})"


class _Items(_Parts):
    asks, adjacent = ("get_global_size",), ("get_global_id",)

    def respelled(self, node: Node, view: View) -> str | None:
        if (d := self.sizes.get(node)) is not None:
            return self.in_place(f"get_global_size({d}) * {self.factors[d]}", node)
        if (d := self.plan.seeds.get(node)) is None:
            return None
        own, part = f"get_global_id({d})", self.number(d, view)
        text = (
            f"{own} * {self.factors[d]} + {part}" if d else f"{own} + {part} * get_global_size(0)"
        )
        cast = ids.typed(text, node)
        return self.in_place(text, node) if cast == text else cast

    def applied(self) -> Applied:
        launch_map = self.setting.same_launch
        for d, factor in self.factors.items():
            self.setting.require(Divisible(global_size(d), number(factor)))
            launch_map = launch_map.with_size(d, global_size(d) // factor)
        heading = f"// Each work-item does the work of {_counted(self.factors)}."
        return Applied(self.source(heading), launch_map.with_group(None))


class _Members(_Parts):
    asks, adjacent = ("get_global_size", "get_local_size"), ("get_global_id", "get_local_id")

    @property
    def _width(self) -> int:
        return self.setting.known[WorkItem("get_local_size", 0)]

    def respelled(self, node: Node, view: View) -> str | None:
        if (d := self.sizes.get(node)) is not None:
            return self.in_place(f"{node.op}({d}) * {self.factors[d]}", node)
        if (d := self.plan.seeds.get(node)) is None:
            return None
        part, factor = self.number(d, view), self.factors[d]
        side = self._width // factor  # as a number, it lets the compiler merge the parts' loads
        if d:
            return self.in_place(f"{node.op}({d}) * {factor} + {part}", node)
        first = part if node.op == "get_local_id" else f"(get_group_id(0) * {factor} + {part})"
        return self.in_place(f"{first} * {side} + get_local_id(0)", node)

    def applied(self) -> Applied:
        setting, launch_map = self.setting, self.setting.same_launch
        group = list(launch_map.local_size or ())
        for d, factor in self.factors.items():
            setting.require(
                Divisible(global_size(d), group[d]), Divisible(group[d], number(factor))
            )
            launch_map, group[d] = (
                launch_map.with_size(d, global_size(d) // factor),
                group[d] // factor,
            )
        if 0 in self.factors:
            setting.require(Equals(local_size(0), number(self._width)))
        ids.free_group(setting, self.editor)
        heading = f"// Each work-item does the work of {_counted(self.factors)} of its group."
        return Applied(self.source(heading), launch_map.with_group(group))


class _Groups(_Parts):
    """Where the groups do not divide, the offset tells the kernel how many there were."""

    asks = ("get_global_size", "get_num_groups", "get_global_offset")

    @cached_property
    def _ragged(self) -> dict[int, tuple[str, str]]:
        """The names of the group's first part, and of the number of all."""
        group, sizes, fresh = (
            self.setting.launch.local_size or (),
            self.setting.sizes,
            self.editor.fresh,
        )
        ragged = [d for d, factor in self.factors.items() if sizes[d] // group[d] % factor]
        return {d: (fresh(f"first_{'xyz'[d]}"), fresh(f"groups_{'xyz'[d]}")) for d in ragged}

    def respelled(self, node: Node, view: View) -> str | None:
        d = self.plan.seeds.get(node, self.sizes.get(node))
        if d is None:
            return None
        count, side = f"get_num_groups({d}) * {self.factors[d]}", f"get_local_size({d})"
        group = self._group(d, view)
        operand = f"({group})"
        if d in self._ragged:
            count = self._ragged[d][1]
            operand = self.editor.extreme("min", group, f"{count} - 1")
            if node.op == "get_group_id":
                return operand
        texts = {
            "get_group_id": group,
            "get_global_id": f"{operand} * {side} + get_local_id({d})",
            "get_num_groups": count,
            "get_global_size": f"{count} * {side}",
            "get_global_offset": "(size_t)0",
        }
        return self.in_place(texts[node.op], node)

    def _group(self, d: int, view: View) -> str:
        first = self._ragged[d][0] if d in self._ragged else self._first(d)
        return f"{first} + {self.number(d, view)}"

    def _first(self, d: int) -> str:
        return f"get_group_id({d}) * {self.factors[d]}"

    def applied(self) -> Applied:
        setting, launch_map = self.setting, self.setting.same_launch
        offset = list(launch_map.offset)
        for d, factor in self.factors.items():
            setting.require(Divisible(global_size(d), local_size(d)))
            if d in self._ragged:
                setting.require(AtMost(global_size(d), number(LIMIT // 2)))
                size, offset[d] = _groups(d).ceil_div(factor) * local_size(d), _groups(d)
            else:
                setting.require(Divisible(_groups(d), number(factor)))
                size = global_size(d) // factor
            launch_map = launch_map.with_size(d, size)
        launch_map = dataclasses.replace(
            launch_map, offset=tuple(offset), local_bytes=tuple(self._local_arguments().items())
        )
        heading = [f"// Each group does the work of {_counted(self.factors)}."]
        if self._ragged:
            if not can_spare(self.plan):
                raise CannotRewriteError("the groups do not divide, and a spare part would do harm")
            heading.append(
                "// The offset is the old number of groups. Parts past it repeat the last."
            )
        for d, (first, count) in self._ragged.items():
            heading.append(
                f"const size_t {first} = {self._first(d)}, {count} = get_global_offset({d});"
            )
            self.is_real.append(f"{self._group(d, self.view)} < {count}")
        return Applied(self.source(*heading), launch_map)

    def _local_arguments(self) -> dict[str, Formula]:
        """The parts' slices lie one after another, each aligned as a whole argument is."""
        grown = {}
        for parameter in filter(is_local_memory, self.setting.kernel.parameters):
            for web in self.runs.arrays.intersection(self.plan.webs.of[parameter]):
                nbytes, each = (
                    self.setting.argument_bytes[parameter.name],
                    memory_type(parameter).size,
                )
                if not each:
                    raise CannotRewriteError(f"{parameter.name} has no type of element")
                unit = math.lcm(each, self._alignment())
                stride = -(-nbytes // unit) * unit
                self.setting.require(AtMost(bytes_of(parameter.name), number(stride)))
                self.storage.strides[parameter] = stride // each
                parts = math.prod(self.factors[d] for d in self.plan.varies[web])
                grown[parameter.name] = number(parts * stride)
        return grown

    def _alignment(self) -> int:
        local = (a for a in self.setting.survey.accesses if a.space == "local")
        return max([16, *(access.operand_type.alignment for access in local)])


def _groups(dimension: int) -> Formula:
    return global_size(dimension) // local_size(dimension)


def _counted(factors: Mapping[int, int]) -> str:
    return " x ".join(map(str, factors.values()))
