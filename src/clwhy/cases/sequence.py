"""Binds the launches of a sequence to the buffers that they share."""

import dataclasses
import difflib
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from msgspec.structs import replace

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import Argument, BufferArgument, Call, each_buffer
from clwhy.cases.bind import bind, by_name, inferred, marked_outputs, with_use, with_viewed_buffers
from clwhy.cases.load import blamed_on
from clwhy.cases.values import dtype_of
from clwhy.frontend.tree import Variable
from clwhy.records.case import Case, Stage
from clwhy.records.errors import InputError


class Signature(NamedTuple):
    kernel: str
    parameters: list[Variable]
    survey: Survey | None


def bind_sequence(
    case: Case, signatures: Sequence[Signature]
) -> tuple[tuple[BufferArgument, ...], tuple[Call, ...]]:
    """All buffers, and the launches. The first parameter that takes a buffer sets its type."""
    pool = _Pool(case)
    slots = []
    for number, (stage, signature) in enumerate(zip(case.launches, signatures, strict=True), 1):
        with blamed_on(number):
            slots.append(pool.claim(number, stage, signature))
    _check_all_are_used(case, signatures, pool)
    shared = pool.bound()
    calls = [
        Call(
            one.kernel,
            stage.launch,
            with_viewed_buffers(_arguments(one, own, shared)),
            stage.repeat,
        )
        for stage, one, own in zip(case.launches, signatures, slots, strict=True)
    ]
    uses = [a for call in calls for a in call.arguments if isinstance(a, BufferArgument)]
    buffers = [_with_uses(buffer, uses) for buffer in shared.values()]
    marked = {b.name: b for b in marked_outputs(buffers, case.outputs)}
    return tuple(marked.values()), tuple(call.sharing(marked) for call in calls)


class _Pool:
    """Collects the buffers that the launches ask for, under the names that they share."""

    def __init__(self, case: Case):
        self._case = case
        self._values: dict[str, Any] = {}
        self._inferred: dict[str, BufferArgument] = {}
        self.takers: dict[str, Variable] = {}

    def claim(self, number: int, stage: Stage, signature: Signature) -> dict[str, Argument | str]:
        """For each parameter, its argument, or the name of its buffer."""
        parameters = signature.parameters
        own = by_name(stage.args, parameters)
        args = self._case.args | own
        memory = [p for p in parameters if _takes_buffer(p, args.get(p.name))]
        others = [p for p in parameters if p not in memory]
        values = {p.name: args[p.name] for p in others if p.name in args}
        alone = replace(self._case.alone(stage), args=values, path=self._case.path)
        given = dict(zip(others, bind(alone, others, signature.survey), strict=True))
        slots: dict[str, Argument | str] = {p.name: argument for p, argument in given.items()}
        for parameter in memory:
            name = self._name(parameter.name, own, number)
            slots[parameter.name] = name
            self._add(name, parameter, own.get(parameter.name) if " " in name else None)
        absent = [p for p in memory if slots[p.name] not in self._values]
        for parameter, guess in inferred(alone, absent, given, signature.survey).items():
            assert isinstance(guess, BufferArgument)
            self._widen(str(slots[parameter.name]), guess)
        return slots

    def bound(self) -> dict[str, BufferArgument]:
        guesses = {name: f"{b.fill}:{b.count}" for name, b in self._inferred.items()}
        case = replace(self._case, args=self._values | guesses, outputs=None)
        return {
            buffer.name: dataclasses.replace(buffer, inferred=buffer.name in guesses)
            for buffer in bind(case, list(self.takers.values()), None)
            if isinstance(buffer, BufferArgument)
        }

    def _name(self, parameter: str, own: dict[str, Any], number: int) -> str:
        if parameter not in own:
            return parameter
        entry = own[parameter]
        if not (isinstance(entry, dict) and entry.keys() == {"same_as"}):
            return f"{parameter} of launch {number}"
        if str(entry["same_as"]) not in self._case.args:
            raise InputError(
                f"{parameter} is the same as '{entry['same_as']}', which [args] lacks."
            )
        if self._case.args[entry["same_as"]] == "null":
            raise InputError(f'{parameter} is the same as a null pointer. Write "null" instead.')
        return str(entry["same_as"])

    def _add(self, name: str, parameter: Variable, own: Any) -> None:
        if name in self.takers:
            return
        self.takers[name] = dataclasses.replace(parameter, name=name)
        value = self._case.args.get(name, own)
        if value is not None:
            self._values[name] = value
        if isinstance(value, dict) and str(value.get("same_as")) in self._case.args:
            self._add(str(value["same_as"]), parameter, None)

    def _widen(self, name: str, guess: BufferArgument) -> None:
        first = self._inferred.setdefault(name, guess)
        count = max(first.count, -(-guess.nbytes // first.dtype.itemsize))
        self._inferred[name] = dataclasses.replace(first, count=count)


def _takes_buffer(parameter: Variable, value: Any) -> bool:
    keys = value.keys() if isinstance(value, dict) else set()
    if parameter.type.kind == "opaque":
        return bool(keys & {"buffer", "image", "same_as"})
    is_null = value == "null" or keys & {"bytes", "local_bytes"}
    is_pointer = parameter.type.kind == "pointer"
    return is_pointer and memory_type(parameter).space != "local" and not is_null


def _check_all_are_used(case: Case, signatures: Sequence[Signature], pool: _Pool) -> None:
    names = {*pool.takers, *(p.name for one in signatures for p in one.parameters)}
    for name in case.args.keys() - names:
        near = difflib.get_close_matches(name, names, 1)
        hint = f" Did you mean {near[0]}?" if near else ""
        raise InputError(f"No kernel of the sequence has an argument '{name}'.{hint}")


def _arguments(
    signature: Signature, slots: dict[str, Argument | str], shared: dict[str, BufferArgument]
) -> tuple[Argument, ...]:
    arguments = [
        with_use(_view(parameter, shared[slot]), parameter, signature.survey)
        if isinstance(slot := slots[parameter.name], str)
        else slot
        for parameter in signature.parameters
    ]
    stores = [a.store for a in arguments if isinstance(a, BufferArgument)]
    apart = partial(dataclasses.replace, store="", store_offset=0)
    return each_buffer(arguments, lambda one: apart(one) if stores.count(one.store) == 1 else one)


def _view(parameter: Variable, buffer: BufferArgument) -> BufferArgument:
    """A shared buffer as one parameter sees it."""
    view = dataclasses.replace(
        buffer, name=parameter.name, shared=buffer.name, store=buffer.store or buffer.name
    )
    if buffer.image:
        spelling = parameter.type.spelling
        reads, writes = "write_only" not in spelling, "read_only" not in spelling
        return dataclasses.replace(view, reads=reads, writes=writes)
    is_pointer = parameter.type.kind == "pointer"
    return view.of_type(dtype_of(memory_type(parameter))) if is_pointer else view


def _with_uses(buffer: BufferArgument, uses: list[BufferArgument]) -> BufferArgument:
    own = [use for use in uses if use.shared == buffer.name]
    reads, writes = any(use.reads for use in own), any(use.writes for use in own)
    return dataclasses.replace(buffer, reads=reads, writes=writes)
