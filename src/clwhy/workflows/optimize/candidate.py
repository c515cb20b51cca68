"""A fix on its way through the program's checks and timings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from clwhy.records.optimization import FixOutcome, ProgramFix
from clwhy.substitution.plan import ExecPlan, HostFix, KernelFix
from clwhy.workflows.home.patches import VerifiedFix
from clwhy.workflows.optimize.run_times import RunTimes
from clwhy.workflows.run.replay import Replay


@dataclass(eq=False)
class FixOnTrial:
    entry: KernelFix | HostFix  # in the plan
    summary: ProgramFix
    cost_s: Callable[[RunTimes], float]  # the time that it bears on
    replay: Replay | None = None  # of its kernel
    for_source: VerifiedFix | None = None  # None: it has no patch
    displaced: Sequence["FixOnTrial"] = ()  # by a fusion: its kernels' own fixes
    runner_up: "FixOnTrial | None" = None  # slower, but it keeps the order of sums

    @property
    def name(self) -> str:
        return self.summary.name

    @property
    def is_kept(self) -> bool:
        return self.summary.outcome == "kept"

    def drop(self, outcome: FixOutcome, reason: str) -> None:
        self.summary = replace(self.summary, outcome=outcome, reason=reason)


def kept(candidates: Sequence[FixOnTrial]) -> list[FixOnTrial]:
    return [one for one in candidates if one.is_kept]


def revive_displaced(candidates: Sequence[FixOnTrial]) -> bool:
    """Those that made way for a fix which was then dropped. False: there are none."""
    failed = [one for one in candidates if one.displaced and not one.is_kept]
    for one in failed:
        for other in one.displaced:
            other.summary = replace(other.summary, outcome="kept", reason=None)
        one.displaced = ()
    return bool(failed)


def call_runners_up(candidates: list[FixOnTrial]) -> bool:
    """Adds those of the fixes that proved wrong. False: there are none."""
    failed = (one for one in candidates if one.summary.outcome == "wrong")
    called = [one.runner_up for one in failed if one.runner_up and one.runner_up not in candidates]
    candidates += called
    return bool(called)


def names(candidates: Sequence[FixOnTrial]) -> list[str]:
    return [one.name for one in candidates]


def plan_of(candidates: Sequence[FixOnTrial]) -> ExecPlan:
    entries = [one.entry for one in candidates]
    return ExecPlan(
        kernels=tuple(entry for entry in entries if isinstance(entry, KernelFix)),
        host=tuple(entry for entry in entries if isinstance(entry, HostFix)),
    )
