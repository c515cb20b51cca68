"""Reads the samples of a run, and names the functions that they fell into."""

import struct
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from clwhy.trace.compiler import library_name
from clwhy.trace.format import Table
from clwhy.trace.recording import SAMPLES
from clwhy.trace.sampling import LOST, MOST_BYTES
from clwhy.trace.sites import functions_at

_MAPPED, _FORKED, _SAMPLE = 1, 7, 9
_ROW = np.dtype([("address", "u8"), ("pid", "u4"), ("thread", "u4"), ("ns", "i8")])
_LOADED = 1
_MOST_ANCESTORS = 16

Place = tuple[str | None, str]  # a function, if it has a name, and its module


@dataclass
class Samples:
    rows: Table
    times: Table  # in seconds from the program's start
    whole_until_s: float  # later ones are missing
    # By process: when, the first and the last address, where that lies in the file, and the file.
    maps: dict[int, list[tuple[int, int, int, int, str]]] = field(default_factory=dict)
    parents: dict[int, int] = field(default_factory=dict)

    def places(self, rows: Table) -> list[Place]:
        located = [self._locate(pid, address, ns) for address, pid, _, ns in rows.tolist()]
        offsets = defaultdict(set)
        for module, offset in located:
            offsets[module].add(offset)
        own = library_name()
        names = {module: _functions(module, wanted) for module, wanted in offsets.items()}
        return [
            (None, "clwhy's tracing")
            if Path(module).name == own
            else (names[module].get(at), module)
            for module, at in located
        ]

    def _locate(self, pid: int, address: int, ns: int) -> tuple[str, int]:
        for _ in range(_MOST_ANCESTORS):
            for mapped_ns, start, end, offset, module in self.maps.get(pid, ()):
                if start <= address < end and mapped_ns <= ns:
                    return module, address - start + offset
            pid = self.parents.get(pid, 0)
        return "unknown code", 0


def read_samples(folder: Path, start_ns: int) -> Samples | None:
    try:
        with (folder / SAMPLES).open("rb") as file:
            data = file.read(2 * MOST_BYTES)
    except OSError:
        return None
    rows, maps, parents, until_ns, at = [], defaultdict(list), dict[int, int](), np.inf, 0
    with suppress(struct.error):
        while True:
            kind, _, size = struct.unpack_from("IHH", data, at)
            body, at = data[at + 8 : at + size], at + size
            (ns,) = struct.unpack("q", body[-8:])
            if kind == _SAMPLE and len(body) == _ROW.itemsize:
                rows.append(body)
            elif kind == _MAPPED:
                pid, _, start, length, offset = struct.unpack_from("IIQQQ", body)
                module = body[32:].partition(b"\0")[0].decode(errors="replace")
                maps[pid].append((ns, start, start + length, offset, module))
            elif kind == _FORKED:
                pid, parent = struct.unpack_from("II", body)
                parents |= {pid: parent} if pid != parent else {}
            elif kind == LOST:
                until_ns = min(until_ns, ns)
    table = np.frombuffer(b"".join(rows), _ROW)
    newest_first = {pid: sorted(own, reverse=True) for pid, own in maps.items()}
    times = (table["ns"] - start_ns) * 1e-9
    return Samples(table, times, (until_ns - start_ns) * 1e-9, newest_first, parents)


def _functions(module: str, offsets: set[int]) -> dict[int, str]:
    """An interpreter's own functions tell its user nothing."""
    if Path(module).name.startswith(("python", "libpython")):
        return {}
    addresses = {
        address + offset - start: offset
        for start, address, size in _segments(module)
        for offset in offsets
        if 0 <= offset - start < size
    }
    return {addresses[at]: name for at, name in functions_at(module, sorted(addresses)).items()}


def _segments(module: str) -> list[tuple[int, int, int]]:
    """Of an ELF file: each one's offset, address and size."""
    try:
        with Path(module).open("rb") as file:
            head = file.read(4096)
        layouts = ("32xQ14xHH", "I4xQQ8xQ") if head[4:5] == b"\2" else ("28xI10xHH", "III4xI")
        first, size, count = struct.unpack_from(layouts[0], head)
        headers = [struct.unpack_from(layouts[1], head, first + n * size) for n in range(count)]
    except (OSError, OverflowError, struct.error):
        return []
    return [(start, address, size) for kind, start, address, size in headers if kind == _LOADED]
