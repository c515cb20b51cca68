"""Tunes one case: take the baseline, search, time the winner again."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from clwhy.analysis.group_use import group_use
from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import LocalArgument, ValueArgument
from clwhy.measure.subject import Subject, prepare
from clwhy.records.case import Case
from clwhy.records.errors import InputError
from clwhy.records.note import Note
from clwhy.records.timing import Timing
from clwhy.records.tuning import Tuning, Winner
from clwhy.records.verification import Policy
from clwhy.runtime.capacity import affordable_workers
from clwhy.runtime.scratch import scratch_folder
from clwhy.workflows.explain.sequences.series import prepare_series
from clwhy.workflows.tune import bounds
from clwhy.workflows.tune.baseline import Baseline, parts_of, planned
from clwhy.workflows.tune.finals import Finals
from clwhy.workflows.tune.importance import parameters
from clwhy.workflows.tune.journal import Journal
from clwhy.workflows.tune.plan import Arguments
from clwhy.workflows.tune.pool import WorkerPool, useful_workers
from clwhy.workflows.tune.search import Search, SearchOptions
from clwhy.workflows.tune.space import Space
from clwhy.workflows.tune.table import TuneTable


def tune(
    pool: WorkerPool,
    case: Case,
    table: TuneTable,
    effort: SearchOptions,
    on_progress: Callable[[str], None] = lambda text: None,
    tolerance: float | None = None,
) -> tuple[Tuning, Case | None]:
    began, worker = time.monotonic(), pool.first
    device = worker.device
    space = Space(table, case, device)
    policy = Policy(tolerance, case.absolute_error, table.may_differ or case.may_differ)
    useful = useful_workers(table, device, len(space))
    pool.resize(useful)
    with scratch_folder() as folder:
        subject = prepare_series(worker, case) if case.launches else prepare(worker, case)
        _check_table(table, parts_of(subject))
        pool.resize(min(useful, affordable_workers(device, subject.runnable.nbytes)))
        baseline = Baseline(worker, subject, policy)
        journal = Journal(baseline.runnable, device, policy)
        search = Search(space, baseline, journal, effort, began)
        if effort.budget_s:
            search.begin(pool, on_progress)
        baseline.take(Path(folder))
        if effort.fresh:
            journal.forget()
        search_began = time.monotonic()
        search.run(pool, 0 if baseline.verifier.is_hopeless else effort.budget_s)
        search_s = time.monotonic() - search_began

        finals = Finals(worker, baseline, space, list(search.tried.values()))
        winner = finals.winner()
    result = Tuning(
        kernel=", ".join(dict.fromkeys(part.kernel for part in baseline.parts)),
        file=case.path or case.source.path,
        device=device,
        launch=case.launch,
        launches=planned(baseline.runnable),
        may_differ=policy.may_differ,
        tolerance=tolerance,
        time_s=finals.written_s,
        configurations=len(space),
        exhaustive=search.is_complete,
        jobs=pool.joined,
        search_s=search_s,
        winner=winner,
        unproved=finals.unproved,
        parameters=parameters(space, finals.candidates),
        candidates=tuple(finals.candidates),
        notes=(*finals.notes, *_caveats(baseline, finals.timing, space, winner)),
    )
    return result, space.case(winner.settings) if winner else None


def _check_arguments(args: Arguments, parts: list[Subject]) -> None:
    taken = {(a.name, type(a)) for part in parts for a in part.runnable.arguments}
    kernels = " or ".join(dict.fromkeys(part.kernel for part in parts))
    for names, kind in ((args.numbers, ValueArgument), (args.local_counts, LocalArgument)):
        for name in names:
            if {found for other, found in taken if other == name} != {kind}:
                raise InputError(
                    f"tune.args.{name}: it must be a number argument of {kernels}, with a "
                    'list or an expression, or a pointer to local memory, with "local:EXPRESSION".'
                )


def _check_table(table: TuneTable, parts: list[Subject]) -> None:
    _check_arguments(table.args, parts)
    for plan, part in zip(table.plans, parts, strict=True):
        _check_arguments(plan.args, [part])
    subject = parts[0]
    if not table.declared and group_use(subject.program, subject.kernel) == "cooperation":
        raise InputError(
            f"The work-items of {subject.kernel} work together, or it fixes its group's size, so "
            "another shape may need other macros or local memory. Say what may change in a [tune] "
            'table of the case file; local = "auto" there tries every shape regardless.'
        )


def _caveats(
    baseline: Baseline, timing: Timing, space: Space, winner: Winner | None
) -> Iterator[str]:
    subject = baseline.parts[0]
    for read in (baseline.verifier.original.known_strays or ())[:1]:
        yield Note("tune.original-strays", read=str(read))
    if timing.event_to_host_ratio is None:
        yield Note("tune.false-clock")
    elif timing.clock == "host":
        yield Note("tune.clocks-disagree")
    if winner is None:
        return
    if not space.table.declared and group_use(subject.program, subject.kernel) == "ids":
        yield Note("tune.reads-group")
    source = space.case(winner.settings).source
    surveys = bounds.read_surveys(source, baseline.predefined, baseline.runnable)
    yield from dict.fromkeys(
        note for part in baseline.parts for note in _resized(part, surveys[part.kernel])
    )


def _resized(subject: Subject, survey: Survey | None) -> Iterator[str]:
    for was, now in zip(subject.parameters, survey.parameters if survey else (), strict=False):
        old, new = was.type.element, now.type.element
        if old and new and old.size != new.size:
            yield Note("tune.element-resized", name=now.name, size=new.size, old_size=old.size)
