"""Work that the driver put off until a kernel or a buffer was first used."""

from collections.abc import Iterator

import numpy as np

from clwhy.records.run import RunFinding
from clwhy.records.units import plural, seconds, size
from clwhy.rules.early_binary import explained_launches
from clwhy.rules.host.host_trace import HostTrace
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import Table, call_name
from clwhy.trace.spans import Seconds

_LEAST_S, _LEAST_SHARE = 0.01, 0.05
_FEWEST_RECURRING = 3

_COMPILATION = (
    "Too little memory was new to explain that, so the driver compiled or loaded the kernel then.",
    "Keep to few group sizes, and leave the driver's kernel cache on. To time the steady state, "
    "launch each kernel once beforehand, on scratch data.",
)
_ALLOCATION = (
    "The driver deferred the allocation of {} until its first use.",
    "Create buffers once and keep them. To time the steady state, write each one's data first.",
)
_EITHER = (
    "Both the kernel and {} of memory were new, so it is deferred allocation, compilation or both.",
    "To time the steady state, run it once beforehand, and then restore its data. To tell the two "
    "apart, write the buffers' data before the launch.",
)


def first_run_cost(traced: HostTrace) -> Iterator[RunFinding]:
    uses = traced.first_uses
    too_long, compiled = uses.too_long_for_memory, uses.compiled
    for (cause, advice), costs in (
        (_COMPILATION, uses.delay_s * (compiled & ~explained_launches(traced))),
        (_ALLOCATION, uses.slower_s + uses.delay_s * (~uses.new_kernel & ~too_long)),
        (_EITHER, uses.delay_s * (uses.new_kernel & ~compiled)),
    ):
        if costs.sum() >= max(_LEAST_S, _LEAST_SHARE * traced.working_s):
            rows, costs = uses.commands[costs > 0], costs[costs > 0]
            memory = size(int(rows["fresh_bytes"].sum()))
            message = f"{_evidence(traced, rows, costs)} {cause.format(memory)}"
            yield traced.finding(
                RULE,
                rows[[costs.argmax()]],
                message,
                advice,
                (float(costs.sum()), "measured"),
                traced.part_in_loop(rows, costs),
                count=len(rows),
                one_time=not _recurs(traced, rows),
            )


def _recurs(traced: HostTrace, rows: Table) -> bool:
    """A loop that keeps bringing new buffers or group sizes pays for as long as it runs."""
    loop = traced.rounds
    if not loop or np.count_nonzero(inside := loop.holds(rows)) < _FEWEST_RECURRING:
        return False
    return bool(np.ptp(rows["end"][inside]) >= (loop.end_s - loop.start_s) / 2)


def _evidence(traced: HostTrace, rows: Table, costs: Seconds) -> str:
    worst, commands = rows[costs.argmax()], traced.process.commands
    is_launch = worst["call"] in fmt.LAUNCHES
    name = traced.process.kernel_name(worst["code"])
    what = f"launch of {name}" if is_launch else f"{call_name(worst['call'])} on a buffer"
    alike = commands["timed"] & (commands["index"] > worst["index"])
    for column in ("call", "code", "amount"):
        alike &= commands[column] == worst[column]
    text = f"The first {what} cost {seconds(costs.max())} extra"
    if alike.any():
        text += f"; later ones take {seconds(float(np.median(commands['took'][alike])))}"
    if len(rows) > 1:
        others = plural(len(rows) - 1, "other first use")
        text += f". {others} cost {seconds(costs.sum() - costs.max())}"
    return f"{text}."


RULE = Rule(
    id="first-run-cost",
    title="The driver allocated or compiled at the first use",
    order=320,
    trace=first_run_cost,
)
