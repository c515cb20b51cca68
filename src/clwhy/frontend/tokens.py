"""Splits OpenCL C into preprocessing tokens."""

import bisect
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

NEWLINE = re.compile(r"\r\n|\r|\n")
FIRST_BRANCHES = ("if", "ifdef", "ifndef")
LATER_BRANCHES = ("elif", "elifdef", "elifndef", "else")

_SPLICE = r"\\[ \t]*+(?:\r\n|\r|\n)"
_BLOCK_COMMENT = r"/\*.*?(?:\*/|\Z)"
_COMMENT = rf"//(?:[^\\\r\n]++|{_SPLICE}|\\)*+|{_BLOCK_COMMENT}"
# As for a compiler, a quote that is never closed takes the rest of its line.
_STRING = r'"(?:[^"\\\r\n]++|\\\r\n|\\.)*+"?'
_CHARACTER = r"'(?:[^'\\\r\n]++|\\\r\n|\\.)*+'?"
_NUMBER = r"\.?[0-9](?:[eEpP][+-]|[\w.])*+"
_NAME = r"(?!\d)[\w$]++"
_SYMBOL = r"\.\.\.|<<=|>>=|->|\+\+|--|<<|>>|&&|\|\||\#\#|[-+*/%&|^<>=!]=|."

_TOKEN = re.compile(
    rf"(?P<space>[^\S\r\n]+)|(?P<newline>\r\n|\r|\n)|(?P<splice>{_SPLICE})|(?P<comment>{_COMMENT})"
    rf"|(?P<number>{_NUMBER})|(?P<name>{_NAME})|(?P<string>{_STRING})"
    rf"|(?P<character>{_CHARACTER})|(?P<symbol>{_SYMBOL})",
    re.DOTALL,
)
_WORD = re.compile(
    rf"((?:\s++|{_SPLICE}|{_COMMENT})*+)"
    rf"({_NAME}|{_NUMBER}|{_STRING}|{_CHARACTER}|{_SYMBOL}|\Z)",
    re.DOTALL,
)
_OPAQUE = rf"{_COMMENT}|{_STRING}|{_CHARACTER}|{_SPLICE}"  # a newline or a # in these is none
_DIRECTIVE = re.compile(
    rf"(?:\A|[\r\n])(?P<line>(?:[^\S\r\n]++|{_SPLICE}|{_BLOCK_COMMENT})*+"
    rf"""\#(?!\#)(?:[^\r\n/"'\\]++|{_OPAQUE}|[/\\])*+)|{_OPAQUE}""",
    re.DOTALL,
)
_SPLICES = re.compile(_SPLICE)
_TIGHT_SPLICE = re.compile(rf"{_SPLICE}\S")
_LONG_TEXT = 2000
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_code(self) -> bool:
        return self.kind not in ("space", "newline", "splice", "comment")


class Word(NamedTuple):
    """A token of code, as the preprocessor moves it about."""

    text: str
    start: int  # of its spelling; -1 if the user did not write it
    end: int
    spaced: bool = True
    final: bool = False  # a macro's name that was met in its own expansion


class Directive(NamedTuple):
    start: int  # of its line
    end: int  # past its newline
    words: list[str]  # after the #

    @property
    def name(self) -> str:
        return self.words[0] if self.words else ""


def words_in(text: str, start: int, end: int) -> Iterator[Word]:
    for gap, word in (match.groups() for match in _WORD.finditer(text, start, end)):
        at = start + len(gap)
        start = at + len(word)
        if word:
            yield Word(word, at, start, bool(gap))


def spliced_words(text: str, start: int, end: int) -> list[Word]:
    """As a compiler sees them: a backslash joins its line to the next, even within a word."""
    if not _TIGHT_SPLICE.search(text, start, end):
        return list(words_in(text, start, end))
    lines = _SPLICES.split(text[start:end])
    joined = "".join(lines)
    joints = list(itertools.accumulate(map(len, lines[:-1])))
    lengths = map(len, _SPLICES.findall(text, start, end))
    shifts = list(itertools.accumulate(lengths, initial=start))

    def written(offset: int) -> int:
        return offset + shifts[bisect.bisect_right(joints, offset)]

    words = words_in(joined, 0, len(joined))
    return [Word(w.text, written(w.start), written(w.end - 1) + 1, w.spaced) for w in words]


def has_more_words(text: str, start: int, end: int, most: int) -> bool:
    """Ten times as fast as making them."""
    code = text[start:end] + "\n"  # the gap at its end and the end itself match too
    return len(code) > most and _WORD.subn("", code, most + 3)[1] - 2 > most


def directives(text: str) -> Iterator[Directive]:
    """Without splitting the code between them, which is most of the work of reading."""
    for match in _DIRECTIVE.finditer(text):
        if match.lastgroup:
            start, end = match.span("line")
            joined = _SPLICES.sub("", match["line"])
            words = [word for _, word in _WORD.findall(joined) if word]
            newline = NEWLINE.match(text, end)
            yield Directive(start, newline.end() if newline else end, words[1:])


def tokenize(text: str) -> Iterator[Token]:
    return iter(_whole_file(text)) if len(text) > _LONG_TEXT else _split(text)


@functools.lru_cache(maxsize=8)
def _whole_file(text: str) -> list[Token]:
    """Each rewrite goes over it."""
    return list(_split(text))


def _split(text: str) -> Iterator[Token]:
    return (Token(m.lastgroup or "", m[0], m.start()) for m in _TOKEN.finditer(text))


def code_tokens(text: str) -> list[Token]:
    return [token for token in tokenize(text) if token.is_code]


def closing(tokens: Sequence[Token], opener: int) -> int:
    """The index of the bracket that closes tokens[opener], or the last index."""
    opening, depth = tokens[opener].text, 0
    for index in range(opener, len(tokens)):
        depth += (tokens[index].text == opening) - (tokens[index].text == _CLOSERS[opening])
        if depth == 0:
            return index
    return len(tokens) - 1
