"""Quantities as people read them."""

from collections.abc import Sequence


def _scaled(value: float, units: tuple[str, ...]) -> str:
    for unit in units:
        if abs(value) < 999.5 or unit == units[-1]:
            break
        value /= 1000
    return (f"{value:.3g} {unit}" if abs(value) < 999.5 else f"{value:,.0f} {unit}").rstrip()


def seconds(value: float) -> str:
    return _scaled(value * 1e9, ("ns", "µs", "ms", "s"))


def size(value: float) -> str:
    return _scaled(value, ("B", "kB", "MB", "GB", "TB"))


def amount(value: float) -> str:
    return _scaled(value, ("", "k", "M", "G", "T")).replace(" ", "")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def listed(words: Sequence[str]) -> str:
    *others, last = words
    return f"{', '.join(others)}{',' * (len(others) > 1)} and {last}" if others else last
