"""The `clwhy` command."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer._completion_shared import _completion_scripts
from typer.core import TyperGroup

from clwhy.cli.check import check
from clwhy.cli.compare import compare
from clwhy.cli.devices import devices
from clwhy.cli.examples import examples
from clwhy.cli.exec import exec_program
from clwhy.cli.explain import explain
from clwhy.cli.memory import reserve_little, shortage_explained
from clwhy.cli.occupancy import occupancy
from clwhy.cli.optimize import optimize
from clwhy.cli.peak import peak
from clwhy.cli.report import report
from clwhy.cli.run import SETTINGS as RUN_SETTINGS
from clwhy.cli.run import run
from clwhy.cli.split import split
from clwhy.cli.tune import tune
from clwhy.cli.verify import verify
from clwhy.records.errors import ClwhyError, InputError
from clwhy.records.limits import DEEPEST_CALL
from clwhy.version import __version__

_INTERRUPTED, _CLOSED_PIPE = 130, 141  # as a shell reports SIGINT and SIGPIPE
_UsageError: Any = typer.BadParameter.__base__  # typer does not export it
# zsh loads the installed script at the first Tab, which typer's version then leaves unanswered.
_completion_scripts["zsh"] += "[[ $funcstack[1] != _clwhy ]] || _clwhy_completion\n"


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Left to typer, a closed pipe would exit with 1, the code of a failed gate."""
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            raise typer.Exit(_stop("Interrupted.", _INTERRUPTED)) from None
        except BrokenPipeError as error:
            raise typer.Exit(_output_failed(error)) from None


app = typer.Typer(
    cls=_Commands,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for of_a_program in (optimize, run):
    app.command(context_settings=RUN_SETTINGS)(of_a_program)
app.command("exec", context_settings=RUN_SETTINGS)(exec_program)
app.command()(explain)
for command in (tune, verify, split, check, devices, peak, occupancy, compare, report, examples):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"clwhy {__version__}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _clwhy(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Tells you why an OpenCL program is slow, on any device, and proves the fix.

    \b
    Examples:
      clwhy optimize -- ./app input.dat       # make a program faster
      clwhy run -- ./app input.dat            # only diagnose it
      clwhy explain add.cl --global 1000000   # one kernel
      clwhy explain --help                    # a command's flags
    """
    if context.invoked_subcommand is None:
        print(context.get_help())


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every locale has µ
    reserve_little(sys.argv[1:])
    sys.setrecursionlimit(DEEPEST_CALL)
    gc.set_threshold(20_000)  # imports make many small objects that all stay alive
    atexit.register(gc.freeze)  # or Python goes over them all once more as it exits
    try:
        sys.exit(_run())
    except KeyboardInterrupt:  # before or after the command itself
        sys.exit(_INTERRUPTED)
    except OSError as error:  # a full disk, a name that is too long, a closed pipe
        sys.exit(_output_failed(error))


def _run() -> int | None:
    try:
        with shortage_explained():
            code: int | None = app(prog_name="clwhy", standalone_mode=False)
    except ClwhyError as error:
        code = _stop(f"error: {error}", error.exit_code)
    except _UsageError as error:
        command = error.ctx.command_path if error.ctx else "clwhy"
        message = f"error: {error.format_message()}\nNext: {command} --help"
        code = _stop(message, InputError.exit_code)
    print(end="", flush=True)
    return code


def _output_failed(error: OSError) -> int:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would flush it again at exit
    if isinstance(error, BrokenPipeError):
        return _CLOSED_PIPE
    return _stop(f"error: {error}", InputError.exit_code)


def _stop(message: str, code: int) -> int:
    from clwhy.cli.messages import tell

    tell(message)
    return code
