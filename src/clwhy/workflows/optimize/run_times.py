"""The times of one run that `optimize` sets side by side."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from clwhy.records.run import HostTime
from clwhy.rules.host.host_trace import HostTrace
from clwhy.trace.read import Trace
from clwhy.workflows.run import time_spent
from clwhy.workflows.run.kernels import traced_kernels
from clwhy.workflows.run.main_loop import traced_loop


@dataclass(frozen=True)
class RunTimes:
    wall_s: float
    round_s: Mapping[str, float]  # of the main loop, by what opens it
    device_s: float
    kernels_s: float
    each_kernel_s: Mapping[int, float]  # by digest
    host: HostTime
    each_kernel_items: Mapping[int, float] = field(default_factory=dict)

    @classmethod
    def of(cls, trace: Trace) -> "RunTimes":
        traces = [HostTrace(process) for process in trace.processes]
        wall_s, on_host = trace.span_s, time_spent.host_activities(traces)
        loop = found.summary if (found := traced_loop(traces, on_host)) else None
        devices = list(time_spent.device_times(traces, wall_s))
        kernels = traced_kernels(trace.processes, wall_s, None)
        return cls(
            wall_s,
            {loop.opens_with: loop.time_s / loop.rounds} if loop and loop.rounds else {},
            sum(one.kernels_s + one.transfers_s for one in devices),
            sum(one.kernels_s for one in devices),
            {one.digest: one.summary.total_s for one in kernels},
            time_spent.host_time(on_host, wall_s),
            {one.digest: float(one.launches["amount"].sum()) for one in kernels},
        )

    def in_kernels_s(self, digests: Iterable[int]) -> float:
        return sum(self.each_kernel_s.get(digest, 0) for digest in digests)

    def for_the_work_of(self, other: "RunTimes") -> "RunTimes":
        """A program that loops for a fixed time launches a faster kernel more often."""
        ours, theirs = self.each_kernel_items, other.each_kernel_items
        scaled = {
            digest: self.each_kernel_s[digest] * theirs[digest] / items
            for digest, items in ours.items()
            if items and digest in theirs
        }
        return replace(self, each_kernel_s={**self.each_kernel_s, **scaled})
