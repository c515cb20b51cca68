"""Flags that several commands share."""

import math
import re
from pathlib import Path
from typing import Annotated

import typer

from clwhy.records.errors import InputError

_SOURCES = (".cl", ".ocl", ".h", ".toml", ".npy")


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
    typer.Option(
        "--device",
        metavar="DEVICE",
        help="Index or part of a name. Default: the best GPU, else the CPU.",
    ),
]
TargetOption = Annotated[
    str | None,
    typer.Option(
        "--target",
        metavar="TARGET",
        autocompletion=catalogue_names,
        help="Answer for hardware that is not here: a catalogue name such as h100-sxm, "
        "a clinfo file or a saved peak result.",
    ),
]
TimeoutOption = Annotated[
    float,
    typer.Option(
        "--timeout", metavar="SECONDS", min=0.1, max=86400, help="Deadline for each device step."
    ),
]
ToleranceOption = Annotated[
    float | None,
    typer.Option(
        "--tolerance",
        metavar="REL",
        callback=_checked_tolerance,
        help="Allow approximate changes, up to this relative error in each element.",
    ),
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print the result as JSON, and only that.")
]
HtmlOption = Annotated[
    Path | None,
    typer.Option("--html", metavar="FILE", help="Also write the report as one HTML page."),
]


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
