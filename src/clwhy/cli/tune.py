"""`clwhy tune`."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from clwhy.cli import flags
from clwhy.cli.flags import argument, check_output, option
from clwhy.records.errors import InputError
from clwhy.records.limits import DEFAULT_TIMEOUT_S

if TYPE_CHECKING:
    from clwhy.records.case import Case
    from clwhy.records.tuning import Tuning
    from clwhy.workflows.tune.pool import WorkerPool
    from clwhy.workflows.tune.table import TuneTable


def tune(
    path: Annotated[Path, argument("CASE.toml", "Without [tune], group shapes are searched.")],
    budget: Annotated[float, option("--budget SECONDS", "Time for the search.", min=0)] = 60.0,
    jobs: Annotated[
        int | None,
        option(
            "--jobs N", "Processes that build. Default: as cores and memory allow.", min=1, max=64
        ),
    ] = None,
    seed: Annotated[int, option("--seed N", "For the order of the search.", min=0)] = 0,
    fresh: Annotated[bool, option("--fresh", "Forget what earlier runs measured.")] = False,
    patch_file: Annotated[Path | None, option("--patch FILE", "Save the winner as a diff.")] = None,
    apply: Annotated[bool, option("--apply", "Write the winner into the case file.")] = False,
    tolerance: flags.ToleranceOption = None,
    device: flags.DeviceOption = None,
    timeout: flags.TimeoutOption = DEFAULT_TIMEOUT_S,
    html: flags.HtmlOption = None,
    as_json: flags.JsonOption = False,
) -> None:
    """Search launch shapes, -D values and build options.

    \b
    The case file says what may change:
      [tune]
      local = ["TILE", "TILE / WORK"]
      global = ["n", "n / WORK"]
      constraints = ["WORK <= TILE"]
      defines = { TILE = [8, 16, 32], WORK = [1, 2, 4, 8] }

    \b
    Examples:
      clwhy tune sgemm.toml
      clwhy tune sgemm.toml --budget 300 --apply
    """
    from clwhy.workflows.tune.pool import WorkerPool

    if path.suffix.lower() != ".toml":
        raise InputError(f"tune takes a case file (.toml) that names the kernel; got {path}.")
    check_output("--patch", patch_file)
    check_output("--html", html)
    with WorkerPool(device, timeout, jobs) as pool:  # its first worker loads along with all this
        from clwhy.cases.load import Flags, load_case
        from clwhy.workflows.tune.table import read_table

        case = load_case(path, Flags())
        table = read_table(case)
        pool.expect(table)
        result, best = _tuned(pool, case, table, (budget, seed, fresh), tolerance, as_json)
    from clwhy.cli.fixes import deliver
    from clwhy.cli.messages import print_result
    from clwhy.cli.pages import save_page
    from clwhy.report.tuning import tuning_text
    from clwhy.report.wording import worded

    result = worded(result)
    try:
        print_result(result, tuning_text, as_json)
    finally:  # even if the reader of a pipe has left
        if apply or patch_file:
            deliver(case, best, patch_file, apply)
        if html:
            save_page(result, html)
    if not as_json:
        print(f"\n{_next_step(result, device, apply)}")


def _tuned(
    pool: "WorkerPool",
    case: "Case",
    table: "TuneTable",
    options: tuple[float, int, bool],
    tolerance: float | None,
    as_json: bool,
) -> tuple["Tuning", "Case | None"]:
    from clwhy.cli.messages import tell
    from clwhy.cli.session import attended, failure_as_json
    from clwhy.workflows.tune.loading import loading_meanwhile

    try:
        with failure_as_json(as_json), ExitStack() as stack:
            with loading_meanwhile():
                stack.enter_context(attended(pool.first, pool.choose_device))
            from clwhy.workflows.tune.search import SearchOptions
            from clwhy.workflows.tune.tune import tune as tune_case

            return tune_case(pool, case, table, SearchOptions(*options), tell, tolerance)
    except KeyboardInterrupt:
        tell("What was measured is kept. Run it again, without --fresh, to go on from here.")
        raise


def _next_step(result: "Tuning", device: str | None, applied: bool) -> str:
    from clwhy.report.next_step import flag, next_step

    same = [result.file, *flag("--device", device)]
    tolerance = flag("--tolerance", result.tolerance)
    if result.unproved:
        return next_step("tune", *same, why="With real data in the case:")
    if result.winner and not applied:
        why = "--apply writes the winner into the case file; --patch FILE saves it as a diff."
        return next_step("tune", *same, *tolerance, "--budget", 0, "--apply", why=why)
    if not (result.exhaustive or result.winner):
        return next_step("tune", *same, *tolerance, why="The search goes on from where it stopped.")
    return next_step("explain", *same, why="See what limits the kernel.")
