"""Phrases that several findings share."""

from collections.abc import Iterable

from clwhy.records.source import Location

_MOST_LINES = 5


def global_id(item: tuple[int, ...]) -> str:
    return str(item[0]) if len(item) == 1 else str(item)


def other_lines(places: Iterable[Location]) -> str:
    """A sentence on the places after the first, with its leading space; or nothing."""
    first, *others = dict.fromkeys(places)
    names = [
        str(at.line) if at.file == first.file else str(at) for at in sorted(others[:_MOST_LINES])
    ]
    more = f" and {len(others) - _MOST_LINES} more" if len(others) > _MOST_LINES else ""
    return f" Also on line{'s' * (len(others) > 1)} {', '.join(names)}{more}." if others else ""
