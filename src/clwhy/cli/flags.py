"""Flags that several commands share."""

import math
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clwhy.records.errors import InputError

if TYPE_CHECKING:
    from clwhy.cases.load import Flags

_SOURCES = (".cl", ".ocl", ".h", ".toml", ".npy")


def option(usage: str, help: str, **checks: Any) -> Any:
    """`usage` is as the help shows it: `--budget SECONDS`, or `-o --output DIR`."""
    *names, last = usage.split()
    if last.startswith("-"):
        return typer.Option(*names, last, help=help, **checks)
    return typer.Option(*names, metavar=last, help=help, **checks)


def argument(usage: str, help: str, **checks: Any) -> Any:
    return typer.Argument(metavar=usage, help=help, **checks)


def catalogue_names() -> list[str]:
    """For the shell's completion. Where no name fits, the shell offers files."""
    from clwhy.hardware.catalogue import chips

    return list(chips())


def _checked_tolerance(value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise InputError(f"--tolerance takes a relative error, such as 1e-3; got {value:g}.")
    return value


DeviceOption = Annotated[
    str | None,
    option("--device DEVICE", "Index or part of a name. Default: the best GPU, else the CPU."),
]
TargetOption = Annotated[
    str | None,
    option(
        "--target TARGET",
        "Answer for hardware that is not here: a catalogue name such as h100-sxm, "
        "a clinfo file or a saved peak result.",
        autocompletion=catalogue_names,
    ),
]
TimeoutOption = Annotated[
    float, option("--timeout SECONDS", "Deadline for each device step.", min=0.1, max=86400)
]
ToleranceOption = Annotated[
    float | None,
    option(
        "--tolerance REL",
        "Allow approximate changes, up to this relative error in each element.",
        callback=_checked_tolerance,
    ),
]
CaptureLimitOption = Annotated[
    int, option("--capture-limit MB", "For all the captured data.", min=0, max=1 << 30)
]
JsonOption = Annotated[bool, option("--json", "Print the result as JSON, and only that.")]
HtmlOption = Annotated[
    Path | None, option("--html FILE", "Also write the report as one HTML page.")
]

# Those that describe one launch.
CaseArgument = Annotated[
    Path, argument("CASE.toml|FILE.cl", "A case file, or a kernel with flags.")
]
KernelOption = Annotated[str | None, option("--kernel NAME", "Its name, if the file has several.")]
GlobalOption = Annotated[str | None, option("--global SIZES", "Work-items: 1000000 or 4096,4096.")]
LocalOption = Annotated[
    str | None, option("--local SIZES", "The group. Default: the driver picks.")
]
OffsetOption = Annotated[str | None, option("--offset SIZES", "The first global id.")]
ArgOption = Annotated[
    list[str] | None,
    option(
        "--arg NAME=VALUE",
        "A number, a list, random:N, zeros:N, arange:N, local:N, or a .npy or raw file.",
    ),
]
BuildOption = Annotated[str, option("--options TEXT", "Build options: '-DN=16 -Iinclude'.")]
DefineOption = Annotated[list[str] | None, option("-D NAME[=VALUE]", "Define a macro.")]
IncludeOption = Annotated[list[str] | None, option("-I FOLDER", "Look for includes there.")]


def parse_sizes(flag: str, text: str) -> tuple[int, ...]:
    """`64,4` or `64x4`."""
    parts = [part.strip() for part in re.split(r"[,xX]", text)]
    if len(parts) > 3 or not all(re.fullmatch(r"\d{1,18}", part) for part in parts):
        raise InputError(f"{flag} takes one to three whole numbers, such as 64,4; got '{text}'.")
    if any(len(part) > 1 and part.startswith("0") for part in parts):
        raise InputError(f"{flag} {text}: commas separate dimensions, not thousands.")
    return tuple(map(int, parts))


def check_output(flag: str, path: Path | None) -> None:
    """Before the work is done, and not after."""
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise InputError(f"{flag} {path}: name a file in a folder that exists.")
    inputs = (*_SOURCES, ".json") if flag == "--html" else _SOURCES
    if path and path.suffix.lower() in inputs and path.is_file():
        raise InputError(f"{flag} would overwrite {path}, which looks like an input.")


def check_page_in(folder: Path, html: Path | None) -> None:
    """It may go into the folder that the command is about to make."""
    if not (html and html.parent.resolve() == folder.resolve() and not folder.exists()):
        check_output("--html", html)


def build_options(
    text: str, defines: list[str] | None, folders: list[str] | None
) -> tuple[str, ...]:
    from clwhy.frontend.options import parse_options

    flags = [f"-D{macro}" for macro in defines or ()] + [f"-I{path}" for path in folders or ()]
    return (*parse_options(text), *flags)


def option_words(built_with: tuple[str, ...]) -> list[str]:
    """The flags that give these build options again."""
    if all(option.startswith(("-D", "-I")) for option in built_with):
        return list(built_with)
    return ["--options", shlex.join(built_with)]


def parsed(
    kernel: str | None,
    global_size: str | None,
    local_size: str | None,
    offset: str | None,
    built_with: tuple[str, ...],
    args: list[str] | None,
) -> "Flags":
    from clwhy.cases.load import Flags

    def sizes(flag: str, text: str | None) -> tuple[int, ...] | None:
        return parse_sizes(flag, text) if text else None

    launch = sizes("--global", global_size), sizes("--local", local_size), sizes("--offset", offset)
    return Flags(kernel, *launch, options=built_with, args=args or [])


def launch_words(path: Path, flags: "Flags") -> list[str]:
    """The words that give this launch again."""
    from clwhy.report.next_step import flag

    words = [str(path), *flag("--kernel", flags.kernel)]
    launch = flags.global_size, flags.local_size, flags.offset
    for name, sizes in zip(("--global", "--local", "--offset"), launch, strict=True):
        words += flag(name, ",".join(map(str, sizes or ())))
    for given in flags.args:
        words += ["--arg", given]
    return words + option_words(flags.options)
