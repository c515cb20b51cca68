"""A call's keywords, checked before any process starts."""

import os
import re
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

import msgspec
import numpy as np

from clwhy.api.arguments import Arrays
from clwhy.records.base import Record
from clwhy.records.errors import InputError
from clwhy.workflows.session import Timeout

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


class CheckRequest(Record, frozen=True):
    paths: tuple[str, ...]
    text: str | None
    target: str | None
    options: str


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
    path, text = _path_and_text(source)
    built_with = _joined(options)
    entries = arrays.entries(args)
    return checked(
        LaunchRequest,
        path=path,
        text=text,
        kernel=launch.pop("kernel"),
        options=built_with,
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


def check_request(source: object, target: object, options: object) -> CheckRequest:
    """`source` is one kernel's text, one path, or several paths."""
    is_several = isinstance(source, Iterable) and not isinstance(source, str | bytes | Mapping)
    sources = [_path_and_text(one) for one in (cast("Any", source) if is_several else [source])]
    if not sources or (len(sources) > 1 and any(text for _, text in sources)):
        raise InputError("source: it takes one kernel's text, or one or more paths.")
    paths = [path for path, _ in sources]
    text = sources[0][1]
    return checked(CheckRequest, paths=paths, text=text, target=target, options=_joined(options))


def command_words(command: object) -> list[str]:
    """As for `subprocess.run`, one string is a program without arguments."""
    words = command if isinstance(command, list | tuple) else [command]
    if not words or not all(isinstance(w, str | os.PathLike | Real) for w in words):
        raise InputError('command: it takes a program and its arguments, such as ["./app", "in"].')
    texts = [os.fsdecode(word) if isinstance(word, os.PathLike) else str(word) for word in words]
    if any("\0" in text for text in texts):
        raise InputError("command: an argument cannot hold a null character.")
    return texts


def _path_and_text(source: object) -> tuple[Path, str | None]:
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"source: it takes a kernel's text or a path, not {type(source).__name__}."
        )
    if isinstance(source, str) and _CODE.search(source) and not os.path.exists(source):  # noqa: PTH110
        return Path(TEXT_NAME), source.encode(errors="replace").decode()
    if not os.fspath(source):
        raise InputError("source: it is empty.")
    return Path(source), None


def _joined(options: object) -> str:
    if isinstance(options, Mapping):
        raise InputError('options: it takes text or a list, such as "-DTILE=16".')
    words = options if isinstance(options, list | tuple) else [options]
    return " ".join(str(word) for word in words if word is not None)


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
