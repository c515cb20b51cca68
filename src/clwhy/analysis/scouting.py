"""The steps that a scout takes in one trip of a loop, and those of them that a load needs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from clwhy.analysis.paths import Guard
from clwhy.frontend.tree import Node, Variable


class Fetch(NamedTuple):
    """A load whose address is known, or the call of a helper that only loads and computes."""

    node: Node
    is_sure: bool  # every trip that gets this far makes it


class ScoutUpdate(NamedTuple):
    """A declarator, an assignment, an increment or a decrement."""

    node: Node
    variable: Variable


class Exit(NamedTuple):
    guard: Guard  # the loop goes on only if this holds


class Choice(NamedTuple):
    test: Node
    then: list[Step]
    otherwise: list[Step]

    @property
    def window(self) -> Node | None:
        """The short inner loop that repeats `then`, if the test is that loop's."""
        loop = self.test.parent
        return loop if loop and loop.kind == "for" and loop.test is self.test else None


Step = Fetch | ScoutUpdate | Exit | Choice


def flattened(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Choice):
            yield from flattened([*step.then, *step.otherwise])


def parts_of(steps: Iterable[Step]) -> set[Node]:
    """All the code that they run."""
    heads = (step.guard.test if isinstance(step, Exit) else step[0] for step in flattened(steps))
    return {part for head in heads for part in head.walk()}


def sliced(
    steps: list[Step], loads: Collection[Node], kept: Sequence[Step], at_hand: Collection[Node] = ()
) -> list[Step]:
    """The steps that these loads and those steps need, with them."""
    needed: set[Variable] = set()

    def cut(steps: list[Step]) -> Iterator[Step]:
        for step in steps:
            match step:
                case Choice(test, then, otherwise):
                    if any(arms := ([*cut(then)], [*cut(otherwise)])):
                        needed.update(_reads(test, at_hand))
                        yield Choice(test, *arms)
                case Fetch(node, _) if node in loads:
                    needed.update(*(_reads(part, at_hand) for part in node.children))
                    yield step
                case ScoutUpdate(node, variable) if variable in needed or step in kept:
                    needed.update([variable], _reads(node, at_hand))
                    yield step
                case Exit(guard) if step in kept:
                    needed.update(_reads(guard.test, at_hand))
                    yield step

    count, found = -1, steps
    while count < len(needed):
        count, found = len(needed), [*cut(steps)]
    return found


def _reads(node: Node, skipped: Collection[Node]) -> set[Variable]:
    if node in skipped:
        return set()
    own = {node.variable} if node.kind == "name" and node.variable else set()
    return own.union(*(_reads(child, skipped) for child in node.children))
