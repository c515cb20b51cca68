"""Reads a case file, or a kernel file with flags."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from clwhy.cases.entries import FILE_KEYS
from clwhy.cases.fills import FILL
from clwhy.cases.intercept import intercept_case
from clwhy.cases.screening import screen
from clwhy.cases.toml_text import TooDeepError, parse_toml
from clwhy.frontend.expand import check_limits
from clwhy.frontend.files import read_source, read_text
from clwhy.frontend.options import parse_options
from clwhy.records.case import Case, Stage
from clwhy.records.errors import InputError
from clwhy.records.launch import Launch, shape
from clwhy.records.source import Source

MAX_WORK_ITEMS = 1 << 34  # the coverage check keeps a bit for each
MAX_LAUNCHES, MAX_REPEATS = 256, 10_000  # [[launches]] tables, and launches with their repeats
_BINARIES = (".spv", ".bin", ".ptx")


_Sizes = int | tuple[int, ...] | None


class _Launch(msgspec.Struct, forbid_unknown_fields=True, rename={"global_size": "global"}):
    kernel: str | None = None
    global_size: _Sizes = None
    local: _Sizes = None
    offset: _Sizes = None
    args: dict[str, Any] = {}
    tune: dict[str, Any] = {}  # only `clwhy tune` reads it


class _Stage(_Launch):
    repeat: Annotated[int, msgspec.Meta(ge=0, le=MAX_REPEATS)] = 1


class _CaseFile(_Launch, kw_only=True):
    source: str
    options: str | tuple[str, ...] = ""
    outputs: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)] | None = None
    absolute_error: Annotated[float, msgspec.Meta(ge=0, le=1e300)] = 0.0
    may_differ: Annotated[float, msgspec.Meta(ge=0, lt=1)] = 0.0
    launches: Annotated[tuple[_Stage, ...], msgspec.Meta(max_length=MAX_LAUNCHES)] = ()


@dataclass(frozen=True)
class Flags:
    """What the command line says. It overrides the case file."""

    kernel: str | None = None
    global_size: tuple[int, ...] | None = None
    local_size: tuple[int, ...] | None = None
    offset: tuple[int, ...] | None = None
    options: tuple[str, ...] = ()
    args: list[str] = field(default_factory=list)
    values: dict[str, Any] = field(default_factory=dict)  # arguments, as a case file holds them
    text: str | None = None  # of the kernel, whose path is then only its name


def load_case(path: Path, flags: Flags) -> Case:
    is_case_file = path.suffix.lower() == ".toml"
    text = read_text(path) if is_case_file and not path.is_dir() else ""
    if path.is_dir():
        given, folder, is_case_file = msgspec.convert(intercept_case(path), _CaseFile), path, False
    else:
        given = _parse_case_file(text, path) if is_case_file else _CaseFile(source=path.name)
        folder = path.parent
    options = given.options if isinstance(given.options, str) else " ".join(given.options)
    source = _source(
        folder / given.source, (*parse_options(options, folder), *flags.options), flags.text
    )
    args = _all_placed(given.args, folder)
    overrides = _all_placed(dict(map(_parse_argument, flags.args)) | flags.values, Path())
    overridden = _overrides(flags, given) or args | overrides != args
    args |= overrides
    if stages := _stages(given, flags, path):
        _check_reach(overrides.keys() - given.args.keys(), stages, path)
        launch, kernel = stages[0].launch, stages[0].kernel
    else:
        remedy = f"global = [N] to {path}" if is_case_file else "--global N (or N,M or N,M,K)"
        launch, kernel = _launch(given, flags, remedy), flags.kernel or given.kernel
    file = str(path) if is_case_file else None
    allowed = given.absolute_error, given.may_differ
    return Case(
        source, kernel, launch, args, file, stages, given.outputs, text, overridden, *allowed
    )


def _overrides(flags: Flags, given: _CaseFile) -> bool:
    pairs = (
        (flags.kernel, given.kernel),
        (flags.global_size, _sizes(given.global_size)),
        (flags.local_size, _sizes(given.local)),
        (flags.offset, _sizes(given.offset)),
    )
    return bool(flags.options) or any(flag and flag != written for flag, written in pairs)


@contextmanager
def blamed_on(number: int) -> Iterator[None]:
    """Says which launch of a sequence is at fault."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Launch {number}: {error}") from None


