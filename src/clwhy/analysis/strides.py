"""The variables that each trip of any loop moves by one amount, and the tests that end them."""

from collections.abc import Collection
from typing import NamedTuple

from clwhy.analysis.effects import accesses_in
from clwhy.analysis.lookahead import Trip
from clwhy.analysis.paths import Guard
from clwhy.analysis.scouting import Exit, Fetch, ScoutUpdate, flattened, parts_of
from clwhy.analysis.values.intervals import MIRRORED, NEGATED
from clwhy.frontend.tree import Node, Variable


class Stride(NamedTuple):
    update: ScoutUpdate
    sign: int
    amount: Node | None  # None: one


class Bound(NamedTuple):
    """The loop goes on while `side operator limit`, and each trip takes the side nearer."""

    side: Node  # the variable, perhaps with something added
    operator: str
    limit: Node | None  # None: zero
    stride: Stride
    is_stepped: bool  # the trip has moved the variable when it gets here


def carried(trip: Trip) -> set[Variable]:
    """Those whose value its steps may take from the last trip. Code behind an exit is no step."""
    found, settled = set[Variable](), set[Variable | None]()
    for step in trip.steps:
        is_set = isinstance(step, ScoutUpdate) and (step.node.kind, step.node.op) == ("assign", "=")
        target = step.node.children[0] if isinstance(step, ScoutUpdate) and is_set else None
        names = (part for part in parts_of([step]) if part.kind == "name" and part is not target)
        found |= {name.variable for name in names if name.variable and name.variable not in settled}
        settled.add(target.variable if target and target.kind == "name" else None)
    return found & trip.changed


def strides(trip: Trip) -> dict[Variable, Stride]:
    updates = [step for step in flattened(trip.steps) if isinstance(step, ScoutUpdate)]
    alone = (one for one in updates if sum(u.variable is one.variable for u in updates) == 1)
    found = (_stride(trip, update) for update in alone if update in trip.steps)
    return {stride.update.variable: stride for stride in found if stride}


def bounds(trip: Trip) -> dict[Guard, Bound]:
    """Those that can be tested ahead of a trip: what they load is sure to be loaded."""
    found, count = _bounds(trip), None
    while count != len(found):
        count = len(found)
        doubtful = {fetch.node for fetch in set(trip.fetches) - set(certain(trip, found))}
        found = {g: bound for g, bound in found.items() if doubtful.isdisjoint(g.test.walk())}
    return found


def certain(trip: Trip, ends: Collection[Guard]) -> list[Fetch]:
    """The loads from one place that come ahead of every exit but those."""
    found = []
    for step in trip.steps:
        if isinstance(step, Fetch) and step.node in trip.fixed:
            found.append(step)
        if any(isinstance(one, Exit) and one.guard not in ends for one in flattened([step])):
            break
    return found


def _bounds(trip: Trip) -> dict[Guard, Bound]:
    moving, found = strides(trip), dict[Guard, Bound]()
    for place, step in enumerate(trip.steps):
        if not isinstance(step, Exit):
            continue
        for side, operator, limit in _readings(step):
            stride = moving.get(counter) if (counter := _counter(trip, side)) else None
            if stride is None or (limit and trip.moves(limit)):
                continue
            nearing = "<" if stride.sign > 0 else ">"
            if operator == "!=" and stride.amount is None:
                operator = nearing
            if operator[0] == nearing:
                is_stepped = stride.update in trip.steps[:place]
                found[step.guard] = Bound(side, operator, limit, stride, is_stepped)
    return found


def _stride(trip: Trip, update: ScoutUpdate) -> Stride | None:
    node, ctype = update.node, update.variable.type
    is_whole = ctype.kind == "pointer" or (ctype.kind, ctype.width) == ("int", 1)
    if not (is_whole and ctype.size >= 4 and node.changes_operand):
        return None
    if node.kind == "unary":
        return Stride(update, 1 if "+" in node.op else -1, None)
    operator, amount = node.op[:-1], node.children[1]
    if (
        node.op == "="
        and amount.kind == "binary"
        and amount.children[0].variable is update.variable
    ):
        operator, amount = amount.op, amount.children[1]
    if operator not in ("+", "-") or amount.bare.type.kind != "int" or trip.moves(amount):
        return None
    if accesses_in(trip.survey, amount) or (amount.value is not None and amount.value <= 0):
        return None
    return Stride(update, 1 if operator == "+" else -1, None if amount.value == 1 else amount)


def _readings(step: Exit) -> list[tuple[Node, str, Node | None]]:
    test, holds = step.guard.test, step.guard.holds
    if test.kind != "binary" or test.op not in NEGATED:
        return [(test, "!=", None)] if holds and test.type.kind == "int" else []
    operator, (left, right) = test.op if holds else NEGATED[test.op], test.children
    if left.type.kind not in ("int", "pointer") or left.type.width > 1:
        return []
    return [(left, operator, right), (right, MIRRORED[operator], left)]


def _counter(trip: Trip, side: Node) -> Variable | None:
    side = side.bare
    is_shifted = (
        side.kind == "binary" and side.op in ("+", "-") and not trip.moves(side.children[1])
    )
    if is_shifted or (side.kind == "unary" and side.changes_operand):
        side = side.children[0].bare
    return side.variable
