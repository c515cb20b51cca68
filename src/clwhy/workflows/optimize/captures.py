"""Traces the program, and captures launches that stand for the range of each hot kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from clwhy.records.errors import InputError
from clwhy.trace.captures import saved_launches
from clwhy.trace.format import ApiCall
from clwhy.trace.read import Trace
from clwhy.trace.recording import TraceOptions
from clwhy.workflows.optimize.runs import Runner, ending_of, unrepeatable
from clwhy.workflows.run.case_source import CaseWriter
from clwhy.workflows.run.folder import RunFolder
from clwhy.workflows.run.kernels import TracedKernel
from clwhy.workflows.run.replay import Replay, hot_kernels, make_case, make_cases

_ENDS = (0.05, 0.98)  # of a kernel's time, from its smallest launches up
_UNLIKE = 2  # times the typical launch's size or time
_LEAST_S, _LEAST_SHARE = 1e-3, 1e-3  # below both, no fix repays its loading


@dataclass
class HotKernel:
    typical: Replay
    others: list[Replay] = field(default_factory=list)  # its small and its large launches


def trace_plainly(runner: Runner, folder: RunFolder) -> tuple[Trace, Trace | None]:
    """Also returns an earlier run, if that may have filled a cache which all later ones read."""
    options = TraceOptions(checks=True)
    first = runner.record(folder.trace, folder.manifest, options)
    status, launches = first.recording.status or 0, sum(len(p.launches) for p in first.processes)
    if status < 0 or (status and not launches):
        how = (
            f"by signal {-status}" if status < 0 else f"with exit code {status}, before any launch"
        )
        raise InputError(f"Without any fix, the program ended {how}. `clwhy run` may show why.")
    if runner.unwritten:
        raise InputError(f"--compare: the program wrote no file {runner.unwritten[0]}.")
    if not any(len(process.only(ApiCall.GetProgramInfo)) for process in first.processes):
        return first, None
    folder.clear()
    second = runner.record(folder.trace, folder.manifest, options)
    if ending_of(second) not in (status, 0):
        raise unrepeatable(ending_of(second))
    return second, first


def worth_fixing(kernels: Sequence[TracedKernel]) -> list[TracedKernel]:
    hot = hot_kernels(kernels)
    return [k for k in hot if k.summary.total_s >= _LEAST_S or k.summary.share >= _LEAST_SHARE]


def wanted_launches(kernels: Sequence[TracedKernel]) -> list[tuple[int, int]]:
    plain = (k for k in worth_fixing(kernels) if not k.summary.note)  # not in a command buffer
    return [(k.digest, n) for k in plain for n in (k.typical_launch(), *_ends(k))]


def hot_cases(
    kernels: Sequence[TracedKernel], captured: Trace, folder: RunFolder, writer: CaseWriter
) -> list[HotKernel]:
    """One for each kernel. Only the hot ones have cases."""
    saved, others = saved_launches(captured), []
    for kernel in kernels:
        by_number = {one.note.launch: one for one in saved.get(kernel.digest, ())}
        # Where there was no room for the typical one, another takes its place.
        has_typical = by_number and kernel.typical_launch() in by_number
        numbers = by_number.keys() & {*_ends(kernel)} if has_typical else ()
        others.append([Replay(kernel, kernel.summary) for _ in numbers])
        for replay, number in zip(others[-1], numbers, strict=True):
            make_case(replay, by_number[number], folder.cases, writer, f"-launch{number}")
    typical = make_cases(kernels, worth_fixing(kernels), captured, folder.cases, writer)
    return [HotKernel(*pair) for pair in zip(typical, others, strict=True)]


def _ends(kernel: TracedKernel) -> Iterator[int]:
    numbers = [kernel.typical_launch(), *kernel.launches_at(_ENDS)]
    typical, *ends = kernel.process.calls[kernel.rows[[number - 1 for number in numbers]]]
    for number, row in zip(numbers[1:], ends, strict=True):
        pairs = (sorted([float(row[name]), float(typical[name])]) for name in ("amount", "took"))
        if any(high >= _UNLIKE * low for low, high in pairs) and not row["cold"]:
            yield number
