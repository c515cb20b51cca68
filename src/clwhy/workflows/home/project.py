"""The files that a traced program was made of, and those that lie near them."""

import itertools
import os
import re
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path

from clwhy.frontend.embedded.programs import HOST_SUFFIXES
from clwhy.frontend.files import read_text
from clwhy.frontend.limits import MAX_FILE_BYTES
from clwhy.frontend.options import named_folders, parse_options
from clwhy.records.errors import InputError
from clwhy.trace.captures import Saved
from clwhy.trace.manifest import MANIFEST
from clwhy.trace.notes import SiteNote
from clwhy.trace.sites import compiled_files
from clwhy.workflows.home.pieces import pieces_of

_MOST_S = 60.0  # on a slow disk
_MOST_FOLDERS = 500  # under each place, the nearest first
_MOST_ENTRIES = 2000  # of a folder
_MOST_BYTES = 256 << 20
_SNIFFED_BYTES = 1024
_LEVELS_UP = 2
_KERNELS = (".cl", ".ocl", ".opencl", ".clh")
_PACKAGES = ("site-packages", "dist-packages", "node_modules", "pkgs")
_SKIPPED = (*_PACKAGES, "__pycache__", "cache", "CMakeFiles")
_NOT_OWN = {MANIFEST, "pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"}  # what such a folder holds
_SYSTEM = ("/usr", "/opt", "/lib", "/lib64", "/etc", "/nix", "/snap", "/gnu", "/var/lib")
_NO_SOURCE = re.compile(
    r"(~|\.(orig|bak|old|rej|patch|diff|log|json|md|rst|html|ipynb|csv|dat|ii?|s|ll|ptx))$"
)
_INCLUDE = re.compile(r'(?m)^[ \t]*#[ \t]*include[ \t]*["<]([^">\r\n]+)')
_IMPORT = re.compile(r"(?m)^[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([^#\r\n;]+))")
_GENERATED = re.compile(r"(?i)do not (edit|modify)|(auto-?|automatically )generated")


