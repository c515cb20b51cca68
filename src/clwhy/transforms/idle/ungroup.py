"""Makes global ids of a group's id and the local id, so that any group will do."""

from clwhy.analysis.values.polynomial import Polynomial, WorkItem
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import global_size, local_size, number
from clwhy.transforms.idle.new_ids import as_sum, as_type_of, require_renumbering
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.ndrange import ids
from clwhy.transforms.preconditions import Equals
from clwhy.transforms.setting import Setting

_NAMES = ("get_local_id", "get_local_size", "get_group_id", "get_num_groups")


class Ungroup(Transform, frozen=True):
    """Where both ids vary along a dimension, the groups get a new one."""

    def rewrite(self, setting: Setting) -> Applied:
        ids.require_no_cooperation(setting)
        require_renumbering(setting, "get_local_id")
        calls, answers = ids.id_calls(setting), dict[tuple[str, int], str]()
        sizes = [*map(global_size, range(setting.dimensions))]
        texts: dict[Node, str] = {}
        for d in sorted({calls[call] for call in ids.group_reads(setting)}):
            own, size = f"get_global_id({d})", f"get_global_size({d})"
            side = (*(setting.launch.local_size or ()), 1, 1)[d]
            if d < setting.dimensions and (reads := _spelled_ids(setting, d, side)):
                setting.require(Equals(local_size(d), number(side)))
                texts |= reads
                continue
            lane, group = (own, size), ("0", "1")
            if d >= setting.dimensions or side == 1:
                lane, group = group, lane
                setting.require(*[Equals(local_size(d), number(1))] * (d < setting.dimensions))
            elif side == setting.sizes[d]:
                setting.require(Equals(global_size(d), local_size(d)))
            elif (new := len(sizes)) == 3 or new in calls.values():
                raise CannotRewriteError("the launch has no dimension left for the groups")
            else:
                group = f"get_global_id({new})", f"get_global_size({new})"
                answers["get_global_id", d] = f"{group[0]} * {size} + {own}"
                answers["get_global_size", d] = f"{group[1]} * {size}"
                sizes.append(global_size(d) // local_size(d))
                sizes[d] = local_size(d)
            answers |= {(name, d): text for name, text in zip(_NAMES, lane + group, strict=True)}
        if not (answers or texts):
            raise CannotRewriteError("the kernel knows nothing of its group")
        editor = Editor(setting.unit)
        for call, d in calls.items():
            if text := answers.get((call.op, d)):
                texts[call] = (as_type_of if text.isdigit() else as_sum)(text, call)
        ids.free_group(setting, editor)
        ids.replace_all(setting, editor, texts)
        return Applied(editor.source(), LaunchMap.of(sizes))


def _spelled_ids(setting: Setting, dimension: int, side: int) -> dict[Node, str]:
    """Each `group * 256 + local id` and `groups * 256`, if it knows no more of its group there."""
    lane, size, group, groups = (ids.item(name, dimension) for name in _NAMES)
    found = {
        read: ids.typed(f"{function}({dimension})", read)
        for width in (Polynomial.of(side), size)
        for function, value in (
            ("get_global_id", group * width + lane),
            ("get_global_size", groups * width),
        )
        for read in ids.spellings(setting, ids.as_global(value))
        if read.kind == "binary" or read.op in ("mul24", "mad24")
    }
    hidden = [WorkItem(name, dimension) for name in _NAMES]
    outermost = {read: found[read] for read in found if found.keys().isdisjoint(read.ancestors())}
    return {} if ids.escapes(setting, hidden, found) else outermost
