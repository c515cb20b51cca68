"""Reads a trace folder into tables, one for each process."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np

from clwhy.trace import format as fmt
from clwhy.trace.control import write_failure
from clwhy.trace.format import ApiCall, Table, is_call
from clwhy.trace.notes import (
    DeviceNote,
    KernelNote,
    LibraryNote,
    Note,
    ProcessNote,
    SiteNote,
    SourceNote,
    read_notes,
)
from clwhy.trace.placement import place_commands
from clwhy.trace.recording import Recording, read_recording
from clwhy.trace.sites import Site, resolve
from clwhy.trace.soundness import check_size, sound_records

N = TypeVar("N")

_COPIED = [name for name in fmt.RECORD.names or () if not name.endswith("_ns")]
# Times are seconds from the program's start. Those on the device are NaN where unknown.
CALL = np.dtype(
    [
        *((name, fmt.RECORD[name]) for name in _COPIED),
        ("start", "f8"),
        ("end", "f8"),
        ("took", "f8"),  # on the device
        ("ready", "f8"),  # when the commands before it in its queue were done
        ("ran_from", "f8"),
        ("ran_to", "f8"),
        ("excess", "f4"),  # what a pause added to it; not in `took`
        ("index", "i4"),  # in the file
        ("outcome", "i4"),  # the command's own status
        ("device", "i2"),
        ("timed", "?"),  # False: its device times are estimated
        ("returned", "?"),
        ("disturbed", "?"),  # a launch right after a pause of the layer
        ("held_up", "?"),  # it was waiting for the program while the layer waited for it
        ("cold", "?"),  # its kernel's first launch on the device
    ],
    align=True,
)


@dataclass(frozen=True)
class Process:
    pid: int
    name: str
    notes: list[Note]
    calls: Table
    geometries: Table
    geometry_rows: Table  # for each call that is a launch, its row there
    sites: list[Site]
    false_clocks: Sequence[int] = ()  # the devices whose event times were not used

    def noted(self, kind: type[N]) -> list[N]:
        return [note for note in self.notes if isinstance(note, kind)]

    @cached_property
    def kernels(self) -> dict[int, KernelNote]:
        return {note.id: note for note in self.noted(KernelNote)}

    @cached_property
    def devices(self) -> dict[int, DeviceNote]:
        return {note.id: note for note in self.noted(DeviceNote)}

    @cached_property
    def sources(self) -> dict[int, SourceNote]:
        return {note.digest: note for note in self.noted(SourceNote)}

    @property
    def sees_clocks(self) -> bool:
        return all(note.sees_clocks for note in self.noted(ProcessNote))

    @property
    def runs_python(self) -> bool:
        return any(note.file for note in self.noted(SiteNote))

    def group_sizes(self, rows: Table) -> Table:
        """One number for each of these rows of `calls`; 0 where there is no group size."""
        packed = self.geometries["local"].astype(np.int64) @ [1, 1 << 16, 1 << 32]
        return np.asarray(np.append(packed, 0)[self.geometry_rows[rows]])

    def only(self, *calls: ApiCall) -> Table:
        """The calls of these kinds that succeeded."""
        return self.calls.compress(is_call(self._successes, *calls))

    @cached_property
    def _successes(self) -> Table:
        """The one column, side by side: far quicker to search than the wide rows."""
        numbers = np.where(self.calls["status"] == 0, self.calls["call"], 0)
        return numbers.view([("call", numbers.dtype)])

    @cached_property
    def commands(self) -> Table:
        return self.only(*fmt.COMMANDS)

    @cached_property
    def launches(self) -> Table:
        return self.commands.compress(is_call(self.commands, *fmt.LAUNCHES))

    def kernel_name(self, code: int) -> str:
        return self.kernels[code].name if code in self.kernels else "an unknown kernel"


@dataclass(frozen=True)
class Trace:
    folder: Path
    recording: Recording
    processes: list[Process]
    layer_loaded: bool
    damaged: list[str]  # the files of which a part was left out
    span_s: float  # the run, with the layer's own pauses
    untraced: list[str]  # the OpenCL libraries that were left alone
    write_failure: str | None


def read_trace(folder: Path, recording: Recording | None = None) -> Trace:
    recording = recording or read_recording(folder)
    logs = sorted(path for path in folder.glob("*.calls") if path.is_file())
    check_size(logs, folder)
    noted = {path.stem: read_notes(path) for path in folder.glob("*.notes")}
    sites = resolve(n for notes in noted.values() for n in notes if isinstance(n, SiteNote))
    processes, damaged = [], []
    for path in logs:
        records, is_damaged = sound_records(path, recording)
        if is_damaged or not noted.get(path.stem):
            damaged.append(path.name)
        processes.append(_read_process(records, noted.get(path.stem, []), recording, sites))
    processes = sorted((p for p in processes if len(p.calls)), key=lambda p: p.calls["start"][0])
    span_s = max([recording.span_s or 0, *(float(p.calls["end"].max()) for p in processes)])
    untraced = [n.path for notes in noted.values() for n in notes if isinstance(n, LibraryNote)]
    failure = write_failure(folder)
    return Trace(folder, recording, processes, bool(noted), damaged, span_s, untraced, failure)


def _read_process(
    records: Table, notes: list[Note], recording: Recording, sites: dict[SiteNote, Site]
) -> Process:
    kept = is_call(records, *set(ApiCall) - {ApiCall.DeviceTimes, ApiCall.Geometry})
    calls = _calls(records, kept, recording)
    times = records.view(fmt.DEVICE_TIMES)[records["call"] == ApiCall.DeviceTimes]
    false_clocks = place_commands(calls, times)
    places = _merge_sites(calls, {n.id: sites[n] for n in notes if isinstance(n, SiteNote)})
    unnamed = ProcessNote(0, "unknown")
    process = next((note for note in notes if isinstance(note, ProcessNote)), unnamed)
    geometries = _geometries(records, calls)
    return Process(process.pid, process.name, notes, calls, *geometries, places, false_clocks)


def _calls(records: Table, kept: Table, recording: Recording) -> Table:
    calls = np.zeros(np.count_nonzero(kept), CALL)
    for name in _COPIED:
        calls[name] = records[name][kept]
    calls["index"] = np.flatnonzero(kept)
    calls["returned"] = records["end_ns"][kept] != 0
    for name in ("start", "end"):
        calls[name] = (records[f"{name}_ns"][kept].astype(np.int64) - recording.start_ns) * 1e-9
    stuck = ~calls["returned"]
    calls["end"][stuck] = np.maximum(calls["start"][stuck], recording.span_s or 0)
    for name in ("took", "ready", "ran_from", "ran_to"):
        calls[name] = np.nan
    queues = calls[is_call(calls, *fmt.NEW_QUEUES) & (calls["queue"] > 0)]
    device_of = np.full(int(calls["queue"].max(initial=0)) + 1, -1)
    device_of[queues["queue"]] = queues["code"]
    calls["device"] = device_of[calls["queue"]]
    return calls


def _merge_sites(calls: Table, sites: dict[int, Site]) -> list[Site]:
    """An unrolled loop has many addresses for one line. Renumbers them; 0 stays unknown."""
    numbers = {site: at for at, site in enumerate(dict.fromkeys([(), *sites.values()]))}
    ids, places = np.unique(calls["site"], return_inverse=True)
    calls["site"] = np.array([numbers[sites.get(id, ())] for id in ids.tolist()], int)[places]
    return list(numbers)


def _geometries(records: Table, calls: Table) -> tuple[Table, Table]:
    """The layer logs a geometry only when a kernel object's differs from its last."""
    logged = np.flatnonzero(records["call"] == ApiCall.Geometry)
    launches = np.flatnonzero(is_call(calls, *fmt.LAUNCHES))
    owners = np.append(records["code"][logged], calls["subject"][launches].astype(np.uint32))
    order = np.lexsort((np.append(logged, calls["index"][launches]), owners))
    is_logged = order < len(logged)
    latest = order[np.maximum.accumulate(np.where(is_logged, np.arange(len(order)), 0))]
    found = np.where((latest < len(logged)) & (owners[latest] == owners[order]), latest, -1)
    rows = np.full(len(calls), -1, np.int32)
    rows[launches[order[~is_logged] - len(logged)]] = found[~is_logged]
    return records.view(fmt.GEOMETRY)[logged], rows
