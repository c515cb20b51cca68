"""The tests and loops that lie on the way to a place in a kernel."""

import itertools
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from clwhy.analysis.jumps import has_jump, has_label
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import JUMPS, VOID, Node


class Guard(NamedTuple):
    """A place is reached only if the test comes out so."""

    test: Node
    holds: bool
    loop: Node | None = None  # whose test it is


def enclosing(survey: Survey, node: Node) -> list[Node]:
    """The node and all around it, outwards, through each helper that has one caller."""
    chain = [node, *node.ancestors()]
    while len(calls := survey.callers(chain[-1])) == 1 and calls[0] not in chain:
        chain += [calls[0], *calls[0].ancestors()]
    return chain


def guards(survey: Survey, node: Node) -> Iterator[Guard]:
    """Outermost first. Each held when it was last tested, unless a goto went round it."""
    chain, is_in_switch = enclosing(survey, node), False
    for outer, inner in itertools.pairwise(reversed(chain)):
        is_in_switch |= outer.kind == "switch"
        if inner.parent is not outer or (is_in_switch and has_label(outer)):
            continue
        if outer.kind == "block":
            position = outer.children.index(inner)
            yield from (guard for index, guard in _exits(outer) if index < position)
        elif outer.kind in ("for", "while") and inner is outer.children[-1]:
            yield Guard(outer.test, True, outer)
        elif outer.kind in ("if", "conditional") and inner is not outer.test:
            yield Guard(outer.test, inner is outer.children[1])
        elif outer.kind == "binary" and outer.op in ("&&", "||") and inner is not outer.test:
            yield Guard(outer.test, outer.op == "&&")


def conditions(survey: Survey, node: Node) -> list[Guard]:
    """Its guards, innermost first, and split into their parts."""
    found = [guard for guard in guards(survey, node) if guard.test.type is not VOID]
    return [part for guard in reversed(found) for part in conjuncts(guard)]


def guards_suffice(survey: Survey, node: Node) -> bool:
    """Whether all who pass its guards reach it: no switch, other jump or caller has a say."""
    chain = enclosing(survey, node)
    for inner, outer in itertools.pairwise(chain):
        is_step = outer.kind == "for" and inner is outer.children[2]
        if is_step or (outer.kind == "switch" and inner is not outer.test):
            return False
        earlier = outer.children[: outer.children.index(inner)] if outer.kind == "block" else []
        if any(map(_jumps_otherwise, _flattened(earlier))):
            return False
    return not survey.callers(chain[-1])


def conjuncts(guard: Guard) -> list[Guard]:
    """Split at `&&`, and without negations."""
    test, holds = guard.test.bare, guard.holds
    if test.kind == "cast" and test.type.scalar == "bool":  # what a helper's result leaves
        return conjuncts(guard._replace(test=test.children[0]))
    if (test.kind, test.op) == ("unary", "!"):
        return conjuncts(Guard(test.children[0], not holds, guard.loop))
    if (test.kind, test.op) == ("binary", "&&" if holds else "||"):
        return [part for side in test.children for part in conjuncts(guard._replace(test=side))]
    return [guard._replace(test=test)]


def outcome(test: Node, of_part: Callable[[Node], bool | None]) -> bool | None:
    """Of a test that is made with `!`, `&&` and `||`, from those of its parts. None is unknown."""
    test = test.bare
    if (test.kind, test.op) == ("unary", "!"):
        inner = outcome(test.children[0], of_part)
        return None if inner is None else not inner
    if test.kind == "binary" and test.op in ("&&", "||"):
        sides, settling = {outcome(side, of_part) for side in test.children}, test.op == "||"
        return settling if settling in sides else None if None in sides else not settling
    return of_part(test)


@lru_cache(maxsize=64)
def _exits(block: Node) -> list[tuple[int, Guard]]:
    """What each `if (...) return;` and its like leaves true, with its position in the block."""
    return [
        (index, Guard(statement.test, holds))
        for index, child in enumerate(block.children)
        for statement in _flattened([child])
        if statement.kind == "if"
        for arm, holds in zip(statement.children[1:], (False, True), strict=False)
        if _always_leaves(arm)
    ]


def _flattened(statements: list[Node]) -> list[Node]:
    inner = (_flattened(one.children) if one.kind == "block" else [one] for one in statements)
    return [*itertools.chain(*inner)]


def _jumps_otherwise(statement: Node) -> bool:
    if statement.kind != "if":
        return has_jump(statement)
    return any(has_jump(arm) and not _always_leaves(arm) for arm in statement.children[1:])


def _always_leaves(statement: Node) -> bool:
    if statement.kind == "block":
        return bool(statement.children) and _always_leaves(statement.children[-1])
    return statement.kind in JUMPS
