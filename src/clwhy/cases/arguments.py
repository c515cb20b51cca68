"""A launch with every argument settled: all that the worker needs to run it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from msgspec import structs

from clwhy.cases.images import Image, Sampler
from clwhy.frontend.emulation import Emulation
from clwhy.records.launch import Launch
from clwhy.records.nested import DeviceQueue
from clwhy.records.verification import DataKind

Fill = Literal["random", "zeros", "arange", "file", "values"]
BASE_ALIGNMENT = 128  # of a buffer that the driver allocates: that of a long16


@dataclass(frozen=True)
class ValueArgument:
    name: str
    data: bytes
    number: int | float | None = None  # if it is a scalar
    scalar: str = ""  # its type then, as NumPy writes it: "i4"

    def holding(self, number: float) -> ValueArgument:
        """A scalar with another value, or the nearest that its type has."""
        dtype = np.dtype(self.scalar)
        if dtype.kind != "f":
            number = min(max(int(number), np.iinfo(dtype).min), np.iinfo(dtype).max)
        value = np.array(number, dtype)
        return replace(self, data=value.tobytes(), number=value.item())


@dataclass(frozen=True)
class LocalArgument:
    name: str
    nbytes: int


@dataclass(frozen=True)
class ScratchArgument:
    """A buffer that the launches of a fix share. It has no first contents, and is not compared."""

    name: str
    nbytes: int


@dataclass(frozen=True)
class ViewArgument:
    """An image1d_buffer_t over the buffer that another parameter of the launch takes."""

    name: str
    buffer: str
    order: str
    type: str

    def over(self, nbytes: int) -> Image:
        pixel = Image("zeros", (1,), self.order, self.type, "1d_buffer")
        return structs.replace(pixel, shape=(max(nbytes // pixel.pixel_bytes, 1),))


@dataclass(frozen=True)
class NullArgument:
    name: str
    nbytes: int = 0


@dataclass(frozen=True)
class QueueArgument:
    name: str


@dataclass(frozen=True)
class SamplerArgument:
    name: str
    settings: Sampler


@dataclass(frozen=True)
class BufferArgument:
    name: str
    dtype: np.dtype[Any]
    count: int
    fill: Fill
    reads: bool = True  # as far as the source shows
    writes: bool = True
    limit: float | None = None  # of random values
    path: str = ""
    values: bytes = b""
    inferred: bool = False
    margin: int = 0  # spare bytes on each side, for a kernel that reads past the ends
    path_offset: int | None = None  # if set, the file is raw, and the data starts there
    store: str = ""  # buffers with the same store lie in one allocation
    store_offset: int = 0
    image: Image | None = None  # the data is its pixels
    compared: bool = True  # False: scratch, whose contents need not match
    unordered: str = ""  # the list that it is part of, if atomics fill that in any order
    shared: str = ""  # the buffer of a sequence that this parameter takes
    misaligned: bool = False  # it lies in the host's memory, aligned as its element and no more
    perturbation: DataKind | None = None  # what is done to its data after the fill
    nudge: int = 0  # if not 0, it seeds changes to its data of the size of rounding

    @property
    def alignment(self) -> int:
        """In bytes, what its address is sure to be a multiple of."""
        size = self.dtype.itemsize
        return min(size & -size, BASE_ALIGNMENT) if self.misaligned else BASE_ALIGNMENT

    @property
    def is_blank(self) -> bool:
        return self.fill == "zeros" and not self.perturbation

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.itemsize

    def of_type(self, dtype: np.dtype[Any]) -> BufferArgument:
        """The same bytes as such elements, or as plain bytes if they make no whole number."""
        dtype = np.dtype("u1") if self.nbytes % dtype.itemsize else dtype
        return replace(self, dtype=dtype, count=self.nbytes // dtype.itemsize)

    def overlaps(self, other: BufferArgument) -> bool:
        if not self.store or self.store != other.store or self.name == other.name:
            return False
        return -other.nbytes < other.store_offset - self.store_offset < self.nbytes


Argument = (
    ValueArgument
    | LocalArgument
    | ScratchArgument
    | ViewArgument
    | NullArgument
    | QueueArgument
    | SamplerArgument
    | BufferArgument
)


def each_buffer(
    arguments: Iterable[Argument], change: Callable[[BufferArgument], BufferArgument]
) -> tuple[Argument, ...]:
    return tuple(change(one) if isinstance(one, BufferArgument) else one for one in arguments)


@dataclass(frozen=True)
class Call:
    """One launch of a sequence."""

    kernel: str
    launch: Launch
    arguments: tuple[Argument, ...]
    repeat: int = 1
    nests: bool = False  # it launches children

    def with_each(self, change: Callable[[BufferArgument], BufferArgument]) -> Call:
        return replace(self, arguments=each_buffer(self.arguments, change))

    def sharing(self, buffers: Mapping[str, BufferArgument]) -> Call:
        """With what was settled for the sequence's buffers."""

        def settled(view: BufferArgument) -> BufferArgument:
            buffer = buffers[view.shared]
            return replace(view, compared=buffer.compared, margin=buffer.margin)

        return self.with_each(settled)


