"""An open device: build, allocate, copy, launch. It exists only inside the worker."""

from __future__ import annotations

import functools
import logging
import re
import time
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import resources
from typing import Any, Literal, Protocol, TypeAlias, TypeVar, cast

import numpy as np
import pyopencl as cl
from numpy.typing import DTypeLike, NDArray

from clwhy.records.device import CompiledCode, DeviceInfo, KernelResources
from clwhy.records.errors import BuildError, DeviceError, LaunchError
from clwhy.records.launch import Launch
from clwhy.runtime.event_clock import HostTimed, events_are_true
from clwhy.runtime.ptx import read_ptx

Buffer: TypeAlias = cl.Buffer
Event: TypeAlias = cl.Event | HostTimed
LocalMemory: TypeAlias = cl.LocalMemory
DriverError: TypeAlias = cl.Error
T = TypeVar("T")

_TRUE_EVENTS: dict[int, bool] = {}  # by the device's index, for all its contexts


class Timeable(Protocol):
    """An event, or several that count as one."""

    @property
    def profile(self) -> Any: ...

    def wait(self) -> None: ...


def duration_s(event: Timeable) -> float:
    return span_s(event, event)


def span_s(first: Timeable, last: Timeable) -> float:
    return float(last.profile.end - first.profile.start) * 1e-9


def open_context(handle: cl.Device) -> cl.Context:
    return cl.Context([handle])


def adopt_context(address: int) -> cl.Context:
    """One that was opened without pyopencl."""
    return cl.Context.from_int_ptr(address, retain=False)


class Device:
    def __init__(
        self,
        info: DeviceInfo,
        handle: cl.Device,
        announce: Callable[[str], None],
        context: cl.Context | None = None,
    ):
        self.info = info
        self.handle = handle
        self.context = context or open_context(handle)
        self.queue = cl.CommandQueue(
            self.context, properties=cl.command_queue_properties.PROFILING_ENABLE
        )
        self._announce, self._step = announce, "opening the device"
        self.waiter = ThreadPoolExecutor(1)
        # What one job leaves for the next. It is gone after a hang or a crash.
        self.kept: dict[object, Any] = {}

    def announce(self, step: str) -> None:
        """Names the step that comes next, and starts its deadline afresh."""
        self._step = step
        self._announce(step)

    @property
    def clock(self) -> Literal["event", "host"]:
        """Whose times a launch's event holds. The first use takes some launches."""
        if self.info.index not in _TRUE_EVENTS:
            _TRUE_EVENTS[self.info.index] = self._check_events()
        return "event" if _TRUE_EVENTS[self.info.index] else "host"

    def adopt_clock(self, clock: Literal["event", "host"]) -> None:
        """As another process has found it on this device."""
        _TRUE_EVENTS[self.info.index] = clock == "event"

    def build(self, source: str | bytes, options: str = "") -> BuiltProgram:
        """From text, or from a binary that this device gave."""
        if "cl_nv_compiler_options" in self.info.extensions:
            options += " -cl-nv-verbose"
        given: Any = [source] if isinstance(source, str) else [[self.handle], [source]]
        program, start = cl.Program(self.context, *given), time.perf_counter()
        log = built_log(program, self.handle, options)
        return BuiltProgram(self, program, log, time.perf_counter() - start)

    def allocate(self, nbytes: int) -> Buffer:
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, nbytes)

    def over(self, array: NDArray[Any]) -> Buffer:
        """A buffer that a CPU's runtime keeps in the array itself."""
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.USE_HOST_PTR
        return cl.Buffer(self.context, flags, hostbuf=array)

    def zeros(self, nbytes: int) -> Buffer:
        buffer = self.allocate(nbytes)
        self.clear(buffer)
        return buffer

    def upload(self, array: NDArray[Any]) -> Buffer:
        buffer = self.allocate(array.nbytes)
        self.write(buffer, array)
        return buffer

    def write(self, buffer: Buffer, array: NDArray[Any], offset: int = 0) -> None:
        cl.enqueue_copy(self.queue, buffer, array, dst_offset=offset, is_blocking=True)

    def read(
        self, buffer: Buffer, dtype: DTypeLike, count: int | None = None, offset: int = 0
    ) -> NDArray[Any]:
        """`count` elements, or all that follow `offset`, which is in bytes."""
        if count is None:
            count = (buffer.size - offset) // np.dtype(dtype).itemsize
        array = np.empty(count, dtype)
        if count:
            cl.enqueue_copy(self.queue, array, buffer, src_offset=offset, is_blocking=True)
        return array

    def copy(self, target: Buffer, source: Buffer) -> Event:
        return cl.enqueue_copy(self.queue, target, source)

    def clear(self, buffer: Buffer) -> None:
        pattern = np.zeros(1, np.uint8 if buffer.size % 4 else np.uint32)
        cl.enqueue_fill_buffer(self.queue, buffer, pattern, 0, buffer.size)

    def finish(self) -> None:
        self.queue.finish()

    def _check_events(self) -> bool:
        self._announce("checking the event clock")
        text = resources.files(__package__).joinpath("event_clock.cl").read_text()
        spin, out = self.build(text).kernel("spin"), self.allocate(4)
        operands = (out, np.uint32(1), np.uint32(3))
        self.finish()
        are_true = events_are_true(
            lambda rounds: spin.bind([*operands, np.int32(rounds)]).start(Launch((1,), (1,)))
        )
        if not are_true:
            logging.getLogger("clwhy").warning(
                "The event times of %s cannot be true, so the host's clock is used. Times then "
                "include the cost of a launch.",
                self.info.name,
            )
        self._announce(self._step)
        return are_true


