"""What commands print: their results, and on stderr what they are doing."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.live import Live
from rich.text import Text

from clwhy.records.base import Document
from clwhy.records.json import to_json
from clwhy.report.console import WIDTH, console, printable, wrapped

_REDRAWS_PER_S = 4  # more would disturb the timings of a CPU device
D = TypeVar("D", bound=Document)


def print_result(result: D, in_words: Callable[[D], Text | str], as_json: bool) -> None:
    text = to_json(result) if as_json else in_words(result)
    if isinstance(text, str):
        print(text)
    else:
        console().print(text, soft_wrap=True)


def tell(message: str) -> None:
    """Wrapped for a terminal. In a log, a message keeps its lines, so that it can be searched."""
    lines = printable(message).split("\n")
    if sys.stderr.isatty():
        lines = [line if len(line) <= WIDTH else wrapped(line, "  ", "") for line in lines]
    print(*lines, sep="\n", file=sys.stderr)


@contextmanager
def progress(doing: str) -> Iterator[Callable[[str], None]]:
    """One line, on a terminal only, with the seconds so far. Yields the way to change its text."""
    if not sys.stderr.isatty():
        yield lambda step: None
        return
    started = time.monotonic()
    stderr = console(stderr=True)

    def line() -> Text:
        text = Text(f"[{time.monotonic() - started:3.0f} s] {doing}", "dim")
        text.truncate(min(WIDTH, stderr.width) - 1, overflow="ellipsis")
        return text

    def show(step: str) -> None:
        nonlocal doing
        doing = " ".join(printable(step).split())

    show(doing)
    with Live(
        console=stderr,
        get_renderable=line,
        refresh_per_second=_REDRAWS_PER_S,
        transient=True,
        redirect_stdout=False,
    ):
        stderr.show_cursor()  # or it would stay hidden after Ctrl-Z or a kill
        yield show
