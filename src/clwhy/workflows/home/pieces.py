"""The texts that a file can give to a program, and where a traced text holds one of them.

Hosts indent, join and strip what they pass on, so spaces do not count, and comments need not.
"""

import bisect
import itertools
import re
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from clwhy.frontend.embedded.c_host import c_programs, decoded
from clwhy.frontend.embedded.c_tokens import HostCode, HostToken
from clwhy.frontend.embedded.literals import (
    brace_formatted,
    literal,
    percent_formatted,
    with_named_fields,
)
from clwhy.frontend.embedded.programs import HOST_SUFFIXES
from clwhy.frontend.embedded.python_host import python_programs
from clwhy.frontend.embedded.text import Fragment, HostText, placeholder
from clwhy.frontend.expand import Span, UnreadableError
from clwhy.frontend.files import as_code
from clwhy.frontend.tokens import code_tokens, tokenize
from clwhy.records.errors import InputError

_SHORTEST = 12  # characters that must match in a row
_MOST_PLACES = 50
# What hosts drop or fill in themselves: an #include, @NAME@, {{ name }}, a macro's stand-in.
_FILLED = re.compile(
    r"(?m)^[ \t]*#[ \t]*include\b.*|@\w+@|\{\{ *\w+ *\}\}"
    r"|(?<=define )\w+[ \t]+([^\w\s]*[A-Z_]\w*[^\w\s]*)[ \t]*$"
)


class Skeleton:
    """A text without its spaces, and where each character came from."""

    def __init__(self, text: str, has_comments: bool):
        self.has_comments = has_comments
        text = with_line_feeds(text)
        self.spaced = text if has_comments else _without_comments(text)
        self.offsets = array("I", (found.start() for found in re.finditer(r"\S", self.spaced)))
        self.text = "".join(self.spaced.split())

    def index(self, offset: int) -> int:
        """Of the first character at that offset or behind it."""
        return bisect.bisect_left(self.offsets, offset)


@dataclass(frozen=True, eq=False)
class HostPiece:
    """A whole file, or a string in it. Its placeholders stand for what the host puts in."""

    file: Path
    text: HostText
    is_string: bool
    form: int  # 0 as it is, else the way in which it was read as a format

    @cached_property
    def skeletons(self) -> dict[bool, Skeleton]:
        return {comments: Skeleton(self.text.text, comments) for comments in (True, False)}

    def stretches(self, skeleton: Skeleton) -> list[Span]:
        """Of the skeleton, between the placeholders."""
        edges = [0]
        for start, one in zip(self.text.starts, self.text.fragments, strict=True):
            if one.kind == "placeholder":
                edges += [skeleton.index(start), skeleton.index(start + len(one.text))]
        edges.append(len(skeleton.text))
        return [Span(a, b) for a, b in zip(edges[::2], edges[1::2], strict=True) if a < b]


@dataclass(frozen=True)
class PieceMatch:
    """All of the piece stands in the traced text, in order."""

    piece: HostPiece
    traced: Skeleton
    runs: tuple[tuple[Span, int], ...]  # of the traced skeleton, and its start in the piece's

    @property
    def own(self) -> Skeleton:
        return self.piece.skeletons[self.traced.has_comments]

    def own_index(self, index: int) -> int | None:
        inside = (at + index - run.start for run, at in self.runs if run.start <= index < run.end)
        return next(inside, None)

    def own_offset(self, offset: int) -> int | None:
        """In the piece, of the traced text's first character from that offset on."""
        index = self.own_index(self.traced.index(offset))
        return None if index is None else self.own.offsets[index]

    def held(self, span: Span) -> float:
        """The part of that stretch of the traced text which the piece has as it is."""
        start, end = map(self.traced.index, span)
        shared = (min(run.end, end) - max(run.start, start) for run, _ in self.runs)
        return sum(max(count, 0) for count in shared) / max(end - start, 1)


