"""One of several devices in a worker, each with a context and a copy of the buffers of its own.

Separate contexts work across platforms, and OpenCL leaves it undefined what happens when two
devices write to one buffer.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from clwhy.cases.arguments import BufferArgument, Runnable
from clwhy.records.device import DeviceInfo
from clwhy.records.errors import InputError
from clwhy.runtime.device import Device, Event
from clwhy.runtime.discovery import find_devices
from clwhy.runtime.harness import Harness

Bytes: TypeAlias = NDArray[np.uint8]


def open_devices(
    info: DeviceInfo, partition: Sequence[int], announce: Callable[[str], None]
) -> list[Device]:
    """A sub-device for each count of compute units; without any, the device itself."""
    whole = find_devices()[0][info.index][1]
    handles = _divided(info, whole, partition) if partition else [whole]
    return [Device(info, handle, announce) for handle in handles]


def _divided(info: DeviceInfo, whole: Any, partition: Sequence[int]) -> list[cl.Device]:
    how = cl.device_partition_property
    ways = [[how.BY_COUNTS, *partition, how.BY_COUNTS_LIST_END]]
    if len(set(partition)) == 1:
        ways.append([how.EQUALLY, partition[0]])
    for way in ways:
        try:
            return list(whole.create_sub_devices(way))[: len(partition)]
        except cl.Error:
            continue
    raise InputError(
        f"The driver does not divide {info.name} into sub-devices of "
        f"{'+'.join(map(str, partition))} compute units. A split takes two devices, or two "
        "sub-devices of one: `clwhy devices` lists what there is."
    )


class Replica(Harness):
    """A harness whose buffers are moved as bytes, without waiting."""

    def __init__(self, device: Device, runnable: Runnable):
        super().__init__(device, runnable.buffers, 0)
        # PoCL lists the parent in a sub-device's context, so the first queue is the parent's.
        # The images keep it: on a sub-device's queue, PoCL aborts a copy to an image.
        self._image_queue = device.queue
        device.queue = cl.CommandQueue(device.context, device.handle, device.queue.properties)
        self.results = [buffer for buffer in self.outputs if buffer.compared]
        self._moving: list[Event] = []  # pyopencl waits for a transfer whose event is dropped

    def reads(self, buffer: BufferArgument) -> bool:
        return buffer.reads or buffer.name in self._read_back

    def rewind(self) -> None:
        """Puts back what a launch both reads and writes, so that all do the same work."""
        for buffer in self.outputs:
            if self.reads(buffer):
                self._restore(buffer)
        self.finish()

    def erase(self, buffer: BufferArgument) -> None:
        self.device.clear(self._memory[buffer.name])

    def send(self, buffer: BufferArgument, data: Bytes, offset: int = 0) -> None:
        self._move(self._memory[buffer.name], data, dst_offset=offset)
        if buffer.image:
            self._mirror(self._images[buffer.name].load)

    def fetch(self, buffer: BufferArgument, into: Bytes, offset: int = 0) -> None:
        if buffer.image:
            self._mirror(self._images[buffer.name].store)
        self._move(into, self._memory[buffer.name], src_offset=offset)

    def contents(self, buffer: BufferArgument) -> Bytes:
        self.device.announce(f"reading {buffer.name}")
        data = np.empty(buffer.nbytes, np.uint8)
        self.fetch(buffer, data)
        self.finish()
        return data

    def flush(self) -> None:
        self.device.queue.flush()

    def finish(self) -> None:
        self.device.finish()
        self._moving.clear()

    def _restore(self, buffer: BufferArgument) -> None:
        super()._restore(replace(buffer, image=None))
        if buffer.image:
            self._mirror(self._images[buffer.name].load)

    def _mirror(self, copy: Callable[[], None]) -> None:
        self.device.finish()
        copy()
        self._image_queue.finish()

    def _move(self, target: Any, source: Any, **offset: Any) -> None:
        queue = self.device.queue
        self._moving.append(cl.enqueue_copy(queue, target, source, is_blocking=False, **offset))
