"""Turns return addresses into files and lines, with addr2line."""

import bisect
import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from clwhy.records.run import Frame
from clwhy.trace.notes import SiteNote

Site = tuple[Frame, ...]  # the call, then its callers
_Address = tuple[str, int]

_MOST_FRAMES = 3
_SECTION_NAMES_BYTES = 1 << 16  # they lie at the end of the file
_PLUMBING = re.compile(r"(libOpenCL|libc[.-]|libpthread|libstdc\+\+|libgomp|ld-)")
_LINE_ROW = re.compile(rb"(\S.*?) +(\d+|-) +(0x[0-9a-f]+|0)\b")
_UNIT_FIELD = re.compile(r"DW_AT_(name|comp_dir) *: (?:\([^()]*\):? )*(.+)")
_NOT_THE_USERS = re.compile(r"^/usr/(local/)?(include|lib)/|/(cl|cl2|opencl)\.hpp$")


def resolve(notes: Iterable[SiteNote]) -> dict[SiteNote, Site]:
    notes = set(notes)
    wanted = defaultdict(set)
    for note in notes:
        for module, address in note.frames:
            if not _PLUMBING.match(Path(module).name):
                wanted[module].add(address)
    frames: dict[_Address, list[Frame]] = {}
    for module, addresses in wanted.items():
        frames |= _look_up(module, sorted(addresses))
    return {note: _site(note, frames) for note in notes}


def functions_at(module: str, addresses: list[int]) -> dict[int, str]:
    """The outermost, where others were inlined into it."""
    found = _look_up(module, addresses, with_files=False)
    return {at: name for (_, at), own in found.items() if own and (name := own[-1].function)}


def compiled_files(module: Path) -> tuple[list[Path], set[str]]:
    """Those that were compiled into it with -g, and the bare names of the others."""
    if not (shutil.which("readelf") and _has_symbols(module)):
        return [], set()
    command = ["readelf", "--wide", "--syms", "--debug-dump=info", "--dwarf-depth=1", str(module)]
    listing = os.fsdecode(subprocess.run(command, env=_offline(), capture_output=True).stdout)
    units = (dict(_UNIT_FIELD.findall(unit)) for unit in listing.split("Compilation Unit @"))
    files = [Path(unit.get("comp_dir", ""), unit["name"]) for unit in units if "name" in unit]
    names = {Path(name).name for name in re.findall(r" FILE +LOCAL +DEFAULT +ABS (.+)", listing)}
    return files, names - {file.name for file in files}


def _site(note: SiteNote, known: dict[_Address, list[Frame]]) -> Site:
    """The user's own lines if there are any; else what lies outside the system's libraries."""
    if note.file:
        return (Frame(note.file, note.line, note.function),)
    frames = [frame for address in note.frames for frame in known.get(address, ())]
    own = [f for f in frames if not _NOT_THE_USERS.search(f.file or f.address or "")]
    with_lines = [frame for frame in own if frame.line]
    return tuple(f for f in with_lines or own or frames if f.function != "_start")[:_MOST_FRAMES]


def _look_up(
    module: str, addresses: list[int], with_files: bool = True
) -> dict[_Address, list[Frame]]:
    """An address has several frames where functions were inlined."""
    found = {(module, at): [Frame(address=f"{module}+{at:#x}")] for at in addresses}
    llvm = shutil.which("llvm-addr2line")
    tool = llvm or shutil.which("addr2line")
    if not tool or not _has_symbols(Path(module)):
        return found
    done = subprocess.run(
        [tool, "-a", "-C", "-f", "-i", "-e", module],
        env=_offline(),
        input="".join(f"{at:#x}\n" for at in addresses),
        capture_output=True,
        text=True,
        errors="replace",
    )
    for answer in re.split(r"(?m)^0x", done.stdout)[1:]:
        digits, *lines = answer.splitlines()
        at = int(digits, 16)
        pairs = zip(lines[::2], lines[1::2], strict=False)
        found[module, at] = [_frame(*pair, f"{module}+{at:#x}") for pair in pairs]
    if with_files and not llvm and any(frames and frames[0].line for frames in found.values()):
        for at, name in _file_names(module, addresses).items():
            found[module, at][:1] = [_in_file(frame, name) for frame in found[module, at][:1]]
    return found


def _file_names(module: str, addresses: list[int]) -> dict[int, str]:
    """From the line table itself: GNU's addr2line can put a header's lines into the main file."""
    names: dict[int, str] = {}
    if not shutil.which("readelf"):
        return names
    command = ["readelf", "--wide", "--debug-dump=decodedline", module]
    with subprocess.Popen(
        command, env=_offline(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as listing:
        name, start = None, 0
        for row in filter(None, map(_LINE_ROW.match, listing.stdout or ())):
            end = int(row[3], 16)
            first, last = (bisect.bisect_left(addresses, edge) for edge in (start, end))
            if name and start:
                names |= dict.fromkeys(addresses[first:last], os.fsdecode(name))
            name, start = None if row[2] == b"-" else row[1], end
    return names


def _in_file(frame: Frame, name: str) -> Frame:
    if not frame.file or Path(frame.file).name == Path(name).name:
        return frame
    beside = Path(frame.file).parent / name
    return replace(frame, file=str(beside) if beside.is_file() else name)


def _offline() -> dict[str, str]:
    return {**os.environ, "DEBUGINFOD_URLS": ""}  # or the tools would ask servers


def _has_symbols(module: Path) -> bool:
    """Without them, addr2line names the nearest exported function, which is seldom the one."""
    try:
        with module.open("rb") as file:
            file.seek(max(module.stat().st_size - _SECTION_NAMES_BYTES, 0))
            return b".symtab\0" in file.read()
    except OSError:
        return False


def _frame(function: str, place: str, address: str) -> Frame:
    name = None if function == "??" else function.partition("(")[0] or function
    if match := re.match(r"(?!\?\?)(.+):([1-9]\d*)", place):
        return Frame(os.path.normpath(match[1]), int(match[2]), name)
    return Frame(function=name, address=address)
