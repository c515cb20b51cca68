"""Where the `clwhy` command starts."""

import os
import sys


def main() -> None:
    """A plain `exec` goes past the parser, whose imports would delay the program by 0.1 s."""
    match sys.argv[1:]:
        case ["exec", folder, "--", *command] if command and not folder.startswith("-"):
            try:
                _execute(folder, command)
            except KeyboardInterrupt:
                sys.exit(130)
    from clwhy.cli import app

    app.main()


def _execute(folder: str, command: list[str]) -> None:
    """Returns only if the program cannot start, for the parser to say why."""
    from contextlib import suppress
    from pathlib import Path

    from clwhy.cli.executing import run_with_fixes
    from clwhy.records.errors import InputError

    with suppress(InputError):
        os._exit(run_with_fixes(Path(folder), command))
