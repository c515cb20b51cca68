"""The command that follows `clwhy explain`: mostly the same launch, with one flag changed."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from clwhy.cases.case_text import added_options, changed_args
from clwhy.cases.load import Flags
from clwhy.cases.toml_edit import toml_value
from clwhy.cli.flags import launch_words
from clwhy.records.case import Case
from clwhy.records.explanation import Explanation
from clwhy.report.next_step import flag, next_step
from clwhy.workflows.host_change import host_change

_LONG_BUDGET_S = 120
_LARGEST_TOLERANCE = 0.01  # that is suggested


@dataclass(frozen=True)
class ExplainFlags:
    path: Path
    flags: Flags
    where: list[str]  # --device and --target
    budget_s: float | None
    keep_accuracy: bool
    lines: bool
    cpu: str | None
    tolerance: float | None = None

    def again(self, flags: Flags) -> list[str]:
        return ["explain", *launch_words(self.path, flags), *self.where, *flag("--cpu", self.cpu)]

    def limits(self, budget_s: float | None) -> list[str]:
        budget = flag("--budget", budget_s and f"{budget_s:g}")
        tolerance = flag("--tolerance", None if self.tolerance is None else f"{self.tolerance:g}")
        return budget + tolerance + ["--keep-accuracy"] * self.keep_accuracy


def after_report(asked: ExplainFlags, result: Explanation) -> str:
    same = asked.again(asked.flags)
    if result.failed:
        return next_step(*same, why="Mend the error above, and explain the kernel again.")
    if result.target and result.time is None:
        return next_step("check", asked.path, *asked.where[-2:], why="It needs no device.")
    if result.combined:
        why = "--apply writes the fix into your files; --patch FILE saves it as a diff."
        why += " Its gain is modelled: time it on the target." * bool(result.target)
        return next_step(*same, *asked.limits(asked.budget_s), "--apply", why=why)
    errors = [
        f.output for f in result.findings if f.output and not (f.admitted or f.output.non_finite)
    ]
    if errors and asked.tolerance is None and errors[0].largest_error < _LARGEST_TOLERANCE:
        tolerance = 10 ** math.ceil(math.log10(max(errors[0].largest_error, 1e-7)))
        why = "If you can bear that error, --tolerance lets the approximate fix be applied."
        return next_step(*same, "--tolerance", f"{tolerance:g}", "--apply", why=why)
    stays_home = result.findings and result.findings[0].id == "not-worth-offloading"
    if stays_home and result.offload and result.offload.shapes_tried:
        on_cpu = [*launch_words(asked.path, asked.flags), "--device", asked.cpu or "cpu"]
        return next_step("explain", *on_cpu, why="See what limits it on the CPU.")
    is_open = not (result.target or result.verdict.at_ceiling)
    if is_open and asked.budget_s == 0:
        return next_step(*same, why="Some causes show only in experiments, and none was run.")
    if is_open and any(trial.outcome == "not-run" for trial in result.tried):
        more = asked.limits(max(_LONG_BUDGET_S, 4 * (asked.budget_s or 0)))
        return next_step(*same, *more, why="The time for experiments ran out before all had run.")
    if result.counts.lines and not asked.lines:
        why = "--lines shows the counts of each line."
        return next_step(*same, "--lines", "--budget", 0, why=why)
    any_group_will_do = not (result.launches or result.children or result.counts.barriers)
    is_case_file = asked.path.suffix.lower() == ".toml" and asked.flags == Flags()
    if is_open and any_group_will_do and is_case_file:
        return next_step("tune", asked.path, *asked.where, why="A search may find a better launch.")
    where = asked.where[-2:]  # peak takes a device or a target, not both
    return next_step("peak", *where, why="The floor comes from the device's ceilings.")


def after_applying(asked: ExplainFlags, case: Case, fixed: Case) -> str:
    """What a fix changes in the launch goes into the flags, unless the case file holds it."""
    why = "See what limits the kernel now."
    if case.is_as_written:  # any flags only repeated what the file said
        return next_step(*asked.again(Flags()), why=why)
    if flags := _carrying(asked, case, fixed):
        return next_step(*asked.again(flags), why=why)
    why = f"No flag gives the new launch. {host_change(case, fixed, 'In the case') or ''}"
    return next_step(*asked.again(asked.flags), why=why.strip())


def _carrying(asked: ExplainFlags, case: Case, fixed: Case) -> Flags | None:
    """None where flags cannot say it: they reach no launch of a sequence, and remove nothing."""
    flags, changed = asked.flags, changed_args(case.args, fixed.args)
    if case.launches != fixed.launches or None in changed.values():
        return None
    others = [text for text in flags.args if text.partition("=")[0].strip() not in changed]
    args = [f"{n}={v if isinstance(v, str) else toml_value(v)}" for n, v in changed.items()]
    options = (*flags.options, *added_options(case, fixed))
    flags = replace(flags, options=options, args=[*others, *args])
    if case.launches:
        return flags
    was, now = case.launch, fixed.launch
    if was.local_size and not now.local_size and (case.path or asked.path.is_dir()):
        return None
    no_offset = (0,) * len(now.global_size) if was.offset else None
    return replace(
        flags,
        kernel=fixed.kernel,
        global_size=now.global_size,
        local_size=now.local_size,
        offset=now.offset or no_offset,
    )
