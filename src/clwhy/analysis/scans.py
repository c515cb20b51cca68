"""Finds the barrier code that leaves a row of local memory with its prefix sums.

It runs the code on sets: each value is the set of the terms that have gone into it. So a scan is
known by its result, be it Hillis and Steele's, with one buffer or two, or Blelloch's.
"""

import copy
import itertools
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from clwhy.analysis import effects
from clwhy.analysis.lanes import Held, Lanes
from clwhy.analysis.liveness import live_after
from clwhy.analysis.lockstep import Action, Lockstep, UnknownControlError, byte_offsets, elements
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.tree import CType, Node, Variable

Terms = int  # a bit for each; zero has none
Place = tuple[Variable, int]  # an array with a byte offset, or a variable with a work-item
_OPERATIONS = ("+", "*", "&", "|", "^", "min", "max", "fmin", "fmax")
_ZERO_IS_NEUTRAL = ("+", "|", "^")
_PADS = (None, 4, 5)  # cell i lies at i + (i >> pad)
_FEWEST_BARRIERS = 4


@dataclass(frozen=True)
class Scan:
    statements: list[Node]
    operation: str
    owner: Variable
    type: CType
    length: int  # a multiple of the group's size
    source: int  # the first cell, in elements
    target: int
    pad: int | None
    is_exclusive: bool
    barriers: int
    fences: set[str]
    counters: dict[Variable, int]  # what later code finds in them
    copies: list[Variable]  # each ends with its work-item's inclusive sum
    taps: list[tuple[Node, int, list[Node]]]  # a statement, who runs it, and its reads of the total


class _NoScanError(Exception):
    pass


