"""All that a host rule may look at, and how it words what it finds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from clwhy.records.run import CostBasis, RunFinding
from clwhy.rules.host.first_use import FirstUses, first_uses
from clwhy.rules.host.new_kernels import NewKernels, new_kernels
from clwhy.rules.host.rounds import Rounds, main_loop
from clwhy.rules.host.sources import AskMacros, Sources
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table, has_flag, is_call
from clwhy.trace.notes import DeviceNote
from clwhy.trace.read import Process
from clwhy.trace.spans import Seconds, Spans, grouped

# For each direction, sizes in bytes and the rates measured for them in bytes a second.
PinnedRates = dict[str, tuple[list[float], list[float]]]


@dataclass(frozen=True)
class HostTrace:
    process: Process
    pinned_rates: Callable[[DeviceNote], PinnedRates | None] = lambda device: None
    ask_macros: AskMacros = lambda device, names, options: None
    ended_well: bool = False  # with exit code 0

    @cached_property
    def sources(self) -> Sources:
        return Sources(self.process, self.ask_macros)

    @cached_property
    def busy(self) -> Spans:
        return Spans.on_device(self.process.commands)

    @cached_property
    def paused(self) -> Spans:
        """The layer's own work, and what that added to the launches after it."""
        slowed = self.process.calls.compress(self.process.calls["excess"] > 0)
        added = Spans.of(slowed["ran_to"], slowed["ran_to"] + slowed["excess"])
        return Spans.union(Spans.in_calls(self.process.only(ApiCall.Pause, ApiCall.GiveUp)), added)

    @cached_property
    def in_calls(self) -> Spans:
        calls = self.process.calls
        outside = is_call(calls, ApiCall.ClockReads, ApiCall.Pause)
        return Spans.of(calls["start"][~outside], calls["end"][~outside])

    @cached_property
    def first_uses(self) -> FirstUses:
        return first_uses(self.process, self.in_calls - self.busy)

    @cached_property
    def new_kernels(self) -> NewKernels:
        return new_kernels(self.process)

    @cached_property
    def working_s(self) -> float:
        """From its first command to its last, without builds and first uses."""
        commands = self.process.commands
        if not len(commands):
            return 0
        start = commands["start"].min(keepdims=True)
        end = np.fmax(commands["end"], commands["ran_to"]).max(keepdims=True)
        apart = Spans.union(self.paused, self._preparing)
        return float((end - start - apart.within(start, end))[0])

    @cached_property
    def rounds(self) -> Rounds | None:
        """Of its main loop."""
        has_launches = len(self.process.launches)
        return main_loop(self.process, self.paused, self._preparing) if has_launches else None

    @cached_property
    def _preparing(self) -> Spans:
        building = Spans.in_calls(self.process.only(*fmt.BUILDING))
        return Spans.union(self.first_uses.spans, building - self.busy)

    def part_in_loop(self, rows: Table, costs: Seconds | None = None) -> float:
        """Without `costs`, a row weighs as much as its call or its command took."""
        if costs is None:
            costs = np.fmax(rows["end"] - rows["start"], rows["took"])
        return (
            float(costs[self.rounds.holds(rows)].sum() / (costs.sum() or 1)) if self.rounds else 0
        )

    def threads(self, *calls: ApiCall) -> Iterator[Table]:
        """The successful calls of these kinds, thread by thread."""
        return grouped(self.process.only(*calls), "thread")

    def finding(
        self,
        rule: Rule,
        rows: Table,
        message: str,
        advice: str,
        cost: tuple[float, CostBasis],
        part_in_loop: float | None = None,
        **fields: Any,
    ) -> RunFinding:
        """It is placed at the site that most of the rows come from."""
        stack = self.process.sites[int(np.bincount(rows["site"]).argmax())]
        if part_in_loop is None:
            part_in_loop = self.part_in_loop(rows)
        return RunFinding(
            id=rule.id,
            severity=rule.severity,
            file=stack[0].file if stack else None,
            line=stack[0].line if stack else None,
            stack=stack,
            message=message,
            advice=advice,
            cost_s=float(cost[0]),
            cost_basis=cost[1],
            loop_cost_s=float(cost[0]) * part_in_loop,
            **{"count": len(rows), **fields},
        )


def in_call_s(rows: Table) -> float:
    return float((rows["end"] - rows["start"]).sum())


def device_cost(rows: Table) -> tuple[float, CostBasis]:
    return float(np.nansum(rows["took"])), "measured" if rows["timed"].all() else "estimate"


def copying_from(transfers: Table) -> Seconds:
    """When each call stops waiting for other commands. Drivers copy before the event starts."""
    begins = np.where(has_flag(transfers, fmt.WAITS), transfers["ran_from"], transfers["ready"])
    begins = np.where(has_flag(transfers, fmt.BLOCKING), begins, transfers["start"])
    return np.asarray(np.fmin(np.where(transfers["returned"], begins, np.inf), transfers["end"]))


def copying_s(transfers: Table) -> Seconds:
    seconds: Seconds = np.fmax(transfers["end"] - copying_from(transfers), transfers["took"])
    return seconds
