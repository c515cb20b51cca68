"""Lets a group reserve all its places in a list, or in each bin, with one atomic.

A work-item notes what it would store in a queue in local memory. At the end, the group reserves the
places and runs the stores. With a full queue, a work-item appends by itself, as before. The order
of the entries changes, also among one work-item's.
"""

import re

from clwhy.analysis import effects
from clwhy.analysis.appends import Append, appends, may_keep_order
from clwhy.analysis.atomics import update_of
from clwhy.analysis.builtins import does
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.origins import origins
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.edits import Edit
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import bytes_of, number
from clwhy.transforms.memory.combine_atomics import require_plain_traffic, shared_launch
from clwhy.transforms.memory.group_frame import GroupFrame
from clwhy.transforms.preconditions import AtMost, Dimensions
from clwhy.transforms.printing import BARRIER, nested, statement_lines
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import declaration, type_of

MOST_BINS = 2048


class QueueAppends(Transform, frozen=True):
    """With a `share`, each work-item does that many work-items' work, in the last dimension."""

    capacity: int  # entries of each queue
    share: int = 1

    def rewrite(self, setting: Setting) -> Applied:
        frame, found = GroupFrame(setting), deferrable_appends(setting)
        require_plain_traffic(frame)
        setting.require(Dimensions(setting.dimensions))
        setting.require_no_alias()
        frame.editor.confine_names(setting.kernel)
        writers = [_QueueWriter(self, setting, frame, append) for append in found]
        frame.flushed += [line for writer in writers for line in writer.reserving()]
        frame.flushed += [BARRIER, *(line for writer in writers for line in writer.storing())]
        for writer in writers:
            writer.divert()
        return Applied(frame.source(self.share), shared_launch(setting, self.share))


def deferrable_appends(setting: Setting) -> list[Append]:
    """All of the kernel's. Nothing in it may see that their stores come late."""
    survey, found = setting.survey, appends(setting.survey)
    if not found:
        raise CannotRewriteError("no atomic hands out places")
    calls = {append.call for append in found}
    late = {a for one in found for node in one.code for a in effects.accesses_in(survey, node)}
    counters = {append.counter for append in found}
    filled = {buffer for a in late if a.stores and a.node not in calls for buffer in a.objects}
    written = {buffer for a in survey.accesses if a.stores for buffer in a.objects}
    for access in (access for access in survey.accesses if access.node not in calls):
        update, buffers = update_of(access), set(access.objects)
        is_seen = buffers & counters and not (update and update.operation == "add")
        is_seen = is_seen or (buffers & filled and (access.loads or access not in late))
        is_stale = access in late and access.loads and buffers & written
        if is_seen or is_stale or (access in late and access.space not in ("global", "constant")):
            name = access.objects[0].name
            raise CannotRewriteError(f"the kernel would see that {name} is used late", access.node)
    for append in found:
        _require_movable(setting, append, calls)
        if may_keep_order(survey, append, found):
            raise CannotRewriteError("one work-item may fill a bin, in its own order", append.call)
        if append.counter.name not in setting.argument_bytes:
            raise CannotRewriteError("the counter is no argument", append.call)
        if len(found) > 1 or loops_around(append.call):
            _require_own_places(setting, append)
    return found


def entry_bytes(setting: Setting, append: Append) -> int:
    """With its bin, and its place there."""
    return sum(variable.type.size for variable in _needed(setting, append)) + 8


def _require_movable(setting: Setting, append: Append, calls: set[Node]) -> None:
    survey, first = setting.survey, append.code[0]
    parts = [part for node in append.code for part in effects.with_callees(survey, node)]
    is_plain = first.kind in ("declare", "assign") and setting.always_runs(append.call, first)
    is_own = first.parent and first.parent.kind in ("block", "if")
    if effects.body_of(first) is not setting.body or not (is_plain and is_own):
        raise CannotRewriteError("the atomic lies in a helper, a test or a loop's header", first)
    for part in parts:
        acts = does(part, "query", "print", "image") or (part in calls and part is not append.call)
        if acts or effects.synchronises(survey, part):
            raise CannotRewriteError("another work-item could not do this", part)
    is_tangled = effects.changed_variables(append.call) or effects.used_variables(
        append.call
    ) & _own(append)
    if is_tangled or any(map(has_jump, append.code)):
        raise CannotRewriteError("the code that uses the place does more than to store", first)
    for variable in set().union(*map(effects.changed_variables, append.code)):
        if variable not in _own(append) or not set(setting.uses[variable]) <= set(parts):
            raise CannotRewriteError(f"the kernel goes on with {variable.name}", first)
    for variable in _needed(setting, append):
        is_value = variable.type.is_number or variable.type.kind == "struct"
        if not is_value or variable in survey.escaped or variable.type.space != "private":
            raise CannotRewriteError(f"{variable.name} cannot be kept in the queue", first)