def once(make: Callable[[Device], T]) -> Callable[[Device], T]:
    """What it makes for a device at the first call is kept for later jobs."""

    @functools.wraps(make)
    def recalled(device: Device) -> T:
        if recalled not in device.kept:
            device.kept[recalled] = make(device)
        return cast("T", device.kept[recalled])

    return recalled


def built_log(program: cl.Program, handle: cl.Device, options: str = "") -> str:
    """Builds it, and returns the compiler's log. Raises BuildError with that."""
    failure = None
    try:
        with warnings.catch_warnings(action="ignore"):
            program.build(options)
    except cl.Error as error:
        failure = str(error)
    log: str = program.get_build_info(handle, cl.program_build_info.LOG).strip()  # type: ignore[no-untyped-call]
    if failure is not None:
        raise BuildError(log or failure)
    return log


@dataclass(frozen=True)
class BuiltProgram:
    device: Device
    handle: cl.Program
    log: str
    build_s: float

    def kernel(self, name: str, *arguments: object) -> BuiltKernel:
        try:
            return BuiltKernel(self, name).bind(arguments)
        except cl.Error as error:
            raise DeviceError(f"The driver could not set up the kernel {name}: {error}") from None

    @property
    def binary(self) -> bytes:
        binaries: Any = self.handle.get_info(cl.program_info.BINARIES)
        return b"".join(binaries)

    def compiled(self, kernel: str) -> CompiledCode | None:
        """Only NVIDIA's driver is asked: others have no PTX, and PoCL would compile anew."""
        if "cl_nv_compiler_options" not in self.device.info.extensions:
            return None
        try:
            return read_ptx(self.binary, kernel)
        except cl.Error:
            return None


class BuiltKernel:
    def __init__(self, program: BuiltProgram, name: str):
        self.program = program
        self.name = name
        self.handle = cl.Kernel(program.handle, name)
        self._arguments: Sequence[object] = ()

    def bind(self, arguments: Sequence[Any]) -> BuiltKernel:
        """Buffers, LocalMemory, NumPy scalars, or the bytes of a vector or a struct."""
        for position, argument in enumerate(arguments):
            self.handle.set_arg(position, argument)
        self._arguments = arguments  # OpenCL does not keep a bound buffer alive
        return self

    def enqueue(self, launch: Launch) -> Event:
        """The event's times are true: where the driver's are not, they are the host's."""
        device = self.program.device
        if device.clock == "event":
            return self.start(launch)
        return HostTimed(device.queue, lambda: self.start(launch), device.waiter)

    def start(self, launch: Launch) -> cl.Event:
        """For a launch whose time is of no interest."""
        queue = self.program.device.queue
        try:
            return cl.enqueue_nd_range_kernel(
                queue, self.handle, launch.global_size, launch.local_size, launch.offset
            )
        except cl.Error as error:
            raise LaunchError(str(error)) from None

    def run(self, launch: Launch) -> float:
        """Launches once, waits, and returns the event's seconds."""
        event = self.enqueue(launch)
        event.wait()
        return duration_s(event)

    @property
    def largest_group(self) -> int:
        return self.resources().max_work_group_size or 1

    def resources(self) -> KernelResources:
        def ask(what: Any) -> Any:
            return self.handle.get_work_group_info(what, self.program.device.handle)

        info = cl.kernel_work_group_info
        required = tuple(ask(info.COMPILE_WORK_GROUP_SIZE))
        return KernelResources(
            max_work_group_size=ask(info.WORK_GROUP_SIZE),
            preferred_multiple=ask(info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE),
            required_group=required if any(required) else None,
            local_memory_bytes=ask(info.LOCAL_MEM_SIZE),
            private_memory_bytes=ask(info.PRIVATE_MEM_SIZE),
            registers=self._logged(r"Used (\d+) registers"),
            spill_bytes=self._logged(r"(\d+) bytes spill stores"),
            stack_bytes=self._logged(r"(\d+) bytes stack frame"),
        )

    def _logged(self, pattern: str) -> int | None:
        """A figure from this kernel's part of NVIDIA's verbose build log."""
        _, _, part = self.program.log.partition(f"entry function '{self.name}'")
        found = re.search(pattern, part)
        return int(found[1]) if found else None
