"""The flags that describe one launch."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clwhy.cli.options import parse_sizes

if TYPE_CHECKING:
    from clwhy.cases.load import Flags

CaseArgument = Annotated[
    Path, typer.Argument(metavar="CASE.toml|FILE.cl", help="A case file, or a kernel with flags.")
]
KernelOption = Annotated[
    str | None, typer.Option("--kernel", metavar="NAME", help="Its name, if the file has several.")
]
GlobalOption = Annotated[
    str | None, typer.Option("--global", metavar="SIZES", help="Work-items: 1000000 or 4096,4096.")
]
LocalOption = Annotated[
    str | None,
    typer.Option("--local", metavar="SIZES", help="The group. Default: the driver picks."),
]
OffsetOption = Annotated[
    str | None, typer.Option("--offset", metavar="SIZES", help="The first global id.")
]
ArgOption = Annotated[
    list[str] | None,
    typer.Option(
        "--arg",
        metavar="NAME=VALUE",
        help="A number, a list, random:N, zeros:N, arange:N, local:N, or a .npy or raw file.",
    ),
]
BuildOption = Annotated[
    str, typer.Option("--options", metavar="TEXT", help="Build options: '-DN=16 -Iinclude'.")
]
DefineOption = Annotated[
    list[str] | None, typer.Option("-D", metavar="NAME[=VALUE]", help="Define a macro.")
]
IncludeOption = Annotated[
    list[str] | None, typer.Option("-I", metavar="FOLDER", help="Look for includes there.")
]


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

    return Flags(
        kernel=kernel,
        global_size=sizes("--global", global_size),
        local_size=sizes("--local", local_size),
        offset=sizes("--offset", offset),
        options=built_with,
        args=args or [],
    )


def launch_words(path: Path, flags: "Flags") -> list[str]:
    """The words that give this launch again."""
    from clwhy.report.next_step import flag

    words = [str(path), *flag("--kernel", flags.kernel)]
    for name, sizes in (
        ("--global", flags.global_size),
        ("--local", flags.local_size),
        ("--offset", flags.offset),
    ):
        words += flag(name, ",".join(map(str, sizes or ())))
    for argument in flags.args:
        words += ["--arg", argument]
    return words + option_words(flags.options)
