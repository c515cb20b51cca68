"""Runs the control of a group's barrier code for all its work-items, to see which cells meet.

So a tree is known by what it does, whether it halves, doubles, or is written out.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from clwhy.analysis.effects import (
    accesses_in,
    reads_memory,
    set_variables,
    synchronises,
    used_variables,
)
from clwhy.analysis.jumps import has_jump
from clwhy.analysis.lanes import Held, Lanes, Mask, Values
from clwhy.analysis.lookahead import statements_of
from clwhy.analysis.paths import Guard, conjuncts
from clwhy.analysis.pointers import address_operand
from clwhy.analysis.together import fenced
from clwhy.analysis.values.facts import Facts
from clwhy.frontend.tree import LOOPS, Node, Variable

_MOST_TRIPS = 16


class UnknownControlError(Exception):
    """The way through the code depends on more than the ids."""


@dataclass(frozen=True)
class Action:
    """A statement on data, with those who run it."""

    statement: Node
    mask: Mask
    held: Held
    epoch: int  # the barriers before it
    open_tests: tuple[Guard, ...] = ()  # of an `if`, the parts that the ids do not decide


class Lockstep:
    def __init__(self, lanes: Lanes, held: Held | None = None):
        self.lanes, self.epoch = lanes, 0
        self.held = dict(held or {})
        self.actions: list[Action] = []
        self.fences = set[str]()
        self.counters = set[Variable]()  # the variables whose values it has followed

    def run(self, statement: Node, mask: Mask | None = None) -> None:
        mask = self.lanes.everyone if mask is None else mask
        if not mask.any() or statement.kind == "empty":
            return
        if "local" in (spaces := fenced(statement)) and mask.all():
            self.epoch, self.fences = self.epoch + 1, self.fences | spaces
        elif statement.kind in ("block", "declare") or statement.op == ",":
            for child in statement.children:
                self.run(child, mask)
        elif statement.kind in LOOPS:
            self._loop(statement, mask)
        elif statement.kind == "if":
            self._branch(statement, mask)
        elif not self._counts(statement, mask):
            self._act(statement, mask)

    def skim(self, statement: Node) -> bool:
        """Runs it for its counters' sake. Returns whether it could be followed."""
        self.actions.clear()
        try:
            self.run(statement)
        except UnknownControlError:
            self.held |= dict.fromkeys(set_variables(statement))
            return False
        return True

    def _act(self, statement: Node, mask: Mask, tests: Sequence[Guard] = ()) -> None:
        if has_jump(statement) or synchronises(self.lanes.survey, statement):
            raise UnknownControlError
        self.actions.append(Action(statement, mask, dict(self.held), self.epoch, tuple(tests)))
        self.held |= dict.fromkeys(set_variables(statement))

    def _counts(self, change: Node, mask: Mask) -> bool:
        is_change = change.changes_operand
        variable = (change.children[0] if is_change else change).variable
        if not variable or not (is_change or change.kind == "variable"):
            return False
        if variable.type.space != "private" or variable in self.lanes.survey.escaped:
            return False
        if any(map(reads_memory, self.lanes.survey.definitions.changes.get(variable, ()))):
            return False  # it holds data, even where it is given a constant
        values, old = self.lanes.assigned(change, self.held), self.held.get(variable)
        if values is None or (is_change and old is None and not mask.all()):
            return False
        self.held[variable] = values if old is None else np.where(mask, values, old)
        self.counters.add(variable)
        return True

    def _branch(self, branch: Node, mask: Mask) -> None:
        taken, unknown = mask, []
        for guard in conjuncts(Guard(branch.test, True)):
            if (passes := self.lanes.truth(guard.test, self.held)) is None:
                unknown.append(guard)
            else:
                taken = taken & (passes == guard.holds)
        if not unknown:
            for arm, those in zip(branch.children[1:], (taken, mask & ~taken), strict=False):
                self.run(arm, those)
        elif len(branch.children) > 2 and (taken != mask).any():
            raise UnknownControlError
        elif taken.any():
            self._act(branch, taken, unknown)

    def _loop(self, loop: Node, mask: Mask) -> None:
        if loop.kind == "for":
            self.run(loop.children[0], mask)
        for trip in range(_MOST_TRIPS):
            goes_on = self.lanes.truth(loop.test, self.held)
            if trip or loop.kind != "do":
                if goes_on is None or goes_on.any() != goes_on.all():
                    break
                if not goes_on.any():
                    return
            for part in [*statements_of(loop.children[-(loop.kind != "do")]), *loop.children[2:3]]:
                self.run(part, mask)
        raise UnknownControlError


def steering_arguments(facts: Facts) -> dict[Variable, int]:
    """Those that the loops with barriers count by, with their values in this launch."""
    loops = (n for n in facts.nodes if n.kind in LOOPS and synchronises(facts.survey, n))
    pending, used = [part for loop in loops for part in loop.children[:-1]], set[Variable]()
    while pending:
        for variable in used_variables(pending.pop()) - used:
            used.add(variable)
            pending += facts.definitions.given.get(variable, ())
    return {variable: number for variable, number in facts.numbers.items() if variable in used}


def elements(lanes: Lanes, code: Node) -> Iterator[tuple[Node, Variable]]:
    """Each whole element of local memory that the code reaches, such as `a[i]` of `a[i].x`."""
    for access in accesses_in(lanes.survey, code):
        for owner in access.objects if access.space == "local" else ():
            node = access.node
            while node.kind in ("member", "swizzle") and address_operand(node) is None:
                node = node.children[0]
            yield node, owner


def is_element(node: Node) -> bool:
    return node.kind == "index" or (node.kind, node.op) == ("unary", "*")


def byte_offsets(lanes: Lanes, place: Node, held: Held | None = None) -> Values | None:
    """Of an element, or of where a pointer points, from the start of its array or argument."""
    if place.kind == "name" and place.variable:
        given = lanes.survey.definitions.of(place.variable)
        if place.type.kind == "pointer" and place.variable not in lanes.survey.parameters:
            return byte_offsets(lanes, given) if given else None
        is_moved = (
            place.type.kind == "pointer" and place.variable in lanes.survey.definitions.changed
        )
        return None if is_moved else lanes.same(0)
    if (place.kind, place.op) == ("unary", "*") and place.children[0].type.is_address:
        return byte_offsets(lanes, place.children[0], held)
    if place.takes_address and place.children[0].kind == "index":
        return byte_offsets(lanes, place.children[0], held)
    is_step = place.kind == "index" or (place.kind, place.op) == ("binary", "+")
    if not is_step or not place.children[0].type.is_address:
        return None
    base, index = place.children
    start, steps = byte_offsets(lanes, base, held), lanes.of(index, held)
    return None if start is None or steps is None else start + steps * base.type.stride
