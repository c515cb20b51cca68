"""The same program is built, or the same kernel created, again and again."""

import re
from collections.abc import Iterator

import numpy as np

from clwhy.records.run import RunFinding
from clwhy.records.units import plural, seconds
from clwhy.rules.host.host_trace import HostTrace, in_call_s
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import Table
from clwhy.trace.spans import grouped, is_first, positions_by

_FEWEST_KERNELS = 10
_LEAST_SHARE = 0.02
_INCLUDE = re.compile(r"#\s*include\b")


def repeated_build(traced: HostTrace) -> Iterator[RunFinding]:
    builds = traced.process.only(*fmt.COMPILES)
    repeats = builds[~is_first(builds["detail"]) & (builds["detail"] != 0)]
    for rows in grouped(repeats, "site"):
        each = seconds(in_call_s(rows) / len(rows))
        yield traced.finding(
            RULE,
            rows,
            f"{plural(len(rows), 'build')} here repeated an earlier one, with the same source, "
            f"options and devices, at {each} each.",
            "Build once, and keep the context, the program and its kernels."
            + _proviso(traced, rows),
            (in_call_s(rows), "measured"),
        )
    yield from _repeated_kernels(traced)


def _repeated_kernels(traced: HostTrace) -> Iterator[RunFinding]:
    made = traced.new_kernels
    # Each new program needs its new kernels, and threads cannot share a kernel's arguments.
    kept = ~is_first(*(made.calls[name] for name in ("detail", "code", "thread")))
    again, until, unsure = made.calls.compress(kept), made.ready[kept], made.unsure[kept]
    costs = until - again["start"] - traced.paused.within(again["start"], until)
    groups = list(positions_by(again["code"], fewest=_FEWEST_KERNELS))
    if sum(costs[at].sum() for at in groups) < _LEAST_SHARE * traced.working_s:
        return
    for at in groups:
        rows, cost_s = again.take(at), float(costs[at].sum())
        name = traced.process.kernel_name(rows["code"][0])
        outside_s = cost_s - in_call_s(rows)
        cause = "Some drivers compile then."
        advice = "Create it once in each thread, and only set its arguments anew."
        if outside_s > cost_s / 2:
            cause = f"Of that, {seconds(outside_s / len(rows))} is the binding's, after the call."
            advice += " In pyopencl, each `program.name` makes a kernel: keep it in a variable."
        yield traced.finding(
            RULE,
            rows,
            f"The kernel {name} was created {plural(len(rows) + 1, 'time')} from one program, "
            f"at {seconds(cost_s / len(rows))} each. {cause}",
            advice,
            (cost_s, "bound" if unsure[at].any() else "measured"),
            traced.part_in_loop(rows, costs[at]),
            kernel=name,
        )


def _proviso(traced: HostTrace, builds: Table) -> str:
    """The same text can still make another program, or one with its state reset."""
    process = traced.process
    made = process.only(*fmt.NEW_PROGRAMS)
    digests = set(made["detail"][np.isin(made["subject"], builds["subject"])].tolist())
    texts = [process.sources[digest].text for digest in digests if digest in process.sources]
    codes = [code for code, kernel in process.kernels.items() if kernel.source in digests]
    codes = np.intersect1d(codes, process.launches["code"]).tolist()
    footprints = (traced.sources.footprint(code) for code in codes)
    proviso = ""
    if any(_INCLUDE.search(text) for text in texts):
        proviso += " Its headers were not compared: build anew if the program rewrites one."
    if not texts or any(not own or own.keeps_state for own in footprints):
        proviso += " A build also resets any program-scope variables: reset those yourself."
    return proviso


RULE = Rule(
    id="repeated-build",
    title="The same program is built, or the same kernel created, again",
    order=330,
    trace=repeated_build,
)
