"""The change to a host in C or C++: a header with the fixes' code, called where it launches.

The guards need the kernels' arguments. Every file of the program that can set one includes the
header, which notes them: a traced run shows only the calls that one input reaches.
"""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.embedded.c_tokens import HostToken, token_lines
from clwhy.frontend.files import as_code
from clwhy.frontend.tokens import FIRST_BRANCHES, LATER_BRANCHES, NEWLINE
from clwhy.records.note import Note
from clwhy.records.run import Frame, place
from clwhy.records.source import Location
from clwhy.records.units import listed
from clwhy.trace.format import ApiCall
from clwhy.transforms.host_code import c_code
from clwhy.workflows.home.launching import Launcher, Reached, rendered
from clwhy.workflows.home.project import Project
from clwhy.workflows.home.quoting import CannotPatchError, newline_of

HEADER = "fast_kernels.h"
_LAUNCH, _SET, _SET_SHARED = "clEnqueueNDRangeKernel", "clSetKernelArg", "clSetKernelArgSVMPointer"
_BUILD = "clBuildProgram"
_FASTEST = "enqueue_fastest_kernel"  # as long as _LAUNCH, so that arguments stay aligned
_BINDINGS = re.compile(r"\b(cl|cl2|opencl)\.hpp$")
_BINDINGS_LAUNCH = re.compile(r"enqueueNDRangeKernel|EnqueueArgs")
_LEAST_VALUE_BYTES = 128  # a double16
_HEADERS = re.compile(r"#\s*include.*(?:CL/|\bclew\.h|\b(?:cl2?|opencl)\.h)")
_RESULT_TYPES = ("cl_int", "int", "int32_t", "CL_API_CALL")
_WITH_A_TEST = ("if", "for", "while", "switch", "catch")


class _Call(NamedTuple):
    file: Path
    start: int
    end: int
    name: str  # empty: one through the C++ bindings
    function: str = ""  # that holds it
    is_last: bool = False  # in its block


