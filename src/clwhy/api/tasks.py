"""What each function does in its process: the same calls as its command makes."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clwhy.api.caller import Caller
from clwhy.api.requests import (
    CheckRequest,
    ExplainRequest,
    LaunchRequest,
    OnDevice,
    SplitRequest,
    TuneRequest,
)
from clwhy.frontend.options import parse_options
from clwhy.records.base import Document

if TYPE_CHECKING:
    from clwhy.trace.recording import Inherited
    from clwhy.workflows.optimize.request import OptimizeRequest
    from clwhy.workflows.peak.peak import PeakRequest
    from clwhy.workflows.run.request import RunRequest


def explain(caller: Caller, launch: LaunchRequest, asked: ExplainRequest) -> Document:
    from clwhy.hardware.targets import resolve_target
    from clwhy.workflows.explain.explain import explain as explain_case

    case = launch.case()
    target = resolve_target(asked.target) if asked.target else None
    with caller.open_worker(asked.device, asked.timeout_s) as worker:
        return explain_case(
            worker, case, target, asked.budget_s, asked.keep_accuracy, asked.cpu, asked.tolerance
        )[0]


def tune(caller: Caller, launch: LaunchRequest, asked: TuneRequest) -> Document:
    from clwhy.workflows.tune.pool import WorkerPool
    from clwhy.workflows.tune.search import SearchOptions
    from clwhy.workflows.tune.table import read_table
    from clwhy.workflows.tune.tune import tune as tune_case

    case = launch.case()
    table = read_table(case, asked.space)
    if launch.has_arrays:  # their files are new each time, so the journal could never be resumed
        os.environ["CLWHY_CACHE_DIR"] = tempfile.gettempdir()
    effort = SearchOptions(asked.budget_s, asked.seed, asked.fresh)
    with WorkerPool(asked.device, asked.timeout_s, asked.jobs) as pool:
        pool.expect(table)
        with caller.attended(pool.first):
            pool.choose_device()
            return tune_case(pool, case, table, effort, caller.tell, asked.tolerance)[0]


def verify(caller: Caller, old: LaunchRequest, new: LaunchRequest, asked: OnDevice) -> Document:
    from clwhy.workflows.verify import verify as verify_cases

    cases = old.case(), new.case()
    with caller.open_worker(asked.device, asked.timeout_s) as worker:
        return verify_cases(worker, *cases, asked.tolerance)


def split(
    caller: Caller, launch: LaunchRequest, asked: SplitRequest
) -> tuple[Document, dict[str, Any]]:
    from clwhy.workflows.split.split import split as split_case

    case = launch.case()
    with caller.open_worker(None, asked.timeout_s) as worker:
        return split_case(worker, case, asked.devices, asked.sub_devices, asked.keep_output)


def peak(caller: Caller, asked: PeakRequest) -> Document:
    from clwhy.workflows.peak.peak import peak as find_peak

    return find_peak(asked, caller.open_worker)


def run(caller: Caller, asked: RunRequest, out: Path, inherited: Inherited) -> Document:
    from clwhy.report.wording import worded
    from clwhy.workflows.run.folder import RunFolder
    from clwhy.workflows.run.run import run as run_program

    _keep_to_ourselves(inherited)
    folder = RunFolder(out, worded)
    report = run_program(asked, folder, inherited, caller.progress)
    if folder.unsaved:
        raise folder.unsaved
    return report


def optimize(caller: Caller, asked: OptimizeRequest, out: Path, inherited: Inherited) -> Document:
    from clwhy.report.wording import worded
    from clwhy.workflows.optimize.folder import OptimizeFolder
    from clwhy.workflows.optimize.optimize import optimize as optimize_program

    _keep_to_ourselves(inherited)
    folder = OptimizeFolder(out, worded)
    result = optimize_program(
        asked, folder, inherited, caller.progress, lambda note: caller.tell(worded(note))
    )
    if folder.unsaved:
        raise folder.unsaved
    return result


def _keep_to_ourselves(inherited: Inherited) -> None:
    """The program is to have them as 0, 1 and 2 only."""
    for descriptor in inherited.descriptors:
        os.set_inheritable(descriptor, False)


def check(caller: Caller, asked: CheckRequest) -> Document:
    from clwhy.workflows.check.check import check as check_sources
    from clwhy.workflows.check.check import raise_for_bad_input

    caller.step("checking the kernels")
    paths = [Path(path) for path in asked.paths]
    report = check_sources(
        paths,
        asked.target,
        parse_options(asked.options),
        asked.text,
        hosts=asked.hosts,
        join=asked.join,
    )
    raise_for_bad_input(report)
    return report
