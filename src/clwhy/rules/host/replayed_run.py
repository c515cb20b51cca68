"""A traced run, with what `explain` found for the launches that were captured in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from clwhy.records.explanation import Explanation
from clwhy.records.run import KernelSummary, RunFinding, RunReport
from clwhy.rules.registry import rules
from clwhy.trace.read import Process


@dataclass(frozen=True)
class ReplayedRun:
    processes: Sequence[Process]
    report: RunReport
    explained: Sequence[tuple[KernelSummary, Explanation]]

    def findings(self) -> list[RunFinding]:
        return [finding for rule in rules("replayed") for finding in rule.replayed(self)]