@dataclass(frozen=True)
class Runnable:
    """A launch. With `calls` it is a sequence, and its arguments are the buffers of them all."""

    text: str
    options: str
    kernel: str
    launch: Launch
    arguments: tuple[Argument, ...]
    binary: str = ""  # the file to build instead of the text
    refusal: str = ""  # why this change of a case may not be tried
    queue: DeviceQueue | None = None  # if it launches children
    calls: tuple[Call, ...] | None = None
    earlier: Runnable | None = None  # the launches that leave this one its data
    emulation: Emulation | None = None  # what made the text of a target's; copies need it too
    ahead: tuple[Call, ...] = ()  # of one launch: those that fill its scratch, and count as its own

    def part(self, index: int) -> Runnable:
        """One launch of the sequence, on the data that the earlier ones leave."""
        assert self.calls
        call = self.calls[index]
        return replace(
            self,
            kernel=call.kernel,
            launch=call.launch,
            arguments=call.arguments,
            queue=self.queue if call.nests else None,
            calls=None,
            earlier=replace(self, calls=self.calls[:index]),
        )

    def with_arguments(self, arguments: tuple[Argument, ...]) -> Runnable:
        """Of a sequence, the launches follow its buffers."""
        changed = replace(self, arguments=arguments)
        buffers = {buffer.name: buffer for buffer in changed.buffers}
        return replace(changed, calls=self.calls and tuple(c.sharing(buffers) for c in self.calls))

    def with_buffers(self, changed: Iterable[BufferArgument]) -> Runnable:
        """They replace those of the same names, in the launches of a sequence too."""
        named = {buffer.name: buffer for buffer in changed}
        arguments = tuple(named.get(argument.name, argument) for argument in self.arguments)
        calls = self.calls and tuple(c.with_each(partial(_viewing, named)) for c in self.calls)
        return replace(self, arguments=arguments, calls=calls)

    @property
    def launches(self) -> tuple[Call, ...]:
        """Those of a sequence, or its own behind those ahead of it."""
        if self.calls is not None:
            return self.calls
        own = Call(self.kernel, self.launch, self.arguments, nests=self.queue is not None)
        buffers = {buffer.name: buffer for buffer in self.buffers} if self.ahead else {}
        return (*(call.with_each(lambda one: buffers[one.name]) for call in self.ahead), own)

    @property
    def running(self) -> tuple[Call, ...]:
        """Its launches, but for those that are left out."""
        return tuple(call for call in self.launches if call.repeat)

    def with_launches(self, calls: Iterable[Call]) -> Runnable:
        if self.calls is not None:
            return replace(self, calls=tuple(calls))
        (only,) = calls
        return replace(self, launch=only.launch, arguments=only.arguments)

    @property
    def taken(self) -> set[str]:
        """The buffers that some launch takes."""
        given = (argument for call in self.launches for argument in call.arguments)
        return {self.key_of(one) for one in given if isinstance(one, BufferArgument)}

    def key_of(self, argument: BufferArgument) -> str:
        """The name, among `buffers`, of one that a launch takes."""
        return argument.name if self.calls is None else argument.shared

    def with_margins(self, margins: Mapping[str, int]) -> Runnable:
        """The buffers that are named get these spare bytes."""
        spaced = each_buffer(
            self.arguments, lambda b: replace(b, margin=margins.get(b.name, b.margin))
        )
        return self.with_arguments(spaced)

    @property
    def has_random_data(self) -> bool:
        """If so, another seed gives other data to check a change on."""
        return any(buffer.fill == "random" for buffer in self.buffers)

    @property
    def inferred_args(self) -> dict[str, str]:
        """The buffers that the case left out, as it would give them."""
        return {b.name: f"{b.fill}:{b.count}" for b in self.buffers if b.inferred}

    @property
    def buffers(self) -> tuple[BufferArgument, ...]:
        return tuple(a for a in self.arguments if isinstance(a, BufferArgument))

    @property
    def nbytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.buffers)

    @property
    def sizes(self) -> dict[str, int]:
        """The bytes behind each pointer."""
        kinds = LocalArgument | ScratchArgument | NullArgument
        others = (a for a in self.arguments if isinstance(a, kinds))
        return {a.name: a.nbytes for a in (*others, *(b for b in self.buffers if not b.image))}

    @property
    def aliased(self) -> tuple[str, ...]:
        """The buffers that overlap another, where one of the two may be written."""
        buffers = self.buffers
        return tuple(
            one.name
            for one in buffers
            if any(one.overlaps(other) and (one.writes or other.writes) for other in buffers)
        )


def _viewing(changed: Mapping[str, BufferArgument], was: BufferArgument) -> BufferArgument:
    """A launch's argument, after a change to these buffers of its sequence."""
    if (buffer := changed.get(was.shared)) is None:
        return was
    view = replace(buffer.of_type(was.dtype), name=was.name, reads=was.reads, writes=was.writes)
    return replace(view, shared=was.shared, store=buffer.store or was.store)
