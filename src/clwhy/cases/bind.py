"""Matches the user's arguments to the kernel's signature, and infers the buffers left out."""

import dataclasses
import difflib
import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.facts import Facts
from clwhy.cases.arguments import (
    Argument,
    BufferArgument,
    Fill,
    LocalArgument,
    NullArgument,
    QueueArgument,
    ValueArgument,
    ViewArgument,
    each_buffer,
)
from clwhy.cases.entries import from_entry, is_entry, with_sharing
from clwhy.cases.fills import FILL, open_data
from clwhy.cases.npy import open_npy
from clwhy.cases.values import dtype_of, pack, pack_all
from clwhy.frontend.tree import Variable
from clwhy.records.case import Case
from clwhy.records.errors import InputError

A = TypeVar("A", Argument, BufferArgument)

_COUNTED_FILL = re.compile(r"(\w+):([1-9][0-9_]{0,17})(?::([0-9]*\.?[0-9]+))?")
_WIDEST_VECTOR = 16
_POINTER_FORMS = "random:N, zeros:N, arange:N, a list, or a .npy or raw file"


def bind(case: Case, parameters: Sequence[Variable], survey: Survey | None) -> tuple[Argument, ...]:
    """A queue_t gets the default device queue, whatever the case says."""
    args = by_name(case.args, parameters)
    queues = [p for p in parameters if is_queue(p)]
    others = [parameter for parameter in parameters if parameter not in queues]
    for parameter in others:
        if parameter.type.kind == "opaque" and not is_entry(parameter, args.get(parameter.name)):
            raise InputError(_opaque_forms(parameter))
    args = {name: _with_named_alias(value, parameters) for name, value in args.items()}
    given = _all_given([p for p in others if p.name in args], args)
    given |= {parameter: QueueArgument(parameter.name) for parameter in queues}
    given |= inferred(case, [p for p in parameters if p not in given], given, survey)
    arguments = with_sharing([with_use(given[p], p, survey) for p in parameters])
    return tuple(map(partial(_in_whole_floats, survey=survey), arguments, parameters))