def match(piece: HostPiece, traced: Skeleton, wanted: Span) -> PieceMatch | None:
    """One that holds most of the wanted stretch of the traced text."""
    own = piece.skeletons[traced.has_comments]
    spans = piece.stretches(own)
    parts = [own.text[slice(*span)] for span in spans]
    longest = max(range(len(parts)), key=lambda n: len(parts[n]), default=None)
    if longest is None or len(parts[longest]) < _SHORTEST:
        return None
    at, best = -1, None
    for _ in range(_MOST_PLACES):
        if (at := traced.text.find(parts[longest], at + 1)) < 0:
            break
        starts = {longest: at}
        for n in range(longest + 1, len(parts)):
            starts[n] = traced.text.find(parts[n], starts[n - 1] + len(parts[n - 1]))
        for n in reversed(range(longest)):
            starts[n] = traced.text.rfind(parts[n], 0, max(starts[n + 1], 0))
        if min(starts.values()) >= 0:
            runs = (Span(starts[n], starts[n] + len(part)) for n, part in enumerate(parts))
            found = PieceMatch(
                piece, traced, tuple(zip(runs, (s.start for s in spans), strict=True))
            )
            best = found if found.held(wanted) > (best.held(wanted) if best else 0.5) else best
    return best


def pieces_of(file: Path, text: str) -> Iterator[HostPiece]:
    """Each as it is, then as the format that it may be."""
    name, code = str(file), as_code(text)
    whole = [] if is_python(file, code) else [literal(code, name, 0, is_raw=True)]
    strings = (one for one in _strings(file, code) if ";" in one.text or "#" in one.text)
    for at, one in enumerate([*whole, *strings]):
        one = HostText.joined(_as_known(fragment, name, code) for fragment in one.fragments)
        forms = [one, percent_formatted(one, lambda *_: None)]
        forms += [brace_formatted(x, lambda *_: None) if "{{" in x.text else x for x in forms]
        forms += [_filled(with_named_fields(form)) for form in forms]
        for form, read in enumerate(forms):
            if read not in forms[:form]:
                yield HostPiece(file, read, at >= len(whole), form)


def is_python(file: Path, code: str) -> bool:
    return file.suffix == ".py" or bool(re.match(r"#!.*python", code))


def _strings(file: Path, code: str) -> list[HostText]:
    name = str(file)
    try:
        if is_python(file, code):
            return [*dict.fromkeys(python_programs(name, code, with_literals=True))]
        strings = []
        if file.suffix in HOST_SUFFIXES or '"' in code:
            strings = c_programs(HostCode(name, code, ()), name, with_literals=True)
    except (InputError, UnreadableError, RecursionError):
        return []
    return [*dict.fromkeys([*strings, *_macro_arguments(name, code)])]


def _macro_arguments(name: str, code: str) -> Iterator[HostText]:
    """A macro that quotes them may be defined in a file that includes this one."""
    depth, start = 0, None
    for before, token in itertools.pairwise(code_tokens(code)):
        if token.text == "(" and not depth:
            start = token.end if before.kind == "name" else None
        depth = max(depth + (token.text == "(") - (token.text == ")"), 0)
        if token.text == ")" and not depth and start:
            text = decoded(HostToken("quoted", code[start : token.start], name, start))
            is_code = any(one.text in ("kernel", "__kernel") for one in code_tokens(text.text))
            yield from [text] * is_code


def _as_known(one: Fragment, file: str, code: str) -> Fragment:
    """A variable's number, or the name of a macro that is quoted, is not written in the string."""
    is_here = one.file == file
    is_number = one.kind == "made" and one.text.isalnum() and code[one.offset :][:1] != "\\"
    is_name = one.text.strip().isidentifier() and code[one.offset - 1 : one.offset] == "("
    return one._replace(kind="placeholder") if is_here and (is_number or is_name) else one


def _filled(text: HostText) -> HostText:
    def unknown(found: re.Match[str]) -> HostText:
        at = found.start(found.lastindex or 0)
        return HostText.joined([text.cut(found.start(), at), placeholder("", *text.origin(at))])

    return text.replaced(_FILLED, unknown)


def with_line_feeds(text: str) -> str:
    return re.sub(r"\r(?!\n)", "\n", text)


def _without_comments(text: str) -> str:
    """Every other character keeps its offset."""
    gone = ("comment", "splice")
    return "".join(" " * len(t.text) if t.kind in gone else t.text for t in tokenize(text))
