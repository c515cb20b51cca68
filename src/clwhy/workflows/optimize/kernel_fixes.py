"""Searches each hot kernel for a fix, and holds that against its other launches."""

import math
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from clwhy.cases.arguments import Runnable
from clwhy.frontend.files import read_text
from clwhy.frontend.layout import with_readable_lines
from clwhy.measure.subject import with_unordered_lists
from clwhy.records.errors import ClwhyError
from clwhy.records.note import Note
from clwhy.records.optimization import ProgramFix
from clwhy.records.verification import Policy
from clwhy.runtime.builders import build_binary
from clwhy.runtime.speedup import time_interleaved
from clwhy.runtime.worker import Worker
from clwhy.substitution.kernel_fix import headers_of, why_unfit
from clwhy.substitution.plan import Binding, KernelFix
from clwhy.trace.captures import Saved
from clwhy.trace.notes import KernelNote
from clwhy.trace.read import Trace
from clwhy.transforms.packaging import Package
from clwhy.transforms.preconditions import worded
from clwhy.verifier.candidate import RejectedError
from clwhy.verifier.verifier import Verifier
from clwhy.workflows.explain.dispatching import candidate_of, dispatched
from clwhy.workflows.explain.remedies import Fix
from clwhy.workflows.home.patches import VerifiedFix
from clwhy.workflows.optimize.candidate import FixOnTrial
from clwhy.workflows.optimize.captures import HotKernel
from clwhy.workflows.optimize.request import OptimizeRequest
from clwhy.workflows.run.devices import Devices
from clwhy.workflows.run.folder import RunFolder
from clwhy.workflows.run.replay import Replay, explain_case, name_arguments

_LEAST_BUDGET_S, _MOST_FOR_ONE = 6, 0.45  # the latter of the whole budget
_SMALLER = 16  # times; a fix is not trusted to pay further below the sizes at which it was timed
_TIMING_S = 0.5
_SLOWER = 0.97
_HAS_ITS_OWN_CACHE = "Portable Computing Language"  # and compiles every kernel to give a binary


def kernel_candidates(
    kernels: Sequence[HotKernel],
    earlier: Trace | None,
    devices: Devices,
    folder: RunFolder,
    request: OptimizeRequest,
    show: Callable[[str], None],
) -> Iterator[FixOnTrial]:
    """The budget goes by the kernels' times. What one leaves over goes to those behind it."""
    waiting = [one for one in kernels if one.typical.saved]
    deadline, taken = time.monotonic() + request.budget_s, set[str]()
    least_s = min(_LEAST_BUDGET_S, request.budget_s)
    while waiting:
        times_s = [one.typical.summary.total_s for one in waiting]
        kernel, left_s = waiting.pop(0), deadline - time.monotonic()
        if left_s <= least_s / 2:
            kernel.typical.give_up(Note("optimize.no-budget"))
            continue
        share_s = left_s * times_s[0] / (sum(times_s) or 1)
        budget_s = max(min(share_s, _MOST_FOR_ONE * request.budget_s), least_s)
        show(f"searching {kernel.typical.summary.name}")
        explain_case(
            kernel.typical,
            devices,
            folder,
            budget_s,
            False,
            tolerance=request.tolerance,
            is_for_exec=True,
        )
        if fix := kernel.typical.fix:
            worker = devices.worker(kernel.typical.kernel.device)
            trial = partial(_candidate, worker, kernel, taken, earlier, folder, request.tolerance)
            candidate = trial(fix)
            with suppress(ClwhyError):
                if exact := fix.exact and fix.exact():
                    candidate.runner_up = trial(exact)
            yield candidate


def was_cut_short(replay: Replay) -> bool:
    """By the budget, with no fix found."""
    tried = replay.explanation.tried if replay.explanation else ()
    is_left_out = replay.summary.note == Note("optimize.no-budget")
    return not replay.fix and (is_left_out or any(one.outcome == "not-run" for one in tried))


def fresh_name(kernel: str, taken: set[str]) -> str:
    name = stem = re.sub(r"\W", "_", kernel, flags=re.ASCII)[:90]
    while name in taken:
        name = f"{stem}-{len(taken) + 1}"
    taken.add(name)
    return name


