"""Verified fixes as patches against the user's own files."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from clwhy.cases.patch import changed_files, diff
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.files import as_bytes
from clwhy.frontend.tokens import code_tokens, tokenize
from clwhy.measure.subject import Subject
from clwhy.records.edits import edit_together
from clwhy.records.home import SourceFix, SourcePatch
from clwhy.records.note import Note
from clwhy.records.run import place
from clwhy.records.source import Source
from clwhy.trace.captures import Saved
from clwhy.transforms.host_code import c_code, python_code
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.macro_guard import macro_words
from clwhy.transforms.packaging import Package, package_beside
from clwhy.workflows.home.c_launches import CLaunches
from clwhy.workflows.home.hazards import check_macros, check_room, has_namesake, lists_kernels
from clwhy.workflows.home.kernel_patch import KernelPatch
from clwhy.workflows.home.launching import Launcher
from clwhy.workflows.home.origins import Origins
from clwhy.workflows.home.project import Project, repository
from clwhy.workflows.home.python_launches import PythonLaunches
from clwhy.workflows.home.quoting import CannotPatchError, file_edits

_OWN, _INSTALLED = "fixes.patch", "installed.patch"


class VerifiedFix(NamedTuple):
    subject: Subject
    package: Package
    saved: Saved
    least_items: int = 0  # smaller launches keep the original
    members: tuple[Kernel, ...] = ()  # of a fusion, in the order of their source

    @property
    def original(self) -> Kernel:
        """The user's kernel that the fix stands in or behind."""
        return self.members[-1] if self.members else self.package.chain.original


@dataclass(frozen=True)
class Patches:
    fixes: tuple[SourceFix, ...]
    patches: tuple[SourcePatch, ...]
    files: Mapping[str, bytes]  # by name: the patches, and what is left to do by hand
    _texts: Mapping[Path, tuple[str, str]]  # the user's, as they were read and as they become

    def apply(self) -> list[str]:
        """Changes all the user's own files or none, and returns their paths.

        Raises InputError if one that a fix was proved with has changed since it was read.
        """
        contents = {file: (as_bytes(a), as_bytes(b)) for file, (a, b) in self._texts.items()}
        edit_together(contents, [file for file, (old, _) in contents.items() if not old])
        return [str(file) for file, (old, new) in contents.items() if old != new]


def patches(fixes: Sequence[VerifiedFix]) -> Patches:
    """Where two fixes cannot both be had, the earlier one is."""
    if not fixes:
        return Patches((), (), {}, {})
    writer = _PatchWriter(Project(*(fix.saved for fix in fixes)))
    return writer.finished([writer.add(fix) for fix in fixes])


