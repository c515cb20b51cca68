"""The steps of `clwhy optimize`."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from clwhy.frontend.tree import Variable
from clwhy.records.errors import InputError
from clwhy.records.finding import Gain
from clwhy.records.note import Note
from clwhy.records.optimization import Checked, Optimization
from clwhy.records.run import RunReport
from clwhy.rules.host.sources import Sources
from clwhy.runtime.worker import Worker
from clwhy.substitution.plan import write_plan
from clwhy.trace.leftovers import Leftovers
from clwhy.trace.manifest import Manifest
from clwhy.trace.process import require_program
from clwhy.trace.read import Process, Trace
from clwhy.trace.recording import Inherited, TraceOptions
from clwhy.workflows.home.patches import patches
from clwhy.workflows.optimize.candidate import (
    FixOnTrial,
    call_runners_up,
    kept,
    plan_of,
    revive_displaced,
)
from clwhy.workflows.optimize.captures import hot_cases, trace_plainly, wanted_launches
from clwhy.workflows.optimize.checking import Checker
from clwhy.workflows.optimize.folder import OptimizeFolder
from clwhy.workflows.optimize.fusing import captured_runs, fusion_candidates
from clwhy.workflows.optimize.host_fixes import host_fixes
from clwhy.workflows.optimize.kernel_fixes import kernel_candidates, was_cut_short
from clwhy.workflows.optimize.launch_runs import launch_runs
from clwhy.workflows.optimize.outputs import Reference
from clwhy.workflows.optimize.request import OptimizeRequest
from clwhy.workflows.optimize.runs import Runner, ending_of, unrepeatable
from clwhy.workflows.optimize.timing import Pairs, keep_faster
from clwhy.workflows.run.case_source import CaseWriter
from clwhy.workflows.run.devices import Devices, unused_gpu_notes
from clwhy.workflows.run.recovery import Recovery
from clwhy.workflows.run.replay import Replay
from clwhy.workflows.run.report import diagnose_run, with_kernels
from clwhy.workflows.session import ShowProgress

_FOR_FUSING = 0.25  # of the budget, on top of it


def optimize(
    request: OptimizeRequest,
    folder: OptimizeFolder,
    inherited: Inherited,
    progress: ShowProgress,
    tell: Callable[[str], None],
) -> Optimization:
    require_program(request.command, "clwhy optimize -o DIR")
    with folder.opened() as scratch, _running(request, inherited, scratch, tell) as runner:
        began = time.monotonic()
        traces = trace_plainly(runner, folder.run)  # its output is shown, so no progress is
        with (
            progress("reading the trace") as runner.show,
            Devices(lambda wanted: Worker(wanted, request.timeout_s, runner.show)) as devices,
        ):
            optimizer = _Optimizer(request, folder, runner, devices, *traces)
            candidates = optimizer.find()
            checked, pairs = optimizer.try_out(candidates)
            runner.show("writing the patches")
            made = patches([one.for_source for one in kept(candidates) if one.for_source])
        folder.hand_over(plan_of(kept(candidates)), made.files)
        whole = pairs.whole_run
        result = Optimization(
            command=optimizer.report.command,
            folder=str(folder.path),
            gain=whole.gain if whole else Gain(1.0, "fix"),
            whole_run=whole,
            main_loop=pairs.main_loop,
            device=pairs.of(lambda run: run.device_s),
            kernels=pairs.of(lambda run: run.kernels_s),
            timed_pairs=len(pairs.plain),
            fixes=tuple(one.summary for one in candidates),
            checked=checked,
            cut_short=optimizer.cut_short,
            patches=made.patches,
            in_source=made.fixes,
            tolerance=request.tolerance,
            runs=runner.count,
            took_s=time.monotonic() - began,
            notes=optimizer.notes,
            run=optimizer.report,
        )
        folder.save(result)
        if request.apply:
            folder.save(result := replace(result, applied=tuple(made.apply())))
        return result


@contextmanager
def _running(
    request: OptimizeRequest, inherited: Inherited, scratch: Path, tell: Callable[[str], None]
) -> Iterator[Runner]:
    tell(Note("optimize.runs-often", program=request.command[0]))
    runner = Runner(request.command, inherited, scratch, request.compare)
    try:
        yield runner
    finally:
        if runner.has_spoilt_files and runner.count > 1:
            tell(Note("optimize.spoilt"))


def _replace_dropped(candidates: list[FixOnTrial]) -> bool:
    return revive_displaced(candidates) | call_runners_up(candidates)


class _Optimizer:
    def __init__(
        self,
        request: OptimizeRequest,
        folder: OptimizeFolder,
        runner: Runner,
        devices: Devices,
        trace: Trace,
        earlier: Trace | None,
    ):
        self._request, self._folder, self._runner = request, folder.run, runner
        self._devices, self._trace, self._earlier = devices, trace, earlier
        report, self._kernels = diagnose_run(trace, devices)
        self.report: RunReport = replace(
            report, notes=(*unused_gpu_notes(trace, devices), *report.notes)
        )
        self._folder.save(self.report)
        self._runs = launch_runs(trace.processes) if request.budget_s else []
        self._replays: dict[int, Replay] = {}
        self._sources: dict[int, Sources] = {}
        self._checker: Checker | None = None

    @property
    def cut_short(self) -> tuple[str, ...]:
        return tuple(one.summary.name for one in self._replays.values() if was_cut_short(one))

    @property
    def notes(self) -> tuple[str, ...]:
        failures = len(self._checker.failures) if self._checker else 0
        return (Note("optimize.flaky", count=failures),) * bool(failures)

    def find(self) -> list[FixOnTrial]:
        request, folder, show = self._request, self._folder, self._runner.show
        if not self.report.calls:
            return []
        with Leftovers() as leftovers:
            captured = self._capture(leftovers)
            earlier = self._earlier.processes if self._earlier else ()
            built = [note.text.encode() for one in earlier for note in one.sources.values()]
            with Recovery(show, [*built, *leftovers.texts()]) as recovery:
                writer = CaseWriter(self._devices, folder.manifest, recovery, goes_on=True)
                runs = [*captured_runs(self._runs, captured, folder.cases, writer, self._devices)]
                hot = hot_cases(self._kernels, captured, folder, writer)
        if not writer.goes_on:
            raise KeyboardInterrupt
        self._replays = {one.typical.kernel.digest: one.typical for one in hot}
        found = [*kernel_candidates(hot, self._earlier, self._devices, folder, request, show)]
        fusing_s = _FOR_FUSING * request.budget_s
        found += fusion_candidates(runs, [*found], self._earlier, self._devices, fusing_s, show)
        found += host_fixes(self.report, self._trace.processes)
        self.report = with_kernels(self.report, [one.typical.summary for one in hot])
        folder.save(self.report)
        return found

    def try_out(self, candidates: list[FixOnTrial]) -> tuple[Checked | None, Pairs]:
        """Runners-up that get their turn join the list."""
        runner, checker, pairs = self._runner, self._checker, Pairs()
        if not checker:
            return None, pairs
        call_runners_up(candidates)
        while kept(candidates):
            self._devices.close()  # the program may need all of the device's memory
            runner.plan.mkdir(exist_ok=True)
            write_plan(runner.plan, plan_of(kept(candidates)), Manifest(runner.plan))
            checker.keep_sound(candidates)
            if not _replace_dropped(candidates):
                pairs = keep_faster(runner, checker, candidates)
                if not _replace_dropped(candidates):
                    break
        if runner.has_spoilt_files:
            with checker.run("so that its files are right again"):
                pass
        return (checker.checked, pairs) if kept(candidates) else (None, Pairs())

    def _capture(self, leftovers: Leftovers) -> Trace:
        """That run is also the one that the fixed ones are compared with."""
        request, folder, runner = self._request, self._folder, self._runner
        only = wanted_launches(self._kernels) if request.budget_s else []
        only += [launch for run in self._runs for launch in run.launches]
        limit = request.capture_limit_mb * 10**6 if only else 0
        options = TraceOptions(limit, only=only, leftovers=leftovers, readbacks=True)
        runner.show(f"run {runner.count + 1}, to capture launches")
        captured = runner.record(folder.trace / "again", folder.manifest, options)
        outputs, ending = runner.outputs(captured), ending_of(captured)
        if ending not in (ending_of(self._trace), 0):
            raise unrepeatable(ending)
        if runner.unwritten:
            raise InputError(f"--compare: run again, the program wrote no {runner.unwritten[0]}.")
        reference = Reference(outputs, self._parameters, request.tolerance)
        self._checker = Checker(runner, reference, ending, request.tolerance)
        self._sources = {one.pid: Sources(one, self._devices.macros) for one in captured.processes}
        return captured

    def _parameters(self, process: Process, code: int) -> Sequence[Variable]:
        note = process.kernels.get(code)
        replay = self._replays.get(note.digest) if note else None
        if replay and replay.subject:
            return replay.subject.parameters
        survey = self._sources[process.pid].survey(code)
        return survey.parameters if survey else ()
