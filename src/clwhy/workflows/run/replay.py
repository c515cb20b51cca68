"""Makes cases of a run's captured launches, and explains the hottest."""

import dataclasses
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from clwhy.cases.arguments import Runnable
from clwhy.cases.load import Flags, load_case
from clwhy.cases.write import plain_args
from clwhy.measure.launch import measure
from clwhy.measure.subject import Subject, compile_case, prepare, with_arguments
from clwhy.records.case import Case
from clwhy.records.errors import ClwhyError, DeviceError, InputError
from clwhy.records.explanation import Explanation
from clwhy.records.finding import Finding
from clwhy.records.hardware import Target
from clwhy.records.note import Note
from clwhy.records.run import AT_HOME, Capture, Diagnosis, KernelSummary
from clwhy.rules.host.sources import Sources
from clwhy.rules.registry import rules
from clwhy.runtime.worker import Worker
from clwhy.trace.captures import Saved, saved_launches, why_not_saved
from clwhy.trace.format import HOST_DATA, has_flag
from clwhy.trace.manifest import Manifest
from clwhy.trace.read import Trace
from clwhy.workflows.explain.cache_levels import with_cache_levels
from clwhy.workflows.explain.dispatching import fixed_case
from clwhy.workflows.explain.explain import explain_launch, terms_of
from clwhy.workflows.explain.offloading.choice import NO_CPU, choose_cpu
from clwhy.workflows.explain.remedies import Fix
from clwhy.workflows.home.relocation import relocated
from clwhy.workflows.run.case_source import CaseWriter
from clwhy.workflows.run.conditions import ReplayTimer, doubt, only_the_replay_matches
from clwhy.workflows.run.devices import Devices
from clwhy.workflows.run.folder import RunFolder
from clwhy.workflows.run.kernels import SimilarLaunches, TracedKernel
from clwhy.workflows.run.peers import peers_of

_MOST_CASES = 16
_LEAST_SHARE = 0.02  # of all the kernels' time


@dataclass
class Replay:
    kernel: TracedKernel
    summary: KernelSummary
    saved: Saved | None = None
    similar: SimilarLaunches | None = None
    explanation: Explanation | None = None
    subject: Subject | None = None
    fix: Fix | None = None

    def give_up(self, why: str) -> None:
        self.summary = replace(self.summary, note=why)


def hot_kernels(kernels: Sequence[TracedKernel]) -> list[TracedKernel]:
    total_s = sum(kernel.summary.total_s for kernel in kernels)
    return [k for k in kernels[:_MOST_CASES] if k.summary.total_s >= _LEAST_SHARE * total_s]


def make_cases(
    kernels: Sequence[TracedKernel],
    hot: Sequence[TracedKernel],
    trace: Trace,
    cases: Path,
    writer: CaseWriter,
) -> list[Replay]:
    """One for each kernel. The first few are `hot`; the captures of the others are deleted."""
    saved, limit = saved_launches(trace), trace.recording.capture_limit_bytes
    replays = [Replay(kernel, kernel.summary) for kernel in kernels]
    for replay in replays[: len(hot)] if limit else ():
        kernel = replay.kernel
        if kernel.summary.note:
            continue
        if _waits_for_others(kernel):
            replay.give_up(Note("run.polls"))
        elif found := saved.get(kernel.digest):
            make_case(replay, max(found, key=lambda s: s.process is kernel.process), cases, writer)
        else:
            note = why_not_saved(kernel.process, kernel.code, limit)
            replay.give_up(note)
    writer.manifest.delete(*trace.folder.glob("*.capture-*"))
    return replays


def _waits_for_others(kernel: TracedKernel) -> bool:
    """Alone, it might never end."""
    launches = kernel.process.launches
    launches = launches.compress(launches["code"] == kernel.code)
    sources = Sources(kernel.process, lambda device, names, options: {})
    may_be_told = has_flag(launches, HOST_DATA) | launches["held_up"]
    if not may_be_told.any() or sources.mentions(kernel.code, "volatile", "atom") is False:
        return False
    footprint = sources.footprint(kernel.code)
    return footprint.polls if footprint else bool(launches["held_up"].any())


def make_case(
    replay: Replay, saved: Saved, cases: Path, writer: CaseWriter, suffix: str = ""
) -> None:
    name = re.sub(r"[^\w-]", "_", saved.kernel.name)[:100] + suffix
    names = (cases / (f"{name}-{n}" if n > 1 else name) for n in range(1, _MOST_CASES + 2))
    try:
        cases.mkdir(mode=0o700, exist_ok=True)
        folder = saved.folder.rename(next(path for path in names if not path.exists()))
        writer.manifest.enter(*folder.iterdir())
        saved, case = writer.write(saved, folder, replay.kernel.device)
    except (ClwhyError, OSError) as error:
        replay.give_up(Note("run.no-case", error=error))
        return
    capture = Capture(str(case), saved.note.launch, saved.launch, None)
    if like := replay.kernel.similar(saved.note.launch):
        capture = replace(
            capture,
            traced_s=like.median_s,
            conditions=like.conditions,
            traced_launches=like.count,
            traced_after_pause=like.after_pause,
        )
    replay.saved, replay.similar = saved, like
    replay.summary = replace(replay.summary, capture=replay.kernel.with_likes(capture))


