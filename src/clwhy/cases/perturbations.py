"""Changes to a buffer's first contents, with which a changed kernel is stress-tested."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from clwhy.cases.arguments import BufferArgument
from clwhy.cases.values import leaves

NUDGE_BY_SIZE = {2: 2.0**-8, 4: 2.0**-16, 8: 2.0**-36}  # well below what counts as rounding
# As a power of two: sums stay in range, and products leave it.
_FAR_BY_SIZE = {2: 9, 4: 100, 8: 900}
_LARGE_INTEGER = 1 << 26  # past the 24 bits of a float and of mul24; a few still add up
_EDGE_SHARE = 0.25
_MOST_NON_FINITE, _NON_FINITE_SHARE = 48, 0.02  # few, or every sum would hold one


def perturbation(
    piece: NDArray[Any], buffer: BufferArgument, generator: np.random.Generator
) -> None:
    if buffer.perturbation == "fresh":
        piece[...] = piece[generator.permutation(len(piece))]
        return
    with np.errstate(all="ignore"):
        for numbers in leaves(piece):
            numbers[...] = _perturbed(numbers, buffer, generator)


def nudge(piece: NDArray[Any], generator: np.random.Generator) -> None:
    """Floats move a little toward zero, and so stay in their range. Plain integers move by one."""
    floats = [numbers for numbers in leaves(piece) if numbers.dtype.kind == "f"]
    for numbers in floats:
        shares = generator.random(numbers.shape, np.float32)
        with np.errstate(all="ignore"):
            moved = numbers - numbers * (shares * NUDGE_BY_SIZE[numbers.itemsize])
        np.copyto(numbers, moved, "same_kind", np.isfinite(numbers))
    for numbers in () if floats else leaves(piece):
        numbers ^= generator.integers(0, 2, numbers.shape, numbers.dtype)


def _perturbed(
    numbers: NDArray[Any], buffer: BufferArgument, generator: np.random.Generator
) -> Any:
    shape, dtype = numbers.shape, numbers.dtype
    is_float, far = dtype.kind == "f", _FAR_BY_SIZE.get(dtype.itemsize, 0)
    match buffer.perturbation:
        case "non-zero" if is_float:
            return generator.random(shape, np.float32) + 0.5
        case "non-zero":
            return generator.integers(1, 100, shape, dtype)
        case "edge":
            edges = np.array(_edges(numbers, buffer), dtype)
            picked = edges[generator.integers(0, len(edges), shape, np.uint8)]
            share = _EDGE_SHARE if numbers.size > 1 else 1
            return np.where(generator.random(shape, np.float32) < share, picked, numbers)
        case "negative" if dtype.kind != "u":
            return np.where(generator.integers(0, 2, shape, np.uint8), -numbers, numbers)
        case "tiny" | "huge" if is_float:
            return np.ldexp(numbers, far if buffer.perturbation == "huge" else -far)
        case "huge":
            most = np.iinfo(dtype).max
            most = min(most, _LARGE_INTEGER) if dtype.kind == "i" else most
            return generator.integers(0, most, shape, dtype, endpoint=True)
        case "wide" if is_float:
            return np.ldexp(numbers, generator.integers(-8, 9, shape, np.int8))
        case "non-finite" if is_float:
            count = min(_MOST_NON_FINITE, 1 + int(numbers.size * _NON_FINITE_SHARE))
            at = np.unravel_index(generator.integers(0, numbers.size, count), shape)
            numbers[at] = np.resize([np.nan, np.inf, -np.inf], count)
    return numbers


def _edges(numbers: NDArray[Any], buffer: BufferArgument) -> list[Any]:
    """The ends of the data's range, and 0 and 1 if they lie in it."""
    finite = numbers[np.isfinite(numbers)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    if buffer.fill == "random":
        low, high = 0, (buffer.limit or 1) if numbers.dtype.kind == "f" else high
    return [low, high, *(edge for edge in (0, 1) if low < edge < high)]
