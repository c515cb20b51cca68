"""Follows the directives of a flat text, and expands the code that they leave in."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from clwhy.frontend.flatten import Flat
from clwhy.frontend.limits import (
    MAX_CONDITION_TOKENS,
    MAX_NESTING,
    MAX_SOURCE_BYTES,
    MAX_TOKENS,
    LimitError,
    SourceError,
)
from clwhy.frontend.preprocessor.conditions import INTEGER, holds
from clwhy.frontend.preprocessor.definitions import Macro, read_macro
from clwhy.frontend.preprocessor.includes import is_computed
from clwhy.frontend.preprocessor.macros import Expander, Use
from clwhy.frontend.tokens import (
    FIRST_BRANCHES,
    LATER_BRANCHES,
    Directive,
    Word,
    directives,
    has_more_words,
    spliced_words,
)


@dataclass
class _Conditional:
    start: int
    is_on: bool = False
    is_settled: bool = False  # no later branch can be taken


def preprocess(
    flat: Flat, predefined: Mapping[str, str], overrides: Mapping[str, str] | None = None
) -> list[Use]:
    """`overrides` gives some of the source's own macros another value."""
    return _Preprocessor(flat, predefined, overrides or {}).read()


def macros_at(
    flat: Flat, predefined: Mapping[str, str], offset: int
) -> tuple[Expander, dict[str, Directive]]:
    """Those in force at a place in the flat text, and the line that defined each."""
    reader = _Preprocessor(flat, predefined, {})
    reader.follow(
        itertools.takewhile(lambda line: line.start < offset, directives(flat.for_driver))
    )
    return reader.expander, reader.definitions


class _Preprocessor:
    def __init__(self, flat: Flat, predefined: Mapping[str, str], overrides: Mapping[str, str]):
        self.expander = Expander(flat.location)
        for name, value in predefined.items():
            # Only integers matter to a conditional. The rest is left for the compiler to expand.
            body = Word(value if INTEGER.fullmatch(value) else name, -1, -1)
            self.expander.macros[name] = read_macro(body, [body])
        self.definitions: dict[str, Directive] = {}
        self._overrides = overrides
        self._text = flat.for_driver
        self._open: list[_Conditional] = []
        self._waiting: list[Word] = []  # a macro's arguments may span conditionals
        self._uses: list[Use] = []
        self._pushed: defaultdict[str, list[Macro | None]] = defaultdict(list)
        self._refusal: SourceError | None = None
        self._read = self._tested = self._made = self._made_bytes = 0

    def read(self) -> list[Use]:
        position = self.follow(directives(self._text))
        if self._open:
            raise SourceError(self._open[-1].start, "this conditional has no #endif")
        self._waiting += self._words(position, len(self._text))
        self._flush()
        if self._refusal:
            raise self._refusal
        return self._uses

    def follow(self, lines: Iterable[Directive]) -> int:
        """Returns where the last of them ends."""
        position = 0
        for line in lines:
            if self._is_on:
                self._waiting += self._words(position, line.start)
            position = line.end
            if line.name in (*FIRST_BRANCHES, *LATER_BRANCHES, "endif"):
                self._branch(line)
            elif self._is_on:
                self._obey(line)
        return position

    @property
    def _is_on(self) -> bool:
        return not self._open or self._open[-1].is_on

    def _words(self, start: int, end: int) -> list[Word]:
        if has_more_words(self._text, start, end, MAX_TOKENS - self._read):
            raise LimitError(start, "the source goes", MAX_TOKENS, "tokens")
        words = spliced_words(self._text, start, end)
        self._read += len(words)
        return words

    def _flush(self) -> None:
        for use in self.expander.expand(self._waiting):
            self._made += len(use.words)
            self._made_bytes += sum(len(word.text) for word in use.words)
            if self._made > MAX_TOKENS:
                raise LimitError(use.start, "macros expand", MAX_TOKENS, "tokens")
            if self._made_bytes > MAX_SOURCE_BYTES:
                raise LimitError(use.start, "macros expand", MAX_SOURCE_BYTES >> 20, "MiB")
            self._uses.append(use)
        self._waiting = []

    def _branch(self, line: Directive) -> None:
        if line.name in FIRST_BRANCHES:
            if len(self._open) == MAX_NESTING:
                raise LimitError(line.start, "conditionals nest", MAX_NESTING, "levels")
            self._open.append(_Conditional(line.start, is_settled=not self._is_on))
        elif not self._open:
            raise SourceError(line.start, f"#{line.name} has no #if")
        if line.name == "endif":
            self._open.pop()
            return
        current = self._open[-1]
        current.is_on = not current.is_settled and self._holds(line)
        current.is_settled |= current.is_on

    def _holds(self, line: Directive) -> bool:
        if line.name == "else":
            return True
        if line.name.endswith("def"):
            return self.expander.is_defined(_subject(line)) == line.name.endswith("ifdef")
        words = self.expander.expand_condition(self._words(line.start, line.end)[2:])
        self._tested += len(words)
        if self._tested > MAX_CONDITION_TOKENS:
            raise LimitError(line.start, "conditions expand", MAX_CONDITION_TOKENS, "tokens")
        return holds(words, line.start)

    def _obey(self, line: Directive) -> None:
        if line.name == "define":
            self._flush()
            name, words = _subject(line), self._words(line.start, line.end)
            if name in self._overrides:
                words[3:] = [words[-1]._replace(text=self._overrides[name], spaced=True)]
            self.expander.macros[name] = read_macro(words[2], words[3:])
            self.definitions[name] = line
        elif line.name == "undef":
            self._flush()
            self.expander.macros.pop(_subject(line), None)
            self.definitions.pop(_subject(line), None)
        elif line.words[:2] in (["pragma", "push_macro"], ["pragma", "pop_macro"]):
            self._flush()
            self._push_or_pop(line)
        elif line.name == "pragma":
            self._waiting += _pragma(self._words(line.start, line.end))
        elif line.name == "include":
            self._flush()
            raise SourceError(line.start, _missing(line))
        elif line.name == "error":
            # A compiler reads on after it, so what follows must keep to the limits too.
            said = "".join(" " * w.spaced + w.text for w in self._words(line.start, line.end)[2:])
            self._refusal = self._refusal or SourceError(line.start, f"#error {said.strip()}")

    def _push_or_pop(self, line: Directive) -> None:
        name, macros = "".join(line.words[3:4]).strip('"'), self.expander.macros
        if line.words[1] == "push_macro":
            self._pushed[name].append(macros.get(name))
        elif self._pushed[name]:
            macros.pop(name, None)
            if saved := self._pushed[name].pop():
                macros[name] = saved


def _missing(include: Directive) -> str:
    problem = f"cannot find the include {''.join(include.words[1:])}"
    if is_computed(include):
        problem += ": its macros must each have one definition, and come to a file in quotes"
    return problem


def _subject(line: Directive) -> str:
    if len(line.words) < 2 or not line.words[1].replace("$", "_").isidentifier():
        raise SourceError(line.start, f"#{line.name} is malformed: it needs a name")
    return line.words[1]


def _pragma(line: list[Word]) -> list[Word]:
    """A pragma as plain tokens on a line of their own. Only an unroll count is expanded."""
    texts = [word.text for word in line]
    verbatim = 3 if texts[2:3] == ["unroll"] else len(line)
    head, start, end = "\n#" + " ".join(texts[1:verbatim]), line[0].start, line[-1].end
    return [Word(head, start, start + len(head)), *line[verbatim:], Word("\n", end, end + 1)]
