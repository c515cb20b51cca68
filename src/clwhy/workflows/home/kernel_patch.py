"""Carries a fix from the case's copy of a source to the user's own text."""

import difflib
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Literal

from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.edits import Edit
from clwhy.frontend.expand import Span
from clwhy.frontend.files import as_code, lines_of
from clwhy.frontend.tokens import NEWLINE, directives, tokenize
from clwhy.records.note import Note
from clwhy.records.source import Source
from clwhy.transforms.chain import Chain
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.macro_guard import macro_guard
from clwhy.transforms.packaging import Package
from clwhy.transforms.reach import Reach
from clwhy.transforms.widening import widened
from clwhy.workflows.home.hazards import is_replaced
from clwhy.workflows.home.origins import Origin, Origins
from clwhy.workflows.home.pieces import HostPiece, PieceMatch, Skeleton, with_line_feeds
from clwhy.workflows.home.quoting import (
    CannotPatchError,
    is_stringified,
    with_block_comments,
    with_pragma_operators,
)

_SCATTERED = 3  # times as many lines: the host has put a line end in the place of each space
_UNDEF = re.compile(r"\s*#\s*undef\s+\w+\s*")
_PLAIN_MACRO = re.compile(r"\s*#\s*define\s+(\w++)(?!\()")


class KernelPatch:
    def __init__(self, origins: Origins, original: Kernel, traced: str | None):
        """`traced` is the text as the driver got it."""
        self._origins = origins
        self.traced = with_line_feeds(traced or original.source.files[original.source.path])
        self._old, unit = original.source, original.program.unit
        if unit is None or self._old.binary:
            raise CannotPatchError(Note("home.unread"))
        self._flat, self._reach = unit.expanded.flat, Reach(unit, original.name)
        self._path, self._span = self._in_file(self._reach.kernel_span)
        origin = origins.at(self._path, self._span.start)
        if origin is None:
            raise CannotPatchError(Note("home.not-found", gave_up=origins.project.gave_up))
        self.origin: Origin = origin
        self.location = origins.location(self._flat.location(self._reach.kernel_span.start))

    def rests_on(self, package: Package) -> set[Path]:
        """The files of all the code that the fix was proved with.

        That must be the same for any input. Only a plain macro may vary: the fix tests those.
        """
        files, varying = set[Path](), list[str]()
        for flat_span in self._reach.spans:
            written = self._flat.for_driver[slice(*flat_span)]
            if self._flat.origin(flat_span.start) is None:  # a build option
                continue
            if _UNDEF.fullmatch(written):
                continue
            path, span = self._in_file(flat_span)
            origin = self._origins.at(path, span.start)
            is_joined = origin is not self.origin and path == self._old.path
            if (
                origin
                and _is_written(origin.match, span)
                and not (is_joined and self._has_rival(origin, written))
                and not is_replaced(self._origins.project, written)
            ):
                files.add(origin.match.piece.file)
            elif plain := _PLAIN_MACRO.match(written):
                varying.append(plain[1])
            else:
                raise CannotPatchError(Note("home.generated", code=_head(written)))
        if varying and not _holds_for_any(package, varying):
            raise CannotPatchError(Note("home.generated", code=f"#define {varying[0]}"))
        return files

    def edits(self, source: Source) -> dict[HostPiece, list[Edit]]:
        """Of each piece's own text."""
        edits: dict[HostPiece, list[Edit]] = defaultdict(list)
        for path, old in self._old.files.items():
            for span, new in _hunks(old, source.files[path]):
                is_own = path == self._path and self._span.start <= span.start <= self._span.end + 2
                origin = self.origin if is_own else self._origin_near(path, span)
                edits[origin.match.piece] += self._carried(origin.match, span, new)
        return edits

    def _origin_near(self, path: str, span: Span) -> Origin:
        """Lines that are put behind the kernel go with it; any others with what follows them."""
        text = self._old.files[path]
        behind = path == self._path and self._span.end <= span.start
        if behind and not Skeleton(as_code(text[self._span.end : span.start]), False).text.strip(
            ";"
        ):
            return self.origin
        if origin := self._origins.at(path, span.start):
            return origin
        raise CannotPatchError(Note("home.generated", code=_head(text[span.start :])))

    def _carried(self, match: PieceMatch, span: Span, new: str) -> Iterator[Edit]:
        if self._line_ends != "kept":
            new = with_block_comments(new)
            is_quoted = self._line_ends == "joined" and is_stringified(match.piece, self._own_text)
            new = new if is_quoted else with_pragma_operators(new)
            if any(directives(new)) and not is_quoted:
                raise CannotPatchError(Note("home.loses-lines", file=match.piece.file))
        indent = self._indent if match is self.origin.match else ""
        for start, end, text in _word_edits(match, span, new) or [_line_edit(match, span, new)]:
            if min(start, end) < 0 or _has_placeholder(match.piece, Span(start, end)):
                raise CannotPatchError(Note("home.generated", code=_head(new)))
            yield Edit(start, max(start, end), re.sub(r"\n(?!\n)", f"\n{indent}", text))

    @property
    def _own_text(self) -> str:
        return self._origins.project.text(self.origin.match.piece.file)

    @property
    def _indent(self) -> str:
        """What the kernel's lines have more in the user's text than in the case's."""
        match = self.origin.match
        case = _indent_at(match.traced.spaced, self._span.start)
        own = _indent_at(match.own.spaced, match.own_offset(self._span.start) or 0)
        return own.removesuffix(case) if own.endswith(case) else ""

    @cached_property
    def _line_ends(self) -> Literal["kept", "joined", "scattered"]:
        """What the host does with those of the kernel."""
        match = self.origin.match
        first, last = (match.own_offset(at) for at in (self._span.start, self._span.end - 1))
        traced = Skeleton(as_code(self.traced), False)
        code = Skeleton(match.traced.spaced[slice(*self._span)], False).text
        if self._path != self._old.path or (at := traced.text.find(code)) < 0:
            return "kept"
        passed = self.traced[traced.offsets[at] : traced.offsets[at + len(code) - 1]].count("\n")
        written = match.piece.text.text[first:last].count("\n")
        if passed > _SCATTERED * (written + 1):
            return "scattered"
        return "joined" if written and not passed else "kept"

    def _has_rival(self, origin: Origin, written: str) -> bool:
        """The host may choose among strings, or files of one folder, that declare one name."""
        piece, project = origin.match.piece, self._origins.project
        head = re.split(r"[({=\[;]", re.sub(r"(?s)^typedef.*\}", "", written))[0]
        name = "".join(re.findall(r"\w+", head)[-1:])
        declares = re.compile(rf"(?:typedef [\w ]*|define|\}}) *\b{name}\b|\w +{name} *\([^;]*?\{{")
        files = [piece.file] if piece.is_string else piece.file.parent.glob(f"*{piece.file.suffix}")
        count = sum(len(declares.findall(project.text(file))) for file in files)
        return count > max(len(declares.findall(piece.text.text)), 1)

    def _in_file(self, span: Span) -> tuple[str, Span]:
        first, last = self._flat.origin(span.start), self._flat.origin(span.end - 1)
        if not (first and last and first[0] == last[0]):
            raise CannotPatchError(
                Note("home.generated", code=_head(self._reach.text[span.start :]))
            )
        return first[0], Span(first[1], last[1] + 1)


