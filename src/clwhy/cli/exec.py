"""`clwhy exec`."""

from pathlib import Path
from typing import Annotated

import typer

from clwhy.cli.flags import argument, option
from clwhy.records.errors import InputError


def exec_program(
    folder: Annotated[Path, argument("DIR", "The folder that `optimize` wrote.")],
    command: Annotated[
        list[str] | None, argument("-- PROGRAM ARGS", "As you would run it.")
    ] = None,
    without: Annotated[
        list[str] | None, option("--without FIX", "Leave this fix out. Repeat it for others.")
    ] = None,
    verbose: Annotated[bool, option("-v --verbose", "Say how often each fix was used.")] = False,
) -> None:
    """Run a program with the fixes that `optimize` found.

    Its input, output, signals and exit code stay its own. Fixes that were left out are named on
    stderr. Flags go ahead of DIR.

    \b
    Examples:
      clwhy exec out -- ./app other.dat
      clwhy exec --verbose --without blur out -- ./app other.dat
    """
    from clwhy.cli.executing import run_with_fixes

    words = command[1:] if command and command[0] == "--" else command
    if not words:
        raise InputError("Name the program to run: clwhy exec DIR -- PROGRAM ARGS")
    if words[0].startswith("-") and words is command:
        raise InputError(f"{words[0]} goes ahead of the folder: clwhy exec FLAGS DIR -- PROGRAM")
    raise typer.Exit(run_with_fixes(folder, words, without or (), verbose))