def _require_own_places(setting: Setting, append: Append) -> None:
    """A work-item's entries change their order too, so none may overwrite another's store."""
    for access in (a for node in append.code for a in effects.accesses_in(setting.survey, node)):
        if access.stores and append.call not in origins(setting.survey, [access.node]):
            raise CannotRewriteError("a later entry may have to overwrite this", access.node)


def _needed(setting: Setting, append: Append) -> list[Variable]:
    """What its code takes from the work-item."""
    arguments = set(append.call.walk())
    names = (p for node in append.code for p in node.walk() if p.kind == "name")
    used = dict.fromkeys(name.variable for name in names if name not in arguments)
    fixed = {*setting.parameters, *setting.unit.constants} - setting.changed
    return [v for v in used if v and v not in fixed and v not in _own(append)]


def _own(append: Append) -> set[Variable]:
    """The variables that its code declares, or sets before it reads them."""
    own, read = set[Variable](), set[Variable]()
    for node in append.code:
        read |= effects.read_before_set(node) - own
        own |= effects.declared_variables(node)
        if (node.kind, node.op) == ("assign", "=") and (target := node.children[0].variable):
            own |= {target} - read
    return own


class _QueueWriter:
    def __init__(self, plan: QueueAppends, setting: Setting, frame: GroupFrame, append: Append):
        self._plan, self._setting, self._frame, self._append = plan, setting, frame, append
        self._editor, self._call = frame.editor, append.call
        fresh, name, unit = frame.editor.fresh, append.counter.name, setting.unit
        self._type = (
            type_of(unit, append.counter) if _holds_numbers(append) else self._call.type.scalar
        )
        self._index = self._bin()
        self._is_in_turn = self._index is None and self._call.op.endswith("inc")
        self._length, self._slot, self._base = map(fresh, ("queued", "slot", f"group_{name}"))
        self._kept = {v: fresh(f"queued_{v.name}") for v in _needed(setting, append)}
        self._bins, self._ranks = fresh("queued_bin"), fresh("queued_rank")
        self._count = setting.argument_bytes[name] // 4
        arrays = {kept: type_of(unit, variable) for variable, kept in self._kept.items()}
        arrays |= {} if self._is_in_turn else {self._ranks: self._type}
        arrays |= {self._bins: "int"} if self._index else {}
        frame.declared += [
            f"{frame.local} int {self._length};",
            f"{frame.local} {self._type} {self._base}{f'[{self._count}]' * bool(self._index)};",
            *(f"{frame.local} {kind} {array}[{plan.capacity}];" for array, kind in arrays.items()),
        ]
        cleared = (
            self._length if self._index or self._is_in_turn else f"{self._length} = {self._base}"
        )
        frame.cleared += [f"if ({frame.is_leader})", f"\t{cleared} = 0;"]
        if self._index:
            setting.require(AtMost(bytes_of(name), number(4 * self._count)))
            frame.cleared += self._each(str(self._count), [f"{self._base}[{self._slot}] = 0;"])

    def divert(self) -> None:
        editor, slot, code = self._editor, self._slot, self._append.code
        notes = [f"{kept}[{slot}] = {variable.name};" for variable, kept in self._kept.items()]
        if self._index:
            notes.append(f"{self._bins}[{slot}] = {editor.text(self._index)};")
        if not self._is_in_turn:
            added = "".join(f", {editor.text(amount)}" for amount in self._call.children[1:])
            notes.append(f"{self._ranks}[{slot}] = {self._call.op}(&{self._total}{added});")
        step = editor.indent_step(self._setting.body)
        margin = editor.indentation(code[0]) + step * (self._plan.share > 1)
        lines = [
            f"const int {slot} = atomic_inc(&{self._length});",
            f"if ({slot} < {self._plan.capacity}) {{",
            *(step + line for line in notes),
            "} else {",
            step,
        ]
        opening, closing = f"\n{margin}".join(lines), f"\n{margin}}}"
        if (branch := code[0].parent) and branch.kind != "block":
            head = len(self._setting.unit.text[: code[0].start].rstrip())
            editor.wrap(head - 1, head, "", " {")
            closing += f"\n{editor.indentation(branch)}{step * (self._plan.share > 1)}}}"
        start, end = code[0].start, self._setting.unit.statement_end(code[-1])
        editor.wrap(start, end, opening, closing)
        span = editor.span(start, end)
        for line in re.finditer(r"(?<!\\)\n[ \t]+(?=[^\s#])", editor.written(span)):
            editor.edit_written(Edit(span.start + line.end(), span.start + line.end(), step))

    def reserving(self) -> list[str]:
        add, base = self._call.op.replace("inc", "add"), self._base
        if self._index:
            own, counter = f"{base}[{self._slot}]", self._append.counter.name
            reserve = f"{own} = {add}(&{counter}[{self._slot}], {own});"
            return self._each(str(self._count), nested(f"if ({own} != 0)", [reserve], "\t"))
        amount = self._entries if self._is_in_turn else base
        return [
            f"if ({self._frame.is_leader} && {self._length} > 0)",
            f"\t{base} = {add}({self._editor.text(self._call.children[0])}, {amount});",
        ]

    def storing(self) -> list[str]:
        unit, slot, code = self._setting.unit, self._slot, self._append.code
        rank = slot if self._is_in_turn else f"{self._ranks}[{slot}]"
        user = self._call.parent
        while user and user.kind == "convert":
            user = user.parent
        place = f"{self._total} + {rank}"
        place = place if user and user.kind in ("variable", "index", "assign") else f"({place})"
        declared = set().union(*map(effects.declared_variables, code))
        assigned = sorted(_own(self._append) - declared, key=lambda variable: variable.start)
        lines = [
            *(
                f"{declaration(unit, v, const=True)} = {kept}[{slot}];"
                for v, kept in self._kept.items()
            ),
            *(f"{declaration(unit, variable)};" for variable in assigned),
        ]
        for statement in code:
            lines += statement_lines(self._editor, statement, {self._call: place}.get)
        # With the count in the loop's test, PoCL 3.1 may send all work-items into the loop.
        entries = self._editor.fresh("entries")
        return [f"const int {entries} = {self._entries};", *self._each(entries, lines)]

    @property
    def _entries(self) -> str:
        return self._editor.extreme("min", self._length, str(self._plan.capacity))

    @property
    def _total(self) -> str:
        return f"{self._base}[{self._bins}[{self._slot}]]" if self._index else self._base

    def _each(self, count: str, lines: list[str]) -> list[str]:
        (place, items), slot = self._frame.place_and_size, self._slot
        return nested(
            f"for (int {slot} = {place}; {slot} < {count}; {slot} += {items})", lines, "\t"
        )

    def _bin(self) -> Node | None:
        """The index of its counter. None: all work-items have the same."""
        setting, counter = self._setting, self._append.counter
        pointer = self._call.children[0].bare
        parts = [part for argument in self._call.children for part in argument.walk()]
        if any(does(part, "query") for part in parts):
            raise CannotRewriteError("the atomic reads the ids", self._call)
        if setting.is_same_for_all(pointer):
            return None
        element = pointer.children[0] if pointer.takes_address else pointer
        is_indexed = element.kind == "index" if pointer.takes_address else element.op == "+"
        is_plain = is_indexed and element.children[0].variable is counter
        if not (is_plain and _holds_numbers(self._append)) or counter in setting.changed:
            raise CannotRewriteError("the counters are no plain array", self._call)
        if setting.argument_bytes[counter.name] > 4 * MOST_BINS:
            raise CannotRewriteError("local memory cannot hold all the counters", self._call)
        return element.children[1]


def _holds_numbers(append: Append) -> bool:
    element = append.counter.type.element
    return bool(element and (element.scalar, element.width) == (append.call.type.scalar, 1))
