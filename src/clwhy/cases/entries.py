"""Arguments written as tables. They say what the driver is given, so they need no types."""

import dataclasses
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.images import image_kind, is_handle, is_sampler
from clwhy.cases.arguments import (
    Argument,
    BufferArgument,
    LocalArgument,
    NullArgument,
    SamplerArgument,
    ValueArgument,
    ViewArgument,
)
from clwhy.cases.fills import open_data
from clwhy.cases.images import Image, Sampler
from clwhy.cases.values import dtype_of
from clwhy.frontend.tree import Variable

FILE_KEYS = ("buffer", "image")
_KEYS = {*FILE_KEYS, "bytes", "local_bytes", "same_as", "sampler", "view"}
_HANDLE = re.compile(r"\b(image\w+_t|sampler_t|queue_t|pipe)\b")
_BYTE = np.dtype("u1")
_Size = Annotated[int, msgspec.Meta(ge=1)]


class _Bytes(msgspec.Struct, forbid_unknown_fields=True):
    bytes: str


class _Local(msgspec.Struct, forbid_unknown_fields=True):
    local_bytes: _Size


class _Range(msgspec.Struct, forbid_unknown_fields=True):
    buffer: str | None = None
    same_as: str | None = None
    offset_bytes: Annotated[int, msgspec.Meta(ge=0)] = 0
    size_bytes: _Size | None = None


class _View(msgspec.Struct, forbid_unknown_fields=True):
    view: str
    order: str = "RGBA"
    type: str = "FLOAT"


def is_entry(parameter: Variable, value: Any) -> bool:
    """A struct's own field may be called `bytes`."""
    fields = {part.name for part in parameter.type.fields}
    return isinstance(value, dict) and bool(_KEYS & value.keys()) and value.keys() != fields


def from_entry(parameter: Variable, entry: dict[str, Any], bound: dict[str, Argument]) -> Argument:
    """Raises ValueError with what is wrong."""
    kind, name = parameter.type.kind, parameter.name
    if "bytes" in entry:
        return _value(parameter, bytes.fromhex(msgspec.convert(entry, _Bytes).bytes))
    if "view" in entry:
        if image_kind(parameter.type) != "1d_buffer" or "read_only" not in parameter.type.spelling:
            raise ValueError("it is no read_only image1d_buffer_t")
        view = ViewArgument(name, *msgspec.structs.astuple(msgspec.convert(entry, _View)))
        view.over(0)  # checks the format
        return view
    if "image" in entry or "sampler" in entry:
        key = "image" if "image" in entry else "sampler"
        is_other = is_sampler(parameter.type) if key == "image" else image_kind(parameter.type)
        if kind != "opaque" or is_other:
            raise ValueError(f"it is no {key}")
        if key == "image":
            return _image(parameter, msgspec.convert(entry, Image))
        return SamplerArgument(name, msgspec.convert(entry, Sampler))
    if kind not in ("pointer", "opaque") or is_handle(parameter.type):
        raise ValueError("it is no pointer")
    is_local = memory_type(parameter).space == "local"
    if "local_bytes" in entry:
        nbytes = msgspec.convert(entry, _Local).local_bytes
        # The API passes a null pointer as it does local memory: a size without a value.
        return LocalArgument(name, nbytes) if is_local or kind == "opaque" else NullArgument(name)
    if is_local:
        raise ValueError("it takes local:N, for N elements")
    return _buffer(parameter, msgspec.convert(entry, _Range), bound)


def with_sharing(arguments: list[Argument]) -> list[Argument]:
    """Settles which buffers lie in one allocation."""
    stores = Counter(a.store for a in arguments if isinstance(a, BufferArgument) and a.store)
    settled: list[Argument] = []
    for argument in arguments:
        if isinstance(argument, BufferArgument) and argument.name in stores:
            argument = dataclasses.replace(argument, store=argument.name)
        elif isinstance(argument, BufferArgument) and stores[argument.store] == 1 and argument.path:
            argument = dataclasses.replace(argument, store="", store_offset=0)
        settled.append(argument)
    return settled


def _value(parameter: Variable, data: bytes) -> Argument:
    ctype = parameter.type
    if ctype.kind == "pointer":
        if any(data):
            raise ValueError("its value is an address that clwhy cannot rebuild")
        return NullArgument(parameter.name)
    if ctype.kind == "opaque" and _HANDLE.search(ctype.spelling):
        raise ValueError("its value is a handle that clwhy cannot rebuild")
    if not data or (ctype.size and len(data) != ctype.size):
        raise ValueError(f"it takes {ctype.size or 'some'} bytes, not {len(data)}")
    is_scalar = ctype.is_number and ctype.width == 1
    number = np.frombuffer(data, dtype_of(ctype))[0].item() if is_scalar else None
    return ValueArgument(parameter.name, data, number, dtype_of(ctype).str[1:] if is_scalar else "")


def _buffer(parameter: Variable, entry: _Range, bound: dict[str, Argument]) -> BufferArgument:
    if entry.same_as is None:
        whole = _file(entry.buffer).stat().st_size
        store, start = str(entry.buffer), 0
    else:
        other = bound.get(entry.same_as)
        if entry.buffer or not isinstance(other, BufferArgument) or other.image:
            raise ValueError(f"same_as takes a buffer with data of its own, not '{entry.same_as}'")
        whole, store, start = other.nbytes, other.store or other.name, other.store_offset
    nbytes = entry.size_bytes or whole - entry.offset_bytes
    if nbytes < 1 or entry.offset_bytes + nbytes > whole:
        raise ValueError(f"its range does not lie within the {whole:,} bytes that there are")
    dtype = dtype_of(memory_type(parameter)) if parameter.type.kind == "pointer" else _BYTE
    dtype = _BYTE if nbytes % dtype.itemsize or dtype.shape else dtype
    return BufferArgument(
        parameter.name,
        dtype,
        nbytes // dtype.itemsize,
        "file" if entry.buffer else "zeros",
        path=entry.buffer or "",
        path_offset=entry.offset_bytes,
        store=store,
        store_offset=start + entry.offset_bytes,
    )


def _image(parameter: Variable, image: Image) -> BufferArgument:
    spelling, kind = parameter.type.spelling, image_kind(parameter.type)
    if kind and image.kind not in (kind, None):
        raise ValueError(f"it takes a {kind} image, not a {image.kind} one")
    if kind:
        image = Image(image.image, image.shape, image.order, image.type, kind)
    argument = BufferArgument(
        parameter.name,
        image.dtype,
        image.count,
        "random" if image.image == "random" else "zeros",
        reads="write_only" not in spelling,
        writes="read_only" not in spelling,
        image=image,
    )
    if image.image in ("random", "zeros"):
        return argument
    if (count := len(open_data(_file(image.image), image.dtype))) != image.count:
        raise ValueError(f"{image.image} holds {count:,} numbers, and the image {image.count:,}")
    return dataclasses.replace(argument, fill="file", path=image.image)


def _file(name: str | None) -> Path:
    if not name or not Path(name).is_absolute() or not Path(name).is_file():
        raise ValueError(f"there is no file '{name}'")
    return Path(name)