def explain_case(
    replay: Replay,
    devices: Devices,
    folder: RunFolder,
    budget_s: float | None,
    on_cpu: bool,
    for_page: bool = False,
    target: Target | None = None,
    tolerance: float | None = None,
    is_for_exec: bool = False,
) -> None:
    capture, saved = replay.summary.capture, replay.saved
    assert capture
    assert saved
    path = Path(capture.case)
    try:
        worker = devices.worker(replay.kernel.device)
        subject = name_arguments(worker, saved, path, folder.manifest)
        subject = prepare(worker, load_case(path, Flags()), target) if target else subject
        peers = peers_of(replay.kernel, subject.runnable)
        subject = dataclasses.replace(subject, peers=peers, is_for_exec=is_for_exec)
        rival = choose_cpu(worker, target, None if on_cpu else NO_CPU)
        terms = terms_of(worker, target, budget_s, tolerance=tolerance)
        result, fix = explain_launch(worker, subject, terms, rival)
        if target and _overruns_only_there(worker, path, result):
            note = Note("run.not-for-target", name=target.name)
            replay.give_up(note)
            return
        if for_page:
            result = with_cache_levels(worker, result)
    except ClwhyError as error:
        cause = error.summary if isinstance(error, DeviceError) else str(error)
        replay.give_up(Note("run.not-explained", cause=cause))
        return
    replay.subject, replay.fix = subject, fix
    file = path.with_name("explanation.json")
    with suppress(InputError):  # the report holds its findings all the same
        folder.write(file, result)
        capture = replace(capture, explanation=str(file))
    if at_home := relocated(result, subject, saved):
        result = at_home
        with suppress(InputError):  # the page then shows the case's copy
            folder.write(file.with_name(AT_HOME), result)
    if result.time and not target:  # with one, it is timed only roughly
        capture = replace(capture, steady_s=result.time.median_s)
    if capture.steady_s and not is_for_exec:  # that fix is timed in the program itself
        with suppress(DeviceError):  # the explanation stands without it
            fits = bool(result.verdict.fits_in_cache)
            fixed = fixed_case(subject, fix.package) if fix else None
            capture = _in_conditions(worker, subject.runnable, replay, capture, fits, fixed)
    _summarize(replay, capture, result, budget_s)


def _overruns_only_there(worker: Worker, path: Path, result: Explanation) -> bool:
    """The program chose its sizes for the branch and the sub-groups of the device that it had."""
    if not any(finding.id == "out-of-bounds" for finding in result.findings):
        return False
    return not measure(worker, prepare(worker, load_case(path, Flags())), None, 0).overruns


def name_arguments(worker: Worker, saved: Saved, path: Path, manifest: Manifest) -> Subject:
    """Writes the case again, now that a build has given the parameters' names and types."""
    compiled = compile_case(worker, load_case(path, Flags()))  # once: it can take many seconds
    subject = with_arguments(worker, compiled)
    arguments = subject.runnable.arguments
    saved.write(path.parent, manifest, plain_args(saved.entries, subject.parameters, arguments))
    return with_arguments(worker, dataclasses.replace(compiled, case=load_case(path, Flags())))


def _summarize(
    replay: Replay, capture: Capture, result: Explanation, budget_s: float | None
) -> None:
    # Without counts, `explain` says first why, and what is missing for that.
    uncounted = result.notes[:1] if result.counts.sample is None else ()
    replay.explanation = result
    # One launch cannot show that its neighbours keep the data on the device. The run decides.
    of_the_run = {rule.id for rule in rules("replayed")}  # one launch cannot speak for those
    findings = tuple(finding for finding in result.findings if finding.id not in of_the_run)
    outcome = _outcome(result, findings, budget_s)
    carries_over = doubt(capture) if findings or result.profile else None
    parts = [*filter(None, [outcome, carries_over, *uncounted])]
    note = Note("run.kernel", first=parts[0]).then(*parts[1:]) if parts else None
    diagnosis = Diagnosis(
        file=result.file,
        verdict=result.verdict,
        profile=result.profile,
        profile_noise=result.profile_noise,
    )
    replay.summary = replace(
        replay.summary, capture=capture, findings=findings, note=note, diagnosis=diagnosis
    )


def _in_conditions(
    worker: Worker,
    runnable: Runnable,
    replay: Replay,
    capture: Capture,
    fits_in_cache: bool,
    fixed: Case | None,
) -> Capture:
    if not (replay.similar and replay.saved) or runnable.queue:  # it has no queue for children
        return capture
    stage = ReplayTimer(worker, replay.similar, replay.saved)
    capture = stage.replayed(capture, runnable, fits_in_cache)
    if fixed and not fixed.launches and only_the_replay_matches(capture):  # it times one launch
        fixed_s = stage.time_s(prepare(worker, fixed).runnable, capture.evicted)
        return replace(capture, fixed_s=fixed_s)
    return capture


def _outcome(
    result: Explanation, findings: Sequence[Finding], budget_s: float | None
) -> str | None:
    """Silence about a hot kernel would read as if it were fine."""
    if any(finding.patch for finding in findings):
        return Note("run.patched-copy", needs_host=any(finding.dispatch for finding in findings))
    if findings or result.verdict.at_ceiling or result.target or not result.counts.sample:
        return None
    cut_short = budget_s == 0 or any(trial.outcome == "not-run" for trial in result.tried)
    outcome = Note("run.no-cause", cut_short=cut_short)
    inexact = [
        t for t in result.tried if t.outcome == "different-output" and t.factor and not t.after
    ]
    if best := max(inexact, key=lambda trial: trial.factor or 0, default=None):
        return outcome.then(Note("run.inexact", change=best.change.rstrip("."), factor=best.factor))
    return outcome
