"""What each function does in its process: the same calls as its command makes."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clwhy.cases.load import Flags, load_case
from clwhy.frontend.options import parse_options

if TYPE_CHECKING:
    from clwhy.api.process import Caller
    from clwhy.api.requests import (
        ExplainRequest,
        LaunchRequest,
        SplitRequest,
        TuneRequest,
        VerifyRequest,
    )
    from clwhy.measure.microbenchmarks.request import PeakRequest
    from clwhy.records.case import Case
    from clwhy.records.explanation import Explanation
    from clwhy.records.peak import PeakReport
    from clwhy.records.rewrite import Verification
    from clwhy.records.split import Split
    from clwhy.records.tuning import Tuning


def explain(caller: Caller, launch: LaunchRequest, asked: ExplainRequest) -> Explanation:
    from clwhy.hardware.targets import resolve_target
    from clwhy.workflows.explain.explain import explain as explain_case

    case = _case(launch)
    target = resolve_target(asked.target) if asked.target else None
    with caller.open_worker(asked.device, asked.timeout_s) as worker:
        return explain_case(
            worker, case, target, asked.budget_s, asked.keep_accuracy, asked.cpu, asked.tolerance
        )[0]


def tune(caller: Caller, launch: LaunchRequest, asked: TuneRequest) -> Tuning:
    from clwhy.workflows.tune.table import read_table
    from clwhy.workflows.tune.tune import Effort
    from clwhy.workflows.tune.tune import tune as tune_case

    case = _case(launch)
    table = read_table(case, asked.space)
    if launch.has_arrays:  # their files are new each time, so the journal could never be resumed
        os.environ["CLWHY_CACHE_DIR"] = tempfile.gettempdir()
    effort = Effort(asked.budget_s, asked.jobs, asked.seed, asked.fresh)
    with caller.open_worker(asked.device, asked.timeout_s) as worker:
        return tune_case(worker, case, table, effort, caller.tell, asked.tolerance)[0]


def verify(
    caller: Caller, old: LaunchRequest, new: LaunchRequest, asked: VerifyRequest
) -> Verification:
    from clwhy.workflows.verify import verify as verify_cases

    cases = _case(old), _case(new)
    with caller.open_worker(asked.device, asked.timeout_s) as worker:
        return verify_cases(worker, *cases, asked.tolerance)


def split(
    caller: Caller, launch: LaunchRequest, asked: SplitRequest
) -> tuple[Split, dict[str, Any]]:
    from clwhy.workflows.split.split import split as split_case

    case = _case(launch)
    with caller.open_worker(None, asked.timeout_s) as worker:
        return split_case(worker, case, asked.devices, asked.sub_devices, asked.keep_output)


def peak(caller: Caller, asked: PeakRequest) -> PeakReport:
    from clwhy.measure.microbenchmarks.request import answer

    return answer(asked, caller.open_worker)


def _case(launch: LaunchRequest) -> Case:
    flags = Flags(
        kernel=launch.kernel,
        global_size=launch.global_size,
        local_size=launch.local_size,
        offset=launch.offset,
        options=parse_options(launch.options),
        values=launch.args,
        text=launch.text,
    )
    return load_case(Path(launch.path), flags)