class _Sets:
    def __init__(self, lanes: Lanes):
        self.lanes, self.values = lanes, dict[Place, Terms]()
        self._terms = itertools.count()
        self.begin()

    def begin(self) -> None:
        self.operations, self.types, self.has_zero = set[str](), set[tuple[str, int]](), False
        self.inputs: dict[Place, Terms] = {}  # what was read before it was written
        self.written: set[Place] = set()
        self.taps: list[tuple[Action, dict[Node, Terms]]] = []
        self._touched: dict[tuple[int, Place], tuple[set[int], bool]] = {}

    def branch(self) -> "_Sets":
        other = copy.copy(self)
        other.values = dict(self.values)
        other.begin()
        return other

    def forget(self, code: Node) -> None:
        stores = (a for a in effects.accesses_in(self.lanes.survey, code) if a.stores)
        lost = effects.set_variables(code).union(*(access.objects for access in stores))
        is_unseen = effects.has_unseen_effects(self.lanes.survey, code)
        self.values = {p: v for p, v in self.values.items() if p[0] not in lost and not is_unseen}

    def note(self, action: Action) -> None:
        """Ahead of a scan, only copies and zeros count."""
        change = action.statement
        try:
            if action.open_tests or not (change.kind == "variable" or change.op == "="):
                raise _NoScanError
            value = change.children[-1] if change.children else change
            if effects.has_effects(self.lanes.survey.unit, value):
                raise _NoScanError
            places = self._places(
                change if change.kind == "variable" else change.children[0], action
            )
        except _NoScanError:
            self.forget(change)
            return
        found = [1 << next(self._terms) for _ in places]
        with suppress(_NoScanError):
            found = (
                found if value is change or value.op in _OPERATIONS else self._value(value, action)
            )
        self.values.update(zip(places, found, strict=True))

    def run(self, action: Action) -> None:
        statement = action.statement
        stores = [a for a in effects.accesses_in(self.lanes.survey, statement) if a.stores]
        if action.mask.sum() == 1 and [access.space for access in stores] == ["global"]:
            reads = {n: self._value(n, action)[0] for n, _ in elements(self.lanes, statement)}
            self.taps.append((action, reads))
        elif action.open_tests:
            raise _NoScanError
        elif statement.children:
            self._value(statement, action)
        elif not (statement.variable and statement.variable.type.is_number):
            raise _NoScanError

    def _places(self, node: Node, action: Action) -> list[Place]:
        survey, active = self.lanes.survey, np.flatnonzero(action.mask).tolist()
        ctype = node.variable.type if node.variable else node.type
        if not ctype.is_number or ctype.volatile:
            raise _NoScanError
        if node.variable and action.held.get(node.variable) is not None and node.kind == "name":
            raise _NoScanError  # a counter changes without the sets' knowledge
        if node.variable and ctype.space == "private" and node.variable not in survey.escaped:
            return [(node.variable, lane) for lane in active]
        access = survey.access_at.get(node)
        offsets = byte_offsets(self.lanes, node, action.held) if node.kind == "index" else None
        if not access or access.space != "local" or len(access.objects) != 1 or offsets is None:
            raise _NoScanError
        return [(access.objects[0], offset) for offset in offsets[active]]

    def _touch(self, places: list[Place], action: Action, stores: bool) -> None:
        """Code that races has no result to keep."""
        for lane, place in zip(np.flatnonzero(action.mask).tolist(), places, strict=True):
            users, is_stored = self._touched.get((action.epoch, place), (set(), False))
            self._touched[action.epoch, place] = users, is_stored = (
                users | {lane},
                is_stored or stores,
            )
            if is_stored and len(users) > 1:
                raise _NoScanError

    def _value(self, node: Node, action: Action) -> list[Terms]:
        count = int(action.mask.sum())
        if node.value == 0:
            self.has_zero = True
            return [0] * count
        if node.kind in ("assign", "variable"):
            target = node.children[0] if node.kind == "assign" else node
            is_plain = node.kind == "variable" or node.op == "="
            found = (
                self._value(node.children[-1], action)
                if is_plain
                else self._joined(node.op[:-1], node, action)
            )
            ctype = target.variable.type if target.variable else target.type
            self.types.add((ctype.scalar, ctype.width))
            self._touch(places := self._places(target, action), action, stores=True)
            self.values.update(zip(places, found, strict=True))
            self.written.update(places)
            return found
        if (
            node.kind == "conditional"
            and (passes := self.lanes.truth(node.test, action.held)) is not None
        ):
            first, second = (
                iter(self._value(arm, Action(node, action.mask & those, action.held, action.epoch)))
                for arm, those in zip(node.children[1:], (passes, ~passes), strict=True)
            )
            return [next(first if passed else second) for passed in passes[action.mask]]
        self.types.add((node.type.scalar, node.type.width))
        if node.kind in ("binary", "call"):
            return self._joined(node.op, node, action)
        self._touch(places := self._places(node, action), action, stores=False)
        for place in places:
            if place not in self.values:
                self.values[place] = 1 << next(self._terms)
            if place not in self.written:
                self.inputs[place] = self.values[place]
        return [self.values[place] for place in places]

    def _joined(self, operation: str, node: Node, action: Action) -> list[Terms]:
        if (
            operation not in _OPERATIONS
            or len(node.children) != 2
            or self.lanes.survey.unit.callee(node)
        ):
            raise _NoScanError
        self.operations.add(operation)
        pairs = [*zip(*(self._value(child, action) for child in node.children), strict=True)]
        if any(left & right for left, right in pairs):
            raise _NoScanError
        return [left | right for left, right in pairs]


def first_scan(lanes: Lanes, block: Node) -> Scan | None:
    """Among its statements."""
    statements, sets = block.children, _Sets(lanes)
    before = Lockstep(lanes)
    for position, statement in enumerate(statements):
        is_start = effects.synchronises(lanes.survey, statement) and statement.kind != "call"
        is_start |= position > 0 and effects.synchronises(lanes.survey, statements[position - 1])
        if is_start and (scan := _scan_from(lanes, statements[position:], sets, before)):
            return scan
        if before.skim(statement):
            for action in before.actions:
                sets.note(action)
        else:
            sets.forget(statement)
    return None


def _scan_from(lanes: Lanes, statements: list[Node], before: _Sets, led: Lockstep) -> Scan | None:
    sets, run = before.branch(), Lockstep(lanes, led.held)
    run.counters |= led.counters
    with suppress(UnknownControlError, _NoScanError):
        for end, statement in enumerate(statements):
            run.actions.clear()
            run.run(statement)
            for action in run.actions:
                sets.run(action)
            is_due = run.actions and run.epoch >= _FEWEST_BARRIERS
            if is_due and (scan := _result(lanes, statements[: end + 1], before, sets, run)):
                return scan
    return None


