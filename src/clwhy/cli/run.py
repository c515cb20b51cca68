"""`clwhy run`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from clwhy.cli import flags
from clwhy.cli.flags import argument, check_page_in, option
from clwhy.records.limits import DEFAULT_CAPTURE_TIMEOUT_S, DEFAULT_TIMEOUT_S

SETTINGS = {"allow_interspersed_args": False}  # the program's flags are its own


def run(
    command: Annotated[
        list[str] | None, argument("-- PROGRAM ARGS", "As you would run it.")
    ] = None,
    output: Annotated[Path, option("-o --output DIR", "For the report, trace and cases.")] = Path(
        "clwhy-run"
    ),
    kernels: Annotated[int, option("--kernels N", "Explain the N hottest kernels.", min=0)] = 3,
    budget: Annotated[
        float | None, option("--budget SECONDS", "For each kernel's profile and fixes.", min=0)
    ] = None,
    capture_limit: flags.CaptureLimitOption = 2000,
    rerun: Annotated[
        bool, option("--rerun", "Allow a second run, to capture typical launches.")
    ] = False,
    trace_only: Annotated[
        bool, option("--trace-only", "Never pause the program, and explain nothing.")
    ] = False,
    capture_timeout: Annotated[
        float,
        option("--capture-timeout SECONDS", "Give up a capture after this wait.", min=0, max=1e6),
    ] = DEFAULT_CAPTURE_TIMEOUT_S,
    target: flags.TargetOption = None,
    timeout: flags.TimeoutOption = DEFAULT_TIMEOUT_S,
    as_json: flags.JsonOption = False,
    html: flags.HtmlOption = None,
) -> None:
    """Tell why a whole program is slow, with no rebuild.

    The report goes to stderr and to DIR/report.json. The exit code is the program's.

    \b
    Examples:
      clwhy run -o out -- ./app input.dat
      clwhy run -o out --target adreno-650 -- ./app
      clwhy run -o out --trace-only -- mpirun -n 4 python solve.py
    """
    from clwhy.cli.messages import progress
    from clwhy.cli.pages import save_page
    from clwhy.records.json import to_json
    from clwhy.report.console import console
    from clwhy.report.run import next_command, run_text
    from clwhy.report.wording import worded
    from clwhy.trace.recording import Inherited
    from clwhy.workflows.run.folder import RunFolder
    from clwhy.workflows.run.request import RunRequest
    from clwhy.workflows.run.run import run as run_program

    request = RunRequest(
        command=tuple(command or ()),
        kernels=kernels,
        budget_s=budget,
        capture_limit_mb=capture_limit,
        capture_timeout_s=capture_timeout,
        timeout_s=timeout,
        trace_only=trace_only,
        rerun=rerun,
        for_page=bool(html),
        target=target,
    )
    check_page_in(output, html)
    folder = RunFolder(output, worded)
    inherited = Inherited(stdout=sys.stderr.fileno() if as_json else None)  # stdout is the JSON's
    report = worded(run_program(request, folder, inherited, progress))
    if as_json:
        print(to_json(report))
    else:
        console(stderr=True).print("\n", run_text(report), sep="", soft_wrap=True)
    if folder.unsaved:
        raise folder.unsaved
    if html:
        save_page(report, html, folder.path)
    if not as_json:
        print("", next_command(report, folder.path, target), sep="\n", file=sys.stderr)
    raise typer.Exit(report.exit_code or 0)
