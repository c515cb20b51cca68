"""What the layer writes once and in JSON: devices, kernels, calling sites, captures."""

import contextlib
from pathlib import Path
from typing import Literal

import msgspec

from clwhy.records.files import read_limited

_CPU, _GPU = 2, 4
_MOST_BYTES = 1 << 28


class _Note(msgspec.Struct, frozen=True, tag_field="note", tag=lambda name: name[:-4].lower()):
    pass


class ProcessNote(_Note, frozen=True):
    pid: int
    name: str
    sees_clocks: int = 1


class StoppedNote(_Note, frozen=True):
    reason: str


class UncheckedNote(_Note, frozen=True):
    """The time for comparing memory ran out."""


class LibraryNote(_Note, frozen=True):
    """An OpenCL library whose calls pass the layer by."""

    path: str


class ExtensionNote(_Note, frozen=True):
    """The program fetched a function that can do work unseen."""

    name: str


class SourceNote(_Note, frozen=True):
    digest: int
    working_folder: str
    text: str


class MappedNote(_Note, frozen=True):
    """The program's own file, then its libraries, when a kernel from a binary was captured."""

    paths: tuple[str, ...]


class BuildLogNote(_Note, frozen=True):
    call: int  # its record's index
    text: str


class DeviceNote(_Note, frozen=True):
    id: int
    name: str
    platform_version: str
    type: int
    unified: int
    is_part: int

    @property
    def is_cpu(self) -> bool:
        return bool(self.type & _CPU)

    @property
    def is_gpu(self) -> bool:
        return bool(self.type & _GPU)

    @property
    def has_own_memory(self) -> bool:
        return self.is_gpu and not self.unified

    @property
    def shares_memory(self) -> bool:
        return self.is_cpu or bool(self.unified)


class KernelNote(_Note, frozen=True):
    id: int
    digest: int  # of its program, options and name: the same in every process
    name: str
    options: str  # of its last build
    source: int = 0  # a digest
    options_vary: int = 0  # from device to device
    has_parts: int = 0  # its program was linked from several


class CommandsNote(_Note, frozen=True):
    """What a command buffer holds."""

    kernel: int  # the one that stands for it
    launches: tuple[tuple[int, int], ...]  # each a kernel, and how often


class SiteNote(_Note, frozen=True):
    id: int
    frames: tuple[tuple[str, int], ...] = ()  # each a module and an address in it, innermost first
    file: str | None = None  # the rest is for Python
    line: int | None = None
    function: str | None = None


class RefusalNote(_Note, frozen=True):
    kernel: int
    reason: Literal[
        "room", "failed", "arguments", "pointers", "indirect", "unsafe", "waited", "torn", "disk"
    ]
    bytes: int


class SavedArgument(msgspec.Struct, frozen=True):
    kind: Literal["value", "local", "buffer", "image", "sampler"]
    hex: str = ""
    size: int = 0
    memory: int = 0  # the number of its file
    offset: int = 0
    lead: int = 0  # the bytes of its shared allocation that lie before it
    unused: int = 0  # no command had touched it
    address: int = 0  # of its file's first byte, on a CPU
    numbers: tuple[int, ...] = ()  # OpenCL's constants for an image or a sampler
    region: tuple[int, ...] = ()


class CaptureNote(_Note, frozen=True):
    kernel: int
    launch: int  # counted from 1
    folder: str
    program: str
    working_folder: str
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    offset: tuple[int, ...]
    arguments: tuple[SavedArgument, ...]
    options: str | None = None  # its device's, if the kernel's vary


Note = (
    ProcessNote
    | StoppedNote
    | UncheckedNote
    | LibraryNote
    | ExtensionNote
    | SourceNote
    | MappedNote
    | BuildLogNote
    | DeviceNote
    | KernelNote
    | CommandsNote
    | SiteNote
    | RefusalNote
    | CaptureNote
)


def read_notes(path: Path) -> list[Note]:
    decoder = msgspec.json.Decoder(Note)
    notes = []
    for line in read_limited(path, _MOST_BYTES).decode(errors="replace").split("\n"):
        with contextlib.suppress(msgspec.DecodeError):  # a kill or a full disk cuts a line short
            notes.append(decoder.decode(line))
    return notes