class Project:
    """Each file is read once, so a patch is of the texts that were searched."""

    def __init__(self, *saved: Saved, cpu_s: float = 8.0):
        """`cpu_s` is for all the searches together."""
        self._most_cpu_s = cpu_s
        self._saved, self.working = saved, Path(os.path.realpath(saved[0].working))
        self._processes = [*{id(one.process): one.process for one in saved}.values()]
        self._texts: dict[Path, str] = {}
        self._listed: dict[Path, list[Path]] = {}
        self._spent_s, self._cpu_s, self._bytes = 0.0, 0.0, 0
        self.pieces = cache(lambda file: [*pieces_of(file, self.text(file))])

    @property
    def gave_up(self) -> bool:
        return (
            self._spent_s > _MOST_S or self._cpu_s > self._most_cpu_s or self._bytes > _MOST_BYTES
        )

    def text(self, file: Path) -> str:
        """Empty for what is no text, or cannot be read."""
        if file not in self._texts:
            self._texts[file] = ""
            with suppress(InputError, OSError):
                if file.is_file() and file.stat().st_size <= MAX_FILE_BYTES:
                    with file.open("rb") as opened:
                        is_text = b"\0" not in opened.read(_SNIFFED_BYTES)[:-1]
                    self._texts[file] = read_text(file) if is_text else ""
            self._bytes += len(self._texts[file])
        return self._texts[file]

    @cached_property
    def site_files(self) -> list[Path]:
        sites = (site for process in self._processes for site in process.sites)
        named = (frame.file for site in sites for frame in site if frame.file)
        return _unique(self.working / file for file in named)

    @cached_property
    def modules(self) -> list[Path]:
        """The program and its own libraries, where they call OpenCL."""
        compiled = (process for process in self._processes if not process.runs_python)
        notes = (note for process in compiled for note in process.noted(SiteNote))
        frames = (frame for note in notes for frame in note.frames)
        return [one for one in _unique(Path(m) for m, _ in frames) if not self.is_installed(one)]

    @cached_property
    def _compiled(self) -> tuple[list[Path], set[str]]:
        each = [compiled_files(module) for module in self.modules]
        files = _unique(file for files, _ in each for file in files)
        return files, {name for _, names in each for name in names}

    @cached_property
    def units(self) -> list[Path]:
        """The files that were compiled into those. Empty if that is in doubt.

        Without -g only their names are known, so the nearest file of each counts if it is alone.
        """
        files, names = self._compiled
        units = list(files)
        for name in sorted(names):
            named = _unique(self._near.get(name, ()))
            own = [one for one in named if any(map(one.is_relative_to, self._rings[0]))]
            if len(own or named) > 1 and not files:
                return []
            units += (own or named) * (len(own or named) == 1)
        return units

    @cached_property
    def host_files(self) -> list[Path]:
        """With the headers that they may include. The host's -I options are not known."""
        files = [one for one in (*self.site_files, *self.units) if not self.is_installed(one)]
        files = _unique(files)
        folders, found = _unique(file.parent for file in files), set(files)
        asked: set[str] = set()
        for file in files:
            for name in _INCLUDE.findall(self.text(file)):
                paths = [file.parent / name]
                if not os.path.isfile(paths[0]) and name not in asked:  # noqa: PTH113
                    asked.add(name)
                    named = self._near.get(Path(name).name, ())
                    near = [one for one in named if str(one).endswith(f"/{name}")]
                    paths = [*(folder / name for folder in folders), *near]
                path = next((one for one in _unique(paths) if self.text(one)), None)
                if path and path not in found and not self.is_installed(path):
                    found.add(path)
                    files.append(path)
        return files

    @cached_property
    def _near(self) -> dict[str, list[Path]]:
        """By their names."""
        near = defaultdict(list)
        for place in itertools.chain(*self._rings[:2]):
            for file in self._files(place):
                near[file.name].append(file)
        return near

    @cached_property
    def _rings(self) -> list[list[Path]]:
        """The folders to look under: the program's own, those above them, and what it imports."""
        named: list[Path] = []
        for saved in self._saved:
            with suppress(InputError):
                named += [
                    saved.working,
                    *named_folders(parse_options(saved.options, saved.working)),
                ]
        files = (*self.site_files, *self.modules, *self._compiled[0])
        own = _unique([*(file.parent for file in files), self.working, *named])
        above = [root for place in own if not self.is_installed(place) for root in _above(place)]
        shared = [module.parent.parent / "share" / module.name for module in self.modules]
        # pyopencl's option for its own headers tells where the interpreter's packages are.
        libraries = [up for one in own for up in one.parents if up.name in _PACKAGES]
        lines = (found for file in self.site_files for found in _IMPORT.findall(self.text(file)))
        names = [name for pair in lines for name in re.findall(r"(?:^|,)\s*(\w+)", "".join(pair))]
        imported = [library / name for library in libraries for name in names]
        imported.sort(key=lambda package: package.name in ("numpy", "scipy", "matplotlib"))
        records = (one for library in _unique(libraries) for one in library.glob("*-info/RECORD"))
        imported[:0] = (  # any package's kernels: those that it imports import others
            (record.parent.parent / name).parent
            for record in records
            for name in re.findall(r"(?m)^(.*\.cl),", self.text(record))
        )
        return [own, _unique([*above, *shared]), _unique(imported)]

    def rings(self) -> Iterator[Iterator[Path]]:
        """Sets of files, the likeliest first. Once the time is spent, only those read before."""

        def files(places: Sequence[Path], suffixes: tuple[str, ...]) -> Iterator[Path]:
            for place in places:
                with self._timed():
                    listed = self._listed.get(place, []) if self.gave_up else self._files(place)
                for file in (one for one in listed if one.name.endswith(suffixes)):
                    if file not in seen and (file in self._texts or not self.gave_up):
                        seen.add(file)
                        with self._timed():  # with what the caller does
                            yield file

        seen: set[Path] = set()
        own, above, imported = self._rings
        likely = [(own, _KERNELS + HOST_SUFFIXES), (imported, _KERNELS), (above, _KERNELS)]
        return itertools.starmap(
            files, [*likely, *((one, ("",)) for one in (own, imported, above))]
        )

    @contextmanager
    def _timed(self) -> Iterator[None]:
        began, cpu_began = time.monotonic(), time.thread_time()
        yield
        self._spent_s += time.monotonic() - began
        self._cpu_s += time.thread_time() - cpu_began

    def _files(self, place: Path) -> list[Path]:
        if place not in self._listed:
            files, folders = list[Path](), [place]
            for folder in itertools.islice(folders, _MOST_FOLDERS):
                with suppress(OSError), os.scandir(folder) as listing:
                    entries = {one.name: one for one in itertools.islice(listing, _MOST_ENTRIES)}
                    for name, entry in sorted({} if entries.keys() & _NOT_OWN else entries.items()):
                        if name.startswith(".") or name in _SKIPPED or _NO_SOURCE.search(name):
                            continue
                        if entry.is_dir(follow_symlinks=False):
                            folders.append(Path(entry))
                        else:
                            files += _unique([Path(entry)]) if entry.is_symlink() else [Path(entry)]
            self._listed[place] = sorted(files, key=lambda file: file.suffix != ".cl")
        return self._listed[place]

    def is_installed(self, path: Path) -> bool:
        """It belongs to a package or to the system, and not to a project that is kept there."""
        roots = [up for up in path.parents if up.name in _PACKAGES or str(up) in _SYSTEM]
        if not roots:
            return False
        own = (one for one in (repository(self.working), self.working) if one in path.parents)
        return not any(one and roots[0] in one.parents and str(one.parent) != "/usr" for one in own)

    def is_built(self, file: Path) -> bool:
        """A build copied or generated it, and would undo a change."""
        if self.is_installed(file):
            return False
        if _GENERATED.search(self.text(file)[:_SNIFFED_BYTES]):
            return True
        marks = (up / mark for up in file.parents for mark in ("CMakeCache.txt", "meson-info"))
        built = (mark.parent for mark in marks if os.path.exists(mark))  # noqa: PTH110
        if any(not (folder / "CMakeLists.txt").exists() for folder in built):
            return True
        return _is_ignored(file) and not all(map(_is_ignored, self.site_files or [self.working]))


def _is_ignored(file: Path) -> bool:
    if not ((root := repository(file.parent)) and shutil.which("git")):
        return False
    asked = ["git", "-c", "core.fsmonitor=false", "check-ignore", "-q", str(file)]
    return subprocess.run(asked, cwd=root, capture_output=True).returncode == 0


def repository(folder: Path) -> Path | None:
    places = (one for one in (folder, *folder.parents) if not _is_everyones(one))
    return next((one for one in places if os.path.exists(one / ".git")), None)  # noqa: PTH110


def _above(place: Path) -> list[Path]:
    root = repository(place)
    near = itertools.takewhile(lambda up: not _is_everyones(up), place.parents[:_LEVELS_UP])
    return [*(up for up in near if not root or up.is_relative_to(root)), *filter(None, [root])]


def _is_everyones(folder: Path) -> bool:
    return len(folder.parts) <= 2 or str(folder) == os.path.expanduser("~")  # noqa: PTH111


def _unique(paths: Iterable[Path]) -> list[Path]:
    return [*dict.fromkeys(Path(os.path.realpath(path)) for path in dict.fromkeys(paths))]