def _stages(given: _CaseFile, flags: Flags, path: Path) -> tuple[Stage, ...]:
    if not given.launches:
        return ()
    if given.kernel or given.global_size or given.local or given.offset:
        raise InputError(f"{path} has [[launches]]: kernel, global, local and offset go in each.")
    if flags.kernel or flags.global_size or flags.local_size or flags.offset:
        raise InputError(
            f"{path} is a sequence, so --kernel, --global, --local and --offset cannot tell which "
            "launch they mean. Edit the file."
        )
    if not 1 <= sum(one.repeat for one in given.launches) <= MAX_REPEATS:
        raise InputError(f"With its repeats, a sequence may have 1 to {MAX_REPEATS:,} launches.")
    stages = []
    for number, one in enumerate(given.launches, 1):
        with blamed_on(number):
            launch = _launch(one, flags, "global = [N]")
        stages.append(Stage(one.kernel, launch, _all_placed(one.args, path.parent), one.repeat))
    return tuple(stages)


def _check_reach(names: set[str], stages: tuple[Stage, ...], path: Path) -> None:
    """A launch's own entry wins, so such a flag would be ignored in silence."""
    for number, stage in enumerate(stages, 1):
        for name in sorted(names & stage.args.keys()):
            raise InputError(
                f"Launch {number} has a {name} of its own, and --arg reaches only what launches "
                f"share. Edit {path}."
            )


def _launch(given: _Launch, flags: Flags, remedy: str) -> Launch:
    global_size = flags.global_size or _sizes(given.global_size)
    if global_size is None:
        raise InputError(f"The number of work-items is missing. Add {remedy}.")
    launch = Launch(
        global_size, flags.local_size or _sizes(given.local), flags.offset or _sizes(given.offset)
    )
    _check(launch)
    return launch


def _source(path: Path, options: tuple[str, ...], text: str | None) -> Source:
    if path.suffix.lower() not in _BINARIES:
        source = read_source(path, options, text)
        check_limits(source)
        return source
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"Cannot read {path}: it is missing or empty.")
    return Source(str(path), {str(path): ""}, options, binary=True)


def _parse_case_file(text: str, path: Path) -> _CaseFile:
    try:
        return msgspec.convert(parse_toml(text), _CaseFile)
    except ValueError as error:
        raise InputError(f"{path} is not a valid case file: {error}".replace("$.", "")) from None


def _sizes(value: _Sizes) -> tuple[int, ...] | None:
    return (value,) if isinstance(value, int) else value


def _check(launch: Launch) -> None:
    dimensions = len(launch.global_size)
    if not 1 <= dimensions <= 3:
        raise InputError(f"The global size has {dimensions} dimensions; OpenCL allows 1 to 3.")
    for name, sizes, least in (
        ("global size", launch.global_size, 1),
        ("local size", launch.local_size, 1),
        ("offset", launch.offset, 0),
    ):
        if sizes is not None and len(sizes) != dimensions:
            raise InputError(
                f"The {name} ({shape(sizes)}) and the global size ({shape(launch.global_size)}) "
                "need the same number of dimensions."
            )
        if sizes is not None and not all(least <= size <= MAX_WORK_ITEMS for size in sizes):
            raise InputError(
                f"The {name} ({shape(sizes)}) must lie in {least}..{MAX_WORK_ITEMS:,}."
            )
    if math.prod(launch.global_size) > MAX_WORK_ITEMS:
        raise InputError(f"The launch is past clwhy's limit of {MAX_WORK_ITEMS:,} work-items.")


def _parse_argument(flag: str) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in flag.partition("="))
    if not (equals and name and text):
        raise InputError(f"--arg takes NAME=VALUE, such as n=4096; got '{flag}'.")
    # C's way of writing floats: 0.5f, .5 and 2.
    number = re.compile(r"(?<![\w.])(\d*)\.(\d*)([eE][-+]?\d+)?[fF]?(?![\w.])")
    toml = number.sub(lambda m: f"{m[1] or 0}.{m[2] or 0}{m[3] or ''}", text)
    for candidate in (toml, f"[{toml}]"):
        try:
            return name, parse_toml(f"value = {candidate}")["value"]
        except TooDeepError as error:
            raise InputError(f"--arg {name}: {error}.") from None
        except ValueError:
            continue
    return name, text


def _all_placed(args: dict[str, Any], folder: Path) -> dict[str, Any]:
    placed = {name: _placed(value, folder) for name, value in args.items()}
    for name, value in placed.items():
        screen(name, value)
    return placed


def _placed(value: Any, folder: Path) -> Any:
    if isinstance(value, dict):
        return {k: _placed(item, folder) if k in FILE_KEYS else item for k, item in value.items()}
    is_file = isinstance(value, str) and not FILL.match(value) and os.path.isfile(folder / value)  # noqa: PTH113
    return str((folder / value).absolute()) if is_file else value
