"""What the host read back in one run. layer/readbacks.c is the other side."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from clwhy.trace.read import Process, Trace

_HEADER = struct.Struct("7Q")
_FLOATS = {0x10DD: "f2", 0x10DE: "f4"}  # by an image's channel type


@dataclass(frozen=True)
class Readback:
    process: Process
    number: int  # in the order in which its process asked
    memory: int  # the serial number of the buffer or image; 0 for shared memory
    offset: int
    size: int
    digest: int  # of all of it
    data: NDArray[np.uint8]  # its beginning, if room was short
    floats: str | None = None  # NumPy's name for their type, if an image holds those


def take_readbacks(trace: Trace) -> list[Readback]:
    """In the order of the processes. The files are large, so they last only while mapped."""
    found = []
    for process in trace.processes:
        for path in sorted(trace.folder.glob(f"{process.pid}-*.reads")):
            found += sorted(_read(path, process), key=lambda one: one.number)
            path.unlink()
    return found


def _read(path: Path, process: Process) -> Iterator[Readback]:
    if path.stat().st_size < _HEADER.size:
        return
    content, at = np.asarray(np.memmap(path, np.uint8, "r")), 0
    while at + _HEADER.size <= len(content):
        number, memory, offset, size, digest, kept, channel = _HEADER.unpack_from(content.data, at)
        at += _HEADER.size + kept
        data = content[at - kept : at]
        yield Readback(process, number, memory, offset, size, digest, data, _FLOATS.get(channel))
