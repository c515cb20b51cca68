"""Turns the launches that the layer saved into case files."""

import dataclasses
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from clwhy.cases.images import image_entry, sampler_entry
from clwhy.cases.write import write_case
from clwhy.frontend.files import as_bytes, read_source, read_text
from clwhy.frontend.layout import with_readable_lines
from clwhy.frontend.options import parse_options
from clwhy.records.errors import InputError
from clwhy.records.files import write_whole
from clwhy.records.launch import Launch
from clwhy.records.note import Note
from clwhy.trace.manifest import Manifest
from clwhy.trace.notes import CaptureNote, KernelNote, RefusalNote, SavedArgument
from clwhy.trace.read import Process, Trace

CASE_FILE = "case.toml"
_HEADERS, _SOURCE, _BINARY = "headers", "program.cl", "program.bin"


@dataclass(frozen=True)
class Saved:
    process: Process
    kernel: KernelNote
    note: CaptureNote
    folder: Path

    @property
    def launch(self) -> Launch:
        note = self.note
        return Launch(
            note.global_size, note.local_size or None, note.offset if any(note.offset) else None
        )

    @property
    def options(self) -> str:
        return self.kernel.options if self.note.options is None else self.note.options

    @property
    def working(self) -> Path:
        return Path(self.note.working_folder)

    def with_source(self, text: bytes, options: str, folder: Path, manifest: Manifest) -> "Saved":
        """It takes the place of a binary, or of the steps of a linked program."""
        with manifest.writing(folder / _SOURCE):
            write_whole(folder / _SOURCE, text, private=True)
        if self.note.program != _SOURCE:
            manifest.delete(folder / self.note.program)
        note = msgspec.structs.replace(self.note, program=_SOURCE, options=options)
        return dataclasses.replace(self, note=note)

    def as_binary(self, folder: Path, manifest: Manifest) -> "Saved | None":
        """The layer saves that of a linked program beside its steps, if the driver gives it."""
        if not (folder / _BINARY).exists():
            return None
        manifest.delete(folder / self.note.program, folder / _SOURCE, folder / _HEADERS)
        return dataclasses.replace(self, note=msgspec.structs.replace(self.note, program=_BINARY))

    def without_binary(self, folder: Path, manifest: Manifest) -> "Saved":
        manifest.delete(folder / _BINARY)
        return self

    def from_allocations(self) -> "Saved":
        """With the whole allocation in place of each pointer into shared memory."""
        arguments = tuple(
            msgspec.structs.replace(a, offset=a.offset - a.lead, size=a.size + a.lead, lead=0)
            for a in self.note.arguments
        )
        note = msgspec.structs.replace(self.note, arguments=arguments)
        return dataclasses.replace(self, note=note)

    @property
    def entries(self) -> list[dict[str, Any]]:
        return [_entry(argument) for argument in self.note.arguments]

    def write(self, folder: Path, manifest: Manifest, args: dict[str, Any] | None = None) -> Path:
        """Without `args`, they go by position."""
        options = parse_options(self.options, self.working)
        program = folder / self.note.program
        if program.suffix == ".cl":
            with manifest.writing(program):
                _restore_lines(program)
            if b"include" in program.read_bytes():
                options += (f"-I{self.working}",)  # drivers look there
                options = _with_own_headers(program, options, manifest)
        args = args or {str(at): entry for at, entry in enumerate(self.entries)}
        case = folder / CASE_FILE
        with manifest.writing(case):
            write_case(case, program.name, self.kernel.name, options, self.launch, args)
        return case


def saved_launches(trace: Trace) -> dict[int, list[Saved]]:
    """By the kernel's digest. The layer removes the folder of one that it has replaced."""
    saved: dict[int, list[Saved]] = {}
    for process in trace.processes:
        for note in process.noted(CaptureNote):
            kernel, folder = process.kernels.get(note.kernel), trace.folder / Path(note.folder).name
            if kernel and folder.is_dir():
                saved.setdefault(kernel.digest, []).append(Saved(process, kernel, note, folder))
    return saved


def why_not_saved(process: Process, code: int, limit_bytes: int) -> str:
    attempts = (note for note in process.notes[::-1] if isinstance(note, CaptureNote | RefusalNote))
    last = next((note for note in attempts if note.kernel == code), None)
    if not isinstance(last, RefusalNote):
        return Note("run.capture-lost")
    if last.reason != "room":
        return Note(f"run.uncaptured-{last.reason}")
    if last.bytes > limit_bytes:
        return Note("run.capture-too-large", bytes=last.bytes)
    return Note("run.capture-room-filled")


def original_of(copy: Path, program: Path) -> Path:
    """The header of which the case of that program has a copy."""
    root, copy = (program.parent / _HEADERS).resolve(), copy.resolve()
    return "/" / copy.relative_to(root) if copy.is_relative_to(root) else copy


def _with_own_headers(
    program: Path, options: tuple[str, ...], manifest: Manifest
) -> tuple[str, ...]:
    """Copies them, so that the case stays what ran, and no fix is applied to the user's."""

    def copy_of(path: str) -> Path:
        return Path(_HEADERS, *Path(path).absolute().parts[1:])

    root = program.parent / _HEADERS
    if not root.exists():
        try:
            source = read_source(program, options)
        except InputError:  # `explain` says why
            return options
        for name in source.files.keys() - {source.path}:
            copy = program.parent / copy_of(name)
            root.mkdir(mode=0o700, exist_ok=True)
            copy.parent.mkdir(parents=True, exist_ok=True)
            with manifest.writing(copy):
                write_whole(copy, as_bytes(source.files[name]), private=True)

    def redirected(word: str) -> str:
        if word[:2] == "-I":
            return f"-I{copy_of(word[2:])}"
        macro, _, value = word.partition("=")  # as in `#include STRING(FOLDER/name.h)`
        is_copied = value.startswith("/") and (program.parent / copy_of(value)).exists()
        return f"{macro}={copy_of(value)}" if is_copied else word

    return tuple(map(redirected, options))


def _restore_lines(program: Path) -> None:
    with suppress(InputError):  # `explain` says why it cannot be read
        write_whole(program, as_bytes(with_readable_lines(read_text(program))), private=True)


def _entry(argument: SavedArgument) -> dict[str, Any]:
    file = f"memory{argument.memory}.bin"
    if argument.kind == "value":
        return {"bytes": argument.hex}
    if argument.kind == "local":
        return {"local_bytes": argument.size}
    if argument.kind == "sampler":
        return sampler_entry(*argument.numbers)
    if argument.kind == "image":
        kind, order, type = argument.numbers
        return image_entry(file, kind, order, type, argument.region)
    return {"buffer": file, "offset_bytes": argument.offset, "size_bytes": argument.size}
