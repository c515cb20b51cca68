"""The first contents of buffers. They are made piece by piece, so that memory stays small."""

import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clwhy.cases.arguments import BufferArgument
from clwhy.cases.npy import open_npy
from clwhy.cases.perturbations import nudge, perturbation
from clwhy.cases.values import as_numbers, leaves

FILL = re.compile(r"\s*(random|zeros|arange|local)\s*:")
PIECE_BYTES = 16 << 20
# Large enough to be incompressible, small enough that a product of two fits an int.
_RANDOM_INTEGERS = 1 << 15


def pieces(buffer: BufferArgument, seed: int) -> Iterator[NDArray[Any]]:
    name = zlib.crc32(buffer.name.encode())
    perturbing = np.random.default_rng([seed, name, 1])
    nudging = np.random.default_rng([buffer.nudge, name, 2])
    for piece in _filled(buffer, seed):
        piece = piece if piece.flags.writeable else piece.copy()
        if buffer.perturbation:
            perturbation(piece, buffer, perturbing)
        if buffer.nudge:
            nudge(piece, nudging)
        yield piece


def _filled(buffer: BufferArgument, seed: int) -> Iterator[NDArray[Any]]:
    if buffer.fill == "values":
        yield np.frombuffer(buffer.values, buffer.dtype)
        return
    # Seeded by name, so that two kernels with an argument in common get the same data.
    generator = np.random.default_rng([seed, zlib.crc32(buffer.name.encode())])
    stored = _stored(buffer) if buffer.fill == "file" else None
    step = max(1, PIECE_BYTES // buffer.dtype.itemsize)
    for start in range(0, buffer.count, step):
        piece = np.zeros(min(step, buffer.count - start), buffer.dtype)
        for numbers in leaves(piece):
            if buffer.fill == "random":
                numbers[...] = _random(generator, numbers, buffer.limit)
            elif buffer.fill == "arange":
                first = start * (numbers.size // len(piece))
                numbers[...] = np.arange(first, first + numbers.size).reshape(numbers.shape)
        if stored is not None:  # another launch takes the file's start, or repeats it
            end = start + len(piece)
            rows = slice(start, end) if end <= len(stored) else np.arange(start, end) % len(stored)
            piece = _converted(stored[rows], piece)
        yield piece


def _stored(buffer: BufferArgument) -> NDArray[Any]:
    if buffer.path_offset is None:
        return open_data(Path(buffer.path), buffer.dtype)
    return np.memmap(buffer.path, buffer.dtype, "r", buffer.path_offset, buffer.count)


def _random(generator: np.random.Generator, like: NDArray[Any], limit: float | None) -> Any:
    if like.dtype.kind != "f":
        bound = min(int(limit or _RANDOM_INTEGERS), np.iinfo(like.dtype).max + 1)
        return generator.integers(0, bound, like.shape, like.dtype)
    if like.dtype.itemsize == 2:  # rounding a float to a half could give 1
        return generator.integers(0, 2048, like.shape) / 2048 * (limit or 1)
    values = generator.random(like.shape, like.dtype)
    return values * limit if limit else values


def open_data(path: Path, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A file's elements, one a row, not yet in memory. Raises ValueError with what is wrong."""
    if path.suffix.lower() != ".npy":
        return _as_elements(np.memmap(path, np.uint8, "r"), dtype)
    data = open_npy(path).reshape(-1)
    element = np.zeros(1, dtype)
    numbers = as_numbers(element)
    is_bytes_of_struct = data.itemsize == 1 and len(list(leaves(element))) > 1
    if numbers is None or data.dtype.names or is_bytes_of_struct:
        _check_layout(data.dtype, dtype)
        return _as_elements(data.view(np.uint8), dtype)
    scalar, width = numbers.dtype, numbers.size
    if data.dtype.kind == "c":
        data = data.view(data.real.dtype)
    if data.dtype.kind not in ("biuf" if scalar.kind == "f" else "biu"):
        raise ValueError(f"it holds {data.dtype}, and the kernel takes {scalar}")
    if scalar.kind != "f" and data.size and data.dtype.itemsize > scalar.itemsize:
        limits = np.iinfo(scalar)
        if data.min() < limits.min or data.max() > limits.max:
            raise ValueError(f"its values do not fit {scalar}")
    if width == 3 and numbers.nbytes < dtype.itemsize and open_npy(path).shape[-1:] != (3,):
        width = 4  # stored with the padding, as the device has it
    if data.size % width:
        raise ValueError(f"its {data.size:,} numbers do not make whole elements of {width}")
    rows: NDArray[Any] = data.reshape(-1, width)
    return rows[:, : numbers.size]


def _check_layout(held: np.dtype[Any], wanted: np.dtype[Any]) -> None:
    """Structs are copied as bytes, so each number must lie where the kernel reads it."""
    if 1 in (held.itemsize, wanted.itemsize):
        return
    span = max(held.itemsize, wanted.itemsize)
    whole = not (span % held.itemsize or span % wanted.itemsize)
    if not (whole and _places(wanted, span) <= _places(held, span)):
        raise ValueError(
            f"it holds {held}, and the kernel takes {wanted}. Match that type and its padding, or "
            "give plain bytes (uint8)"
        )


def _places(dtype: np.dtype[Any], span: int) -> set[tuple[int, str]]:
    """The offset and type of each number in `span` bytes of such elements. Signs do not matter."""
    elements = np.zeros(span // dtype.itemsize, dtype)
    return {
        (
            numbers.ctypes.data - elements.ctypes.data + int(np.dot(index, numbers.strides)),
            numbers.dtype.str.replace("u", "i"),
        )
        for numbers in leaves(elements)
        for index in np.ndindex(numbers.shape)
    }


def _as_elements(data: NDArray[np.uint8], dtype: np.dtype[Any]) -> NDArray[Any]:
    if data.size % dtype.itemsize:
        raise ValueError(f"its {data.size:,} bytes are no multiple of {dtype.itemsize}")
    return data.view(dtype)


def _converted(stored: NDArray[Any], piece: NDArray[Any]) -> NDArray[Any]:
    if stored.ndim == 1:
        return np.array(stored)
    numbers = as_numbers(piece)
    assert numbers is not None
    numbers[...] = stored.reshape(numbers.shape)
    return piece
