"""Changes to text, and to the files that it came from."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from clwhy.frontend.flatten import Flat
from clwhy.records.source import Source


class Edit(NamedTuple):
    start: int
    end: int
    text: str


def splice(text: str, edits: Iterable[Edit]) -> str:
    """Edits must not overlap. Insertions at one place keep their order."""
    parts, copied = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        parts += [text[copied : edit.start], edit.text]
        copied = edit.end
    return "".join([*parts, text[copied:]])


def edited(flat: Flat, edits: Iterable[Edit]) -> Source | None:
    """Carries edits of the flat text into the files. None if one lies outside them, as -D does."""
    by_file: defaultdict[str, list[Edit]] = defaultdict(list)
    # A macro's body or a header that is used twice gives the same edit twice.
    for edit in dict.fromkeys(edits):
        origin = flat.origin(edit.start)
        if origin is None:
            return None
        path, start = origin
        in_file = Edit(start, start + edit.end - edit.start, edit.text)
        if in_file not in by_file[path]:
            by_file[path].append(in_file)
    files = {path: splice(text, by_file[path]) for path, text in flat.source.files.items()}
    return replace(flat.source, files=files)
