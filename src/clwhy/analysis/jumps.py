"""The ways out of a statement, and into it, other than its ends."""

import itertools

from clwhy.frontend.tree import JUMPS, LOOPS, Node

_OWNERS = {"break": (*LOOPS, "switch"), "continue": LOOPS, "case": ("switch",)}
_JUMPS_AND_LABELS = {*JUMPS, "label", "case"}


def has_jump(statement: Node) -> bool:
    """Whether it can be left, or entered, other than at its ends."""
    found = (part for part in statement.walk() if part.kind in _JUMPS_AND_LABELS)
    return not all(stays_within(jump, statement) for jump in found)


def has_label(statement: Node) -> bool:
    """Whether a switch around it can jump into it."""
    cases = (part for part in statement.walk() if part.kind == "case")
    is_in_switch = any(outer.kind == "switch" for outer in statement.ancestors())
    return is_in_switch and not all(stays_within(case, statement) for case in cases)


def stays_within(jump: Node, statement: Node) -> bool:
    """Whether the loop or switch that it belongs to is the statement, or lies inside it."""
    around = itertools.takewhile(lambda outer: outer is not statement.parent, jump.ancestors())
    return _owner(jump) in set(around)


def exits(loop: Node) -> list[Node]:
    """The jumps that end the loop before its test does."""
    return [
        node
        for node in loop.walk()
        if node.kind in ("return", "goto") or (node.kind == "break" and _owner(node) is loop)
    ]


def continues(loop: Node) -> bool:
    return any(node.kind == "continue" and _owner(node) is loop for node in loop.walk())


def _owner(jump: Node) -> Node | None:
    kinds = _OWNERS.get(jump.kind, ())
    return next((outer for outer in jump.ancestors() if outer.kind in kinds), None)