def _in_whole_floats(argument: Argument, parameter: Variable, survey: Survey | None) -> Argument:
    """Spare bytes behind the last float, which no access reaches, would make it a row of bytes."""
    is_own = isinstance(argument, BufferArgument) and not (argument.store or argument.image)
    if not (is_own and survey) or survey.uncounted or parameter.type.kind != "pointer":
        return argument
    assert isinstance(argument, BufferArgument)
    held = memory_type(parameter)
    accesses = (one for one in survey.accesses if parameter in one.objects)
    is_plain = held.kind == "float" and held.width == 1 and argument.nbytes > held.size
    if not (is_plain and argument.nbytes % held.size) or any(a.size % held.size for a in accesses):
        return argument
    return dataclasses.replace(argument, dtype=dtype_of(held), count=argument.nbytes // held.size)


def with_viewed_buffers(arguments: Sequence[Argument]) -> tuple[Argument, ...]:
    """Of a whole launch. What a view shows is read, though no pointer leads there."""
    views = {a.buffer: a.name for a in arguments if isinstance(a, ViewArgument)}
    plain = {a.name for a in arguments if isinstance(a, BufferArgument) and not a.image}
    for name in views.keys() - plain:
        raise InputError(f"Argument {views[name]}: '{name}' is no buffer that the kernel takes.")
    return each_buffer(
        arguments, lambda b: dataclasses.replace(b, reads=b.reads or b.name in views)
    )


def is_queue(parameter: Variable) -> bool:
    return parameter.type.kind == "opaque" and "queue_t" in parameter.type.spelling.split()


def by_name(args: dict[str, Any], parameters: Sequence[Variable]) -> dict[str, Any]:
    """Arguments may be given by position."""
    names = [parameter.name for parameter in parameters]
    by_position = {str(position): name for position, name in enumerate(names)}
    for name in args.keys() - names - by_position.keys():
        near = difflib.get_close_matches(name, names, 1)
        hint = f"Did you mean {near[0]}?" if near else f"It has: {', '.join(names) or 'none'}."
        raise InputError(f"The kernel has no argument '{name}'. {hint}")
    return {name: args[at] for at, name in by_position.items() if at in args} | args


def marked_outputs(arguments: Sequence[A], outputs: Sequence[str] | None) -> tuple[A, ...]:
    """Buffers that `outputs` leaves out are scratch."""
    if outputs is None:
        return tuple(arguments)
    written = [a.name for a in arguments if isinstance(a, BufferArgument) and a.writes]
    for name in outputs:
        if name not in written:
            raise InputError(
                f"outputs names '{name}', which is no buffer that is written. "
                f"Those are: {', '.join(written) or 'none'}."
            )
    return tuple(
        dataclasses.replace(a, compared=a.name in outputs) if isinstance(a, BufferArgument) else a
        for a in arguments
    )


def _all_given(parameters: list[Variable], args: dict[str, Any]) -> dict[Variable, Argument]:
    """One that is the same as another comes after it."""
    bound: dict[str, Argument] = {}
    for parameter in sorted(parameters, key=lambda p: _is_alias(args[p.name])):
        bound[parameter.name] = _given(parameter, args[parameter.name], bound)
    return {parameter: bound[parameter.name] for parameter in parameters}


def _with_named_alias(value: Any, parameters: Sequence[Variable]) -> Any:
    names = {str(position): parameter.name for position, parameter in enumerate(parameters)}
    if _is_alias(value) and str(value["same_as"]) in names:
        return value | {"same_as": names[str(value["same_as"])]}
    return value


def _is_alias(value: Any) -> bool:
    return isinstance(value, dict) and "same_as" in value


def _opaque_forms(parameter: Variable) -> str:
    spelling = parameter.type.spelling
    forms = '{buffer = "FILE"}, {bytes = "HEX"} or {local_bytes = N}'
    if "image" in spelling:
        forms = '{image = "random", shape = [WIDTH, HEIGHT], order = "RGBA", type = "FLOAT"}'
    elif "sampler" in spelling:
        forms = '{sampler = "nearest", addressing = "clamp", normalized = false}'
    return f"Argument {parameter.name} has the type {spelling}. It takes {forms}."


def known_numbers(
    parameters: Iterable[Variable], arguments: Iterable[Argument]
) -> dict[Variable, int]:
    """The values of the integer parameters."""
    return {
        parameter: int(argument.number)
        for parameter, argument in zip(parameters, arguments, strict=True)
        if isinstance(argument, ValueArgument)
        and argument.number is not None
        and parameter.type.kind == "int"
    }


def _given(parameter: Variable, value: Any, bound: dict[str, Argument]) -> Argument:
    dtype = dtype_of(memory_type(parameter))
    try:
        if is_entry(parameter, value):
            return from_entry(parameter, value, bound)
        if parameter.type.kind == "pointer":
            return _pointer(parameter, value, dtype)
        value = _from_npy(value)
        number = value if isinstance(value, int | float) and dtype.names is None else None
        scalar = dtype.str[1:] if number is not None and not dtype.shape else ""
        return ValueArgument(parameter.name, pack(value, dtype), number, scalar)
    except (ValueError, OSError, EOFError) as error:
        raise InputError(f"Argument {_declared(parameter)}: {error}.") from None


def _from_npy(value: Any) -> Any:
    """A short array can hold a number or a vector."""
    if isinstance(value, str) and value.endswith(".npy") and Path(value).is_absolute():
        data = open_npy(Path(value)).reshape(-1)
        if data.size <= _WIDEST_VECTOR and data.dtype.kind in "biuf":
            return data.item() if data.size == 1 else data.tolist()
    return value


def _pointer(parameter: Variable, value: Any, dtype: np.dtype[Any]) -> Argument:
    name = parameter.name
    fill = _COUNTED_FILL.fullmatch(value.replace(" ", "")) if isinstance(value, str) else None
    if memory_type(parameter).space == "local":
        if not fill or fill[1] != "local" or fill[3]:
            raise ValueError(f"it takes local:N, for N elements, not {value!r}")
        return LocalArgument(name, int(fill[2]) * dtype.itemsize)
    if value == "null":
        return NullArgument(name)
    if isinstance(value, list) and value:
        values = pack_all(value, dtype)
        return BufferArgument(name, dtype, len(values) // dtype.itemsize, "values", values=values)
    if fill and fill[1] == "random":
        limit = float(fill[3]) if fill[3] else None
        if limit is not None and limit < (1 if dtype.kind in "iu" else 1e-30):
            raise ValueError(f"no value lies below the limit in {value!r}")
        return BufferArgument(name, dtype, int(fill[2]), "random", limit=limit)
    if fill and fill[1] in ("zeros", "arange") and not fill[3]:
        return BufferArgument(
            name, dtype, int(fill[2]), "zeros" if fill[1] == "zeros" else "arange"
        )
    if not isinstance(value, str) or FILL.match(value):
        raise ValueError(f"it takes {_POINTER_FORMS}, with N at least 1; not {value!r}")
    if not Path(value).is_absolute() or not Path(value).is_file():
        raise ValueError(f"there is no file '{value}'. It takes {_POINTER_FORMS}")
    try:
        count = len(open_data(Path(value), dtype))
    except ValueError as error:
        raise ValueError(f"cannot use {value}: {error}") from None
    if not count:
        raise ValueError(f"{value} is empty")
    return BufferArgument(name, dtype, count, "file", path=value)


def inferred(
    case: Case, absent: list[Variable], given: dict[Variable, Argument], survey: Survey | None
) -> dict[Variable, Argument]:
    if not absent:
        return {}
    numbers = known_numbers(given, given.values())
    reached = Facts(survey, case.launch, numbers).bytes_reached() if survey else {}
    unknown = [parameter for parameter in absent if parameter not in reached]
    if unknown:
        raise InputError(_what_to_add(case, unknown, can_infer=survey is not None))
    guesses: dict[Variable, Argument] = {}
    for parameter in absent:
        dtype = dtype_of(memory_type(parameter))
        count = max(1, -(-reached[parameter] // dtype.itemsize))
        if memory_type(parameter).space == "local":
            guesses[parameter] = LocalArgument(parameter.name, count * dtype.itemsize)
        else:
            fill: Fill = "random" if _use(parameter, survey)[0] else "zeros"
            guesses[parameter] = BufferArgument(parameter.name, dtype, count, fill, inferred=True)
    return guesses


def _what_to_add(case: Case, unknown: list[Variable], can_infer: bool) -> str:
    lines = [f"Add under [args] in {case.path}:" if case.path else "Add:"]
    for parameter in unknown:
        example = _example(parameter)
        if case.path:
            value = f'"{example}"' if parameter.type.kind == "pointer" else example
            entry = f"{parameter.name} = {value}"
        else:
            flag = f"{parameter.name}={example}"
            entry = f"--arg '{flag}'" if " " in flag else f"--arg {flag}"
        lines.append(f"  {entry:<28} # {_declared(parameter)}")
    pointers = [parameter for parameter in unknown if parameter.type.kind == "pointer"]
    if pointers and can_infer and len(pointers) < len(unknown):
        lines.append("N is a number of elements. Given the values, clwhy may find it by itself.")
    elif pointers:
        lines.append("N is a number of elements. clwhy cannot bound it from the source.")
    return f"No value for {', '.join(p.name for p in unknown)}. " + "\n".join(lines)


def _example(parameter: Variable) -> str:
    ctype = parameter.type
    if ctype.kind == "pointer":
        return "local:N" if memory_type(parameter).space == "local" else "random:N"
    if ctype.kind == "struct":
        return "{" + ", ".join(f"{part.name} = VALUE" for part in ctype.fields) + "}"
    return "VALUE" if ctype.width == 1 else f"[{', '.join(['VALUE'] * ctype.width)}]"


def _declared(parameter: Variable) -> str:
    held = memory_type(parameter)
    is_pointer = parameter.type.kind == "pointer"
    return (
        f"{parameter.name} ({f'{held.space} {held.spelling} *' if is_pointer else held.spelling})"
    )


def _use(parameter: Variable, survey: Survey | None) -> tuple[bool, bool]:
    """Whether the kernel may read the buffer, and whether it may write it."""
    if survey is None or survey.uncounted:
        held = memory_type(parameter)
        return True, not held.const and held.space != "constant"
    accesses = [
        one for region in survey.regions for one in region.traffic if parameter in one.objects
    ]
    return any(access.loads for access in accesses), any(access.stores for access in accesses)


def with_use(argument: Argument, parameter: Variable, survey: Survey | None) -> Argument:
    if not isinstance(argument, BufferArgument) or argument.image:
        return argument
    reads, writes = _use(parameter, survey)
    return dataclasses.replace(argument, reads=reads, writes=writes)
