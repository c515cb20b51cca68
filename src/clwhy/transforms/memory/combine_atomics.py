"""Combines a group's atomics, or stores to a flag, in local memory, and passes the totals on."""

import re
from collections import defaultdict
from contextlib import suppress

from clwhy.analysis.atomics import Update, flag_stores, float_additions, shared_counters, update_of
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import changed_variables
from clwhy.analysis.pointers import Pointers
from clwhy.analysis.survey import Survey
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node, Unit, Variable
from clwhy.transforms.base import Applied, Exactness, Transform
from clwhy.transforms.formulas import bytes_of, global_size, local_size, number
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.memory.group_frame import GroupFrame, last_side
from clwhy.transforms.memory.sink_atomics import accumulate, apply_total
from clwhy.transforms.ndrange.ids import uses_groups
from clwhy.transforms.ndrange.round_up import is_guarded
from clwhy.transforms.preconditions import AtMost, Dimensions, Divisible, group_is
from clwhy.transforms.printing import BARRIER
from clwhy.transforms.setting import Setting


class CombineAtomics(Transform, frozen=True):
    """With a `share`, each work-item does that many work-items' work, in the last dimension."""

    buffers: tuple[str, ...]
    room_bytes: int  # of local memory, for histograms
    share: int = 1

    def rewrite(self, setting: Setting) -> Applied:
        survey, room_bytes = setting.survey, self.room_bytes
        frame = GroupFrame(setting)
        require_plain_traffic(frame)
        setting.require(Dimensions(setting.dimensions))
        exactness: Exactness = "identical"
        buffers = [p for p in setting.kernel.parameters if p.name in self.buffers]
        for buffer in buffers:
            updates, nbytes = _updates(survey, buffer), setting.argument_bytes[buffer.name]
            if counters := _counters(survey, updates):
                for same in counters:
                    _counter(frame, same, buffer.name if len(counters) == 1 else same[0].operation)
            elif updates and nbytes <= room_bytes and _are_alike(updates):
                room_bytes -= nbytes
                _histogram(frame, updates[0], nbytes // updates[0].access.size)
                setting.require(AtMost(bytes_of(buffer.name), number(nbytes)))
            elif stores := flag_stores(survey, buffer):
                _flag(frame, stores, buffer.name)
            elif calls := float_additions(survey, buffer):
                for alike in _by_address(survey.unit, calls):
                    _float_sum(frame, buffer.name, alike, setting.launch.group_items)
                group = setting.launch.local_size or ()
                setting.require(*group_is(group))
                setting.require(
                    *(Divisible(global_size(d), number(n)) for d, n in enumerate(group))
                )
                exactness = "reordered"
        if not frame.flushed:
            raise CannotRewriteError("the atomics' results are used, or they spread too widely")
        setting.require_no_alias(buffers)
        return Applied(frame.source(self.share), shared_launch(setting, self.share), exactness)


def shared_launch(setting: Setting, share: int) -> LaunchMap | None:
    """For work-items that each do the work of so many."""
    if share == 1:
        return None
    last = last_side(setting.launch)
    size, width = global_size(last), local_size(last)
    if may_grow(setting):
        return setting.same_launch.with_size(last, size.ceil_div(width * share) * width)
    setting.require(Divisible(size, width * share))
    return setting.same_launch.with_size(last, size // share)


def may_grow(setting: Setting) -> bool:
    """Whether the kernel's own guard turns away work-items that the last dimension might gain."""
    reads_size = any(node.op in ("get_global_size", "get_num_groups") for node in setting.nodes)
    with suppress(CannotRewriteError):
        is_free = not (reads_size or uses_groups(setting))
        return is_free and is_guarded(setting, last_side(setting.launch))
    return False


def require_plain_traffic(frame: GroupFrame) -> None:
    survey = frame.survey
    if not all(does(node, "image") for node in survey.unseen):
        raise CannotRewriteError("some of its memory traffic cannot be followed")
    if any(does(node, "fence") for node in frame.unit.nodes(survey.kernel)):
        raise CannotRewriteError("a fence may order the atomics for another group to see")


def _updates(survey: Survey, buffer: Variable) -> list[Update]:
    """Empty unless they are all that the kernel does with the buffer."""
    found = [update_of(access) for access in survey.accesses if buffer in access.objects]
    updates = [update for update in found if update and update.access.space == "global"]
    return updates if len(updates) == len(found) else []


def _by_address(unit: Unit, calls: list[Node]) -> list[list[Node]]:
    alike = defaultdict(list)
    for call in calls:
        alike[unit.text[call.children[0].start : call.children[0].end]].append(call)
    return list(alike.values())


def _counters(survey: Survey, updates: list[Update]) -> list[list[Update]]:
    """The updates by address, if all work-items use the same few."""
    if not updates or not set(updates) <= set(shared_counters(survey)):
        return []
    of_call = {update.call: update for update in updates}
    counters = [[of_call[c] for c in same] for same in _by_address(survey.unit, list(of_call))]
    # Different operations commute only on addresses that are known to differ.
    slots = {_slot(same[0].access.operand) for same in counters}
    apart = None not in slots and len(slots) == len(counters)
    return counters if _are_alike(updates) or (apart and all(map(_are_alike, counters))) else []


def _counter(frame: GroupFrame, updates: list[Update], name: str) -> None:
    first, editor = updates[0], frame.editor
    total, mine = (editor.fresh(f"{whose}_{name}") for whose in ("group", "my"))
    frame.declared += [
        f"{frame.local} {first.scalar} {total};",
        f"{first.scalar} {mine} = {first.identity};",
    ]
    frame.cleared += [f"if ({frame.is_leader})", f"\t{total} = {first.identity};"]
    prefix = "atomic_" if first.access.size == 4 else "atom_"
    frame.gathered.append(f"{prefix}{first.operation}(&{total}, {mine});")
    frame.flushed += [
        f"if ({frame.is_leader} && {total} != {first.identity})",
        "\t" + apply_total(editor, first, editor.text(first.access.operand), total),
    ]
    for update in updates:
        accumulate(editor, update, mine)


def _flag(frame: GroupFrame, stores: list[Node], name: str) -> None:
    """Testing the flag first would be simpler, but a host may have made it write-only."""
    editor = frame.editor
    anyone, mine = (editor.fresh(f"{whose}_sets_{name}") for whose in ("group", "item"))
    frame.declared += [f"{frame.local} int {anyone};", f"bool {mine} = false;"]
    frame.cleared += [f"if ({frame.is_leader})", f"\t{anyone} = 0;"]
    frame.gathered += [f"if ({mine})", f"\tatomic_or(&{anyone}, 1);"]
    frame.flushed += [f"if ({frame.is_leader} && {anyone})", f"\t{editor.text(stores[0])};"]
    for store in stores:
        editor.replace(store, f"{mine} = true")


def _float_sum(frame: GroupFrame, buffer: str, calls: list[Node], items: int) -> None:
    """Local memory has no atomic for floats either, so the group adds them up as a tree."""
    editor, text = frame.editor, frame.unit.text
    sums, mine = editor.fresh(f"group_{buffer}"), editor.fresh(f"my_{buffer}")
    me, gap = editor.fresh("me"), editor.fresh("gap")
    frame.declared += [f"{frame.local} float {sums}[{items}];", f"float {mine} = 0;"]
    has_partner = f"{me} < {gap}" + (f" && {me} + {gap} < {items}" if items.bit_count() > 1 else "")
    frame.gathered += [
        f"const int {me} = {frame.place_and_size[0]};",
        f"{sums}[{me}] = {mine};",
        f"for (int {gap} = {(1 << (items - 1).bit_length()) // 2}; {gap} > 0; {gap} /= 2) {{",
        f"\t{BARRIER}",
        f"\tif ({has_partner})",
        f"\t\t{sums}[{me}] += {sums}[{me} + {gap}];",
        "}",
    ]
    address = editor.text(calls[0].children[0])
    frame.flushed += [
        f"if ({me} == 0 && {sums}[0] != 0)",
        f"\t{calls[0].op}({address}, {sums}[0]);",
    ]
    for call in calls:
        editor.replace_range(call.start, text.index(",", call.children[0].end) + 1, f"{mine} +=")
        editor.replace_range(call.end - 1, call.end, "")


def _histogram(frame: GroupFrame, update: Update, bins: int) -> None:
    if "fetch" in update.prefix:
        raise CannotRewriteError("its bins have an atomic type")
    editor, name = frame.editor, update.buffer.name
    copy, slot = editor.fresh(f"group_{name}"), editor.fresh("slot")
    place, items = frame.place_and_size
    each = f"for (int {slot} = {place}; {slot} < {bins}; {slot} += {items})"
    frame.declared.append(f"{frame.local} {update.scalar} {copy}[{bins}];")
    frame.cleared += [each, f"\t{copy}[{slot}] = {update.identity};"]
    frame.flushed += [
        each,
        f"\tif ({copy}[{slot}] != {update.identity})",
        "\t\t" + apply_total(editor, update, f"&{name}[{slot}]", f"{copy}[{slot}]"),
    ]
    _redirect(frame, update.buffer, copy)


def _redirect(frame: GroupFrame, buffer: Variable, copy: str) -> None:
    """Every pointer into the buffer becomes one into the copy."""
    element = buffer.type.element
    if buffer in changed_variables(frame.body) or not (element and element.kind == "int"):
        raise CannotRewriteError(f"{buffer.name} is moved, or holds more than bins")
    pointers, holders = Pointers(frame.unit, frame.kernel.name), set()
    for node in frame.unit.nodes(frame.kernel.name):
        if node.type.kind != "pointer" or buffer not in (targets := pointers.targets(node)):
            continue
        if len(targets) > 1 or node.kind in ("cast", "call") or not _only_points(node):
            raise CannotRewriteError(f"{buffer.name} is used as more than bins")
        if node.variable is buffer:
            frame.editor.replace(node, copy)
        elif node.variable:
            holders.add(node.variable)
    for holder in holders:
        _make_local(frame, holder)


def _make_local(frame: GroupFrame, pointer: Variable) -> None:
    unit = frame.unit
    shared = unit.other_kernels_reach(frame.kernel.name)
    space = re.compile(r"\b(__)?global\b").search(unit.text, pointer.start, pointer.end)
    if space is None or any(f.start <= pointer.start < f.end for f in shared):
        raise CannotRewriteError(f"{pointer.name} cannot be made to point to local memory")
    frame.editor.replace_range(*space.span(), space[0].replace("global", "local"))


def _are_alike(updates: list[Update]) -> bool:
    return len({(update.operation, update.scalar) for update in updates}) == 1


def _slot(pointer: Node) -> int | float | None:
    """The constant of `p`, `p + 2` or `&p[2]`."""
    if pointer.kind == "name":
        return 0
    place = pointer.children[0] if pointer.takes_address else pointer
    is_plain = (place.kind == "index" or place.op == "+") and place.children[0].kind == "name"
    return place.children[1].value if is_plain else None


def _only_points(pointer: Node) -> bool:
    """It is indexed, moved or passed on; not tested, and not turned into a number."""
    parent = pointer.parent
    if parent is None or parent.kind in ("index", "variable", "call"):
        return True
    return parent.type.kind == "pointer" or (parent.kind, parent.op) == ("unary", "*")
