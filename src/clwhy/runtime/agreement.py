"""Compares outputs number by number: integers exactly, floats up to rounding, padding never."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from clwhy.cases.values import leaves
from clwhy.records.outputs import Agreement

ROUNDING_BY_SIZE = {2: 1e-2, 4: 1e-4, 8: 1e-10}  # of a float's own size
_LEVELS = ("identical", "close", "different")
_COUNTS = ("elements", "differing", "beyond_rounding", "beyond_tolerance", "non_finite")
_SLICE = 1 << 18
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
_LARGEST = 1e300  # JSON has no infinity


@dataclass(frozen=True)
class Tolerance:
    """How far one number may be off."""

    relative: float = 0.0  # floats only: an index that is nearly right is wrong
    absolute: float = 0.0
    or_rounding: bool = True
    any_non_finite: bool = False  # one stands for another: the order of a sum decides which


def measured(
    name: str,
    expected: NDArray[Any],
    got: NDArray[Any],
    limits: Tolerance,
    slack: NDArray[Any] | None = None,
) -> Agreement:
    """`slack` has, for each float, an absolute error that counts as rounding too."""
    parts = (slice(start, start + _SLICE) for start in range(0, len(expected), _SLICE))
    return summed(
        _elements(name, expected[p], got[p], limits, None if slack is None else slack[p])
        for p in parts
    )


def agreement(name: str, expected: NDArray[Any], got: NDArray[Any]) -> Agreement:
    """For two runs of one source, which only a compiler or the order of atomics sets apart.

    Sums may cancel, so an error that is rounding for a typical value counts as rounding. That is
    too lax for judging a change: the verifier does that.
    """
    found = measured(name, expected, got, Tolerance())
    if found.same:
        return found
    slack = np.zeros_like(expected)
    for room, numbers in zip(leaves(slack), leaves(expected), strict=True):
        sample = np.abs(numbers[:: 1 + len(numbers) // 4096])
        if numbers.dtype.kind == "f" and (finite := sample[np.isfinite(sample)]).size:
            room[...] = np.median(finite) * ROUNDING_BY_SIZE[numbers.itemsize]
    return measured(name, expected, got, Tolerance(), slack)


def in_one_order(parts: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    """The parts of one list, with its entries sorted by a hash of their bits."""
    (length,) = {len(part) for part in parts.values()}
    key = np.zeros(length, np.uint64)
    for numbers in (numbers for part in parts.values() for numbers in leaves(part)):
        for column in numbers.view(f"u{numbers.itemsize}").reshape(length, -1).T:
            key += column
            key *= _MIXER
            key ^= key >> np.uint64(32)
    used = np.flatnonzero(key)  # much of a list is usually empty
    order = np.concatenate([used[np.argsort(key[used])], np.flatnonzero(key == 0)])
    return {name: part[order] for name, part in parts.items()}


def summed(pieces: Iterable[Agreement]) -> Agreement:
    """Of one buffer."""
    found = list(pieces)
    counts = {name: sum(getattr(one, name) or 0 for one in found) for name in _COUNTS}
    return replace(worst(found), **counts)


def worst(agreements: Iterable[Agreement]) -> Agreement:
    """With the largest errors of them all."""
    found = list(agreements) or [Agreement("identical")]
    return replace(
        max(found, key=_badness),
        largest_error=max(one.largest_error for one in found),
        largest_absolute_error=max(one.largest_absolute_error or 0.0 for one in found),
        any_order=tuple(sorted({name for one in found for name in one.any_order})),
    )


def _badness(one: Agreement) -> tuple[float, ...]:
    beyond = (one.beyond_tolerance or 0) / (one.elements or 1)
    return _LEVELS.index(one.level), bool(one.non_finite), beyond, one.largest_error


def _elements(
    name: str,
    expected: NDArray[Any],
    got: NDArray[Any],
    limits: Tolerance,
    slack: NDArray[Any] | None,
) -> Agreement:
    count, relative, absolute = len(expected), 0.0, 0.0
    marks = None  # a row for each of the counts
    rooms = leaves(slack) if slack is not None else None
    for left, right in zip(leaves(expected), leaves(got), strict=True):
        room, bits = next(rooms) if rooms else None, f"u{left.itemsize}"
        at = np.nonzero(left.view(bits) != right.view(bits))
        if not len(at[0]):
            continue
        with np.errstate(all="ignore"):
            errors, sizes, flags = _numbers(
                left[at], right[at], limits, 0.0 if room is None else room[at]
            )
            relative = max(relative, (errors / np.where(sizes > 0, sizes, 1)).max(0, initial=0))
        absolute = max(absolute, errors.max())
        marks = np.zeros((len(flags), count), bool) if marks is None else marks
        for row, flag in zip(marks, flags, strict=True):
            row[at[0][flag]] = True
    differing, unexplained, beyond, non_finite = (
        [0] * 4 if marks is None else [int(np.count_nonzero(row)) for row in marks]
    )
    counts = count, differing, unexplained, beyond, non_finite
    if not differing:
        return Agreement("identical", 0.0, None, 0.0, *counts)
    largest = min(float(relative), _LARGEST), name, min(float(absolute), _LARGEST)
    return Agreement("different" if unexplained else "close", *largest, *counts)


def _numbers(
    expected: NDArray[Any], got: NDArray[Any], limits: Tolerance, slack: NDArray[Any] | float
) -> tuple[NDArray[Any], NDArray[Any], list[NDArray[np.bool_]]]:
    """Of numbers with other bits: their errors, their sizes, and the flags that are counted."""
    left, right = expected.astype(float), got.astype(float)
    sizes, errors = np.abs(left), np.abs(left - right)
    if expected.dtype.kind != "f":
        gaps = np.maximum(expected, got) - np.minimum(expected, got)  # exact in 64 bits too
        errors = gaps.view(f"u{gaps.itemsize}").astype(float)
        flags = [errors > 0, errors > 0, errors > limits.absolute, errors < 0]
        return errors, np.where(sizes > 0, sizes, errors), flags
    finite = np.isfinite(left), np.isfinite(right)
    alike = ~(finite[0] | finite[1]) if limits.any_non_finite else np.isnan(left) & np.isnan(right)
    wild = ~(finite[0] & finite[1] | alike)
    errors[wild | alike] = 0
    rounding = ROUNDING_BY_SIZE[expected.itemsize] * np.maximum(sizes, np.finfo(got.dtype).tiny)
    unexplained = errors > np.maximum(rounding, slack)
    refused = errors > np.maximum(limits.relative * sizes, limits.absolute)
    if limits.or_rounding:
        refused &= unexplained
    flags = [(errors > 0) | wild, unexplained | wild, refused | wild, wild]
    return errors, np.where(sizes > 0, sizes, errors), flags
