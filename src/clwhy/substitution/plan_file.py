"""What `exec` reads of a folder. It is the same in every version: only the folder's own library
reads the rest."""

import os
import struct
import zlib
from collections.abc import Iterable
from pathlib import Path

from clwhy.records.errors import InputError

FOLDER, PLAN, LIBRARY = "exec", "plan", "libclwhy-exec.so"
_LANES = 4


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


def fix_names(folder: Path) -> list[str]:
    """Raises InputError unless the plan and the library are as they were written."""
    plan, library = folder / FOLDER / PLAN, folder / FOLDER / LIBRARY
    if not os.path.isfile(plan):  # noqa: PTH113 (never raises)
        raise InputError(f"{folder} holds no fixes: there is no {plan}. `clwhy optimize` makes it.")
    heading, _, body = _read(plan).partition(b"\n")
    if heading.split()[::2] != [b"clwhy-plan", b"%016x" % digest(body)]:
        raise _damaged(plan)
    entries = [row.split() for row in body.decode().splitlines() if row[:1] != " "]
    if ["library", str(zlib.crc32(_read(library)))] not in entries:
        raise _damaged(library)
    return [name for kind, name in entries if kind != "library"]


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def _damaged(path: Path) -> InputError:
    return InputError(
        f"{path} is missing or damaged, so the program was not started. "
        "Run it without clwhy, or make the folder anew with `clwhy optimize`."
    )
