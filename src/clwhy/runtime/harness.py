"""A case's buffers on the device, with their first contents and the output to compare with."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from clwhy.cases.arguments import (
    BASE_ALIGNMENT,
    Argument,
    BufferArgument,
    Runnable,
    ScratchArgument,
    ViewArgument,
)
from clwhy.cases.fills import PIECE_BYTES, pieces
from clwhy.records.errors import DeviceError
from clwhy.records.outputs import Agreement
from clwhy.runtime.agreement import agreement, in_one_order, summed, worst
from clwhy.runtime.case_objects import MirroredImage, build_binary, plain_argument
from clwhy.runtime.device import Buffer, BuiltKernel, BuiltProgram, Device, Timeable
from clwhy.runtime.device_queue import default_queue
from clwhy.runtime.kernel_sequence import KernelSequence, SequenceEntry
from clwhy.runtime.spill import Spill

Launcher = BuiltKernel | KernelSequence


def programs_of(device: Device) -> dict[tuple[str, str], BuiltProgram]:
    """By their text and options."""
    programs: dict[tuple[str, str], BuiltProgram] = device.kept.setdefault("programs", {})
    return programs


def built(device: Device, runnable: Runnable) -> BuiltProgram:
    """Each program is built once in a worker's life."""
    programs = programs_of(device)
    key = runnable.binary or runnable.text, runnable.options
    if key not in programs:
        device.announce(f"building {runnable.kernel}")
        programs[key] = build_binary(device, *key) if runnable.binary else device.build(*key)
    return programs[key]


