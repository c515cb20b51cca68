"""Writes a result as an HTML page."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from clwhy.cli.messages import progress, tell
from clwhy.records.base import Document
from clwhy.records.errors import InputError
from clwhy.records.files import write_whole
from clwhy.records.run import AT_HOME, RunReport
from clwhy.records.stored import read_result
from clwhy.report.html import page

_OF_PROGRAMS = ("run", "optimize")  # their pages quote the captured source


def save_page(result: Document, path: Path, folder: Path | None = None) -> None:
    """With a run's folder, its page also shows the kernels that were explained there."""
    attached = _explanations(result, folder) if isinstance(result, RunReport) and folder else ()
    with progress("drawing the page"):
        text = page(result, *attached)
    write_whole(path, text, private=result.kind() in _OF_PROGRAMS)
    tell(f"Wrote {path}.")


def _explanations(report: RunReport, folder: Path) -> Iterator[Document]:
    """Found by their place in the folder, which may have been moved since, or thinned out."""
    for kernel in report.kernels:
        if kernel.capture and kernel.capture.explanation:
            file = folder.joinpath(*Path(kernel.capture.explanation).parts[-3:])
            with suppress(InputError):
                found = read_result(own if (own := file.with_name(AT_HOME)).exists() else file)
                yield from [found] if found.kind() == "explain" else []
