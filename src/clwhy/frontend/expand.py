"""Expands macros, and remembers where each token of the result was written."""

import bisect
import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from clwhy.frontend.flatten import Flat, flatten
from clwhy.frontend.limits import LimitError, SourceError, check_nesting
from clwhy.frontend.preprocess import preprocess
from clwhy.frontend.preprocessor.macros import Use
from clwhy.frontend.tokens import FIRST_BRANCHES, LATER_BRANCHES, Word, code_tokens, directives
from clwhy.records.errors import InputError
from clwhy.records.source import Location, Source


class UnreadableError(Exception):
    """We cannot read the source. The driver may still accept it."""


class Span(NamedTuple):
    start: int
    end: int


class Placed(NamedTuple):
    """Where a token of the expanded text comes from, in the flat text."""

    spelled: Span | None  # in a macro's body or argument, if from one
    used: Span  # the whole outermost macro call, or the token itself

    @property
    def is_from_macro(self) -> bool:
        return self.spelled != self.used

    @property
    def shown_at(self) -> int:
        """Code from a macro's body is put down to the place that uses the macro."""
        spelled, used = self
        return spelled.start if spelled and used.start <= spelled.start < used.end else used.start


@dataclass(frozen=True)
class Expanded:
    """It has three entries for each token. Few are ever asked for, so `Placed` is made then."""

    flat: Flat
    text: str
    _starts: list[int]
    _words: list[Word]
    _uses: list[Use]

    def token_at(self, offset: int) -> Placed:
        """The first token that starts at or after `offset`."""
        return self._placed(self._index(offset))

    def token_before(self, offset: int) -> Placed:
        return self._placed(self._index(offset) - 1)

    def end_before(self, offset: int) -> int:
        """In the flat text, where the code before this offset ends."""
        return self.token_before(offset).used.end if self._index(offset) else 0

    def copies_of(self, token: Placed) -> int:
        """How often its spelling occurs in the expanded text."""
        return self._spellings[token.spelled]

    def location(self, offset: int) -> Location:
        index = min(self._index(offset), len(self._words) - 1)
        return self.flat.location(self._placed(index).shown_at)

    def written(self, start: int, end: int) -> Span | None:
        """The user's text that expands to exactly this range, if there is one.

        It may lie in a macro's body or argument: an edit there reaches every use.
        """
        first, last = self._index(start), self._index(end) - 1
        head, tail = self._placed(first), self._placed(last)
        opens = first == 0 or self._placed(first - 1).used != head.used
        closes = last + 1 == len(self._words) or self._placed(last + 1).used != tail.used
        if opens and closes:
            return Span(head.used.start, tail.used.end)
        if not (head.spelled and tail.spelled):
            return None
        span = Span(head.spelled.start, tail.spelled.end)
        as_written = [token.text for token in code_tokens(self.flat.for_driver[slice(*span)])]
        return span if as_written == [t.text for t in code_tokens(self.text[start:end])] else None

    def _index(self, offset: int) -> int:
        return bisect.bisect_left(self._starts, offset)

    def _placed(self, index: int) -> Placed:
        word, use = self._words[index], self._uses[index]
        used = Span(use.start, use.end) if use.is_macro else Span(word.start, word.end)
        return Placed(_spelling(word), used)

    @cached_property
    def _spellings(self) -> Counter[Span | None]:
        return Counter(map(_spelling, self._words))


def _spelling(word: Word) -> Span | None:
    return Span(word.start, word.end) if word.start >= 0 else None


def tested_macros(flat: Flat) -> list[str]:
    """The names that conditionals depend on. The device may predefine any of them."""
    names: set[str] = set()
    for line in directives(flat.for_driver):
        words = line.words
        if line.name in (*FIRST_BRANCHES, *LATER_BRANCHES) and line.name != "else":
            names.update(word for word in words[1:] if word.isidentifier())
        elif line.name == "define":
            # Reserved names reach a conditional through other macros.
            names.update(w for w in words[2:] if re.fullmatch(r"__[A-Z_]+__|CL_VERSION\w+", w))
    builtin = ("defined", "__LINE__", "__FILE__", "__VA_ARGS__", "__COUNTER__", "__DATE__")
    return sorted(n for n in names if n not in builtin and not n.startswith(("CLWHY_", "__has_")))


def expand(
    flat: Flat, predefined: Mapping[str, str], overrides: Mapping[str, str] | None = None
) -> Expanded:
    """A source past a limit is an InputError: the driver's compiler should not get it either."""
    return _join(flat, _checked_uses(flat, predefined, overrides))


def check_limits(source: Source) -> None:
    """Refuses a source past a limit without waiting for a device to name its macros."""
    with contextlib.suppress(UnreadableError):
        _checked_uses(flatten(source), {})


def _checked_uses(
    flat: Flat, predefined: Mapping[str, str], overrides: Mapping[str, str] | None = None
) -> list[Use]:
    try:
        uses = preprocess(flat, predefined, overrides)
        check_nesting([word.text for use in uses for word in use.words], partial(_offset, uses))
    except LimitError as error:
        raise InputError(f"{flat.location(error.offset)}: {error}.") from None
    except SourceError as error:
        raise UnreadableError(f"{flat.location(error.offset)}: {error}") from None
    except RecursionError:
        raise UnreadableError("its macros nest too deeply") from None
    return uses


def _offset(uses: Iterable[Use], index: int) -> int:
    """Where the token of that index was written."""
    starts = (use.start if use.is_macro else word.start for use in uses for word in use.words)
    return next(itertools.islice(starts, index, None))


def _join(flat: Flat, uses: list[Use]) -> Expanded:
    """One character of space stands before each token."""
    words = [word for use in uses for word in use.words]
    texts = [word.text if word.text.isascii() else _as_ascii(word.text) for word in words]
    spaced = [text + ("\n" if text[-1] in ";{}" else " ") for text in texts]
    starts = list(itertools.accumulate(map(len, spaced), initial=1))[:-1]
    text = " " + "".join(spaced)
    return Expanded(flat, text[:-1] + "\n", starts, words, [u for u in uses for _ in u.words])


def _as_ascii(text: str) -> str:
    """In C's own escapes, so that clang's offsets in bytes are ours in characters."""
    return "".join(c if c.isascii() else f"\\U{ord(c):08x}" for c in text)
