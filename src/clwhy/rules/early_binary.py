"""A program's binary is saved before the driver has compiled its kernels."""

from collections.abc import Iterator

import numpy as np

from clwhy.records.run import RunFinding
from clwhy.records.units import plural, seconds
from clwhy.rules.host.host_trace import HostTrace
from clwhy.rules.registry import Rule
from clwhy.trace import format as fmt
from clwhy.trace.format import ApiCall, Table
from clwhy.trace.spans import Seconds, is_first

_LEAST_S = 0.025  # of one compilation; loading machine code takes a few milliseconds
_LEAST_SHARE = 0.02  # of the run, for all of them
_AT_CREATION = ("they were created", "after all the kernels have been created")
_AT_LAUNCH = (
    "they were first launched",
    "after each kernel has run with the group sizes that the program uses",
)


def early_binary(traced: HostTrace) -> Iterator[RunFinding]:
    made = traced.process.only(*fmt.named("CreateKernel"))
    made = made.compress(is_first(made["code"]))
    yield from _findings(traced, made, made["end"] - made["start"], made["detail"], *_AT_CREATION)
    launches = traced.first_uses.commands
    yield from _findings(traced, launches, *_at_launch(traced), *_AT_LAUNCH)


def explained_launches(traced: HostTrace) -> Table:
    """Marks the first uses that a better binary would have spared."""
    delay_s, programs = _at_launch(traced)
    return np.asarray(
        _are_compilations(traced, delay_s) & np.isin(programs, _loads(traced)["subject"])
    )


def _are_compilations(traced: HostTrace, costs: Seconds) -> Table:
    long = costs >= _LEAST_S
    return np.asarray(
        long & (costs[long].sum() >= _LEAST_SHARE * traced.process.calls["end"].max())
    )


def _at_launch(traced: HostTrace) -> tuple[Seconds, Table]:
    """Each first use's compilation, and its program. Only PoCL's binaries are known to keep it."""
    uses, process = traced.first_uses, traced.process
    keeping = [id for id, one in process.devices.items() if "pocl" in one.platform_version.lower()]
    made = process.only(*fmt.named("CreateKernel"))
    program_of = dict(zip(made["code"].tolist(), made["detail"].tolist(), strict=True))
    programs = np.array([program_of.get(code, 0) for code in uses.commands["code"].tolist()], int)
    return uses.delay_s * (uses.compiled & np.isin(uses.commands["device"], keeping)), programs


def _loads(traced: HostTrace) -> Table:
    """Of binaries that may be early. One that this process made is judged where it was fetched."""
    loads = traced.process.only(ApiCall.CreateProgramWithBinary)
    return loads.compress(loads["code"] == 0)


def _findings(
    traced: HostTrace, rows: Table, costs: Seconds, programs: Table, when: str, remedy: str
) -> Iterator[RunFinding]:
    late = _are_compilations(traced, costs)
    rows, costs, programs = rows[late], costs[late], programs[late]
    fetches = traced.process.only(ApiCall.GetProgramInfo)
    fetches = fetches.compress(fetches["subject"] != 0)
    # The last fetch counts: it holds all that was compiled by then.
    fetched = dict(zip(fetches["subject"].tolist(), fetches["end"].tolist(), strict=True))
    after = np.array([fetched.get(program, np.inf) for program in programs.tolist()])
    after = after < rows["start"]
    loads = _loads(traced)
    loaded = np.isin(programs, loads["subject"])
    for calls, kept, words in (
        (loads, loaded, "came from binaries that were loaded here, yet took {} to compile when {}"),
        (fetches, after & ~loaded, "took {} to compile when {}, after the binary was fetched here"),
    ):
        if not kept.any():
            continue
        cost_s, count = float(costs[kept].sum()), len(np.unique(rows["code"][kept]))
        yield traced.finding(
            RULE,
            calls.compress(np.isin(calls["subject"], programs[kept])),
            f"Kernels {words.format(seconds(cost_s), when)} ({plural(count, 'kernel')}). The "
            "binary lacks that code, so each run that loads it compiles again, unless the driver's "
            "own cache is on and has it.",
            f"Fetch CL_PROGRAM_BINARIES {remedy}, and delete the binaries that were saved so far.",
            (cost_s, "measured" if calls is loads else "estimate"),
            0,
            count=count,
            one_time=True,
        )


RULE = Rule(
    id="early-binary",
    title="A binary was saved before the driver had compiled it",
    order=325,
    trace=early_binary,
)
