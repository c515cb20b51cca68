"""The plan as text. layer/plan.c is the other side."""

import os
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from clwhy.records.errors import InputError

FOLDER, PLAN, LIBRARY = "exec", "plan", "libclwhy-exec.so"
_HEADING = b"clwhy-plan 1 %016x"
_LANES = 4


@dataclass(frozen=True)
class Stored:
    """A file beside the plan. Its name starts with its digest, so the library can check it."""

    content: bytes
    suffix: str

    @property
    def name(self) -> str:
        return f"{digest(self.content):016x}{self.suffix}"


Line = tuple[str | int | Stored, ...]  # a key, and its words


@dataclass(frozen=True)
class Entry:
    kind: str  # of the stage that reads it
    name: str
    lines: tuple[Line, ...] = ()


def digest(data: bytes, seed: int = 0) -> int:
    """As `digest_of` in trace/layer/digest.c."""

    def mix(value: int, word: int) -> int:
        value = ((value ^ word) * 0x9E3779B97F4A7C15 + 1) & 0xFFFFFFFFFFFFFFFF
        return value ^ value >> 29

    def fold(value: int, words: Iterable[int]) -> int:
        for word in words:
            value = mix(value, word)
        return value

    words = struct.unpack(f"={-(-len(data) // 8)}Q", data + bytes(-len(data) % 8))
    whole = len(data) // (8 * _LANES) * _LANES
    lanes = [fold(at + 1, words[at:whole:_LANES]) for at in range(_LANES)] if whole else []
    return fold(seed, [len(data), *lanes, *words[whole:]])


def plan_text(entries: Iterable[Entry]) -> bytes:
    rows = []
    for entry in entries:
        rows.append(_row((entry.kind, entry.name)))
        rows += ["  " + _row(line) for line in entry.lines]
    body = "".join(rows).encode()
    return _HEADING % digest(body) + b"\n" + body


def fix_names(folder: Path) -> list[str]:
    """Raises InputError unless the plan and the library are as they were written."""
    plan, library = folder / FOLDER / PLAN, folder / FOLDER / LIBRARY
    if not os.path.isfile(plan):  # noqa: PTH113 (never raises)
        raise InputError(f"{folder} holds no fixes: there is no {plan}. `clwhy optimize` makes it.")
    heading, _, body = _read(plan).partition(b"\n")
    if heading != _HEADING % digest(body):
        raise _damaged(plan)
    entries = [row.split() for row in body.decode().splitlines() if row[:1] != " "]
    if ["library", str(digest(_read(library)))] not in entries:
        raise _damaged(library)
    return [name for kind, name in entries if kind != "library"]


def _row(line: Line) -> str:
    words = (word.name if isinstance(word, Stored) else str(word) for word in line)
    return " ".join(quote(os.fsencode(word), safe="/:=+*<,[]()") or "%" for word in words) + "\n"


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is missing, damaged or of another version, so the program was not started. "
        "Run it without clwhy, or make the folder anew with `clwhy optimize`."
    )
