"""What a run gave the host, and how two runs differ in it."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clwhy.cases.values import dtype_of
from clwhy.frontend.tree import Variable
from clwhy.records.outputs import Agreement
from clwhy.runtime.agreement import Tolerance, agreement, measured
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall
from clwhy.trace.manifest import content_digest
from clwhy.trace.read import Process, Trace
from clwhy.trace.readbacks import Readback, take_readbacks

# Of a kernel of that process, by its code. Empty if they are unknown.
Parameters = Callable[[Process, int], Sequence[Variable]]
_UNREADABLE = Agreement("different")  # bytes of unknown type differ


@dataclass(frozen=True)
class Outputs:
    readbacks: list[Readback]
    files: Mapping[str, str | None]  # a digest of each, or None if the run did not write it

    @classmethod
    def of(cls, trace: Trace, files: Iterable[str], unwritten: Sequence[str] = ()) -> "Outputs":
        digests = {
            name: None if name in unwritten else content_digest(Path(name)) for name in files
        }
        return cls(take_readbacks(trace), digests)


class Reference:
    """A plain run's outputs, for others to be held against."""

    def __init__(self, outputs: Outputs, parameters: Parameters, tolerance: float | None):
        self.outputs, self._tolerance = outputs, tolerance
        processes = {one.process.pid: one.process for one in outputs.readbacks}
        self._types = cache(lambda pid, memory: _type_of(processes[pid], memory, parameters))

    def differences(self, other: Outputs) -> dict[int, Agreement] | None:
        """By the readback's position. None: the host read other amounts, or more often."""
        ours, theirs = self.outputs.readbacks, other.readbacks
        if Counter(one.digest for one in ours) == Counter(one.digest for one in theirs):
            return {}  # threads may take their turns in any order
        if [one.size for one in ours] != [one.size for one in theirs]:
            return None
        pairs = enumerate(zip(ours, theirs, strict=True))
        found = {at: self._compared(a, b) for at, (a, b) in pairs if a.digest != b.digest}
        # Some differ only behind what was kept. That may be rounding only if others show some.
        rounded = {self._type(ours[at]) for at, one in found.items() if one.level == "close"}
        unseen = (at for at, one in found.items() if one.level == "identical")
        return found | {at: _UNREADABLE for at in unseen if self._type(ours[at]) not in rounded}

    def other_files(self, other: Outputs) -> set[str]:
        return {name for name, digest in self.outputs.files.items() if other.files[name] != digest}

    def _type(self, readback: Readback) -> np.dtype[Any] | None:
        if readback.floats:
            return np.dtype(readback.floats)
        return self._types(readback.process.pid, readback.memory)

    def _compared(self, expected: Readback, got: Readback) -> Agreement:
        dtype = self._type(expected)
        if dtype is None or expected.offset % dtype.itemsize:
            return _UNREADABLE
        kept = min(len(expected.data), len(got.data)) // dtype.itemsize * dtype.itemsize
        if not kept:
            return _UNREADABLE
        ours, theirs = (np.frombuffer(one.data[:kept], dtype) for one in (expected, got))
        found = within("what the host read", ours, theirs, self._tolerance)
        is_whole = kept == expected.size  # then it differs in padding, or in a NaN's bits
        return Agreement("close") if is_whole and found.level == "identical" else found


def within(
    name: str, expected: NDArray[Any], got: NDArray[Any], tolerance: float | None
) -> Agreement:
    """It is "close" if rounding or the tolerance explains each difference."""
    found = agreement(name, expected, got)
    if found.same or tolerance is None:
        return found
    lax = measured(name, expected, got, Tolerance(tolerance))
    return found if lax.beyond_tolerance else Agreement("close", lax.largest_error, name)


def _type_of(process: Process, memory: int, parameters: Parameters) -> np.dtype[Any] | None:
    """Of its elements, if the kernels that took it agree. Those that take bytes have no say."""
    made = process.only(*fmt.NEW_MEMORY)
    alike = made["subject"][np.isin(made["detail"], made["detail"][made["subject"] == memory])]
    given = process.only(ApiCall.SetKernelArg)
    given = given.compress((given["event"] == fmt.OBJECT) & np.isin(given["detail"], alike))
    types = set()
    for code, position in np.unique(given[["fresh_bytes", "code"]]).tolist():
        taken = parameters(process, code)[position : position + 1]
        if taken and (element := taken[0].type.element) and element.size > 1:
            is_vector = element.is_number and element.width in (2, 4, 8, 16)
            types.add(dtype_of(element)[0].base if is_vector else dtype_of(element))
    return types.pop() if len(types) == 1 else None


def stamp_of(file: str) -> tuple[int, int]:
    """It changes when the file is written. Zeros: there is none."""
    path = Path(file)
    return (path.stat().st_ino, path.stat().st_ctime_ns) if path.is_file() else (0, 0)
