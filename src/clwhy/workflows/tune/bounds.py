"""Keeps candidates inside their buffers: by analysis if it can, else by a checked run."""

import math
from collections.abc import Mapping

from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import Runnable
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.measure.overruns import excess
from clwhy.records.device import DeviceInfo
from clwhy.records.source import Source

_MARGIN_BYTES = 1 << 20  # a multiple of every device's base alignment
_WIDEST_VECTOR_BYTES = 128


class OverrunAllowance:
    """How far analysis may put a candidate past each buffer before a checked run must decide.

    The analysis errs on the far side, often alike for most of a space, and a checked run stalls
    every worker. So what it overstated once is allowed again, as far as the margins reach.
    """

    def __init__(self, original: Runnable, known: Mapping[str, float]):
        self._margins = {
            _key(index, buffer.name): buffer.margin
            for index, launch in launches(original).items()
            for buffer in launch.buffers
        }
        self._bytes = dict(known)
        self.widen(dict.fromkeys(known, _WIDEST_VECTOR_BYTES))  # it does not follow alignment

    def covers(self, excess: Mapping[str, float]) -> bool:
        return all(excess[name] <= allowed for name, allowed in self._bytes.items())

    def widen(self, harmless: Mapping[str, float]) -> None:
        for name, margin in self._margins.items():
            if harmless[name] <= margin:
                self._bytes[name] = max(self._bytes[name], harmless[name])


def launches(runnable: Runnable) -> dict[int | None, Runnable]:
    """By their place in the sequence, which a lone one lacks. Those left out are among them."""
    if runnable.calls is None:
        return {None: runnable}
    return {index: runnable.part(index) for index in range(len(runnable.calls))}


def _key(index: int | None, pointer: str) -> str:
    return pointer if index is None else f"{pointer} of launch {index + 1}"


def with_margins(runnable: Runnable, device: DeviceInfo) -> Runnable:
    """A small overrun then lands in spare bytes, and not in another buffer."""
    room = (device.max_allocation_bytes or math.inf) - 2 * _MARGIN_BYTES
    fitting = [buffer.name for buffer in runnable.buffers if buffer.nbytes <= room]
    return runnable.with_margins(dict.fromkeys(fitting, _MARGIN_BYTES))


def all_excess(surveys: Mapping[str, Survey | None], runnable: Runnable) -> dict[str, float]:
    return {
        _key(index, pointer): beyond
        for index, launch in launches(runnable).items()
        for pointer, beyond in excess(surveys[launch.kernel], launch).items()
    }


def read_surveys(
    source: Source, predefined: Mapping[str, str], runnable: Runnable
) -> dict[str, Survey | None]:
    """By kernel. None where clang cannot read it, or where it launches kernels."""
    program = read_program(flatten(source), predefined)
    unit = None if program.problem else program.unit
    nests = {one.kernel: bool(one.queue) for one in launches(runnable).values()}
    return {
        kernel: Survey(unit, kernel) if unit and kernel in unit.functions and not nested else None
        for kernel, nested in nests.items()
    }
