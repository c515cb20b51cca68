"""A call's keywords, checked before any process starts."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
import numpy as np

from clwhy.api.arguments import Arrays
from clwhy.measure.microbenchmarks.request import Timeout
from clwhy.records.base import Record
from clwhy.records.errors import InputError

TEXT_NAME = "<source>"  # the file name of a kernel that was given as text
_CODE = re.compile(r"[\n{;]|^\s*#")

Budget = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
Tolerance = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
Count = Annotated[int, msgspec.Meta(ge=1)]
Sizes = Annotated[tuple[int, ...], msgspec.Meta(min_length=1)]
R = TypeVar("R")


class LaunchRequest(Record, frozen=True):
    path: str
    text: str | None
    kernel: str | None
    global_size: Sizes | None
    local_size: Sizes | None
    offset: Sizes | None
    options: str
    args: dict[str, Any]
    has_arrays: bool


class ExplainRequest(Record, frozen=True):
    device: str | None
    target: str | None
    cpu: str | None
    timeout_s: Timeout
    budget_s: Budget | None
    keep_accuracy: bool
    tolerance: Tolerance | None


class TuneRequest(Record, frozen=True):
    space: dict[str, Any] | None
    device: str | None
    timeout_s: Timeout
    budget_s: Budget
    jobs: Annotated[int, msgspec.Meta(ge=1, le=64)] | None
    seed: Annotated[int, msgspec.Meta(ge=0)]
    fresh: bool
    tolerance: Tolerance | None


class VerifyRequest(Record, frozen=True):
    device: str | None
    timeout_s: Timeout
    tolerance: Tolerance | None


class SplitRequest(Record, frozen=True):
    devices: tuple[str, ...]
    sub_devices: tuple[Count, ...]
    timeout_s: Timeout
    keep_output: bool


def checked(request: type[R], **keywords: object) -> R:
    try:
        return msgspec.convert(_plain(keywords), request)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).rpartition(" - at `$.")
        raise InputError(f"{place.rstrip('`')}: {problem}.") from None


def launch_request(
    source: object, arrays: Arrays, args: object, options: object, **launch: object
) -> LaunchRequest:
    """`launch` holds the kernel's name and the sizes."""
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"source: it takes a kernel's text or a path, not {type(source).__name__}."
        )
    is_text = isinstance(source, str) and bool(_CODE.search(source)) and not os.path.exists(source)  # noqa: PTH110
    if not (is_text or os.fspath(source)):
        raise InputError("source: it is empty.")
    words = options if isinstance(options, list | tuple) else [options]
    if isinstance(options, Mapping):
        raise InputError('options: it takes text or a list, such as "-DTILE=16".')
    entries = arrays.entries(args)
    return checked(
        LaunchRequest,
        path=TEXT_NAME if is_text else Path(source),
        text=str(source).encode(errors="replace").decode() if is_text else None,
        kernel=launch.pop("kernel"),
        options=" ".join(str(word) for word in words if word is not None),
        args=entries,
        has_arrays=arrays.any_stored,
        **{name: listed(sizes) for name, sizes in launch.items()},
    )


def side_request(
    name: str, side: object, arrays: Arrays, keywords: Mapping[str, object]
) -> LaunchRequest:
    """One of two launches: a source, or a dict whose entries override the keywords."""
    own = dict(side) if isinstance(side, Mapping) else {"source": side}
    if "source" not in own or own.keys() - {"source", *keywords}:
        raise InputError(f"{name}: a dict needs source, and may have {', '.join(keywords)}.")
    given = {**keywords, **own}
    source, args, options = (given.pop(key) for key in ("source", "args", "options"))
    return launch_request(source, arrays, args, options, **given)


def listed(value: object) -> Any:
    """One value stands for a list of one."""
    return [value] if isinstance(value, int | np.integer | float | str) else value


def device_name(device: object) -> object:
    return str(device) if isinstance(device, int | np.integer) else device


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value
