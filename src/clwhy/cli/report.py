"""`clwhy report`."""

from pathlib import Path
from typing import Annotated

from clwhy.cli.flags import argument, check_output, option
from clwhy.records.errors import InputError

# Reading checks types alone, so an edited file can hold a time of zero, or lack a part.
_NONSENSE = (ArithmeticError, AssertionError, LookupError, TypeError, ValueError)


def report(
    saved: Annotated[
        Path,
        argument(
            "RESULT.json",
            "What explain, peak, tune, split or compare saved, or the folder of run or optimize.",
        ),
    ],
    html: Annotated[
        Path | None,
        option(
            "--html -o FILE", "The page to write. Default: beside the result, with .html for .json."
        ),
    ] = None,
) -> None:
    """Draw a saved result as one HTML page.

    It needs no device, and none of the kernel's files.

    \b
    Examples:
      clwhy report smooth.json
      clwhy report clwhy-run --html run.html
    """
    from jinja2 import UndefinedError

    from clwhy.cli.pages import save_page
    from clwhy.records.stored import read_result
    from clwhy.report.next_step import command_text

    check_output("--html", html)
    result = read_result(saved)
    if saved.is_dir():
        saved /= "report.json"
    path = html or _beside(saved)
    if path.exists() and path.samefile(saved):
        raise InputError(f"The page would replace {saved}. Name another file with --html.")
    try:
        save_page(result, path, saved.parent)
    except (*_NONSENSE, UndefinedError) as error:
        raise InputError(f"{saved} holds figures that clwhy never saves: {error!r}.") from None
    if path.is_file() and not path.is_symlink():
        print(command_text("Next: python3 -m webbrowser", path))


def _beside(saved: Path) -> Path:
    """A page that the user did not name replaces only an earlier page."""
    from clwhy.report.html import GENERATOR

    path = saved.with_suffix(".html")
    if not saved.is_file():
        raise InputError(f"{saved} is not a plain file. Name the page with --html.")
    if path.is_file():
        with path.open("rb") as file:
            if GENERATOR.encode() not in file.read(1024):
                raise InputError(f"{path} is not from clwhy. Name the page with --html.")
    return path