class CLaunches:
    def __init__(self, project: Project):
        self._project, self._launchers = project, list[Launcher]()
        self._calls: set[tuple[Path, int]] = set()  # to rename
        self._folder: Path | None = None
        self._redirects = False
        self._calls_in = cache(lambda file: [*_calls(file, self._code(file))])
        self._lines = cache(lambda file: [*token_lines(str(file), as_code(project.text(file)))])

    def add(self, launcher: Launcher) -> Reached:
        """Raises CannotPatchError if it can change none of the launches."""
        calls, notes = list[_Call](), list[Note]()
        for frame in launcher.sites:
            try:
                calls += self._launches_at(frame)
            except CannotPatchError as error:
                notes.append(error.note)
        if not calls:
            raise CannotPatchError(notes[0] if notes else Note("home.no-lines"))
        folder = self._folder or calls[0].file.parent
        if os.path.lexists(folder / HEADER) or any(f.name == HEADER for f in self._files):
            raise CannotPatchError(Note("home.patched-before", name=HEADER))
        if self._has_own_loader:
            raise CannotPatchError(Note("home.own-loader"))
        if launcher.reads_arguments:
            self._check_settings(launcher)
        self._folder = folder
        self._launchers.append(launcher)
        self._redirects |= any(one.name != _LAUNCH for one in calls)
        self._calls |= {(one.file, one.start) for one in calls if one.name == _LAUNCH}
        sites = (self._location(one.file, one.start) for one in calls)
        return Reached(tuple(dict.fromkeys(sites)), tuple(dict.fromkeys(notes)))

    def edits(self) -> dict[Path, list[Edit]]:
        """The header's is of a file that is empty as yet."""
        edits: dict[Path, list[Edit]] = defaultdict(list)
        if self._folder is None:
            return edits
        header, names = self._header()
        for file, offset in self._calls:
            edits[file].append(Edit(offset, offset + len(_LAUNCH), names.get(_FASTEST, _FASTEST)))
        wanted = self._users(_SET, _SET_SHARED, _BUILD) if self._notes_arguments else set()
        wanted |= self._users(_LAUNCH) if self._redirects else set()
        for file in self._files:
            uses = [edit.start for edit in edits.get(file, ())]
            pairs = itertools.pairwise(self._code(file))
            uses += [b.start for a, b in pairs if b.text in wanted and a.text not in _RESULT_TYPES]
            bound = self._includes_of_bindings(file) if wanted else []
            if uses or bound:
                text = self._project.text(file)
                path = Path(os.path.relpath(self._folder / HEADER, file.parent)).as_posix()
                uses = [use for use in uses if not bound or use < bound[0]]
                for at in [*bound, *([self._place(file, uses)] if uses else [])]:
                    edits[file].append(Edit(at, at, f'#include "{path}"{newline_of(text)}'))
        newline = newline_of(self._project.text(next(iter(edits))))
        edits[self._folder / HEADER] = [Edit(0, 0, header.replace("\n", newline))]
        return edits

    def _launches_at(self, frame: Frame) -> list[_Call]:
        if not (frame.file and frame.line):
            module = Path((frame.address or "").rpartition("+")[0])
            is_own = not frame.address or module in self._project.modules
            if calls := self._calls_at(frame, _LAUNCH):
                return calls
            raise CannotPatchError(
                Note("home.no-lines") if is_own else Note("home.in-library", library=module.name)
            )
        file = Path(os.path.realpath(self._project.working / frame.file))
        at = Location(str(file), frame.line)
        if not self._project.text(file):
            raise CannotPatchError(Note("home.site-gone", at=at))
        if file not in self._files:
            raise CannotPatchError(Note("home.site-not-own", at=at))
        if calls := self._calls_at(frame, _LAUNCH):
            return calls
        raise CannotPatchError(Note("home.no-call", at=at))

    def _calls_at(self, frame: Frame, function: str) -> list[_Call]:
        """Those of OpenCL's function that a frame may stand for, or of a macro that calls it."""
        file = Path(os.path.realpath(self._project.working / (frame.file or "")))
        if not frame.line:
            return self._calls_under(frame, function)
        if file not in self._files:
            return []
        text, names = self._project.text(file), self._users(function)
        starts = [0, *(found.end() for found in NEWLINE.finditer(text)), len(text)]
        start, end = [*starts[frame.line - 1 :], len(text), len(text)][:2]
        here = [one for one in self._calls_in(file) if one.start < end and start < one.end]
        if direct := [one for one in here if one.name in names]:
            return direct
        # A wrapper that ends with the call leaves no frame.
        called = {one.name for one in here}
        last = (c for other in self._files for c in self._calls_in(other) if c.is_last)
        if wrapped := [one for one in last if one.name in names and one.function in called]:
            return wrapped
        return [_Call(file, start, end, "")] * bool(self._calls_of_bindings)

    def _calls_under(self, frame: Frame, function: str) -> list[_Call]:
        """For a frame without a line: those in its function, or in any that was inlined there."""
        if Path((frame.address or "").rpartition("+")[0]) not in self._project.modules:
            return []
        name = "".join(re.findall(r"\w+", re.sub(r"[<.].*", "", frame.function or ""))[-1:])
        calls = [one for file in self._files for one in self._calls_in(file)]
        names = self._users(function)
        direct = [one for one in calls if one.name in names]
        if own := [one for one in direct if one.function == name]:
            return own
        is_defined = bool(name) and any(one.function == name for one in calls)
        is_bound = is_defined or bool(re.search(r"\bcl::|^_ZNK?2cl", frame.function or ""))
        return direct * is_defined + self._calls_of_bindings * is_bound

    @cached_property
    def _calls_of_bindings(self) -> list[_Call]:
        files = self._files if self._has_bindings else ()
        found = ((f, m) for f in files for m in _BINDINGS_LAUNCH.finditer(self._project.text(f)))
        return [_Call(file, *one.span(), "") for file, one in found]

    def _check_settings(self, launcher: Launcher) -> None:
        """The header must see every argument that is set."""
        process, code = launcher.saved.process, launcher.saved.kernel.id
        if (process.only(ApiCall.SetKernelArgSVMPointer)["fresh_bytes"] == code).any():
            raise CannotPatchError(Note("home.shared-memory"))
        if not self._project.units:
            raise CannotPatchError(Note("home.no-units"))
        calls = process.only(ApiCall.SetKernelArg)
        for site in set(calls["site"][calls["fresh_bytes"] == code].tolist()) - {0}:
            frame = (*process.sites[site], Frame())[0]
            if not self._calls_at(frame, _SET):
                raise CannotPatchError(Note("home.set-elsewhere", at=place([frame])))

    def _location(self, file: Path, offset: int) -> Location:
        return Location(str(file), 1 + len(NEWLINE.findall(self._project.text(file), 0, offset)))

    @cached_property
    def _has_own_loader(self) -> bool:
        """It calls through a table of its own, or does without OpenCL's headers."""
        texts = {file: self._project.text(file) for file in self._files}
        calling = (file for file, text in texts.items() if _LAUNCH in text or _SET in text)
        pairs = (pair for file in calling for pair in itertools.pairwise(self._code(file)))
        has_table = any(a.text in (".", "->", "*") and b.text in (_LAUNCH, _SET) for a, b in pairs)
        return has_table or not any(map(_HEADERS.search, texts.values()))

    @cached_property
    def _files(self) -> list[Path]:
        """Not a copy of OpenCL's own headers."""
        files = (one for one in self._project.host_files if not _BINDINGS.search(one.name))
        return [one for one in files if "CL_API_ENTRY" not in self._project.text(one)]

    @cached_property
    def _has_bindings(self) -> bool:
        return any(map(self._includes_of_bindings, self._files))

    @property
    def _notes_arguments(self) -> bool:
        return any(one.reads_arguments for one in self._launchers)

    def _includes_of_bindings(self, file: Path) -> list[int]:
        text = self._project.text(file)
        lines = (line for line in self._directives(file) if line[1].text == "include")
        named = ((line, "".join(token.text for token in line[2:])[1:-1]) for line in lines)
        return [_line_start(text, line[0].start) for line, name in named if _BINDINGS.search(name)]

    def _directives(self, file: Path) -> Iterator[list[HostToken]]:
        return (line for line in self._lines(file) if line[0].text == "#" and len(line) > 1)

    def _code(self, file: Path) -> list[HostToken]:
        return [token for line in self._lines(file) if line[0].text != "#" for token in line]

    @cached_property
    def _macros(self) -> dict[str, set[str]]:
        """The words of each."""
        macros: dict[str, set[str]] = defaultdict(set)
        for line in itertools.chain(*map(self._directives, self._files)):
            if line[1].text == "define" and len(line) > 2:
                macros[line[2].text] |= {token.text for token in line[3:]}
        return macros

    def _users(self, *functions: str) -> set[str]:
        """Those, and the macros that call them."""
        names = set(functions)
        while more := {name for name, words in self._macros.items() if words & names} - names:
            names |= more
        return names

    def _place(self, file: Path, uses: Sequence[int]) -> int:
        """For an #include: behind the others, outside all braces, and in each use's branch."""
        text, first = self._project.text(file), min(uses)
        branches: tuple[int, ...] = ()
        depths: list[int] = []  # of braces, at each open #if
        depth, places, needed, included = 0, [(0, branches)], [], 0
        for line in self._lines(file):
            name = line[1].text if line[0].text == "#" and len(line) > 1 else ""
            if name in FIRST_BRANCHES:
                branches, depths = (*branches, line[0].start), [*depths, depth]
            elif name in LATER_BRANCHES and depths:
                branches, depth = (*branches[:-1], line[0].start), depths[-1]
            elif name == "endif":
                branches, depths = branches[:-1], depths[:-1]
            elif not name:
                opened = [token.text for token in line]
                depth += opened.count("{") - opened.count("}") - (opened[:3] == _EXTERN_C)
                depth = max(depth, 0)
            needed += [branches for use in uses if line[0].start <= use < line[-1].end]
            ended = re.compile(r"(?:/\*.*?\*/|[^\r\n])*(?:\r\n|\r|\n)", re.S).match(
                text, line[-1].end
            )
            if name and ended and not depth and ended.end() <= first:
                places.append((ended.end(), branches))
                included = ended.end() if name == "include" else included
        fit = [at for at, ours in places if all(one[: len(ours)] == ours for one in needed)]
        return next((at for at in fit if at >= included), fit[-1]) or text.startswith("\ufeff")

    def _header(self) -> tuple[str, dict[str, str]]:
        """And the names in it that gave way to the host's own."""
        launchers = self._launchers
        sizes = (len(one.hex) // 2 for each in launchers for one in each.saved.note.arguments)
        words = {token.text for file in self._files for line in self._lines(file) for token in line}
        text = rendered(
            f"{HEADER}.jinja",
            names=listed([one.name for one in launchers]),
            fixes=[
                one.fields(number, c_code(one.package, one.taken)) | {"arguments": _arguments(one)}
                for number, one in enumerate(launchers, 1)
            ],
            scalars=sorted({p.scalar for one in launchers for p in one.passed if p.scalar}),
            most_bytes=max([_LEAST_VALUE_BYTES, *sizes]),
            notes_arguments=self._notes_arguments,
            has_bindings=self._has_bindings,
            redirects_launches=self._redirects,
            shares_memory=self._has_bindings or _SET_SHARED in words,
        )
        text = _without_repeats(text)
        defined = {*re.findall(r"(?m)^(?:static|FAST_SHARED) [^(=]*?(\w+)(?:\(| =)", text)}
        defined |= {*re.findall(r"(?m)^(?:\} |#define )((?!cl|CL_)\w+)", text)}
        tokens = [one for line in token_lines(HEADER, text) for one in line if one.kind == "name"]
        hidden = {name for name in self._macros if not _IS_FOREIGN.match(name)}
        taken, names = words | {token.text for token in tokens}, {}
        for name in {token.text for token in tokens} & (defined & words | hidden):
            names[name] = next(n for k in itertools.count(2) if (n := f"{name}{k}") not in taken)
        renamed = (one for one in tokens if one.text in names)
        return splice(text, [Edit(one.start, one.end, names[one.text]) for one in renamed]), names


_EXTERN_C = ["extern", '"C"', "{"]
# What a host may define for its own reasons, and the header must use by that name.
_IS_FOREIGN = re.compile(
    r"cl[A-Z_]|CL_|_|(NULL|const|static|free|calloc|mem(set|cpy)|strcmp|size_t|double)$"
)


def _arguments(launcher: Launcher) -> list[str]:
    forms = {
        "local": "args[{at}].size",
        "value": "args[{at}].size, &args[{at}].value",
        "number": "args[{at}].value.as_{scalar}",
        "memory": "args[{at}].value.mem",
    }
    return [forms[p.kind].format(at=at, scalar=p.scalar) for at, p in enumerate(launcher.passed)]


def _without_repeats(text: str) -> str:
    """Each fix's code brings the helpers that it needs, under a guard."""
    seen: set[str] = set()

    def once(found: re.Match[str]) -> str:
        is_new = found[1] not in seen
        seen.add(found[1])
        return f"{found[2]}\n" * is_new

    return re.sub(r"(?ms)^#ifndef (HAVE_\w+)\n#define \1\n(.*?)#endif\n+", once, text)


def _calls(file: Path, code: Sequence[HostToken]) -> Iterator[_Call]:
    """Not declarations, nor the heads of functions, such as a stub of OpenCL's own."""
    texts, opened, function = [*(token.text for token in code), "", ""], list[int](), ""
    for at, token in enumerate(code):
        if token.text == "(":
            opened.append(at)
        elif token.text == ")" and opened and code[name := opened.pop() - 1].kind == "name":
            is_declared = texts[name - 1] in _RESULT_TYPES
            is_head = texts[at + 1] in ("{", "const", "noexcept") and not opened
            if is_head and texts[name] not in _WITH_A_TEST:
                function = texts[name]
            elif not is_declared:
                is_last = texts[name - 1] == "return" or texts[at + 1 : at + 3] == [";", "}"]
                yield _Call(file, code[name].start, token.end, texts[name], function, is_last)


def _line_start(text: str, offset: int) -> int:
    return max(map(text[:offset].rfind, "\r\n\ufeff")) + 1
