"""Runs several small groups as one, each with its own slice of local memory."""

import dataclasses
import functools
import math
import operator
import re

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import accesses_in, synchronises
from clwhy.analysis.jumps import stays_within
from clwhy.analysis.paths import guards
from clwhy.analysis.taint import LANE, SEED, Taint
from clwhy.analysis.values.polynomial import WorkItem
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import JUMPS, LOOPS, Node, Variable
from clwhy.transforms.base import Applied, Dimension, Transform
from clwhy.transforms.declared_arrays import cast_alignment, require_unmeasured
from clwhy.transforms.formulas import Formula, bytes_of, global_size, local_size, number
from clwhy.transforms.idle.new_ids import as_sum, as_type_of, prepend, require_renumbering
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.ndrange import ids
from clwhy.transforms.preconditions import LIMIT, AtMost, Divisible, Equals
from clwhy.transforms.setting import Setting


class PackGroups(Transform, frozen=True):
    """`count` neighbours along the dimension are stacked along one that the group did not use.

    Where they do not divide, the offset holds the old number of groups, and the spare slots
    repeat the last one without its stores.
    """

    count: int
    dimension: Dimension = 0

    def rewrite(self, setting: Setting) -> Applied:
        count, along, spare = self.count, self.dimension, min(setting.dimensions, 2)
        if along >= setting.dimensions or not setting.body.children:
            raise CannotRewriteError(f"the launch has no dimension {along}, or the kernel is empty")
        require_renumbering(setting, "get_local_id")
        ids.require_own_code(setting, [setting.body])
        if at := next((n for n in setting.survey.unseen if not does(n, "image")), None):
            raise CannotRewriteError("the kernel has effects that cannot be followed", at)
        if at := next((n for n in setting.nodes if does(n, "collective", "print")), None):
            raise CannotRewriteError(f"the kernel calls {at.op}", at)
        _require_common_barriers(setting, along)
        editor = Editor(setting.unit)
        editor.confine_names(setting.kernel)
        slot, is_ragged = (
            editor.fresh("slot"),
            setting.known[WorkItem("get_num_groups", along)] % count > 0,
        )
        ids.free_group(setting, editor)
        sliced, slices = _slice_arrays(setting, editor, count, slot), _passed_slices(setting)
        lines = [f"// A group does the work of {count}, each in a slot of its own."]
        lines += [f"const int {slot} = get_local_id({spare});"] * bool(sliced or slices)
        lines += [f"{p.name} += {slot} * {n // memory_type(p).size};" for p, n in slices.items()]
        if is_ragged:
            real = editor.fresh("is_real")
            lines.append("// The offset holds the old number of groups. Spare slots store nothing.")
            lines.append(f"const bool {real} = {self._group(spare)} < get_global_offset({along});")
            for store in _stores_to_skip(setting):
                is_bare = store.parent is not None and store.parent.kind != "block"
                end = setting.unit.statement_end(store)
                editor.wrap(store.start, end, f"{'{ ' * is_bare}if ({real}) ", " }" * is_bare)
        prepend(editor, setting.body, lines)
        ids.replace_all(setting, editor, self._old_ids(setting, editor, spare, is_ragged))
        resized = tuple((p.name, number(nbytes * count)) for p, nbytes in slices.items())
        launch_map = self._launch(setting, spare, is_ragged)
        return Applied(editor.source(), dataclasses.replace(launch_map, local_bytes=resized))

    def _launch(self, setting: Setting, spare: int, is_ragged: bool) -> LaunchMap:
        old, along, count = range(setting.dimensions), self.dimension, self.count
        group, sizes = [*map(local_size, old)], [*map(global_size, old), number(1)][: spare + 1]
        items: Formula = functools.reduce(operator.mul, group)
        setting.require(AtMost(items, number(setting.launch.group_items)))
        if spare in old:
            setting.require(Equals(local_size(spare), number(1)))
        groups, offset = sizes[along] // group[along], [number(0)] * len(sizes)
        if is_ragged:
            setting.require(AtMost(sizes[along], number(LIMIT // 2)))
            sizes[along], offset[along] = groups.ceil_div(count) * group[along], groups
        else:
            setting.require(Divisible(groups, number(count)))
            sizes[along] //= count
        sizes[spare] *= count
        return LaunchMap(tuple(sizes), (*group[:spare], number(count)), tuple(offset))

    def _group(self, spare: int) -> str:
        return f"get_group_id({self.dimension}) * {self.count} + get_local_id({spare})"

    def _old_ids(
        self, setting: Setting, editor: Editor, spare: int, is_ragged: bool
    ) -> dict[Node, str]:
        texts = {}
        for call, d in ids.id_calls(setting).items():
            group, groups, new = f"get_group_id({d})", f"get_num_groups({d})", {}
            if d == self.dimension:
                group, groups = self._group(spare), f"{groups} * {self.count}"
                if is_ragged:
                    groups, new["get_global_offset"] = f"get_global_offset({d})", "0"
                    group = editor.extreme("min", group, f"{groups} - 1")
                factor, side = group if is_ragged else f"({group})", f"get_local_size({d})"
                new |= {"get_group_id": group, "get_num_groups": groups}
                new["get_global_id"] = f"{factor} * {side} + get_local_id({d})"
                new["get_global_size"] = f"{groups} * {side}"
            if d == spare:
                new |= {"get_global_id": group, "get_global_size": groups}
                new |= {"get_local_id": "0", "get_local_size": "1"}
            if text := new.get(call.op):
                texts[call] = as_type_of(text, call) if text.isdigit() else as_sum(text, call)
        return texts


def _stores_to_skip(setting: Setting) -> list[Node]:
    """The statements that store to global memory. A slot that skips them must go the same way."""
    survey, found = setting.survey, []
    stores = [a for a in survey.accesses if a.stores and a.space not in ("private", "local")]
    for node in [
        *(a.node for a in stores),
        *(n for n in survey.unseen if not does(n, "read-only")),
    ]:
        whole = node if node.kind == "call" else node.parent
        assert whole
        acts = any(_acts(setting, part) for part in [*whole.walk()][1:])
        if acts or not whole.is_statement or setting.body not in whole.ancestors():
            raise CannotRewriteError("the groups do not divide, and no slot can skip this", whole)
        found.append(whole)
    taint = Taint(survey)
    logic = (taint.of(n.test) for n in setting.nodes if n.op in ("&&", "||"))
    steering = taint.addresses().union(taint.tests("if", "switch", "conditional", *LOOPS), *logic)
    if any(variable.name in steering for access in stores for variable in access.objects):
        raise CannotRewriteError("the groups do not divide, and are steered by what they store")
    setting.require_no_alias([p for p in setting.kernel.parameters if p.name in steering])
    return found


def _acts(setting: Setting, node: Node) -> bool:
    """Other than by giving a value."""
    if node.kind != "call":
        return node.changes_operand
    stores = any(access.stores for access in accesses_in(setting.survey, node))
    return stores or synchronises(setting.survey, node) or any(map(_is_private, node.children))


def _is_private(pointer: Node) -> bool:
    return pointer.type.element is not None and pointer.type.element.space in ("private", "generic")


def _require_common_barriers(setting: Setting, along: int) -> None:
    """The packed groups must pass the same barriers, equally often."""
    survey = setting.survey
    waits = [node for node in setting.nodes if node.kind == "call" and synchronises(survey, node)]
    reads = (ids.calls_of(setting, name, along) for name in ("get_group_id", "get_global_id"))
    taint = Taint(survey, functools.reduce(operator.add, reads))
    written = {v.name for access in survey.accesses if access.stores for v in access.objects}
    is_ordered = not any(a.atomic and not a.node.is_statement for a in survey.accesses)

    def differs(node: Node) -> bool:
        sources = taint.control(node)
        return SEED in sources or bool(sources & written) or (LANE in sources and not is_ordered)

    if waits and setting.has_goto:
        raise CannotRewriteError("the kernel jumps")
    if at := next(filter(differs, waits), None):
        raise CannotRewriteError("not all groups may pass this barrier equally often", at)
    for jump in (node for node in setting.nodes if node.kind in JUMPS):
        if any(_may_skip(jump, wait) for wait in waits) and differs(jump):
            never = (setting.prover.has_outcome(g.test, not g.holds) for g in guards(survey, jump))
            if not any(never):
                raise CannotRewriteError("some groups may leave here, ahead of a barrier", jump)


def _may_skip(jump: Node, wait: Node) -> bool:
    around = [*wait.ancestors()]
    common = next((outer for outer in jump.ancestors() if outer in around), None)
    if common is None:
        return False
    inner = next(one for one in (jump, *jump.ancestors()) if one.parent is common)
    repeats = any(outer.kind in LOOPS for outer in (common, *common.ancestors()))
    return not stays_within(jump, inner) and (repeats or jump.start < wait.start)


def _slice_arrays(setting: Setting, editor: Editor, count: int, slot: str) -> bool:
    """Gives each variable in local memory one more dimension. Returns whether there is any."""
    text, alignment = setting.unit.text, cast_alignment(setting.nodes, "local")
    declared = [(n, n.variable) for n in setting.nodes if n.kind == "variable" and n.variable]
    shared = [(node, variable) for node, variable in declared if variable.type.space == "local"]
    require_unmeasured(setting.unit, setting.nodes, (variable for _, variable in shared))
    for node, variable in shared:
        name = re.compile(rf"\b{variable.name}\b").search(text, node.start, node.end)
        assert name
        if variable.type.size % alignment:
            raise CannotRewriteError(f"the slices of {variable.name} would not be aligned", node)
        editor.wrap(*name.span(), "", f"[{count}]")
        for use in setting.uses[variable]:
            editor.replace(use, f"{variable.name}[{slot}]")
    return bool(shared)


def _passed_slices(setting: Setting) -> dict[Variable, int]:
    """The bytes of one slice of each argument in local memory."""
    found = {}
    for parameter in setting.kernel.parameters:
        held = memory_type(parameter)
        if held.space == "local" and setting.uses[parameter]:
            if not held.size:
                raise CannotRewriteError(f"{parameter.name} has no type of element")
            unit = math.lcm(held.size, cast_alignment(setting.nodes, "local"))
            found[parameter] = -(-setting.argument_bytes[parameter.name] // unit) * unit
            setting.require(AtMost(bytes_of(parameter.name), number(found[parameter])))
    return found
