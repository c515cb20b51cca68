"""OpenCL types as NumPy types, and the user's numbers as values of them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clwhy.frontend.tree import CType

_SCALARS = {
    "bool": "u1", "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4",
    "uint": "u4", "long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip
_LANES = "lanes"


def dtype_of(ctype: CType) -> np.dtype[Any]:
    """With the device's padding. What has no numbers in it is plain bytes."""
    if ctype.is_number and ctype.scalar in _SCALARS:
        scalar = np.dtype(_SCALARS[ctype.scalar])
        if ctype.width == 1:
            return scalar
        return _record([_LANES], [np.dtype((scalar, ctype.width))], [0], ctype.size)
    if ctype.kind == "array" and ctype.element and ctype.element.size:
        return np.dtype((dtype_of(ctype.element), ctype.size // ctype.element.size))
    if ctype.kind == "struct" and ctype.fields:
        # Of the members of a union, the first stands for all.
        parts = list({part.offset: part for part in reversed(ctype.fields)}.values())[::-1]
        names = [part.name or f"unnamed{part.offset}" for part in parts]
        types = [dtype_of(part.type) for part in parts]
        return _record(names, types, [part.offset for part in parts], ctype.size)
    return np.dtype(("u1", ctype.size)) if ctype.size > 1 else np.dtype("u1")


def _record(names: list[str], types: list[Any], offsets: list[int], size: int) -> np.dtype[Any]:
    return np.dtype({"names": names, "formats": types, "offsets": offsets, "itemsize": size})


def leaves(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Views of the plain numbers in an array of vectors or structs, without the padding."""
    if array.dtype.names is None:
        yield array
    for name in array.dtype.names or ():
        yield from leaves(array[name])


def as_numbers(array: NDArray[Any]) -> NDArray[Any] | None:
    """One view of all the numbers. None for a struct with several types, or with padding."""
    first, *others = leaves(array)
    if not others:
        return first
    is_dense = first.nbytes + sum(other.nbytes for other in others) == array.nbytes
    if is_dense and all(other.dtype == first.dtype for other in others):
        return array.view(first.dtype).reshape(len(array), -1)
    return None


def pack(value: Any, dtype: np.dtype[Any]) -> bytes:
    """One value. Raises ValueError with what is wrong."""
    holder = np.zeros(1, dtype)
    _assign(holder[0:1].reshape(()), value)
    return holder.tobytes()


def pack_all(values: list[Any], dtype: np.dtype[Any]) -> bytes:
    """The elements of a buffer. Vectors may come as one flat list."""
    if dtype.names == (_LANES,) and not any(isinstance(value, list) for value in values):
        width = dtype[_LANES].shape[0]
        values = [values[start : start + width] for start in range(0, len(values), width)]
    return b"".join(pack(value, dtype) for value in values)


def _assign(place: NDArray[Any], value: Any) -> None:
    names = place.dtype.names
    if place.ndim:
        items = value if isinstance(value, list) else [value] * len(place)
        if len(items) != len(place):
            raise ValueError(f"it takes {len(place)} values, not {len(items)}")
        for index, item in enumerate(items):
            _assign(place[index, ...], item)
    elif names == (_LANES,):
        _assign(place[_LANES], value)
    elif names:
        if isinstance(value, list) and len(value) == len(names):
            value = dict(zip(names, value, strict=True))
        if not isinstance(value, dict) or set(value) != set(names):
            raise ValueError(f"it takes the fields {{{', '.join(f'{n} = ...' for n in names)}}}")
        for name in names:
            _assign(place[name], value[name])
    else:
        place[...] = _number(value, place.dtype)


def _number(value: Any, dtype: np.dtype[Any]) -> int | float:
    if not isinstance(value, int | float):
        raise ValueError(f"it takes a number, not {value!r}")
    if dtype.kind == "f":
        if float(np.finfo(dtype).max) < abs(value) < float("inf"):
            raise ValueError(f"{value} is out of its range")
        return value
    if isinstance(value, float) and not value.is_integer():
        raise ValueError(f"it takes a whole number, not {value}")
    limits = np.iinfo(dtype)
    if not limits.min <= value <= limits.max:
        raise ValueError(f"{value} is outside {limits.min:,}..{limits.max:,}")
    return int(value)
