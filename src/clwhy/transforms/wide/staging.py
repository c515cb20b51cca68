"""Moves windows through local memory, so that neighbours reach adjacent places in the buffer.

Each work-item says where its window lies, so no address needs to be understood. The guard admits
only launches in which all work-items get to the barriers.
"""

from collections.abc import Sequence

from clwhy.analysis.accesses import WIDEST_REQUEST
from clwhy.analysis.effects import declared_variables
from clwhy.analysis.jumps import continues, exits
from clwhy.analysis.paths import conditions, guards_suffice
from clwhy.analysis.taint import LANE, Taint
from clwhy.analysis.values.loops import counted_loop, loops_around
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.edits import Edit
from clwhy.frontend.tree import SCALAR_SIZES, Node, Variable
from clwhy.transforms.formulas import global_size, local_size
from clwhy.transforms.memory.local_room import require_local_room
from clwhy.transforms.preconditions import Aligned, Divisible, group_is
from clwhy.transforms.printing import BARRIER, UNROLL, nested
from clwhy.transforms.setting import Setting
from clwhy.transforms.wide.reader import LaneReader
from clwhy.transforms.wide.windows import Window
from clwhy.transforms.wide.writer import WindowWriter

_FEWEST_BYTES = 2 * WIDEST_REQUEST
_FULL_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);"


class Stager(WindowWriter):
    """A window that is no whole number of vectors travels element by element."""

    def __init__(self, reader: LaneReader, windows: Sequence[Window], at: Node):
        super().__init__(reader, windows)
        self._setting = setting = reader.setting
        group, fresh = setting.launch.local_size or (), self.editor.fresh
        if setting.body not in at.ancestors() or setting.unit.is_called(setting.kernel.name):
            raise CannotRewriteError("only a kernel may declare local memory", at)
        staged = [window for window in windows if self._is_stageable(window)]
        if not staged or group[0] != setting.launch.group_items or group[0] == 1:
            raise CannotRewriteError("the group has no rows to fetch together", at)
        _require_arrival(setting, at)
        setting.require(*group_is(group), Divisible(global_size(0), local_size(0)))
        self._items, self._tile, self._starts = group[0], fresh("stage"), fresh("stage_from")
        self._item, self._place = fresh("item"), fresh("place")
        self._piece, size = self._piece_of(staged[0])
        self._staged = [window for window in staged if self._piece_of(window)[0] == self._piece]
        setting.require(*(Aligned(window.buffer.name, size) for window in self._staged))
        pitch = max(map(_pieces, self._staged)) | 1  # an odd one spreads the rows over the banks
        require_local_room(setting, self._items * (pitch * size + SCALAR_SIZES["int"]))
        lines = [
            f"{self.prefix}local {self._piece} {self._tile}[{self._items}][{pitch}];",
            f"{self.prefix}local int {self._starts}[{self._items}];",
            f"const int {self._item} = get_local_id(0);",
        ]
        opened = self.written(setting.body).start + 1
        margin = self.editor.indentation(setting.body.children[0])
        self.editor.edit_written(Edit(opened, opened, f"\n{margin}".join(["", *lines])))

    def _piece_of(self, window: Window) -> tuple[str, int]:
        if window.singles:
            return self.element(window), window.model.element.size
        return self.vector(window), window.block

    def _is_stageable(self, window: Window) -> bool:
        blocks, each = window.loaded or window.stored, window.block // window.model.element.size
        is_plain = not (window.tests or window.rows or window.is_masked or window.leading)
        is_whole = blocks == [*range(len(blocks))] and window.stored in ([], blocks)
        if window.singles:
            is_whole &= window.model.element.is_number and not window.loaded
            is_whole &= window.singles == [*range(len(blocks) * each, window.length)]
        is_far = window.block * len(blocks) >= _FEWEST_BYTES
        return is_plain and is_whole and is_far and self._is_alike_for_all(window.buffer, window)

    def _is_alike_for_all(self, buffer: Variable, window: Window) -> bool:
        """It may have been moved, as by `buffer += MARGIN;` at the kernel's start."""
        setting = self._setting
        first = min(place.use.access.node.start for place in window.served)
        for change in setting.definitions.changes.get(buffer, []):
            by = change.children[-1].value if change.op == "+=" else None
            is_ahead = change.parent is setting.body and change.end < first
            if by is None or not is_ahead or by * buffer.type.stride % WIDEST_REQUEST:
                return False
        is_hidden = buffer.name in {variable.name for variable in declared_variables(setting.body)}
        return buffer not in setting.escaped and not is_hidden

    def singles(self, window: Window) -> list[str]:
        return [] if window in self._staged else super().singles(window)

    def moves(self, window: Window, stores: bool) -> list[str]:
        if window not in self._staged:
            return super().moves(window, stores)
        count, place, index, item = _pieces(window), self._place, self.index, self._item
        pieces = f"({self.space(window, stores)} {self._piece} *){window.buffer.name}"
        memory = f"({pieces})[{self._starts}[{place} / {count}] + {place} % {count}]"
        slot = f"{self._tile}[{place} / {count}][{place} % {count}]"
        head = f"for (int {index} = 0; {index} < {count}; {index}++)"
        if window.singles:
            copy = f"{self._tile}[{item}][{index}] = {self.names[window]}[{index}];"
            own = [UNROLL, *nested(head, [copy], self.step)]
        else:
            own = self.each_block(window, stores, lambda block: f"{self._tile}[{item}][{block}]")
        move = f"{memory} = {slot};" if stores else f"{slot} = {memory};"
        accesses = self._setting.survey.accesses
        is_written = any(access.stores and window.buffer in access.objects for access in accesses)
        barrier = _FULL_BARRIER if is_written else BARRIER
        return [
            *(own if stores else []),
            f"{self._starts}[{item}] = {self.pointer(window, self._piece, stores)} - {pieces};",
            barrier,
            UNROLL,
            *self.block(head, [f"const int {place} = {index} * {self._items} + {item};", move]),
            barrier,
            *([] if stores else own),
        ]


def _pieces(window: Window) -> int:
    return window.length if window.singles else len(window.loaded or window.stored)


def _require_arrival(setting: Setting, at: Node) -> None:
    """All of a group must get there, and equally often."""
    taint = Taint(setting.survey)
    for loop in loops_around(at):
        counted = counted_loop(loop)
        parts = [counted.first, counted.bound, *filter(None, [counted.step])] if counted else []
        is_alike = bool(parts) and all(map(setting.is_same_for_all, parts))
        if exits(loop) or continues(loop) or not (is_alike or LANE not in taint.of(loop.test)):
            raise CannotRewriteError("the work-items' loops differ in length", loop)
    guards = (g for g in conditions(setting.survey, at) if not g.loop and LANE in taint.of(g.test))
    is_passed = all(setting.prover.has_outcome(guard.test, guard.holds) for guard in guards)
    if not (is_passed and guards_suffice(setting.survey, at)):
        raise CannotRewriteError("not all of a group may get here", at)
