"""A microbenchmark's figure counts only if its kernel did the work."""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clwhy.records.errors import ClwhyError, DeviceError
from clwhy.records.peak import Curve, Measurement, MissingFigure

Reading: TypeAlias = Measurement | Curve | MissingFigure
Readings: TypeAlias = Iterator[Reading]
T = TypeVar("T")


class WrongResultError(DeviceError):
    kind = "wrong-result"


class UnsupportedError(DeviceError):
    """The device lacks what the microbenchmark measures."""

    kind = "unsupported"


def failure(name: str, error: ClwhyError) -> MissingFigure:
    return MissingFigure(name, error.kind, str(error))


def attempt(name: str, measure: Callable[..., T], *arguments: object) -> T | MissingFigure:
    """One figure's failure leaves the others of its microbenchmark standing."""
    try:
        return measure(*arguments)
    except DeviceError as error:
        return failure(name, error)


def expect(got: NDArray[Any], wanted: ArrayLike, tolerance: float = 0) -> None:
    expected = np.broadcast_to(wanted, got.shape)
    right = np.isclose(got, expected, rtol=tolerance, atol=0) if tolerance else got == expected
    if not right.all():
        first = np.argmin(right)
        raise WrongResultError(
            f"{right.size - np.count_nonzero(right):,} of {right.size:,} checked values are "
            f"wrong; the first is {got.flat[first]}, where {expected.flat[first]} is right."
        )


def noise(indices: ArrayLike) -> NDArray[np.uint32]:
    """NOISE of common.cl."""
    mixed: NDArray[np.uint32] = np.asarray(indices).astype(np.uint32) * np.uint32(0x9E3779B1)
    return mixed ^ (mixed >> np.uint32(15))


def spot_ranges(count: int, length: int) -> list[range]:
    """The start, the middle and the end of something too large to check in full."""
    length = min(length, count)
    starts = {0, (count - length) // 2, count - length}
    return [range(start, start + length) for start in sorted(starts)]
