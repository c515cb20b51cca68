"""Writes a captured launch as a case file."""

import math
import shlex
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from clwhy.analysis.accesses import memory_type
from clwhy.cases.arguments import (
    Argument,
    BufferArgument,
    LocalArgument,
    NullArgument,
    ValueArgument,
)
from clwhy.cases.entries import FILE_KEYS
from clwhy.cases.toml_edit import toml_pair
from clwhy.cases.values import dtype_of
from clwhy.frontend.files import as_bytes, read_text
from clwhy.frontend.tree import Variable
from clwhy.records.case import Stage
from clwhy.records.files import write_whole
from clwhy.records.launch import Launch


def write_case(
    path: Path,
    source: str,
    kernel: str,
    options: Sequence[str],
    launch: Launch,
    args: dict[str, Any],
) -> None:
    head = {"source": source, "kernel": kernel, "options": shlex.join(options), **_sizes(launch)}
    lines = [toml_pair(key, value) for key, value in head.items() if value]
    lines += ["", "[args]", *(toml_pair(name, value) for name, value in args.items())]
    write_whole(path, as_bytes("\n".join(lines) + "\n"), private=True)


def write_sequence(path: Path, args: dict[str, Any], stages: Sequence[Stage]) -> None:
    """In place of the case there, whose source and options stay."""
    head = tomllib.loads(read_text(path))
    lines = [toml_pair(key, head[key]) for key in ("source", "options") if key in head]
    lines += ["", "[args]", *(toml_pair(name, value) for name, value in args.items())]
    for stage in stages:
        own = {"kernel": stage.kernel, **_sizes(stage.launch), "args": stage.args}
        lines += ["", "[[launches]]", *(toml_pair(key, one) for key, one in own.items() if one)]
    write_whole(path, as_bytes("\n".join(lines) + "\n"), private=True)


def _sizes(launch: Launch) -> dict[str, Any]:
    return {"global": launch.global_size, "local": launch.local_size, "offset": launch.offset}


def plain_args(
    entries: Sequence[Any], parameters: Sequence[Variable], arguments: Sequence[Argument]
) -> dict[str, Any]:
    """Entries by position, now by name and as a person would write them where that is exact."""
    triples = zip(entries, parameters, arguments, strict=True)
    return {parameter.name: _plain(entry, parameter, bound) for entry, parameter, bound in triples}


def _plain(entry: Any, parameter: Variable, argument: Argument) -> Any:
    is_pointer = parameter.type.kind == "pointer"
    element = dtype_of(memory_type(parameter)).itemsize
    if isinstance(argument, NullArgument):
        return "null"
    if isinstance(argument, ValueArgument) and argument.number is not None:
        return argument.number if math.isfinite(argument.number) else entry
    if isinstance(argument, LocalArgument) and is_pointer and not argument.nbytes % element:
        return f"local:{argument.nbytes // element}"
    if not isinstance(argument, BufferArgument):
        return entry
    name = Path(argument.path).name
    if not argument.store and not argument.image:
        entry = {"buffer": name}  # it is the whole file
    is_typed = is_pointer and argument.dtype == dtype_of(memory_type(parameter))
    if is_typed and not argument.store and not Path(argument.path).stat().st_size % element:
        return name
    return {key: name if key in FILE_KEYS else value for key, value in entry.items()}
