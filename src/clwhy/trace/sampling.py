"""Samples where a program's threads run, through Linux's perf events: it gets no signal."""

import ctypes
import mmap
import os
import platform
import struct
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

PERIOD_NS = 4_000_000  # of a thread's time on a processor
MOST_BYTES = 1 << 24
LOST = 2  # the kind of record that stands for missing ones

# perf_event_open's number, by the machine and the size of a pointer.
_SYSCALLS = {("x86_64", 8): 298, ("aarch64", 8): 241, ("aarch64", 4): 364, ("armv7l", 4): 364}
_SOFTWARE, _CPU_CLOCK, _ADDRESS_THREAD_TIME, _CLOSE_ON_EXEC = 1, 0, 7, 8
# disabled, inherit, exclude_kernel, exclude_hv, mmap, enable_on_exec, task, sample_id_all and
# use_clockid: it runs only in the programs that this thread starts, and needs no privilege.
_FLAGS = sum(1 << bit for bit in (0, 1, 5, 6, 8, 12, 13, 18, 25))
_ATTRIBUTES = struct.Struct("IIQQQQQ44xi")
_RING_BYTES = max(1 << 17, mmap.PAGESIZE)
_HEAD, _TAIL = 128, 129  # among the words of the ring's first page
_DRAIN_S = 0.2


@contextmanager
def sampling() -> Iterator[bytearray]:
    """Fills with the kernel's records. It stays empty where the system allows none."""
    records, done = bytearray(), threading.Event()
    with ExitStack() as opened:
        try:
            rings = [_ring(cpu, opened) for cpu in _processors()]
        except OSError:
            rings = []
            opened.close()

        def drain() -> None:
            is_last = False
            while rings and not is_last and len(records) < MOST_BYTES:
                is_last = done.wait(_DRAIN_S)
                records.extend(b"".join(map(_taken, rings)))
            if rings and not is_last:
                records.extend(struct.pack("IHH24xQ", LOST, 0, 40, time.monotonic_ns()))

        draining = threading.Thread(target=drain)
        draining.start()
        try:
            yield records
        finally:
            done.set()
            draining.join()


def _processors() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []


def _ring(cpu: int, opened: ExitStack) -> mmap.mmap:
    number = _SYSCALLS.get((platform.machine(), struct.calcsize("P")))
    fields = _CPU_CLOCK, PERIOD_NS, _ADDRESS_THREAD_TIME, 0, _FLAGS, time.CLOCK_MONOTONIC
    attributes = ctypes.create_string_buffer(_ATTRIBUTES.pack(_SOFTWARE, _ATTRIBUTES.size, *fields))
    rest = map(ctypes.c_long, (0, cpu, -1, _CLOSE_ON_EXEC))
    descriptor = ctypes.CDLL(None).syscall(number, attributes, *rest) if number else -1
    if descriptor < 0:
        raise OSError
    try:
        return opened.enter_context(mmap.mmap(descriptor, mmap.PAGESIZE + _RING_BYTES))
    finally:
        os.close(descriptor)  # the mapping keeps the event alive


def _taken(ring: mmap.mmap) -> bytes:
    with memoryview(ring).cast("Q") as words:
        head, tail = words[_HEAD], words[_TAIL]
        if head == tail:
            return b""
        data = (ring[mmap.PAGESIZE :] * 2)[tail % _RING_BYTES :][: head - tail]
        words[_TAIL] = head
    return data
