"""`clwhy optimize`."""

import math
import signal
import sys
from pathlib import Path
from typing import Annotated

from clwhy.cli import flags
from clwhy.cli.flags import argument, check_page_in, option
from clwhy.records.limits import DEFAULT_OPTIMIZE_BUDGET_S, DEFAULT_TIMEOUT_S


def optimize(
    command: Annotated[
        list[str] | None, argument("-- PROGRAM ARGS", "As you would run it.")
    ] = None,
    output: Annotated[Path, option("-o --output DIR", "For the fixes, patches and report.")] = Path(
        "clwhy-optimize"
    ),
    compare: Annotated[
        list[str] | None,
        option("--compare FILE", "A file that the program writes, and that must stay the same."),
    ] = None,
    tolerance: flags.ToleranceOption = None,
    budget: Annotated[
        float, option("--budget SECONDS", "For the search, over all kernels.", min=0, max=1e9)
    ] = DEFAULT_OPTIMIZE_BUDGET_S,
    apply: Annotated[bool, option("--apply", "Make the patches in your own files.")] = False,
    capture_limit: flags.CaptureLimitOption = 2000,
    timeout: flags.TimeoutOption = DEFAULT_TIMEOUT_S,
    as_json: flags.JsonOption = False,
    html: flags.HtmlOption = None,
) -> None:
    """Make a program faster, with no rebuild, and measure it there.

    It runs the program several times, and keeps the fixes that are right and faster in it.
    `clwhy exec DIR` then runs the program with them, and DIR/patches has them as source.

    \b
    Examples:
      clwhy optimize -o out -- ./app input.dat
      clwhy optimize -o out --compare result.png -- python filter.py
      clwhy optimize -o out --tolerance 1e-4 --apply -- ./app
    """
    from clwhy.cli.messages import print_result, progress, tell
    from clwhy.cli.pages import save_page
    from clwhy.records.errors import InputError
    from clwhy.report.optimization import next_command, optimization_text
    from clwhy.report.wording import worded
    from clwhy.trace.recording import Inherited
    from clwhy.workflows.optimize.folder import OptimizeFolder
    from clwhy.workflows.optimize.optimize import optimize as optimize_program
    from clwhy.workflows.optimize.request import OptimizeRequest

    if math.isnan(budget):
        raise InputError("--budget must be a number of seconds.")
    request = OptimizeRequest(
        command=tuple(command or ()),
        budget_s=budget,
        tolerance=tolerance,
        compare=tuple(compare or ()),
        capture_limit_mb=capture_limit,
        timeout_s=timeout,
        apply=apply,
    )
    check_page_in(output, html)
    for ending in (signal.SIGTERM, signal.SIGHUP):  # so that it clears up, as at Ctrl-C
        if signal.getsignal(ending) == signal.SIG_DFL:
            signal.signal(ending, signal.default_int_handler)
    folder = OptimizeFolder(output, worded)
    inherited = Inherited(stdout=sys.stderr.fileno())  # stdout is the report's
    result = optimize_program(request, folder, inherited, progress, lambda note: tell(worded(note)))
    print_result(worded(result), optimization_text, as_json)
    if folder.unsaved:
        raise folder.unsaved
    if html:
        save_page(worded(result), html)
    if not as_json:
        print("", next_command(result), sep="\n")
