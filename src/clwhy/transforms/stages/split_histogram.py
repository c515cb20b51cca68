"""Gives the loop of a histogram to many groups, in a launch of its own.

Each group counts in local memory, and adds its counts to a scratch buffer that a launch before it
has cleared. The kernel adds those to its bins where its loop was.
"""

import dataclasses
from itertools import takewhile

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access
from clwhy.analysis.atomics import update_of
from clwhy.analysis.builtins import does
from clwhy.analysis.jumps import has_jump
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, PowerOfTwo, Transform
from clwhy.transforms.formulas import bytes_of, local_size, number
from clwhy.transforms.launch_map import EarlierLaunch, LaunchMap
from clwhy.transforms.preconditions import LIMIT, AtMost, Divisible, Equals
from clwhy.transforms.printing import BARRIER, nested, printed
from clwhy.transforms.setting import Setting, Site
from clwhy.transforms.stages import writing
from clwhy.transforms.stages.deputies import Deputies
from clwhy.transforms.stages.folds import require_nothing_else
from clwhy.transforms.stages.lead_in import LeadIn, remove_leftovers, require_read_only
from clwhy.transforms.stages.sharing import DealtTrips, shared_loop
from clwhy.transforms.stages.strides import has_headroom, strided_loop
from clwhy.transforms.written_types import type_of

_MOST_BINS = 8192  # what fits in any device's local memory
_BIN_BYTES = 4


class SplitHistogram(Transform, frozen=True):
    """A group of the earlier launch has `lanes` work-items for each of `width` of the kernel's."""

    loop: Site
    width: PowerOfTwo
    lanes: PowerOfTwo
    parts: int

    def rewrite(self, setting: Setting) -> Applied:
        if setting.call.earlier or setting.dimensions > 1:
            raise CannotRewriteError("the launch's second dimension is not free")
        return _HistogramSplitter(setting, self).applied()


def counts_in(setting: Setting, loop: Node) -> tuple[Variable, list[Access]]:
    """The one array whose elements the loop adds to, and does nothing else with."""
    stores = [one for one in effects.accesses_in(setting.survey, loop) if one.stores]
    arrays = {array for one in stores for array in one.objects}
    if len(arrays) != 1 or not all(map(_adds, stores)):
        raise CannotRewriteError("the loop does more than count", loop)
    (array,) = arrays
    named = [node for node in loop.walk() if node.variable is array]
    is_direct = len(named) == len(stores) and all(
        _array_of(one).variable is array for one in stores
    )
    is_moved = array.type.kind == "pointer" and array in setting.changed
    if is_moved or not (is_direct and all(loop in one.node.ancestors() for one in stores)):
        raise CannotRewriteError(f"the loop does more with {array.name} than count", loop)
    return array, stores


def counts_together(setting: Setting, loop: Node) -> bool:
    """Whether any work-item of a group may add what another one counted."""
    (array, stores), survey = counts_in(setting, loop), setting.survey
    if loop.parent is not setting.body or not all(one.atomic for one in stores):
        return False
    steps, fence = setting.body.children, f"CLK_{stores[0].space.upper()}_MEM_FENCE"
    at, editor = steps.index(loop), Editor(setting.unit)

    def is_unfenced(step: Node) -> bool:
        return not (does(step, "barrier") and fence in printed(editor, step, lambda _: None))

    near = (one for side in (steps[:at][::-1], steps[at:]) for one in takewhile(is_unfenced, side))
    accesses = (access for one in near for access in effects.accesses_in(survey, one))
    only_add = all(one.atomic and _adds(one) for one in accesses if array in one.objects)
    return only_add and not any(map(has_jump, steps[:at]))


def _adds(store: Access) -> bool:
    if store.operand_type.scalar not in ("int", "uint") or store.size != _BIN_BYTES:
        return False
    if store.atomic:
        update = update_of(store)
        return bool(update and update.operation == "add" and "fetch" not in update.prefix)
    change = store.node.parent
    if change is None or not change.is_statement or store.node.kind != "index":
        return False
    is_whole = change.children[-1].bare.type.kind == "int"
    return change.kind == "unary" or (change.op in ("+=", "-=") and is_whole)


def _array_of(store: Access) -> Node:
    """`h` of `h[i]`, `&h[i]` or `h + i`."""
    node = store.operand.bare
    while node.children and (node.takes_address or node.kind == "index" or node.op == "+"):
        if node.kind == "index" and node.type.kind == "array":
            break
        node = node.children[0].bare
    return node


