"""`clwhy explain`."""

from pathlib import Path
from typing import Annotated

import typer

from clwhy.cli import flags
from clwhy.cli.flags import check_output, option
from clwhy.records.errors import ClwhyError
from clwhy.records.limits import DEFAULT_TIMEOUT_S


def explain(
    path: flags.CaseArgument,
    kernel: flags.KernelOption = None,
    global_size: flags.GlobalOption = None,
    local_size: flags.LocalOption = None,
    offset: flags.OffsetOption = None,
    args: flags.ArgOption = None,
    options: flags.BuildOption = "",
    defines: flags.DefineOption = None,
    includes: flags.IncludeOption = None,
    device: flags.DeviceOption = None,
    target: flags.TargetOption = None,
    cpu: Annotated[
        str | None,
        option(
            "--cpu CPU",
            "The CPU to set the device against: an index, part of a name, a saved peak "
            "result, or none to skip it.",
        ),
    ] = None,
    timeout: flags.TimeoutOption = DEFAULT_TIMEOUT_S,
    budget: Annotated[
        float | None,
        option("--budget SECONDS", "For the profile and fixes. Default: 18, CPU 30.", min=0),
    ] = None,
    keep_accuracy: Annotated[
        bool, option("--keep-accuracy", "Try no change that trades accuracy.")
    ] = False,
    tolerance: flags.ToleranceOption = None,
    patch_file: Annotated[Path | None, option("--patch FILE", "Save the fixes as a diff.")] = None,
    apply: Annotated[
        bool, option("--apply", "Write the fixes into the kernel and case files.")
    ] = False,
    lines: Annotated[bool, option("--lines", "Show the counts of each line.")] = False,
    html: flags.HtmlOption = None,
    as_json: flags.JsonOption = False,
) -> None:
    """Tell why one launch of a kernel is slow, and try the fixes.

    \b
    Examples:
      clwhy explain smooth.toml
      clwhy explain add.cl --global 1000000
      clwhy explain k.cl --kernel smooth --global 4096,4096 --arg n=4096
    """
    from clwhy.cases.load import load_case
    from clwhy.cli.explain_next import ExplainFlags, after_applying, after_report
    from clwhy.cli.fixes import deliver
    from clwhy.cli.messages import print_result
    from clwhy.cli.pages import save_page
    from clwhy.cli.session import failure_as_json, open_worker
    from clwhy.hardware.targets import resolve_target
    from clwhy.report.explanation import explanation_text
    from clwhy.report.next_step import flag
    from clwhy.report.wording import worded
    from clwhy.workflows.explain.cache_levels import with_cache_levels
    from clwhy.workflows.explain.explain import explain as explain_case

    check_output("--patch", patch_file)
    check_output("--html", html)
    built_with = flags.build_options(options, defines, includes)
    given = flags.parsed(kernel, global_size, local_size, offset, built_with, args)
    case = load_case(path, given)
    elsewhere = resolve_target(target) if target else None
    with failure_as_json(as_json), open_worker(device, timeout) as worker:
        result, fixed = explain_case(worker, case, elsewhere, budget, keep_accuracy, cpu, tolerance)
        if html:
            result = with_cache_levels(worker, result)
    result = worded(result)
    try:
        print_result(result, lambda one: explanation_text(one, lines), as_json)
    finally:  # even if the reader of a pipe has left
        if apply or patch_file:
            deliver(case, fixed, patch_file, apply, result.combined)
        if html:
            save_page(result, html)
    if not as_json:
        where = [*flag("--device", device), *flag("--target", target)]
        asked = ExplainFlags(path, given, where, budget, keep_accuracy, lines, cpu, tolerance)
        print()
        print(
            after_applying(asked, case, fixed) if apply and fixed else after_report(asked, result)
        )
    if result.failed:
        raise typer.Exit(ClwhyError.exit_code)
