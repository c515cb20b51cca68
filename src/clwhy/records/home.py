"""Fixes as patches against the user's own files."""

from typing import Literal

from clwhy.records.base import Record
from clwhy.records.source import Location

# whole: with the patch and a rebuild, the program has the fix. kernel: the patch has the kernel,
# and the host's change is left to do. none: all of it is.
Extent = Literal["whole", "kernel", "none"]


class SourceFix(Record, frozen=True, kw_only=True):
    """What the patches hold of one kernel's fix."""

    kernel: str
    extent: Extent
    source: Location | None = None  # of the kernel, in the user's own file
    sites: tuple[Location, ...] = ()  # the launches that the patch changes
    patch: str | None = None  # the name of the one that has it
    by_hand: tuple[str, ...] = ()  # the names of the files with what is left to do
    notes: tuple[str, ...] = ()
    note_ids: tuple[str, ...] = ()


class SourcePatch(Record, frozen=True, kw_only=True):
    name: str  # of its file
    folder: str  # where `git apply` or `patch -p1` takes it
    files: tuple[str, ...]
    text: str  # bytes that are not UTF-8 are replaced here, and not in its file
    installed: bool = False  # its files belong to a package or the system, so it is not applied