class _HistogramSplitter:
    def __init__(self, setting: Setting, split: SplitHistogram):
        self._setting, self._split, self._editor = setting, split, Editor(setting.unit)
        editor, self._step = self._editor, self._editor.indent_step(setting.body)
        self._loop = loop = strided_loop(setting, setting.at(split.loop, "for"))
        self._array, self._stores = array, _ = counts_in(setting, loop.node)
        require_nothing_else(loop, {array})
        self._deputies = Deputies(setting, loop.node)
        named = effects.used_variables(loop.node) - {array}
        wanted = named & effects.read_before_set(loop.node)
        self._lead_in = LeadIn(setting, loop.node, wanted, named, self._deputies.settled)
        self._suffixes = [
            writing.fresh_suffix(editor, setting.kernel, w) for w in ("clear", "counts")
        ]
        editor.confine_names(setting.kernel)
        self._own, self._counts = (editor.fresh(f"{array.name}_{w}") for w in ("own", "counts"))
        self._bin, self._type = editor.fresh("bin"), type_of(setting.unit, array)
        self._bins = self._length()

    def applied(self) -> Applied:
        setting, editor, split, loop = self._setting, self._editor, self._split, self._loop
        require_read_only(setting, [*self._lead_in.code, loop.node], self._stores)
        (side,), shares = self._deputies.sizes, split.lanes * split.parts
        if split.width > 1:  # they share the work of adding the counts to the bins
            if not counts_together(setting, loop.node):
                raise CannotRewriteError("not all work-items of a group count together", loop.node)
            setting.require(Divisible(local_size(0), number(split.width)))
        slots = side // split.width * self._bins
        setting.require(Divisible(side, number(split.width)), AtMost(slots, number(LIMIT)))
        counting, given = self._counting(shares), f"global {self._type} *{self._counts}"
        taken = [one for one in setting.parameters if one in self._lead_in.named]
        parameters = [*(writing.parameter_text(editor, one) for one in taken), given]
        clear, count = (f"kernel void {setting.kernel.name}{end}" for end in self._suffixes)
        group, cleared = (split.width, split.lanes), [f"{self._counts}[get_global_id(0)] = 0;"]
        lines = [*writing.function_lines(clear, [given], cleared, self._step), ""]
        lines += writing.function_lines(count, parameters, counting, self._step, group)
        editor.add_above(setting.kernel, lines)
        self._add_counts()
        writing.add_parameters(setting, editor, [given.replace("global", "global const", 1)])
        names = (*(one.name for one in taken), self._counts)
        earlier = (
            EarlierLaunch(self._suffixes[0], (self._counts,), LaunchMap.of([slots])),
            EarlierLaunch(self._suffixes[1], names, LaunchMap.of([side, shares], group)),
        )
        scratch = ((self._counts, slots * _BIN_BYTES),)
        launch_map = dataclasses.replace(setting.same_launch, scratch=scratch, earlier=earlier)
        return Applied(editor.source(), launch_map)

    def _length(self) -> int:
        array, setting = self._array, self._setting
        nbytes = (
            setting.argument_bytes.get(array.name, 0) if array.is_parameter else array.type.size
        )
        held = array.type.element
        if not (held and held.size == _BIN_BYTES <= nbytes <= _MOST_BINS * _BIN_BYTES):
            raise CannotRewriteError(f"a copy of {array.name} would not fit in local memory")
        if array.is_parameter:
            setting.require(Equals(bytes_of(array.name), number(nbytes)))
        return nbytes // _BIN_BYTES

    def _counting(self, shares: int) -> list[str]:
        editor, loop, split, own, at = self._editor, self._loop, self._split, self._own, self._bin
        texts = self._deputies.texts(editor, [*self._lead_in.code, loop.node], ())
        texts |= {_array_of(store): own for store in self._stores}
        for store in (one for one in self._stores if not one.atomic):
            change = store.node.parent
            assert change
            amount = printed(editor, change.children[1], texts.get) if change.children[1:] else "1"
            place = printed(editor, store.node, texts.get)
            texts[change] = f"atomic_{'add' if '+' in change.op else 'sub'}(&{place}, {amount})"
        has_room = has_headroom(self._setting, loop, shares, self._deputies.pinned)
        turns = DealtTrips(editor.fresh("share"), shares, saturates=not has_room)
        work = shared_loop(editor, loop, texts, turns, self._step)
        slot, items = editor.fresh("slot"), split.width * split.lanes
        each = f"for (int {at} = {slot}; {at} < {self._bins}; {at} += {items})"
        added = f"atomic_add(&{self._counts}[get_group_id(0) * {self._bins} + {at}], {own}[{at}]);"
        place = f"get_local_id(1) * {split.width} + get_local_id(0)"
        return [
            f"local {self._type} {own}[{self._bins}];",
            *(f"const size_t {n} = {value};" for n, value in self._deputies.declarations.items()),
            f"const int {turns.share} = get_global_id(1), {slot} = {place};",
            *nested(each, [f"{own}[{at}] = 0;"], self._step),
            BARRIER,
            *self._lead_in.lines(editor, texts.get, work, self._step),
            BARRIER,
            *nested(each, nested(f"if ({own}[{at}])", [added], self._step), self._step),
        ]

    def _add_counts(self) -> None:
        """A bin that nothing was counted in is left alone, as the loop would have left it."""
        editor, width, at, name = self._editor, self._split.width, self._bin, self._array.name
        who, count = self._deputies.who, editor.fresh("count")
        rank = "get_group_id(0)" if who == "leaders" else "get_global_id(0)"
        row = "" if who == "first" else f"{rank}{f' / {width}' * (width > 1)} * {self._bins} + "
        first, step = (f"{rank} % {width}", f"{at} += {width}") if width > 1 else ("0", f"{at}++")
        is_atomic = any(one.atomic for one in self._stores)
        added = f"atomic_add(&{name}[{at}], {count});" if is_atomic else f"{name}[{at}] += {count};"
        body = [f"const {self._type} {count} = {self._counts}[{row}{at}];"]
        body += nested(f"if ({count})", [added], self._step)
        header = f"for (int {at} = {first}; {at} < {self._bins}; {step})"
        editor.replace_with_lines(self._loop.node, nested(header, body, self._step))
        kept = [_array_of(self._stores[0])]
        remove_leftovers(self._setting, editor, self._lead_in, self._loop.node, kept)
