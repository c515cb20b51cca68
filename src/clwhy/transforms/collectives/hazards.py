"""Where a section needs barriers, once the whole group goes through it."""

from collections.abc import Iterable

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access
from clwhy.analysis.together import barrier_for, fenced
from clwhy.frontend.tree import LOOPS, Node
from clwhy.transforms.setting import Setting


class Hazards:
    """The accesses since the last barrier, to tell where the next is needed."""

    def __init__(self) -> None:
        self._pending: list[tuple[Access, bool]] = []  # each with whether only the leader made it

    def note(self, accesses: Iterable[Access], is_led: bool) -> None:
        self._pending += [(a, is_led) for a in accesses if a.space in ("local", "global")]

    def before(self, accesses: list[Access], is_led: bool) -> list[str]:
        spaces: set[str] = {
            old.space
            for old, was_led in self._pending
            for new in accesses
            if (old.stores or new.stores) and not (is_led and was_led) and _may_meet(old, new)
        }
        lines = self._wait(spaces)
        self.note(accesses, is_led)
        return lines

    def settled(self) -> list[str]:
        return self._wait({access.space for access, _ in self._pending})

    def _wait(self, spaces: set[str]) -> list[str]:
        self._pending = [one for one in self._pending if one[0].space not in spaces]
        return [barrier_for(spaces)] if spaces else []


def _may_meet(first: Access, second: Access) -> bool:
    return not set(first.objects).isdisjoint(second.objects)


def unfenced(setting: Setting, statement: Node, direction: int) -> list[Access]:
    """What may run on one side of it, with no barrier of that address space between."""
    found, open_spaces = list[Access](), {"local", "global"}
    for inner in [statement, *statement.ancestors()]:
        outer = inner.parent
        if outer and outer.kind == "block":
            ordered = outer.children[::direction]
            others = ordered[ordered.index(inner) + 1 :]
        else:
            others = [outer if outer.kind in LOOPS else outer.test] if outer else []
        for other in others:
            open_spaces -= fenced(other)
            found += [
                a for a in effects.accesses_in(setting.survey, other) if a.space in open_spaces
            ]
    return found
