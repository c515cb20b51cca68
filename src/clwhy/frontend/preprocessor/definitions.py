"""Reads a #define into the parts of its replacement."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from clwhy.frontend.limits import SourceError
from clwhy.frontend.tokens import Word

_PARAMETERS = re.compile(r"(?:[\w$]+ , )*+(?:[\w$]+|(?:[\w$]+ )?\.\.\.)|")

Form = Literal["expanded", "raw", "quoted"]


class ReplacementPart(NamedTuple):
    words: list[Word]  # as written
    parameter: int | None = None
    form: Form = "expanded"  # in which its argument is put in
    pasted: bool = False  # to the part before


class Macro(NamedTuple):
    arity: int | None  # None: it has no brackets
    is_variadic: bool
    parts: tuple[ReplacementPart, ...]


def read_macro(name: Word, rest: Sequence[Word]) -> Macro:
    if not rest or rest[0].text != "(" or rest[0].spaced:
        return Macro(None, False, tuple(_parts(rest, {})))
    close = next((index for index, word in enumerate(rest) if word.text == ")"), 0)
    listed = " ".join(word.text for word in rest[1:close])
    if not (close and _PARAMETERS.fullmatch(listed)):
        raise SourceError(name.start, f"the parameters of the macro {name.text} are malformed")
    names = [given.strip(". ") or "__VA_ARGS__" for given in listed.split(",") if given]
    parameters = {parameter: index for index, parameter in enumerate(names)}
    return Macro(len(names), listed.endswith("..."), tuple(_parts(rest[close + 1 :], parameters)))


def _parts(body: Sequence[Word], parameters: dict[str, int]) -> Iterator[ReplacementPart]:
    texts = ["", "", *(word.text for word in body), ""]
    plain: ReplacementPart | None = None
    for index, word in enumerate(body):
        earlier, before, text, after = texts[index : index + 4]
        is_operator = text == "##" or (text == "#" and after in parameters)
        if not (is_operator or text in parameters):
            plain = plain or ReplacementPart([], pasted=before == "##")
            plain.words.append(word)
            continue
        if plain:
            yield plain
            plain = None
        if text in parameters and before == "#":
            place = word._replace(spaced=body[index - 1].spaced)
            yield ReplacementPart([place], parameters[text], "quoted", earlier == "##")
        elif text in parameters:
            form: Form = "raw" if "##" in (before, after) else "expanded"
            yield ReplacementPart([word], parameters[text], form, before == "##")
    if plain:
        yield plain
