"""Joins the captures of a run of launches into a sequence case."""

import dataclasses
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from clwhy.cases.load import Flags, load_case
from clwhy.cases.write import write_sequence
from clwhy.measure.subject import compile_case, declare
from clwhy.records.case import Stage
from clwhy.runtime.worker import Worker
from clwhy.trace import format as fmt
from clwhy.trace.captures import Saved, saved_launches
from clwhy.trace.format import is_call
from clwhy.trace.notes import DeviceNote
from clwhy.trace.read import Trace
from clwhy.workflows.optimize.launch_runs import LaunchRun, objects_of
from clwhy.workflows.run.case_source import CaseWriter

_Capture = tuple[Saved, dict[int, int]]  # with the serials of its objects, by position


def captures_of(run: LaunchRun, captured: Trace) -> list[_Capture] | None:
    """None unless all were taken, one right after another, and of buffers or images."""
    saved, wanted = saved_launches(captured), run.launches
    for process in captured.processes:
        own = {
            (digest, one.note.launch): one
            for digest, _ in wanted
            for one in saved.get(digest, ())
            if one.process is process
        }
        if own.keys() >= {*wanted}:
            rows = [_row(own[key]) for key in wanted]
            between = process.calls[rows[0] : rows[-1] + 1]
            between = between[between["thread"] == process.calls["thread"][rows[0]]]
            found = [
                (own[key], objects_of(process, row)) for key, row in zip(wanted, rows, strict=True)
            ]
            is_known = all(
                at in objects
                for one, objects in found
                for at, argument in enumerate(one.note.arguments)
                if argument.kind in ("buffer", "image")
            )
            is_in_a_row = is_call(between, *fmt.COMMANDS).sum() == len(rows)
            return found if is_known and is_in_a_row else None
    return None


def _row(saved: Saved) -> int:
    calls = saved.process.calls
    rows = np.flatnonzero(is_call(calls, *fmt.LAUNCHES) & (calls["code"] == saved.kernel.id))
    return int(rows[saved.note.launch - 1])


def write_sequence_case(
    captures: Sequence[_Capture],
    cases: Path,
    writer: CaseWriter,
    worker: Worker,
    device: DeviceNote | None,
) -> tuple[Saved, Path]:
    """A buffer has its data from the first launch that takes it. The captures stay."""
    first, manifest = captures[0][0], writer.manifest
    name = re.sub(r"[^\w-]", "_", f"{first.kernel.name[:50]}-to-{captures[-1][0].kernel.name[:50]}")
    cases.mkdir(mode=0o700, exist_ok=True)
    folder = next(
        path for n in range(99) if not (path := cases / f"{name}{f'-{n + 1}' * (n > 0)}").exists()
    )
    folder.mkdir(mode=0o700)

    def copy(file: Path, to: str) -> None:
        with manifest.writing(folder / to):
            shutil.copy(file, folder / to)

    for file in first.folder.glob("program.*"):
        copy(file, file.name)
    buffers: dict[int, Any] = {}
    files: dict[tuple[int, int], int] = {}
    entries = []
    for number, (saved, objects) in enumerate(captures):
        arguments = [*saved.note.arguments]
        new = [
            at
            for at, one in enumerate(arguments)
            if one.kind in ("buffer", "image") and objects[at] not in buffers
        ]
        for at in new:
            if (key := (number, arguments[at].memory)) not in files:
                files[key] = len(files)
                copy(saved.folder / f"memory{key[1]}.bin", f"memory{files[key]}.bin")
            arguments[at] = replace(arguments[at], memory=files[key])
        moved = dataclasses.replace(saved, note=replace(saved.note, arguments=tuple(arguments)))
        first = first if number else moved
        entries.append(moved.entries)
        buffers |= {objects[at]: entries[-1][at] for at in new}
    first, path = writer.write(first, folder, device)
    compiled = compile_case(worker, replace(load_case(path, Flags()), kernel=None))
    names: dict[int, str] = {}
    stages = []
    for (saved, objects), own in zip(captures, entries, strict=True):
        declared, args = declare(worker, compiled, saved.kernel.name), {}
        for at, (parameter, entry) in enumerate(zip(declared.parameters, own, strict=True)):
            if (serial := objects.get(at, -1)) in buffers:
                fresh = (f"{parameter.name}{n + 1 if n else ''}" for n in range(len(buffers) + 1))
                names.setdefault(serial, next(one for one in fresh if one not in names.values()))
            args[parameter.name] = {"same_as": names[serial]} if serial in buffers else entry
        stages.append(Stage(saved.kernel.name, saved.launch, args))
    with manifest.writing(path):
        shared = {name: buffers[serial] for serial, name in names.items()}
        write_sequence(path, shared, stages)
    return first, path
