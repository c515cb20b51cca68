"""What making each kernel took. pyopencl goes on to make its Python code, which costs far more."""

from dataclasses import dataclass

import numpy as np

from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table, is_call
from clwhy.trace.read import Process
from clwhy.trace.spans import Seconds, Spans, positions_by


@dataclass(frozen=True)
class NewKernels:
    calls: Table
    ready: Seconds  # in Python, at the thread's next call
    unsure: Table  # that is not pyopencl's last step, so the program's own code may lie before it

    @property
    def spans(self) -> Spans:
        return Spans.of(self.calls["start"], np.where(self.unsure, self.calls["end"], self.ready))


def new_kernels(process: Process) -> NewKernels:
    calls = process.calls
    at = np.flatnonzero(is_call(calls, *fmt.named("CreateKernel")) & (calls["status"] == 0))
    rows, following = calls.take(at), at.copy()
    is_python = np.array([bool(s and (s[0].file or "").endswith(".py")) for s in process.sites])
    in_python = np.flatnonzero(is_python[rows["site"]])
    for group in positions_by(rows["thread"][in_python]):
        own = in_python[group]
        steps = (calls["thread"] == rows["thread"][own[0]]) & (calls["call"] < ApiCall.DeviceTimes)
        others = np.flatnonzero(steps)
        following[own] = others[np.searchsorted(others, at[own], "right").clip(max=len(others) - 1)]
    unsure = (following != at) & (calls["call"][following] != ApiCall.ReleaseContext)
    return NewKernels(rows, np.maximum(rows["end"], calls["start"][following]), unsure)