def _candidate(
    worker: Worker,
    kernel: HotKernel,
    taken: set[str],
    earlier: Trace | None,
    folder: RunFolder,
    tolerance: float | None,
    fix: Fix,
) -> FixOnTrial:
    replay, subject = kernel.typical, kernel.typical.subject
    assert subject
    name = fresh_name(replay.summary.name, taken)
    least_items, fault = _range(worker, kernel, fix.package, folder, tolerance)
    saved, capture = replay.saved, replay.summary.capture
    assert saved
    assert capture
    binding = binding_of(worker, [saved.kernel], saved, Path(capture.case), earlier)
    binary = binary_of(worker, fix.candidate.runnable)
    smallest = [f"there are at least {least_items:,} work-items"] * bool(least_items)
    candidate = FixOnTrial(
        KernelFix(name, binding, fix.package, subject.parameters, least_items, binary),
        ProgramFix(
            name=name,
            kernel=subject.kernel,
            causes=tuple(dict.fromkeys(step.cause for step in fix.steps)),
            changes=fix.changes,
            guard=(*worded(fix.package.chain.guard), *smallest),
            alone=fix.gain,
            trades_accuracy=fix.verified.approximate,
        ),
        lambda run: run.in_kernels_s(binding.digests),
        replay,
        VerifiedFix(subject, fix.package, saved, least_items),
    )
    if fault:
        candidate.drop("wrong", fault)
    elif reason := why_unfit(fix.package):
        candidate.drop("unused", Note("optimize.unfit", why=reason))
    return candidate


def _range(
    worker: Worker, kernel: HotKernel, package: Package, folder: RunFolder, tolerance: float | None
) -> tuple[int, str | None]:
    """The smallest launch that is to get the fix; and how it is wrong for another, if it is."""
    assert kernel.typical.subject
    gains = {kernel.typical.subject.runnable.launch.items: math.inf}
    for other in kernel.others:
        try:
            gains = _gain_on(worker, other, package, folder, tolerance) | gains
        except RejectedError as error:
            return 0, Note("optimize.other-capture", how=error.rejection.detail)
        except ClwhyError:  # the checks in the program still come
            continue
    (smallest, gain), *larger = sorted(gains.items())
    is_slower = gain < _SLOWER and larger
    return math.isqrt(smallest * larger[0][0]) if is_slower else smallest // _SMALLER, None


def _gain_on(
    worker: Worker, other: Replay, package: Package, folder: RunFolder, tolerance: float | None
) -> dict[int, float]:
    """By the launch's work-items. Empty if the guard turns it away, or there is no case."""
    if not (other.saved and other.summary.capture):
        return {}
    path = Path(other.summary.capture.case)
    subject = with_unordered_lists(name_arguments(worker, other.saved, path, folder.manifest))
    original = subject.runnable
    if not dispatched(original, package.program, [package]):
        return {}
    fixed, policy = candidate_of(original, package.program, [package]), Policy(tolerance)
    verifier = Verifier(worker, original, {subject.kernel: subject.survey}, policy)
    verifier.bounds(fixed)
    verifier.output(fixed)
    speedup = worker.call(time_interleaved, original, fixed.runnable, _TIMING_S)
    return {original.launch.items: speedup.median_s}


def binary_of(worker: Worker, built: Runnable) -> bytes | None:
    """Without one, the layer builds the fix from its source."""
    if worker.device.platform != _HAS_ITS_OWN_CACHE:
        with suppress(ClwhyError):
            return worker.call(build_binary, built.text, built.options).data
    return None


def binding_of(
    worker: Worker, kernels: Sequence[KernelNote], saved: Saved, case: Path, earlier: Trace | None
) -> Binding:
    """A program that loads a binary from its cache gets the fix when it builds that one, too."""
    digests, names = [one.digest for one in kernels], {one.name for one in kernels}
    program = case.with_name(saved.note.program)
    for process in earlier.processes if earlier else ():
        for note in process.kernels.values():
            source = process.sources.get(note.source)
            is_alike = note.name in names and note.options == saved.options
            if is_alike and source and with_readable_lines(source.text) == read_text(program):
                digests.append(note.digest)
    headers = headers_of(program, saved.options, saved.working)
    device = worker.device
    known = device.name or "", device.driver_version or ""
    return Binding(tuple(dict.fromkeys(digests)), headers, *known, saved.kernel.options)
