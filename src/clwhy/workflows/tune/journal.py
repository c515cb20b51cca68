"""Writes down each candidate as it is tried, so that an interrupted search resumes."""

import contextlib
import hashlib
import platform
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import replace

from clwhy.cases.arguments import Runnable
from clwhy.records.base import Record
from clwhy.records.case import Case
from clwhy.records.device import DeviceInfo
from clwhy.records.files import append_line
from clwhy.records.tuning import Candidate
from clwhy.records.verification import Policy
from clwhy.runtime.cache import cache_folder, keep, recall

_VERSION = 2  # raise it when an entry changes its meaning


class _Entry(Record, frozen=True):
    meaning: str  # what the settings stood for, since the table may be edited between runs
    candidate: Candidate


class Journal:
    """A folder that cannot be written only means that the search cannot resume."""

    def __init__(self, original: Runnable, device: DeviceInfo, policy: Policy):
        files = [Path(buffer.path).stat() for buffer in original.buffers if buffer.path]
        key = _digest(
            (_VERSION, platform.node(), device.index, device.name, device.compute_units),
            (device.platform_version, device.driver_version),
            (original, policy, [(file.st_size, file.st_mtime_ns) for file in files]),
        )
        self.path = cache_folder() / f"tune-{key}.jsonl"

    def forget(self) -> None:
        with contextlib.suppress(OSError):
            self.path.unlink()

    def entries(self) -> Iterator[tuple[str, Candidate]]:
        return ((entry.meaning, entry.candidate) for entry in recall(self.path, _Entry))

    def add(self, case: Case, candidate: Candidate) -> None:
        keep(self.path, _Entry(meaning(case), replace(candidate, at_s=None)), append_line)


def meaning(case: Case) -> str:
    return _digest(case.source.options, case.launch, case.args, case.launches)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