class Harness:
    @classmethod
    def of(cls, device: Device, runnable: Runnable, seed: int = 0) -> Harness:
        """The one that the last job left, if it holds the same data.

        One launch of a sequence has a harness of its own, beside that of the whole.
        """
        slot = "launch's harness" if runnable.earlier else "harness"
        key = runnable.buffers, seed, runnable.earlier
        if device.kept.get(f"{slot} holds") != key:
            device.kept[f"{slot} holds"] = device.kept[slot] = None  # free the old one first
            left = None
            if earlier := runnable.earlier:
                left = cls.of(device, earlier, seed)
                left.reset()
                if any(call.repeat for call in earlier.calls or ()):
                    left.run(earlier)
            device.kept[slot] = cls(device, runnable.buffers, seed, left)
            device.kept[f"{slot} holds"] = key
        harness: Harness = device.kept[slot]
        return harness

    def __init__(
        self,
        device: Device,
        buffers: tuple[BufferArgument, ...],
        seed: int,
        left: Harness | None = None,
    ):
        """`left` holds the data as the earlier launches of a sequence left it."""
        self.device = device
        self.outputs = [buffer for buffer in buffers if buffer.writes]
        self.upload_s = 0.0
        self.uploaded_bytes = 0
        self.download_s = 0.0
        self.reference: Iterable[NDArray[Any]] | None = None
        self.reference_of: Runnable | None = None
        self.kept: dict[str, Any] = {}  # what holds for as long as the reference does
        self._bound: Runnable | None = None
        self._scratch: dict[ScratchArgument, Buffer] = {}
        self._views: dict[tuple[str, ViewArgument], MirroredImage] = {}
        self._stores = self._allocate_stores(buffers)
        self._memory = {
            buffer.name: self._copied(buffer, left) if left else self._filled(buffer, seed)
            for buffer in buffers
        }
        self._images = {
            buffer.name: MirroredImage(device, buffer.name, buffer.image, self._memory[buffer.name])
            for buffer in buffers
            if buffer.image
        }
        self._read_back = {
            buffer.name
            for buffer in self.outputs
            if buffer.reads or any(other.reads and other.overlaps(buffer) for other in buffers)
        }
        self._originals = {
            buffer.name: device.allocate(buffer.nbytes)
            for buffer in self.outputs
            if not buffer.is_blank or buffer.store or buffer.misaligned or left
        }
        for name, original in self._originals.items():
            device.copy(original, self._memory[name])
        device.finish()

    def arguments(self, runnable: Runnable) -> list[object]:
        if runnable.refusal:
            raise DeviceError(runnable.refusal)
        self._bound = runnable
        if runnable.queue:
            default_queue(self.device, runnable.queue.size_bytes)
        return self._arguments(runnable.arguments)

    def kernel(self, runnable: Runnable) -> BuiltKernel:
        arguments = self.arguments(runnable)
        return built(self.device, runnable).kernel(runnable.kernel, *arguments)

    def launcher(self, runnable: Runnable) -> Launcher:
        """What is timed: a kernel, a kernel with its children, or a whole sequence."""
        on_host = bool(runnable.queue and not runnable.queue.events_cover_children)
        if runnable.calls is None and not runnable.ahead:
            kernel = self.kernel(runnable)
            link = SequenceEntry(kernel, runnable.launch, nests=True)
            return KernelSequence(self.device, [link], on_host) if runnable.queue else kernel
        program = built(self.device, runnable)
        bound = zip(runnable.launches, self.arguments_of_launches(runnable), strict=True)
        links = []
        for number, (call, arguments) in enumerate(bound, 1):
            kernel = program.kernel(call.kernel, *arguments)
            links.append(SequenceEntry(kernel, call.launch, call.repeat, call.nests, number))
        return KernelSequence(self.device, links, on_host)

    def arguments_of_launches(self, runnable: Runnable) -> list[list[object]]:
        if runnable.calls is None:
            ahead = (self._arguments(call.arguments) for call in runnable.ahead)
            return [*ahead, self.arguments(runnable)]
        self.arguments(runnable)
        return [self._arguments(call.arguments, runnable) for call in runnable.calls]

    def reset(self) -> None:
        """Puts back all that a launch may have written."""
        for buffer in self.outputs:
            self._restore(buffer)
        self.device.finish()

    def spoil_scratch(self, runnable: Runnable) -> None:
        """So that a fix cannot pass on what an earlier run left there."""
        given = {argument for call in runnable.launches for argument in call.arguments}
        for one, memory in self._scratch.items():
            if one in given:
                self.device.write(memory, np.full(one.nbytes, 0x7B, np.uint8))

    def relaunch(self, kernel: Launcher, runnable: Runnable) -> Timeable:
        """One timed launch. What it both reads and writes is put back, so all do the same work.

        Each starts on an idle device. Behind another launch, a GPU hides some microseconds of the
        start, and a short kernel's time would depend on whether the host keeps ahead of it.
        """
        for buffer in self.outputs:
            if buffer.name in self._read_back:
                self._restore(buffer)
        self.device.finish()
        return kernel.enqueue(runnable.launch)

    def run(self, runnable: Runnable) -> float:
        """One launch on the first contents."""
        kernel = self.launcher(runnable)
        self.spoil_scratch(runnable)
        self.reset()
        self.device.announce(f"running {runnable.kernel}")
        return kernel.run(runnable.launch)

    def keep_output(self) -> None:
        """Of the runnable whose arguments were asked for last."""
        self.reference, self.kept = None, {}  # free the old one first
        self.reference = Spill(piece for _, piece in self.output())
        self.reference_of = self._bound

    def replace_reference(self) -> Agreement | None:
        """Keeps the present output, and says how it compares with the one kept before."""
        found = self.compare() if self.reference is not None else None
        if found is None or found.level != "identical":
            self.keep_output()
        elif self.reference_of != self._bound:
            self.reference_of, self.kept = self._bound, {}
        return found

    def compare(self) -> Agreement:
        """With another run of the same source."""
        return worst(self.compare_each(agreement))

    def compare_each(
        self, judge: Callable[[str, NDArray[Any], NDArray[Any]], Agreement]
    ) -> list[Agreement]:
        """For each output. The judge gets its name, and a piece as expected and as it is."""
        assert self.reference is not None
        found: defaultdict[str, list[Agreement]] = defaultdict(list)
        lists = {buffer.name for buffer in self.outputs if buffer.unordered}
        for expected, (name, got) in zip(self.reference, self.output(), strict=True):
            one = judge(name, expected, got)
            found[name].append(structs.replace(one, any_order=(name,)) if name in lists else one)
        return [*map(summed, found.values())]

    def changes(self, buffer: BufferArgument) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
        """An output in pieces, as it was at first and as it is."""
        first = self._originals.get(buffer.name)
        before = self._pieces(buffer, first) if first else None
        for piece in self._present(buffer):
            yield next(before) if before else np.zeros_like(piece), piece

    def output(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """In pieces, each with its buffer's name."""
        self.download_s = 0.0
        compared = [output for output in self.outputs if output.compared]
        lists: dict[str, NDArray[Any]] = {}
        for key in {(buffer.unordered, buffer.count) for buffer in compared if buffer.unordered}:
            parts = [buffer for buffer in compared if (buffer.unordered, buffer.count) == key]
            lists |= in_one_order({b.name: np.concatenate([*self._present(b)]) for b in parts})
        for buffer in compared:
            whole = lists.get(buffer.name)
            found = self._present(buffer) if whole is None else [whole]
            yield from ((buffer.name, piece) for piece in found)

    def _present(self, buffer: BufferArgument) -> Iterator[NDArray[Any]]:
        self.device.announce(f"reading {buffer.name}")
        if buffer.image:
            self._images[buffer.name].store()
        return self._pieces(buffer, self._memory[buffer.name])

    def _pieces(self, buffer: BufferArgument, memory: Buffer) -> Iterator[NDArray[Any]]:
        size = buffer.dtype.itemsize
        step = max(1, PIECE_BYTES // size)
        for first in range(0, buffer.count, step):
            count, start = min(step, buffer.count - first), time.perf_counter()
            piece = self.device.read(memory, buffer.dtype, count, first * size)
            self.download_s += time.perf_counter() - start
            yield piece

    def _restore(self, buffer: BufferArgument) -> None:
        if buffer.name in self._originals:
            self.device.copy(self._memory[buffer.name], self._originals[buffer.name])
        else:
            self.device.clear(self._memory[buffer.name])
        if buffer.image:
            self._images[buffer.name].load()

    def _arguments(
        self, given: tuple[Argument, ...], sequence: Runnable | None = None
    ) -> list[object]:
        whole = {buffer.name: buffer for buffer in sequence.buffers} if sequence else {}
        buffers = {
            a.name: whole[a.shared] if sequence else a
            for a in given
            if isinstance(a, BufferArgument)
        }
        return [
            self._view(a, buffers[a.buffer])
            if isinstance(a, ViewArgument)
            else self._argument(buffers.get(a.name, a))
            for a in given
        ]

    def _view(self, view: ViewArgument, buffer: BufferArgument) -> object:
        if (key := (buffer.name, view)) not in self._views:
            image, memory = view.over(buffer.nbytes), self._memory[buffer.name]
            self._views[key] = MirroredImage(self.device, view.name, image, memory)
        return self._views[key].handle

    def _argument(self, argument: Argument) -> object:
        if isinstance(argument, ScratchArgument):
            if argument not in self._scratch:
                self._scratch[argument] = self.device.zeros(argument.nbytes)
            return self._scratch[argument]
        if not isinstance(argument, BufferArgument):
            return plain_argument(self.device, argument)
        name = argument.name
        return self._images[name].handle if argument.image else self._memory[name]

    def _allocate_stores(self, buffers: tuple[BufferArgument, ...]) -> dict[str, Buffer]:
        ends: dict[str, int] = {}
        for buffer in buffers:
            if buffer.store:
                end = buffer.store_offset + buffer.nbytes
                ends[buffer.store] = max(end, ends.get(buffer.store, 0))
        return {store: self.device.zeros(end) for store, end in ends.items()}

    def _placed(self, buffer: BufferArgument) -> Buffer:
        if buffer.misaligned:
            host = np.zeros(buffer.nbytes + 2 * buffer.margin + BASE_ALIGNMENT, np.uint8)
            start = buffer.margin + (buffer.alignment - host.ctypes.data) % BASE_ALIGNMENT
            return self.device.over(host[start : start + buffer.nbytes])
        if not buffer.store:
            whole, start = self.device.zeros(buffer.nbytes + 2 * buffer.margin), buffer.margin
        else:
            whole, start = self._stores[buffer.store], buffer.store_offset
            alignment = self.device.handle.mem_base_addr_align // 8
            if start % alignment:
                raise DeviceError(
                    f"{buffer.name} starts {start:,} bytes into its buffer. On this device, that "
                    f"must be a multiple of {alignment}."
                )
        return whole if whole.size == buffer.nbytes else whole.get_sub_region(start, buffer.nbytes)

    def _copied(self, buffer: BufferArgument, left: Harness) -> Buffer:
        if buffer.image:
            left._images[buffer.shared].store()
        memory = self._placed(buffer)
        self.device.copy(memory, left._memory[buffer.shared])
        return memory

    def _filled(self, buffer: BufferArgument, seed: int) -> Buffer:
        self.device.announce(f"filling {buffer.name}")
        memory = self._placed(buffer)
        self.device.finish()  # drivers allocate on first use, and that is no part of a transfer
        offset = 0
        for piece in pieces(buffer, seed) if not buffer.is_blank else ():
            start = time.perf_counter()
            self.device.write(memory, piece, offset)
            self.upload_s += time.perf_counter() - start
            offset += piece.nbytes
        self.uploaded_bytes += offset
        return memory
