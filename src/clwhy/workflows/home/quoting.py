"""Carries edits of a string's text into the host's file, in the string's own style."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.embedded.c_tokens import is_string, token_lines
from clwhy.frontend.embedded.text import HostText
from clwhy.frontend.files import as_code
from clwhy.frontend.tokens import NEWLINE, directives, tokenize
from clwhy.records.note import Note
from clwhy.workflows.home.pieces import HostPiece, is_python, pieces_of

_PYTHON_STRING = re.compile(
    r"""#[^\r\n]*|(?<!\w)([A-Za-z]{0,2})('''|\"\"\"|'|")(?:\\\r\n|\\.|.)*?\2""", re.DOTALL
)
_MADE = re.compile(r"\\(?:x[\da-fA-F]{1,2}|[0-7]{1,3}|u[\da-fA-F]{4}|.)|\r\n|%%|\{\{|\}\}|.", re.S)
# Between two literals that are one string, or two lines of one literal.
_GLUE = re.compile(r"""(?:\\\r?\n)*(?:(["'])[\s\\]*[A-Za-z]{0,2}\1)?(?:\\\r?\n)*""")
_FORMATS = ("%{}", "{}", "%", "")  # the characters that one doubles; the first that fits is right


class CannotPatchError(Exception):
    def __init__(self, note: Note):
        self.note = note


class _Literal(NamedTuple):
    start: int
    end: int
    opener: str
    quote: str
    is_raw: bool


def file_edits(piece: HostPiece, text: str, edits: Sequence[Edit], headers: str) -> list[Edit]:
    """`edits` are of the piece, and the result is of its file's `text`.

    `headers` may define its macros. The edited file is read again, and must give the edited piece.
    """
    wanted = _lines(splice(_masked(piece.text), edits))
    writer = _Quoter(piece, text, headers)
    for is_continued, doubled in itertools.product((False, True), _FORMATS):
        if not all(mark in text for mark in _marks(doubled)):
            continue
        made = [one for edit in edits for one in writer.edits(edit, doubled, is_continued)]
        again = (one for one in pieces_of(piece.file, splice(text, made)) if one.form == piece.form)
        if any(_lines(_masked(one.text)) == wanted for one in again):
            return made
    raise CannotPatchError(Note("home.string-unchangeable", file=piece.file))


def newline_of(text: str) -> str:
    ends = NEWLINE.findall(text)
    return max(("\n", "\r\n", "\r"), key=ends.count)


def with_block_comments(code: str) -> str:
    """For text that loses its line ends."""
    return "".join(
        f"/*{token.text[2:].replace('*/', '* /')} */" if token.text[:2] == "//" else token.text
        for token in tokenize(code)
    )


def with_pragma_operators(code: str) -> str:
    return re.sub(r"(?m)#[ \t]*pragma[ \t]+(\w+)[ \t]*$", r'_Pragma("\1")', code)


def is_stringified(piece: HostPiece, text: str) -> bool:
    """Its kernel is the argument of a macro."""
    at = piece.text.origin(piece.text.kernel_start or 0)[1]
    return piece.is_string and not _Quoter(piece, text, "").literal_at(at)


def _marks(doubled: str) -> list[str]:
    """What a file holds if it has such a format."""
    return ["%"] * ("%" in doubled) + ["{{"] * ("{" in doubled)


def _masked(text: HostText) -> str:
    """A placeholder's name can hold its offset."""
    parts = text.fragments
    return "".join("\0" * len(one.text) if one.kind == "placeholder" else one.text for one in parts)


def _lines(text: str) -> list[str]:
    """The code of each, and its directives apart. A quoting macro's text is cut at those."""
    code = "".join(" " if t.kind == "comment" else t.text for t in tokenize(as_code(text)))
    code = with_pragma_operators(code)
    lines = (re.sub(r"\0+", "\0", "".join(line.split())) for line in code.splitlines())
    return [line.encode("ascii", "replace").decode() for line in lines if line]


