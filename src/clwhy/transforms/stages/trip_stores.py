"""Where one trip of a loop stores: that it keeps to its own part of a buffer, and that it fills
local memory anew before it reads any."""

import dataclasses
from collections.abc import Collection

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access, element_bytes
from clwhy.analysis.values.polynomial import Opaque, Polynomial, Symbol, WorkItem
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.formulas import bytes_of, local_size, number
from clwhy.transforms.ndrange.ids import item
from clwhy.transforms.preconditions import AtMost
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages.strides import StridedLoop

_LANE = WorkItem("get_local_id", 0)
_Values = dict[Symbol, Polynomial]


class TripStores:
    """Offsets are in bytes, and in terms of the values that variables have as the trip starts."""

    def __init__(self, setting: Setting, loop: StridedLoop):
        self._setting, self._loop = setting, loop
        self._offsets: dict[Access, list[Polynomial | None]] = {}
        self._filled: dict[Variable, set[Polynomial]] = {}  # by every work-item, ahead of any load
        self._loaded: set[Variable] = set()
        self._walk(loop.body, {}, self._filled)

    def require_own_parts(self, stores: Collection[Access]) -> None:
        """No two trips of a work-item, or of a group that works together, store to one byte."""
        setting, loop = self._setting, self._loop
        for buffer in {one for store in stores for one in store.objects}:
            own = [store for store in stores if buffer in store.objects]
            spans = [(at, one.size) for one in own for at in self._offsets.get(one, [None])]
            first = spans[0][0]
            shifts = [(at - first).constant if at and first else None for at, _ in spans]
            known = [(s, size) for s, (_, size) in zip(shifts, spans, strict=True) if s is not None]
            room = self._room(first) if first and len(known) == len(spans) else None
            width = max((s + size for s, size in known), default=0) - min(
                (s for s, _ in known), default=0
            )
            if room is None or not setting.prover.is_nonnegative(room - Polynomial.of(width)):
                raise CannotRewriteError(
                    f"two trips may store to one place in {buffer.name}", loop.node
                )

    def require_fresh(self, array: Variable) -> None:
        """Then a trip reads nothing in it that an earlier trip left."""
        size, filled = element_bytes(array), self._filled.get(array, set())
        lane, side = item("get_local_id", 0), item("get_local_size", 0)

        def count(place: tuple[Polynomial, Polynomial]) -> int:
            first, step = (part * Polynomial.of(size) for part in place)
            return next(
                n for n in range(len(filled) + 1) if first + step * Polynomial.of(n) not in filled
            )

        known = side.substituted(self._setting.known)
        rounds = {step: count((lane, step)) for step in (known, side)}
        each = len(filled)
        is_packed = each and count((lane * Polynomial.of(each), Polynomial.of(1))) == each
        covered = max(rounds[side], each if is_packed else 0)
        if rounds[known] > covered:
            covered = rounds[known]
            self._setting.require(AtMost(number(known.constant or 0), local_size(0)))
            self._setting.require(AtMost(local_size(0), number(known.constant or 0)))
        nbytes = bytes_of(array.name) if array.is_parameter else number(array.type.size)
        whole = AtMost(nbytes, local_size(0) * (covered * size))
        if not (
            covered
            and whole.holds(dataclasses.replace(self._setting.call, launch=self._setting.launch))
        ):
            raise CannotRewriteError(
                f"a trip may read what the last left in {array.name}", self._loop.node
            )
        self._setting.require(whole)

    def _room(self, offset: Polynomial) -> Polynomial | None:
        """The bytes from a work-item's place in one trip to the nearest place of the next."""
        setting, loop, stride = self._setting, self._loop, Polynomial()
        together = effects.synchronises(setting.survey, loop.node)
        moving = set().union(*map(effects.set_variables, loop.trip_parts))
        for counter in (one for one in loop.counters if one.variable in offset.symbols):
            growth = offset.coefficient(counter.variable)
            is_sound = counter is loop.tested or counter.variable.type.scalar[:1] != "u"
            if (
                growth is None
                or counter.sign == "-"
                or not is_sound
                or (together and not counter.first)
            ):
                return None
            stride += growth * setting.polynomial(counter.step) if counter.step else growth
            start = (
                setting.polynomial(counter.first) if together and counter.first else Polynomial()
            )
            offset = offset.substituted({counter.variable: start})
        if moving & (offset.symbols | stride.symbols) or offset.reads_memory:
            return None
        if not together:
            return stride
        in_group = item("get_group_id", 0) * item("get_local_size", 0) + item("get_local_id", 0)
        offset = offset.substituted({WorkItem("get_global_id", 0): in_group})
        across = offset.coefficient(_LANE) or Polynomial()
        rest = (offset - across * item("get_local_id", 0)).symbols | stride.symbols
        varies = _LANE in rest or any(
            isinstance(s, Variable) and s not in setting.parameters for s in rest
        )
        if varies or (across.constant or 0) < 0 or across.constant is None:
            return None
        return stride - across * (item("get_local_size", 0) - Polynomial.of(1))

    def _walk(self, node: Node, values: _Values, filled: dict[Variable, set[Polynomial]]) -> None:
        setting = self._setting
        if node.kind == "if":
            self._walk(node.test, values, filled)
            arms = [{array: set(places) for array, places in filled.items()} for _ in range(2)]
            for arm, own in zip(node.children[1:], arms, strict=False):
                self._walk(arm, dict(values), own)
            filled |= {
                array: places & arms[1].get(array, set()) for array, places in arms[0].items()
            }
            self._forget(node, values)
        elif node.kind in (*LOOPS, "switch", "conditional") or node.op in ("&&", "||"):
            self._forget(node, values)
            for child in node.children:
                self._walk(child, dict(values), {})
        else:
            for child in node.children[::-1] if node.kind == "assign" else node.children:
                self._walk(child, values, filled)
            if (callee := setting.unit.callee(node)) and callee.body:
                returns = [one for one in callee.body.walk() if one.kind == "return"]
                is_straight = all(one is callee.body.children[-1] for one in returns)
                self._walk(callee.body, values, filled if is_straight else {})
            self._note(node, values, filled)

    def _note(self, node: Node, values: _Values, filled: dict[Variable, set[Polynomial]]) -> None:
        setting = self._setting
        if access := setting.survey.access_at.get(node):
            offset = setting.offset(access)
            indexes = (part.children[1] for part in node.walk() if part.kind == "index")
            is_exact = access.stores and all(map(setting.prover.is_exact, indexes))
            offset = offset.substituted(values) if offset and is_exact else None
            self._offsets.setdefault(access, []).append(offset)
            self._loaded.update(access.objects * access.loads)
            (array, *others) = access.objects
            is_whole = access.size == element_bytes(array) and not others
            if offset and is_whole and array not in self._loaded:
                filled.setdefault(array, set()).add(offset)
        target = node.children[0].variable if node.changes_operand else None
        if (variable := node.variable if node.kind == "variable" else target) is None:
            return
        value = node.children[-1] if node.kind != "unary" and node.children else None
        is_known = (
            variable.type.kind == "int" and variable.type.size >= 4 and node.op in ("", "=", "+=")
        )
        if value and is_known and value.type.kind == "int" and setting.prover.is_exact(value):
            before = (
                values.get(variable, Polynomial.of(variable)) if node.op == "+=" else Polynomial()
            )
            values[variable] = before + setting.polynomial(value).substituted(values)
        elif node.op in ("++", "x++") and variable.type.kind == "int" and variable.type.size >= 4:
            values[variable] = values.get(variable, Polynomial.of(variable)) + Polynomial.of(1)
        elif variable in setting.changed or variable.type.kind == "int":
            self._forget(node, values)

    def _forget(self, node: Node, values: _Values) -> None:
        for variable in effects.set_variables(node):
            values[variable] = Polynomial.of(
                Opaque(f"unknown {node.start} {variable.start}", (), True)
            )