class _PatchWriter:
    def __init__(self, project: Project):
        self._project = project
        self._hosts = CLaunches(project), PythonLaunches(project)
        self._edits: dict[Path, list[Edit]] = defaultdict(list)
        self._read: set[Path] = set()
        self._by_hand: dict[str, bytes] = {}
        self._defined: set[str] = set()  # by the fixes so far
        self._kernels: set[str] = set()

    def add(self, fix: VerifiedFix) -> SourceFix:
        name, package = fix.subject.kernel, fix.package
        made = SourceFix(kernel=name, extent="none")
        if package.is_for_one_build:
            return replace(made, notes=(Note("home.one-build"),))
        try:
            note = fix.saved.process.sources.get(fix.saved.kernel.source)
            origins = Origins(self._project, fix.original.source)
            kernel = KernelPatch(origins, fix.original, note.text if note else None)
            for member in fix.members:
                self._read |= KernelPatch(origins, member, kernel.traced).rests_on(package)
            made = replace(made, source=kernel.location)
            package, files = self._add_kernel(fix, kernel)
        except CannotPatchError as error:
            return self._left(replace(made, notes=(error.note,)), fix, package)
        file, twins = kernel.origin.match.piece.file, kernel.origin.twins
        notes = [Note("home.twins", file=file, others=twins)] if twins else []
        notes += [Note("home.built", file=file)] if self._project.is_built(file) else []
        is_installed = any(map(self._project.is_installed, files))
        notes += [Note("home.installed", file=file)] if is_installed else []
        notes += (
            [Note("home.cached")]
            if fix.saved.kernel.source not in fix.saved.process.sources
            else []
        )
        notes += [Note("home.macros", macros=macro_words(package.macros))] * bool(package.macros)
        old = package.chain.original.source.options
        if options := [one for one in package.source.options if one not in old]:
            notes.append(Note("home.options", options=" ".join(options)))
        patch = _INSTALLED if is_installed else _OWN if files else None
        made = replace(made, extent="kernel" if options else "whole", patch=patch, notes=(*notes,))
        return self._add_host(made, fix, package) if package.needs_host else made

    def _add_host(self, made: SourceFix, fix: VerifiedFix, package: Package) -> SourceFix:
        launcher = Launcher(package, fix.subject.parameters, fix.saved, fix.least_items)
        try:
            if package.stands_for:
                raise CannotPatchError(
                    Note("home.fused", at=place(launcher.sites) or "a line that is not known")
                )
            reached = self._hosts[fix.saved.process.runs_python].add(launcher)
        except CannotPatchError as error:
            made = replace(made, extent="kernel" if made.patch else "none")
            return self._left(replace(made, notes=(*made.notes, error.note)), fix, package)
        made = replace(made, sites=reached.sites, notes=(*made.notes, *reached.notes))
        made = replace(made, patch=made.patch or _OWN)
        return self._left(replace(made, extent="kernel"), fix, package) if reached.notes else made

    def _add_kernel(self, fix: VerifiedFix, kernel: KernelPatch) -> tuple[Package, list[Path]]:
        """Returns the package as it was written, and the files that changed."""
        project, package, own = self._project, fix.package, kernel.origin.match.piece
        if fix.subject.kernel in self._kernels:
            raise CannotPatchError(Note("home.same-name"))
        read = kernel.rests_on(package)
        edits = kernel.edits(package.source)
        # Other programs may share a header, and the host knows a kernel by its name alone.
        spreads = any(a < b for piece in edits.keys() - {own} for a, b, _ in edits[piece])
        is_ambiguous = package.needs_host and has_namesake(project, fix.subject.kernel)
        if not package.is_beside and (spreads or is_ambiguous):
            try:
                package = package_beside(package.chain, "_fast", "", this_build_only=False)
            except CannotRewriteError:
                raise CannotPatchError(Note("home.shared-code")) from None
        check_macros(project, package.macros)
        if package.is_beside and lists_kernels(project, fix.saved):
            raise CannotPatchError(Note("home.lists-kernels"))
        source, defined = self._with_own_names(package)
        changes: dict[Path, list[Edit]] = defaultdict(list)
        headers = "\n".join(map(project.text, project.host_files))
        for piece, some in kernel.edits(source).items():
            changes[piece.file] += file_edits(piece, project.text(piece.file), some, headers)
        for file, some in changes.items():
            if any(a.start < b.end and b.start < a.end for a in some for b in self._edits[file]):
                raise CannotPatchError(Note("home.overlaps", file=file))
        more = [edit for file in changes for edit in (*changes[file], *self._edits[file])]
        grown = sum(len(edit.text) - edit.end + edit.start for edit in more)
        check_room(project, len(kernel.traced), grown)
        for file, some in changes.items():
            self._edits[file] += some
        self._read |= read
        self._defined |= defined
        self._kernels.add(fix.subject.kernel)
        return package, [*changes]

    def _with_own_names(self, package: Package) -> tuple[Source, set[str]]:
        """Two fixes may each bring a copy of one helper. Also returns the names that it adds."""
        old, new = (
            "\n".join(one.files.values()) for one in (package.chain.original.source, package.source)
        )
        words = {token.text for token in code_tokens(old)}
        added = {name for name in _defined(new) if name not in words}
        taken = words | added | self._defined
        names = {
            name: next(f"{name}{n}" for n in range(2, len(taken) + 3) if f"{name}{n}" not in taken)
            for name in added & self._defined
        }
        if package.kernel in names:
            raise CannotPatchError(Note("home.same-name"))
        files = {
            path: "".join(names.get(token.text, token.text) for token in tokenize(text))
            for path, text in package.source.files.items()
        }
        return replace(package.source, files=files), added | {*names.values()}

    def _left(self, made: SourceFix, fix: VerifiedFix, package: Package) -> SourceFix:
        """With the files that the user needs for the rest."""
        texts, case = {}, replace(fix.subject.case, path=None)
        changed = changed_files(case, replace(case, source=package.source))
        if changed and not made.patch:
            texts["diff"] = diff(changed, Path(case.source.path).parent.resolve()).text
        if package.needs_host:
            is_python = fix.saved.process.runs_python
            code = (python_code if is_python else c_code)(package, fix.subject.parameters)
            texts["py" if is_python else "c"] = code
        stem = re.sub(r"[^\w-]", "_", made.kernel)[:100]
        while any(name.partition(".")[0] == stem for name in self._by_hand):
            stem += "_"
        self._by_hand |= {f"{stem}.{suffix}": as_bytes(text) for suffix, text in texts.items()}
        return replace(made, by_hand=tuple(f"{stem}.{suffix}" for suffix in texts))

    def finished(self, fixes: Sequence[SourceFix]) -> Patches:
        project, edits = self._project, self._edits
        for host in self._hosts:
            for file, some in host.edits().items():
                edits[file] += some
        texts = {file: project.text(file) for file in sorted(self._read | edits.keys())}
        pairs = {file: (old, splice(old, edits[file])) for file, old in texts.items()}
        records, files = [], dict(self._by_hand)
        for name, is_installed in ((_OWN, False), (_INSTALLED, True)):
            changed = {
                str(file): (old, new)
                for file, (old, new) in pairs.items()
                if old != new and project.is_installed(file) == is_installed
            }
            if changed:
                common = Path(os.path.commonpath([Path(file).parent for file in changed]))
                is_here = common.is_relative_to(project.working)
                root = project.working if is_here else repository(common)
                made = diff(changed, root if root and not is_installed else common)
                files[name] = as_bytes(made.text)
                folder = str(Path(made.folder).resolve())
                records.append(
                    SourcePatch(
                        name=name,
                        folder=folder,
                        files=tuple(changed),
                        text=made.shown,
                        installed=is_installed,
                    )
                )
        own = {f: (a, a if project.is_installed(f) else b) for f, (a, b) in pairs.items()}
        return Patches(tuple(fixes), tuple(records), files, own)


def _defined(code: str) -> set[str]:
    """The macros, and what is declared outside all brackets."""
    names, depth = set(re.findall(r"(?m)^[ \t]*#[ \t]*define[ \t]+(\w+)", code)), 0
    tokens = code_tokens(re.sub(r"(?m)^[ \t]*#(.*\\\r?\n)*.*", "", code))
    for token, following in itertools.pairwise(tokens):
        depth += (token.text in ("(", "{")) - (token.text in (")", "}"))
        if not depth and token.kind == "name" and following.text in "([=;{":
            names |= set() if token.text.startswith("__") or token.text == "enum" else {token.text}
    return names