def _holds_for_any(package: Package, macros: list[str]) -> bool:
    """The fix is right for other values of those, or is left out of such a build."""
    old, tested = package.chain, {one.name for one in package.macros}
    try:
        chain = Chain.start(old.original).then(*old.steps)
        guard = macro_guard(widened(chain) if old.is_widened else chain, macros)
    except CannotRewriteError:
        return False
    return all(one.name in tested for one in guard)


def _is_written(match: PieceMatch, span: Span) -> bool:
    """As it stands: no value was put in, nor a string from elsewhere."""
    if match.held(span) < 1:
        return False
    offsets = match.traced.offsets[slice(*map(match.traced.index, span))]
    first, last = (match.own_offset(at) or 0 for at in (offsets[0], offsets[-1]))
    parts = [one for one in match.piece.text.cut(first, last + 1).fragments if one.text.strip()]
    in_order = all(a.file == b.file and a.offset < b.offset for a, b in itertools.pairwise(parts))
    return in_order and not _has_placeholder(match.piece, Span(first, last))


def _has_placeholder(piece: HostPiece, span: Span) -> bool:
    return any(one.kind == "placeholder" for one in piece.text.cut(*span).fragments)


def _hunks(old: str, new: str) -> Iterator[tuple[Span, str]]:
    """Whole lines of the old text, and those that take their place."""
    before, after = (lines_of(with_line_feeds(text)) for text in (old, new))
    starts = [0, *itertools.accumulate(map(len, before))]
    a, b = ([line.rstrip("\r\n") for line in lines] for lines in (before, after))
    head = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], zip(a, b)))  # noqa: B905
    pairs = zip(a[head:][::-1], b[head:][::-1], strict=False)
    tail = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
    a, b = a[head : len(a) - tail], b[head : len(b) - tail]
    for kind, i, j, k, m in difflib.SequenceMatcher(None, a, b, autojunk=False).get_opcodes():
        if kind != "equal":
            lines = NEWLINE.sub("\n", "".join(f"{line}\n" for line in b[k:m]))
            yield Span(starts[head + i], starts[head + j]), lines


