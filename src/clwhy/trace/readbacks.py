"""What the host read back in one run. layer/readbacks.c is the other side."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from clwhy.trace.read import Process, Trace

_HEADER = struct.Struct("6Q")


@dataclass(frozen=True)
class Readback:
    process: Process
    number: int  # in the order in which its process asked
    memory: int  # the serial number of the buffer or image; 0 for shared memory
    offset: int
    size: int
    digest: int  # of all of it
    data: NDArray[np.uint8]  # its beginning, if room was short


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
        number, memory, offset, size, digest, kept = _HEADER.unpack_from(content.data, at)
        at += _HEADER.size + kept
        yield Readback(process, number, memory, offset, size, digest, content[at - kept : at])