class _Quoter:
    def __init__(self, piece: HostPiece, text: str, headers: str):
        self._headers = headers
        self._piece, self._text, self._newline = piece, text, newline_of(text)
        code = as_code(text)
        self._is_python = is_python(piece.file, code)
        self._literals = [*self._all_literals(code)] if piece.is_string else []
        places = [(one.file, one.offset) for one in piece.text.fragments]
        self._shared = {a for a, b in itertools.pairwise(sorted(places)) if a == b}

    def edits(self, edit: Edit, doubled: str, is_continued: bool) -> list[Edit]:
        """What lies between the literals stays, unless it only joins them."""
        spans: list[list[int]] = []
        for start, end in self._written(edit.start, edit.end):
            if spans and spans[-1][1] <= start and _GLUE.fullmatch(self._text, spans[-1][1], start):
                spans[-1][1] = end
            else:
                spans.append([start, end])
        if not spans:
            before = [end for _, end in self._written(max(edit.start - 200, 0), edit.start)]
            after = [start for start, _ in self._written(edit.start, edit.start + 200)]
            if not (before or after):
                raise CannotPatchError(Note("home.string-unchangeable", file=self._piece.file))
            spans = [[(before[-1:] or after)[0]] * 2]
        new = "".join(mark * (1 + (mark in doubled)) for mark in edit.text)
        if re.search("[\udc80-\udcff]", self._text):  # it is not UTF-8, though its string was
            new = re.sub("[\x80-\xff]", lambda found: chr(0xDC00 + ord(found[0])), new)
        new = self._quoting(spans[0][0], is_continued)(new)
        return [Edit(start, end, "" if n else new) for n, (start, end) in enumerate(spans)]

    def literal_at(self, at: int) -> _Literal | None:
        return next((one for one in self._literals if one.start < at < one.end), None)

    def _written(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The file's stretches for those of the piece, but for a separator that `join` repeats."""
        for one in self._piece.text.cut(start, end).fragments:
            if one.file != str(self._piece.file) or (one.file, one.offset) in self._shared:
                continue
            if one.kind == "written":
                inside = self.literal_at(one.offset) if one.text[-1] in "{}" else None
                is_paired = bool(inside and "f" in inside.opener.lower())  # it has one of the two
                yield one.offset, one.offset + len(one.text) + is_paired
            elif one.kind == "made" and not self._text[one.offset].isalpha():  # not std::endl
                made = _MADE.match(self._text, one.offset)
                assert made
                yield made.span()

    def _quoting(self, at: int, is_continued: bool) -> Callable[[str], str]:
        text, newline = self._text, self._newline
        inside = self.literal_at(at)
        line = re.compile(r"[^\r\n]*").match(text, max(map(text[:at].rfind, "\r\n")) + 1)
        assert line
        is_continued |= line[0].endswith("\\") or text[: line.start()].rstrip("\r\n")[-1:] == "\\"
        end = " \\" * is_continued + newline
        if self._piece.is_string and not inside:
            return lambda new: self._stringified(new, at).replace("\n", end)
        if not inside or inside.is_raw:
            return lambda new: new.replace("\n", newline)
        _, _, opener, quote, _ = inside
        if len(quote) == 3:
            joint = newline
        elif re.search(r"\\[\r\n]", text[inside.start : inside.end]):
            joint = f"\\n\\{newline}"
        else:
            indent = re.sub(r"\S", " ", line[0][: inside.start - line.start()])
            joint = f"\\n{quote}{end}{indent}{opener}"
        escaped = "\\" + "\\".join(quote)
        return lambda new: new.replace("\\", "\\\\").replace(quote, escaped).replace("\n", joint)

    def _stringified(self, new: str, at: int) -> str:
        """A macro's argument can hold no directive, so the macro ends for each and begins again."""
        depth, opened = 0, 0
        for token in itertools.takewhile(lambda t: t.start < at, tokenize(as_code(self._text))):
            depth += (token.text == "(") - (token.text == ")")
            opened = token.start if token.text == "(" and depth == 1 else opened
        name = "".join(re.findall(r"(\w+)\s*$", self._text[max(opened - 100, 0) : opened]))
        defined = self._definition(name)
        passes_on = defined and re.fullmatch(r"(\w+)\(\w+\)\s*", defined[3])
        inner = self._definition(passes_on[1]) if passes_on else defined
        new = with_block_comments(new)
        if defined and (defined[2] or "#" in defined[3]):  # else it expands its argument first
            new = with_pragma_operators(new)
        lines = [*directives(new)]
        has_commas = _has_bare_comma(self._piece.text.text) or (defined and "..." in defined[1])
        if lines and not (inner and inner[2] and depth == 1):
            raise CannotPatchError(Note("home.macro-directive", file=self._piece.file, macro=name))

        def quoted(line: str) -> str:
            words = re.sub(r"\\\n", " ", line).strip().replace("\\", "\\\\").replace('"', '\\"')
            return f') "\\n{words}\\n" {name}(' + "\n" * line.endswith("\n")

        code = splice(new, [Edit(one.start, one.end, "") for one in lines])
        if _has_bare_comma(code) and not has_commas:
            raise CannotPatchError(Note("home.macro-comma", file=self._piece.file, macro=name))
        return splice(new, [Edit(a, b, quoted(new[a:b])) for a, b, _ in lines])

    def _definition(self, macro: str) -> re.Match[str] | None:
        """Its parameters; its body, if that only quotes them; else its body."""
        form = rf"(?m)#\s*define\s+{macro}\(([^()]*)\)\s*(#\s*\w+\s*$)?(.*)"
        return re.search(form, self._text) or re.search(form, self._headers)

    def _all_literals(self, code: str) -> Iterator[_Literal]:
        if self._is_python:
            for found in (one for one in _PYTHON_STRING.finditer(code) if one[2]):
                yield _Literal(
                    *found.span(), found[1] + found[2], found[2], "r" in found[1].lower()
                )
        else:
            for token in filter(is_string, itertools.chain(*token_lines("", code))):
                opener = token.text[: token.text.index('"') + 1]
                yield _Literal(token.start, token.end, opener, '"', token.kind == "raw")


def _has_bare_comma(code: str) -> bool:
    """Outside round brackets, where it would end a macro's argument."""
    marks = [token.text for token in tokenize(code) if token.text in ("(", ")", ",")]
    depths = itertools.accumulate((mark == "(") - (mark == ")") for mark in marks)
    return any(mark == "," and depth <= 0 for mark, depth in zip(marks, depths, strict=True))
