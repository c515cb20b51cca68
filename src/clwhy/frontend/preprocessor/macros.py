"""Replaces macros by C's rules, within a budget of steps."""

import itertools
import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

from clwhy.frontend.limits import MAX_MACRO_DEPTH, MAX_MACRO_STEPS, LimitError, SourceError
from clwhy.frontend.preprocessor.definitions import Macro, ReplacementPart
from clwhy.frontend.tokens import Word
from clwhy.records.source import Location

_CALL_STEPS, _PART_STEPS = 12, 4  # their time, in that of moving one token
_END = Word("", -1, -1)  # follows a macro's replacement, which may not use that macro again
_BUILTIN = Macro(None, False, ())


class Use(NamedTuple):
    """A stretch of plain code, or one outermost macro call, and what it comes to."""

    start: int
    end: int
    words: Sequence[Word]
    is_macro: bool


class Expander:
    """Words that are yet to be read lie in reverse, so that taking and adding are cheap."""

    def __init__(self, locate: Callable[[int], Location]):
        self.macros = dict.fromkeys(("__LINE__", "__FILE__", "__COUNTER__"), _BUILTIN)
        self._locate = locate
        self._open: dict[str, None] = {}  # the macros being replaced, outermost first
        self._counter = itertools.count()
        self._steps = self._depth = self._call_start = 0

    def expand(self, words: Sequence[Word]) -> list[Use]:
        uses, done = [], 0
        pending = list(reversed(words))
        for index in [i for i, word in enumerate(words) if word.text in self.macros]:
            if index < done:
                continue
            uses.append(Use(words[done].start, words[index].start, words[done:index], False))
            del pending[len(words) - index :]
            self._call_start = words[index].start
            output: list[Word] = []
            self._take(pending, output)
            done = len(words) - len(pending)
            uses.append(Use(self._call_start, words[done - 1].end, output, True))
        if rest := words[done:]:
            uses.append(Use(rest[0].start, rest[-1].end, rest, False))
        return uses

    def expand_condition(self, words: Sequence[Word]) -> list[str]:
        """Here `defined` works as a macro does."""
        self.macros["defined"] = _BUILTIN
        try:
            return [word.text for use in self.expand(words) for word in use.words]
        finally:
            del self.macros["defined"]

    def is_defined(self, name: str) -> bool:
        return name in self.macros or name == "__has_include"

    def _take(self, pending: list[Word], output: list[Word]) -> None:
        """Moves the next word to the output, or all that it expands to."""
        macros, opened = self.macros, self._open
        outside = len(opened)
        while True:
            word = pending.pop()
            if word is _END:
                opened.popitem()
            elif word.text not in macros or word.final:
                output.append(word)
            elif word.text in opened:
                output.append(word._replace(final=True))
            elif kept := self._replace(word, pending):
                output.append(kept)
            if len(opened) == outside:
                return

    def _replace(self, name: Word, pending: list[Word]) -> Word | None:
        """Puts the replacement back to be read. Returns a word that needs no more reading."""
        macro = self.macros[name.text]
        self._spend(_CALL_STEPS)
        if macro is _BUILTIN:
            return name._replace(text=self._builtin(name.text, pending))
        if macro.arity is not None and self._peek(pending) != "(":
            return name
        arguments = [] if macro.arity is None else self._arguments(name, macro, pending)
        pending.append(_END)
        pending += reversed(_spaced_as(name, self._substituted(macro, arguments)))
        self._open[name.text] = None
        return None

    def _peek(self, pending: list[Word]) -> str:
        while pending and pending[-1] is _END:
            pending.pop()
            self._open.popitem()
        return pending[-1].text if pending else ""

    def _builtin(self, name: str, pending: list[Word]) -> str:
        if name == "__COUNTER__":
            return str(next(self._counter))
        if name != "defined":
            at = self._locate(self._call_start)
            return str(at.line) if name == "__LINE__" else json.dumps(at.file)
        length = 3 if self._peek(pending) == "(" else 1
        operand = [pending.pop().text for _ in range(length) if self._peek(pending)]
        if len(operand) < length or operand[2:] not in ([], [")"]):
            raise SourceError(self._call_start, "`defined` takes one name")
        return str(int(self.is_defined(operand[length // 2])))

    def _arguments(self, name: Word, macro: Macro, pending: list[Word]) -> list[list[Word]]:
        pending.pop()
        arguments: list[list[Word]] = [[]]
        most = macro.arity if macro.is_variadic else None
        depth, before = 0, len(pending)
        while self._peek(pending):
            word = pending.pop()
            text = word.text
            if not depth and text == ")":
                self._spend(2 * (before - len(pending)))
                return self._counted(name, macro, arguments)
            if not depth and text == "," and len(arguments) != most:
                arguments.append([])
            else:
                depth += (text == "(") - (text == ")")
                arguments[-1].append(word._replace(final=True) if text in self._open else word)
        raise SourceError(self._call_start, f"the call of the macro {name.text} is never closed")

    def _counted(self, name: Word, macro: Macro, arguments: list[list[Word]]) -> list[list[Word]]:
        if macro.is_variadic and len(arguments) + 1 == macro.arity:
            return [*arguments, []]
        if len(arguments) == macro.arity or (macro.arity == 0 and arguments == [[]]):
            return arguments
        wrong = f"the macro {name.text} takes {macro.arity} arguments, not {len(arguments)}"
        raise SourceError(self._call_start, wrong)

    def _substituted(self, macro: Macro, arguments: list[list[Word]]) -> list[Word]:
        result: list[Word] = []
        expanded: dict[int, list[Word]] = {}
        has_left = False  # an empty argument leaves ## nothing to paste to
        for part in macro.parts:
            words = self._words_of(part, arguments, expanded)
            self._spend(_PART_STEPS + len(words))
            is_rest = macro.is_variadic and part.parameter == len(arguments) - 1
            if not (part.pasted and has_left):
                result += words
            elif is_rest and result[-1].text == ",":  # GNU's `, ## __VA_ARGS__`
                result[-1:] = [result[-1], *words] if words else []
            elif words:
                result[-1:] = [self._made(result[-1], result[-1].text + words[0].text), *words[1:]]
            has_left = bool(words or (part.pasted and has_left and result))
        return result

    def _words_of(
        self, part: ReplacementPart, arguments: list[list[Word]], expanded: dict[int, list[Word]]
    ) -> list[Word]:
        if part.parameter is None:
            return part.words
        words = arguments[part.parameter]
        if part.form == "quoted":
            return [self._made(part.words[0], _quoted(words))]
        if part.form == "expanded":
            if part.parameter not in expanded:
                expanded[part.parameter] = self._expanded(words)
            words = expanded[part.parameter]
        return _spaced_as(part.words[0], words)

    def _expanded(self, argument: list[Word]) -> list[Word]:
        if self.macros.keys().isdisjoint([word.text for word in argument]):
            return argument
        self._depth += 1
        if self._depth > MAX_MACRO_DEPTH:
            raise LimitError(self._call_start, "macro calls nest", MAX_MACRO_DEPTH, "levels")
        self._spend(len(argument))
        pending, output = argument[::-1], list[Word]()
        while pending:
            self._take(pending, output)
        self._depth -= 1
        return output

    def _made(self, place: Word, text: str) -> Word:
        self._spend(_PART_STEPS + len(text) // 2)
        return Word(text, place.start, place.end, place.spaced)

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_MACRO_STEPS:
            raise LimitError(self._call_start, "macros expand", MAX_MACRO_STEPS, "steps")


def _spaced_as(place: Word, words: list[Word]) -> list[Word]:
    """Only # can tell, but then it shows."""
    if not words or words[0].spaced == place.spaced:
        return words
    text, start, end, _, final = words[0]
    return [Word(text, start, end, place.spaced, final), *words[1:]]


def _quoted(words: list[Word]) -> str:
    return '"' + "".join(" " * word.spaced + _escaped(word.text) for word in words).lstrip() + '"'


def _escaped(word: str) -> str:
    """A backslash outside quotes stays single, so that `#x` of `\\n` is a newline."""
    return word if word == "\\" else word.replace("\\", "\\\\").replace('"', '\\"')
