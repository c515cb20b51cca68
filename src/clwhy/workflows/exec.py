"""Runs a program with the fixes of a folder.

The program waits for each import here, so whatever only the end needs is imported meanwhile.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from clwhy.records.errors import InputError
from clwhy.substitution.loading import environment
from clwhy.substitution.plan_file import fix_names
from clwhy.trace.child import start_bound
from clwhy.trace.signals import passing_signals

TYPE_CHECKING = False
if TYPE_CHECKING:
    from clwhy.substitution.log import Execution


def execute(folder: Path, command: Sequence[str], without: Sequence[str] = ()) -> "Execution":
    """It raises InputError only if the program was not started."""
    names = fix_names(folder)
    if unknown := [name for name in without if name not in names]:
        raise InputError(f"{folder} has no fix {unknown[0]}. It has: {', '.join(names) or 'none'}.")
    chosen = [name for name in names if name not in without]
    with _scratch() as scratch:
        is_traced = "CLWHY_CONTROL" in os.environ
        try:
            own = environment(folder, scratch or folder, chosen, scratch, under_tracer=is_traced)
            pid = start_bound(command, {**os.environ, **(own if chosen else {})})
        except OSError as error:
            raise InputError(f"Cannot run {command[0]}: {error.strerror}.") from None
        with passing_signals(pid):
            from clwhy.substitution.log import Execution, FixUse, read_log

            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        logged = read_log(scratch) if scratch else {}
    return Execution(status, {name: logged.get(name, FixUse()) for name in chosen})


@contextmanager
def _scratch() -> Iterator[Path | None]:
    """None on a full disk, which must not stop the program."""
    made = None
    with suppress(OSError):
        path = Path(os.environ.get("TMPDIR") or "/tmp", f"clwhy-{os.urandom(8).hex()}").absolute()
        path.mkdir(mode=0o700)
        made = path
    try:
        yield made
    finally:
        if made:
            with suppress(OSError):
                for file in made.iterdir():
                    file.unlink()
                made.rmdir()
