"""The records of the JSON, with what a caller needs: text, a file, and a picture in Jupyter.

Reports are imported when first asked for, since they are slow to load.
"""

import html
import os
from pathlib import Path, PurePath
from typing import TypeVar, cast

from msgspec.structs import asdict

from clwhy.cases.patch import changes_by_name, patched
from clwhy.records import (
    check,
    comparison,
    explanation,
    occupancy,
    optimization,
    peak,
    rewrite,
    run,
    split,
    survey,
    tuning,
)
from clwhy.records.base import Document
from clwhy.records.errors import InputError
from clwhy.records.files import write_whole
from clwhy.records.json import to_json

_FRAME_STYLE = "width:99%;height:50rem;border:1px solid #8886;resize:vertical"
_NO_FRAME = "To see this report, trust the notebook or print the result."


class Result:
    """Any command's result. Its fields are the keys of the command's JSON."""

    __slots__ = ()

    def to_json(self) -> str:
        """What the command prints with --json."""
        return to_json(self._record)

    def to_html(self) -> str:
        """The page that --html writes."""
        from clwhy.report.html import page

        return page(self._record)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page if the name ends in .html, else the JSON, which `load` opens."""
        is_page = Path(path).suffix.lower() in (".html", ".htm")
        write_whole(Path(path), self.to_html() if is_page else self.to_json() + "\n")

    def __repr__(self) -> str:
        from clwhy.report.text import result_text

        return result_text(self._record)

    def _repr_html_(self) -> str | None:
        """A frame keeps the page's styles and the notebook's apart. None: Jupyter shows text."""
        from clwhy.report.html import page

        try:
            document = html.escape(page(self._record, framed=True))
        except InputError:
            return None
        attributes = f'title="clwhy" sandbox="" style="{_FRAME_STYLE}" srcdoc="{document}"'
        return f"<iframe {attributes}>{_NO_FRAME}</iframe>"

    @property
    def _record(self) -> Document:
        return cast("Document", self)


class ExplainResult(Result, explanation.Explanation, frozen=True):
    """Why one launch is slow, and what the fixes gained."""

    def fixed_source(self) -> str:
        """The kernel's text with the proved fixes made; as it was, if none changes it.

        The kernel of the old name goes with `combined.launch`. A fix that needs another kernel
        beside it has that in `combined.dispatch`, with the host's code.
        """
        if self.file not in self.sources:
            raise InputError(f"This result does not hold the text of {self.file}.")
        changes = changes_by_name(self.combined.patch or "") if self.combined else {}
        for path in self.sources.keys() - {self.file}:
            if PurePath(path).name in changes:
                raise InputError(f"The fix changes the included {path}: apply combined.patch.")
        return patched(self.sources[self.file], changes.get(PurePath(self.file).name, ""))


class PeakResult(Result, peak.PeakReport, frozen=True):
    """A device's ceilings, and the ladder from its advertised peak down to them."""


class TuneResult(Result, tuning.Tuning, frozen=True):
    """The configurations that were tried, and the winner."""


class VerifyResult(Result, rewrite.Verification, frozen=True):
    """Whether a rewrite gives the original's output, and what it gains."""


class SplitResult(Result, split.Split, frozen=True):
    """One launch shared among devices, and whether that pays."""


class RunResult(Result, run.RunReport, frozen=True):
    """What `clwhy run` found in a whole program."""


class OptimizeResult(Result, optimization.Optimization, frozen=True):
    """The fixes that `clwhy optimize` kept, and what the program gained by them."""


class CompareResult(Result, comparison.Comparison, frozen=True):
    """What `clwhy compare` found."""


class CheckResult(Result, check.CheckReport, frozen=True):
    """What `clwhy check` found in sources alone."""


class OccupancyResult(Result, occupancy.OccupancyReport, frozen=True):
    """What `clwhy occupancy` worked out."""


class DevicesResult(Result, survey.DevicesReport, frozen=True):
    """The devices that `clwhy devices` found."""


R = TypeVar("R", bound=Result)


def presented(record: Document, result: type[R]) -> R:
    return result(**asdict(record))


def result_class(record: Document) -> type[Result]:
    return next(result for result in Result.__subclasses__() if issubclass(result, type(record)))
