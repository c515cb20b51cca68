"""One launch or a sequence of them, as the user describes it."""

from collections.abc import Sequence
from typing import Any

from clwhy.records.base import Record
from clwhy.records.launch import Launch
from clwhy.records.source import Source


def default_kernel(names: Sequence[str]) -> str | None:
    """The source's only kernel, apart from the NAME_fast that fixes have added beside it."""
    own = [name for name in names if not any(name.startswith(f"{n}_fast") for n in names)]
    return own[0] if len(own) == 1 else None


class Stage(Record, frozen=True):
    """One launch of a sequence."""

    kernel: str | None
    launch: Launch
    args: dict[str, Any] = {}  # noqa: RUF012 - its own; the case's stand in for the others
    repeat: int = 1


class Case(Record, frozen=True):
    source: Source
    kernel: str | None  # None: the `default_kernel`
    launch: Launch
    args: dict[str, Any]  # data files are named by their full path
    path: str | None = None  # of the case file; None if it came from flags
    # A sequence. Its `kernel` and `launch` above only echo the first launch as it was written.
    launches: tuple[Stage, ...] = ()
    outputs: tuple[str, ...] | None = None  # the buffers that must match; None: all
    text: str = ""  # of the case file, as it was read
    overridden: bool = False  # flags or keywords changed what the file says
    absolute_error: float = 0.0  # by which a change may move each number of an output
    may_differ: float = 0.0  # the fraction of an output's elements that it may move by any amount

    @property
    def is_as_written(self) -> bool:
        """Only then do a fix's values belong in the case file: they suit the launch that ran."""
        return self.path is not None and not self.overridden

    def alone(self, stage: Stage) -> "Case":
        """One launch of the sequence. Its arguments include those that only others take."""
        return Case(self.source, stage.kernel, stage.launch, self.args | stage.args)