def _result(
    lanes: Lanes, statements: list[Node], before: _Sets, sets: _Sets, run: Lockstep
) -> Scan | None:
    survey = lanes.survey
    reached = [pair for one in statements for pair in elements(lanes, one)]
    if len(sets.operations) != 1 or len(sets.types) != 1 or len({o for _, o in reached}) != 1:
        return None
    if not run.counters.isdisjoint(variable for variable, _ in sets.inputs.keys() | sets.written):
        return None  # the sets have missed some of its values
    (operation,), (example, owner) = sets.operations, reached[0]
    size = example.type.size
    start = {p[1]: terms for p, terms in before.values.items() if p[0] is owner}
    start |= {p[1]: terms for p, terms in sets.inputs.items() if p[0] is owner}
    terms = 0
    for place in sets.written:
        terms |= sets.values[place]
    terms |= sum(total for _, reads in sets.taps for total in set(reads.values()))
    is_read = {p[1] for p in sets.inputs if p[0] is owner}
    cells = sorted(o for o, own in start.items() if own & terms or (own and o in is_read))
    has_zero = sets.has_zero or 0 in sets.inputs.values()
    if not cells or len(cells) % lanes.count or (has_zero and operation not in _ZERO_IS_NEUTRAL):
        return None
    layouts = [
        p for p in _PADS if cells == [cells[0] + size * _padded(i, p) for i in range(len(cells))]
    ]
    sums = [0, *itertools.accumulate((start[cell] for cell in cells), int.__or__)]
    if not layouts or sums[-1] != sum(start[cell] for cell in cells) or cells[0] % size:
        return None
    changed = {offset for variable, offset in sets.written if variable is owner}
    shifts = (0, max(changed, default=0) - cells[-1], min(changed, default=0) - cells[0])
    whole = Node("block", statements[0].start, statements[-1].end, children=statements)
    for shift, is_exclusive in itertools.product(shifts, (False, True)):
        found = [sets.values.get((owner, cell + shift)) for cell in cells]
        spoiled = changed - {cell + shift for cell in cells}
        is_right = found == sums[not is_exclusive :][: len(cells)]
        if is_right and not (spoiled and _may_read(lanes, whole, owner, spoiled, run.held)):
            break
    else:
        return None
    if (is_exclusive or len(cells) > lanes.count) and operation not in _ZERO_IS_NEUTRAL:
        return None
    live = {v for v in effects.set_variables(whole) if v.type.space == "private"} & live_after(
        statements[-1]
    )
    counters = {
        v: values[0]
        for v in live
        if (values := run.held.get(v)) is not None and len({*values}) == 1
    }
    copies = [v for v in live if [sets.values.get((v, n)) for n in range(lanes.count)] == sums[1:]]
    if live != {*counters, *copies}:
        return None
    taps = []
    for action, reads in sets.taps:
        indexes = {node for read in reads for node in read.walk()}
        used = {node.variable for node in action.statement.walk() if node not in indexes}
        own = [guard.test for guard in action.open_tests]
        if {*reads.values()} != {sums[-1]} or used & effects.set_variables(whole) or own:
            return None
        taps.append((action.statement, int(np.argmax(action.mask)), [*reads]))
    if len(taps) > 1 or any(
        survey.unit.callee(node) for node in whole.walk() if node.type.kind == "void"
    ):
        return None
    return Scan(
        statements, operation, owner, example.type, len(cells), cells[0] // size,
        (cells[0] + shift) // size, layouts[0], is_exclusive, run.epoch, run.fences,
        dict(sorted(counters.items(), key=lambda pair: pair[0].start)),
        sorted(copies, key=lambda variable: variable.start), taps,
    )  # fmt: skip


def _padded(index: int, pad: int | None) -> int:
    return index + (index >> pad if pad else 0)


def _may_read(lanes: Lanes, code: Node, owner: Variable, offsets: set[int], held: Held) -> bool:
    """Whether anything that may run behind the code loads from those places."""
    survey, last = lanes.survey, code.children[-1]
    if loops_around(last) or survey.unseen:
        return True
    later = [a for a in survey.accesses if a.loads and owner in a.objects]
    changes = survey.definitions.changes
    steady = {v: held[v] for v in held if all(c.start < last.end for c in changes.get(v, ()))}
    for access in later:
        if survey.regions[0].head.start <= access.node.start < last.end:
            continue
        found = byte_offsets(lanes, access.node, steady) if access.node.kind == "index" else None
        if found is None or not offsets.isdisjoint(found[lanes.may_reach(access.node)]):
            return True
    return False
