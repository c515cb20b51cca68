"""Consecutive launches that hand their data on through memory, where one launch would do."""

from collections.abc import Iterator, Sequence

from clwhy.cases.arguments import BufferArgument, Call
from clwhy.records.run import RunFinding
from clwhy.records.units import listed, size
from clwhy.rules.host.handovers import handovers
from clwhy.rules.host.host_trace import HostTrace, device_cost
from clwhy.rules.registry import Rule

_LEAST_SHARE = 0.05  # of the time from the first command to the last
NAME_THE_OUTPUTS = (
    "Every buffer is still stored. If some are read by nothing else, name the others in "
    'outputs = ["NAME"], and those stores go too.'
)


def handed_on(calls: Sequence[Call]) -> dict[str, int]:
    """The bytes of each buffer that one launch writes and a later one reads."""
    written, found = set[str](), dict[str, int]()
    for call in calls:
        buffers = [one for one in call.arguments if isinstance(one, BufferArgument)]
        found |= {one.shared: one.nbytes for one in buffers if one.reads and one.shared in written}
        written |= {one.shared for one in buffers if one.writes}
    return found


def evidence(calls: Sequence[Call], first: int) -> str:
    """`first` is the number of the first launch."""
    kernels, passed = listed([call.kernel for call in calls]), handed_on(calls)
    said = f"Launches {first} {'to' if calls[2:] else 'and'} {first + len(calls) - 1} ({kernels})"
    if not passed:
        return f"{said} each make a pass over the same data."
    nbytes = size(sum(passed.values()))
    return f"{said} hand {listed([*passed])} on through memory: {nbytes}, stored and loaded again."


def unfused_kernels(traced: HostTrace) -> Iterator[RunFinding]:
    """One launch takes about as long as the longest of them, at best."""
    for run in handovers(traced):
        times = [device_cost(rows)[0] for rows in run]
        saved_s = sum(times) - max(times)
        if saved_s < _LEAST_SHARE * traced.working_s:
            continue
        names = listed([traced.process.kernel_name(rows["code"][0]) for rows in run])
        yield traced.finding(
            RULE,
            run[0],
            f"{names} were launched one after another {len(run[0]):,} times, with one size. In a "
            "sample, each work-item takes up only elements that it has stored itself.",
            "Do their work in one kernel, and keep what nothing else reads in variables. "
            "`clwhy explain` writes that kernel for a case that has them as a sequence.",
            (saved_s, "bound"),
        )


RULE = Rule(
    id="unfused-kernels",
    title="Consecutive launches could be one",
    order=105,
    trace=unfused_kernels,
)