def _word_edits(match: PieceMatch, span: Span, new: str) -> list[Edit]:
    """Only the words that differ, where that leaves more of a host's strings as they are.

    Empty where it does not, or where the ends of the lines matter.
    """
    old = match.traced.spaced[slice(*span)].replace("\r", " ")
    if not match.piece.is_string or "#" in old + new or not (old.strip() and new.strip()):
        return []
    a, b = ([t for t in tokenize(text) if t.text.strip()] for text in (old, new))
    was, now = ([token.text for token in tokens] for tokens in (a, b))
    same = difflib.SequenceMatcher(None, was, now, autojunk=False)
    blocks = same.get_matching_blocks()[:-1]
    is_one_line = "\n" not in old.strip()
    if not blocks or blocks[0][:2] != (0, 0) or b[-1].kind == "comment" or not is_one_line:
        return []
    edits = []
    for kind, i, j, k, m in same.get_opcodes():
        if kind != "equal":
            first, last = (match.own_offset(span.start + a[n - 1].end - 1) for n in (i, j))
            if first is None or last is None:
                return []
            text = new[b[k - 1].end : b[m - 1].end]
            # Two words must stay apart, and a comment needs the end of its line.
            gap = new[b[m - 1].end : b[m].start] if m < len(b) else ""
            has_gap = match.own.spaced[last + 1 : last + 2].isspace() and b[m - 1].kind != "comment"
            edits.append(Edit(first + 1, last + 1, text + gap * (not has_gap)))
    return edits


def _line_edit(match: PieceMatch, span: Span, new: str) -> Edit:
    """Whole lines, each after its line end: so they join the literal of the line before."""
    start, end = (_line_end(match, offset) for offset in span)
    text, own = "".join(f"\n{line}" for line in new.split("\n")[:-1]), match.own.spaced
    text = text[1:] if start == 0 and own[:1] != "\n" else text
    return Edit(start, end, text + "\n" * (own[end : end + 1] not in ("", "\n")))


def _line_end(match: PieceMatch, offset: int) -> int:
    """In the piece, the end of the line before the one at this offset of the case; or -1."""
    traced, own = match.traced, match.own
    index = traced.index(offset)
    before = match.own_index(index - 1)
    if before is not None:
        start = own.offsets[before] + 1
        end = own.offsets[before + 1] if before + 1 < len(own.offsets) else len(own.spaced)
        ends = [at for at in range(start, end) if own.spaced[at] == "\n"]
        passed = max(traced.spaced.count("\n", traced.offsets[index - 1], offset), 1)
        return ends[:passed][-1] if ends else start
    if (after := match.own_index(index)) is None:
        return -1
    start = own.offsets[after - 1] + 1 if after else 0
    return max(own.spaced.rfind("\n", start, own.offsets[after]), start)


def _indent_at(text: str, offset: int) -> str:
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    return "" if line.strip() else line


def _head(code: str) -> str:
    return " ".join(code.split("{")[0][:200].split())[:60]
