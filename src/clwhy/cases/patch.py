"""The patch that turns one case into another: its source files, and its case file."""

import difflib
import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePath
from typing import NamedTuple

from clwhy.cases.case_text import with_changes
from clwhy.frontend.files import as_bytes, lines_of
from clwhy.frontend.limits import MAX_FILE_BYTES
from clwhy.records.case import Case
from clwhy.records.edits import edit_together
from clwhy.records.files import read_limited

_HEADER = re.compile(r"(?m)^--- a/(.*?)(?:\t(?:\((.*)\))?)?\n\+\+\+ b/.*\n")
_HUNK = re.compile(r"(?m)^@@ -(\d+)(?:,(\d+))? .*\n")
_UNENDED = "\n\\ No newline at end of file\n"


class Patch(NamedTuple):
    text: str
    folder: str  # where it applies

    @property
    def shown(self) -> str:
        """For a result, which is text: bytes that are not UTF-8 are replaced."""
        return as_bytes(self.text).decode(errors="replace")


def changed_files(before: Case, after: Case) -> dict[str, tuple[str, str]]:
    """For each file that differs, its old text and its new one."""
    return {path: pair for path, pair in _files(before, after).items() if pair[0] != pair[1]}


def apply(before: Case, after: Case) -> list[str]:
    """Writes all the changed files or none, and returns their paths.

    The fix was proved with every file as it was read, so none may have changed since.
    """
    files = _files(before, after)
    contents = {}
    for path, (old, new) in files.items():
        end = _unread_end(Path(path))
        contents[Path(path)] = as_bytes(old) + end, as_bytes(new) + end
    edit_together(contents)
    return [path for path, (old, new) in files.items() if old != new]


def patch(before: Case, after: Case) -> Patch | None:
    """A unified diff for `git apply`. None if only flags or the host's code would change."""
    files = changed_files(before, after)
    return diff(files) if files else None


def diff(files: Mapping[str, tuple[str, str]], folder: Path | None = None) -> Patch:
    """From each file's old text to its new one, for `folder` if they all lie in that."""
    real = {path: Path(os.path.realpath(path)) for path in files}  # git follows no link
    folder = folder or Path.cwd()
    if not all(file.is_relative_to(folder) for file in real.values()):
        folder = Path(os.path.commonpath([file.parent for file in real.values()]))
    lines: list[str] = []
    for path, (old, new) in files.items():
        name = real[path].relative_to(folder).as_posix()
        link = "" if real[path].name == PurePath(path).name else f"({PurePath(path).name})"
        name += f"\t{link}" if link or " " in name else ""  # a tab marks where the name ends
        was = f"a/{name}" if old else "/dev/null"
        lines += difflib.unified_diff(lines_of(old), lines_of(new), was, f"b/{name}")
    text = "".join(line if line.endswith("\n") else line + _UNENDED for line in lines)
    return Patch(text, "." if folder == Path.cwd() else str(folder))


def changes_by_name(patch: str) -> dict[str, str]:
    """Each file's hunks, by the last part of the path under which it was read."""
    _, *parts = _HEADER.split(patch)
    files = zip(parts[::3], parts[1::3], parts[2::3], strict=True)
    return {link or PurePath(path).name: hunks for path, link, hunks in files}


def patched(text: str, hunks: str) -> str:
    """For clwhy's own patches: the context is not checked."""
    lines = lines_of(text)
    _, *parts = _HUNK.split(hunks)
    in_order = list(zip(parts[::3], parts[1::3], parts[2::3], strict=True))
    for first, count, body in reversed(in_order):
        marked = re.findall(rf"(?m)^[ +](.*)({re.escape(_UNENDED)}|\n)", body)
        start = int(first) - 1
        lines[start : start + int(count or 1)] = [
            line if end == _UNENDED else line + end for line, end in marked
        ]
    return "".join(lines)


def _files(before: Case, after: Case) -> dict[str, tuple[str, str]]:
    """The case file comes last: until it is written, it runs the original kernel."""
    sources = {} if before.source.binary else before.source.files
    pairs = {path: (text, after.source.files[path]) for path, text in sources.items()}
    if before.path:
        new = with_changes(before, after) if before.is_as_written else before.text
        pairs[before.path] = before.text, new
    return pairs


def _unread_end(path: Path) -> bytes:
    """The null that ends a dumped C string, which `read_text` drops."""
    is_ended = path.is_file() and read_limited(path, MAX_FILE_BYTES).endswith(b"\0")
    return b"\0" * is_ended
