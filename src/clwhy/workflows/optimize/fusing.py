"""Searches the runs of launches that a program repeats for fusions."""

import dataclasses
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from clwhy.cases.load import Flags, load_case
from clwhy.records.case import Case
from clwhy.records.errors import ClwhyError
from clwhy.records.note import Note
from clwhy.records.optimization import ProgramFix
from clwhy.records.units import listed
from clwhy.records.verification import Policy
from clwhy.rules.unfused_kernels import RULE
from clwhy.runtime.worker import Worker
from clwhy.substitution.fused_fix import FusedFix
from clwhy.substitution.kernel_fix import why_unfit
from clwhy.trace.captures import Saved
from clwhy.trace.read import Trace
from clwhy.transforms.preconditions import worded
from clwhy.workflows.explain.sequences.fixes import VerifiedSequence, WholeFixes
from clwhy.workflows.explain.sequences.fusion import Fusion
from clwhy.workflows.explain.sequences.series import Series, prepare_series
from clwhy.workflows.home.patches import VerifiedFix
from clwhy.workflows.optimize.candidate import FixOnTrial, kept
from clwhy.workflows.optimize.kernel_fixes import binary_of, binding_of, fresh_name
from clwhy.workflows.optimize.launch_runs import LaunchRun
from clwhy.workflows.optimize.sequence_case import captures_of, write_sequence_case
from clwhy.workflows.run.case_source import CaseWriter
from clwhy.workflows.run.devices import Devices


@dataclass(frozen=True)
class CapturedRun:
    run: LaunchRun
    saved: tuple[Saved, ...]  # the first has the case's source
    case: Path


def captured_runs(
    runs: Sequence[LaunchRun], captured: Trace, cases: Path, writer: CaseWriter, devices: Devices
) -> Iterator[CapturedRun]:
    for run in runs:
        if captures := captures_of(run, captured):
            with suppress(ClwhyError, OSError):  # each kernel's own case says why
                worker = devices.worker(run.device)
                first, case = write_sequence_case(captures, cases, writer, worker, run.device)
                yield CapturedRun(run, (first, *(one for one, _ in captures[1:])), case)


def fusion_candidates(
    runs: Sequence[CapturedRun],
    others: Sequence[FixOnTrial],
    earlier: Trace | None,
    devices: Devices,
    budget_s: float,
    show: Callable[[str], None],
) -> Iterator[FixOnTrial]:
    """Of a fusion and its kernels' own fixes among `others`, those that save less are dropped."""
    deadline, taken = time.monotonic() + budget_s, {one.name for one in others}
    for one in runs:
        with suppress(ClwhyError):
            show(f"fusing {listed([saved.kernel.name for saved in one.saved])}")
            worker, case = devices.worker(one.run.device), load_case(one.case, Flags())
            series, proofs = _search(worker, case, deadline)
            unread = _unread(one.run, series)
            outputs = tuple(b.name for b in series.runnable.buffers if b.writes)
            outputs = tuple(name for name in outputs if name not in unread)
            lean = []
            if proofs and unread and outputs:
                lean = _search(worker, replace(case, outputs=outputs), deadline)[1]
            for proof in proofs:
                alike = (p for p in lean if p.reached == proof.reached)
                for_source = max([proof, *alike], key=lambda p: p.gain.factor)
                candidate = _candidate(worker, one, series, proof, for_source, earlier, taken)
                _settle(candidate, one.run, proof, kept(others))
                yield candidate


def _search(worker: Worker, case: Case, deadline: float) -> tuple[Series, list[VerifiedSequence]]:
    series = prepare_series(worker, case)
    fixes = WholeFixes(worker, series, Policy(), None)
    fixes.fuse(deadline)
    return series, [proof for proof in fixes.fused if proof.verified.admitted]


def _unread(run: LaunchRun, series: Series) -> set[str]:
    """The case's buffers that, in the trace, only these launches touch."""
    launches = series.runnable.launches
    return {getattr(launches[at].arguments[place], "shared", "") for at, place in run.private}


def _candidate(
    worker: Worker,
    captured: CapturedRun,
    series: Series,
    proof: VerifiedSequence,
    for_source: VerifiedSequence,
    earlier: Trace | None,
    taken: set[str],
) -> FixOnTrial:
    (fusion,), first, (patched,) = proof.fusions, captured.saved[0], for_source.fusions
    kernels = [captured.saved[at].kernel for at in fusion.indexes]
    binding = binding_of(worker, kernels, first, captured.case, earlier)
    name = fresh_name(fusion.package.kernel, taken)
    entry = FusedFix(
        name,
        binding,
        fusion.package,
        fusion.survey.parameters,
        binary=binary_of(worker, proof.runnable),
        members=fusion.pattern.launches,
        grouped=fusion.pattern.grouped,
    )
    changes = [Note("optimize.fused", kernels=listed(fusion.kernels))]
    if patched.dropped:
        factor = for_source.gain.factor
        changes.append(Note("optimize.stores", buffers=listed(patched.dropped), factor=factor))
    return FixOnTrial(
        entry,
        ProgramFix(
            name=name,
            kernel=listed(fusion.kernels),
            causes=(RULE.id,),
            changes=tuple(changes),
            guard=(*fusion.promises, *worded(fusion.chain.guard)),
            alone=proof.gain,
        ),
        lambda run: run.in_kernels_s(binding.digests),
        for_source=_for_source(series, patched, first),
    )


def _for_source(series: Series, fusion: Fusion, saved: Saved) -> VerifiedFix:
    parts = [series.part(at) for at in fusion.indexes]
    unit = parts[0].program.unit
    assert unit
    parts.sort(key=lambda part: unit.functions[part.kernel].start)
    runnable = dataclasses.replace(parts[0].runnable, kernel=fusion.package.kernel)
    whole = dataclasses.replace(parts[0], runnable=runnable, parameters=fusion.survey.parameters)
    members = tuple(part.transformable(fusion.chain.original.group) for part in parts)
    return VerifiedFix(whole, fusion.package, saved, members=members)


def _settle(
    fusion: FixOnTrial, run: LaunchRun, proof: VerifiedSequence, others: Sequence[FixOnTrial]
) -> None:
    """The library would prefer the fusion, and the gains of both could not be told apart."""
    assert isinstance(fusion.entry, FusedFix)
    if reason := why_unfit(fusion.entry.whole.package):
        fusion.drop("unused", Note("optimize.unfit", why=reason))
        return
    digests = fusion.entry.binding.digests
    rivals = {
        one: one.replay.summary.total_s * (1 - 1 / one.summary.alone.factor)
        for one in others
        if one.replay and one.summary.alone and one.replay.kernel.digest in digests
    }
    if sum(rivals.values()) > run.time_s * (1 - 1 / proof.gain.factor):
        fusion.drop("no-gain", Note("optimize.better-apart"))
    else:
        fusion.displaced = [*rivals]
        for one in rivals:
            one.drop("no-gain", Note("optimize.better-fused"))
