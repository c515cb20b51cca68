"""Gets the library of a folder into a program."""

import re
from collections.abc import Collection
from pathlib import Path

from clwhy.substitution.plan_file import FOLDER, LIBRARY
from clwhy.trace.variables import loading_variables


def environment(
    folder: Path,
    links: Path,
    only: Collection[str] | None = None,
    log: Path | None = None,
    checks: bool = False,
    under_tracer: bool = False,
) -> dict[str, str]:
    """What to add to the environment. `links` and `log` are folders; `checks` needs a log."""
    library = (folder / FOLDER / LIBRARY).absolute()
    own = {"CLWHY_EXEC_ONLY": ",".join(only)} if only is not None else {}
    if log:
        log.mkdir(mode=0o700, parents=True, exist_ok=True)
        own["CLWHY_EXEC_LOG"] = str(log.absolute())
    if checks:
        own["CLWHY_EXEC_CHECKS"] = "1"
    if under_tracer:
        return own | {"CLWHY_BENEATH": str(library)}
    if re.search(r"[\s:$]", str(library)):  # the variables cannot hold such a path
        (links / LIBRARY).unlink(missing_ok=True)
        (links / LIBRARY).symlink_to(library)
        library = links / LIBRARY
    return own | loading_variables(library)
