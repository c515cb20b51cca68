"""Counts the turns of a loop that moves an index or a pointer towards an end."""

from __future__ import annotations

from typing import NamedTuple

from clwhy.analysis.effects import changed_variables, has_effects, reads_memory, used_variables
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node
from clwhy.transforms.printing import bracketed
from clwhy.transforms.setting import Setting
from clwhy.transforms.wide.numbers import divided, of
from clwhy.transforms.wide.values import LaneValue, exactly
from clwhy.transforms.wide.walker import Walker

_UNCOUNTED = "the loop's turns cannot be counted ahead"


class Turns(NamedTuple):
    whole: str | None  # the test that so many more turns follow. None: they do if one does.
    is_alike: bool  # for all work-items
    taken: Node | None  # the `n--` that is the test
    total: Polynomial | None  # in the host's terms. It may be below zero.


def _sides(setting: Setting, loop: Node) -> tuple[list[Node | None], Node | None]:
    """Of its test, where None is a zero; and the `n--` whose variable stands for it."""
    test, taken = loop.test.bare, None
    compares = test.kind == "binary" and test.op in ("<", "<=", ">", ">=", "!=")
    first, second = test.children if compares else (test, None)
    if first.op == "x--" and (second is None or (second.value == 0 and test.op in (">", "!="))):
        first, taken = first.children[0], first
    for side in filter(None, (first, second)):
        is_counted = side.type.is_integer or side.type.kind == "pointer"
        is_counted &= setting.escaped.isdisjoint(used_variables(side))
        if has_effects(setting.unit, side) or reads_memory(side) or not is_counted:
            raise CannotRewriteError(_UNCOUNTED, loop)
    return [first, second], taken


def _growth(walker: Walker, loop: Node, side: Node) -> int:
    """What each turn adds to it. Zero if that is no constant."""
    growth = walker.growth(loop)
    with walker.unnoted():
        walker.forget(loop)  # the first turn alone would pass `j * j` for a counter
        before = walker.read(side)
        for variable in changed_variables(loop):
            held, step = walker.held.get(variable), growth.get(variable)
            grown = held and step and held._replace(amount=held.amount + step.amount)
            walker.held[variable] = grown or walker.algebra.unknown()
        after = walker.read(side)
    return 0 if after.needs else (after.amount - before.amount).constant or 0


def turns_of(walker: Walker, loop: Node, turns: int) -> Turns:
    (sides, taken), numbers, op = _sides(walker.setting, loop), walker.numbers, loop.test.bare.op
    moving = [side for side in sides if side and changed_variables(loop) & used_variables(side)]
    if len(moving) != 1 or not (step := _growth(walker, loop, moving[0])):
        raise CannotRewriteError(_UNCOUNTED, loop)
    lower, upper = sides if (step > 0) == (moving[0] is sides[0]) else sides[::-1]
    if op[:1] in ("<", ">") and (op[0] == "<") != (lower is sides[0]):
        raise CannotRewriteError(_UNCOUNTED, loop)
    with walker.unnoted():
        low, high = (walker.read(side) if side else LaneValue(of(0)) for side in (lower, upper))
    ctype, is_closed = moving[0].type, op in ("<=", ">=")
    distance = high.amount - low.amount + of(int(is_closed))
    needs = exactly(low, ctype) | exactly(high, ctype)
    is_known = numbers.known(distance) is not None and numbers.holds_always(needs)
    numbers.rely_on(needs if is_known else ())
    counted = divided(distance, abs(step)) if is_known else None
    count = counted and numbers.known(counted)
    if counted and not taken and numbers.ask(numbers.multiple(counted, turns)):
        return Turns(None, True, None, count)
    lesser, greater = (bracketed(walker.editor.text(s), s) if s else "0" for s in (lower, upper))
    room = abs(step) * (turns - 1) // ctype.stride + (not is_closed)
    whole = f"{greater} >= {room}" if lesser == "0" else f"{greater} - {lesser} >= {room}"
    may_wrap = lesser != "0" and ctype.kind != "pointer"
    return Turns(f"{lesser} < {greater} && " * may_wrap + whole, is_known, taken, count)
