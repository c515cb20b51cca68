"""The written text that one kernel depends on, whichever way the conditionals go."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from clwhy.analysis.builtins import builtin
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.expand import Span
from clwhy.frontend.preprocess import macros_at
from clwhy.frontend.tokens import (
    FIRST_BRANCHES,
    LATER_BRANCHES,
    Directive,
    Token,
    code_tokens,
    directives,
)
from clwhy.frontend.tree import Function, Unit


@dataclass(frozen=True)
class Conditional:
    span: Span  # from its #if to its #endif
    tests: list[Directive]


class Reach:
    """Offsets are in the flat text."""

    def __init__(self, unit: Unit, kernel: str):
        self.unit = unit
        self.text = text = unit.expanded.flat.for_driver
        self.lines = list(directives(text))
        self.kernel_span = written_span(unit, unit.functions[kernel])
        self.spans = [written_span(unit, function) for function in unit.reachable(kernel)]
        self.words = {word for span in self.spans for word in self._words_in(span)}
        self._pieces: set[str] = set()  # of the names that ## may make
        others = [*_declarations(unit, self.lines), *self._definitions()]
        others += [
            ({name}, span)
            for name, function in unit.functions.items()
            if (span := written_span(unit, function)) not in self.spans
        ]
        while found := [(n, span) for n, span in others if self._names_one(n - {kernel})]:
            others = [other for other in others if other not in found]
            self.spans += [span for _, span in found]
            self.words |= {n for names, _ in found for n in names if self._may_be_pasted(n)}
            self.words |= {word for _, span in found for word in self._words_in(span)}
            self._pieces = set(re.findall(r"\w+", self.written) if "##" in self.written else ())

    @property
    def written(self) -> str:
        return "\n".join(self.text[slice(*span)] for span in self.spans)

    def conditionals(self) -> Iterator[Conditional]:
        """Those that choose some of its text. One around the whole kernel also holds its copy."""
        opened: list[list[Directive]] = []
        for line in self.lines:
            if line.name in FIRST_BRANCHES:
                opened.append([line])
            elif line.name in LATER_BRANCHES and opened:
                opened[-1].append(line)
            elif line.name == "endif" and opened:
                tests = opened.pop()
                start, end = tests[0].start, line.end
                chooses = any(s.start < end and start < s.end for s in self.spans)
                if chooses and not start <= self.kernel_span.start < self.kernel_span.end <= end:
                    yield Conditional(Span(start, end), tests)

    def _names_one(self, names: set[str]) -> bool:
        return not names.isdisjoint(self.words) or any(map(self._may_be_pasted, names))

    def _may_be_pasted(self, name: str) -> bool:
        pieces = self._pieces
        cuts = range(1, len(name)) if pieces else ()
        return any(name[:at] in pieces for at in cuts) and any(name[at:] in pieces for at in cuts)

    def _words_in(self, span: Span) -> set[str]:
        return {
            token.text for token in code_tokens(self.text[slice(*span)]) if token.kind == "name"
        }

    def _definitions(self) -> Iterator[tuple[set[str], Span]]:
        for line in self.lines:
            if line.name in ("define", "undef"):
                yield set(line.words[1:2]), Span(line.start, line.end)


def require_plain_names(unit: Unit, kernel: str, predefined: Mapping[str, str]) -> None:
    """New code reads ids, and copies expanded text, where `#define n (n + 1)` would act again."""
    flat, span = unit.expanded.flat, written_span(unit, unit.functions[kernel])
    inner = (one for one in directives(flat.for_driver[slice(*span)]) if one.name == "define")
    lines = [*macros_at(flat, predefined, span.start)[1].values(), *inner]
    bodies = {one.words[1]: one.words[2:] for one in lines if one.words[2:] != one.words[1:2]}
    for name in (*bodies, *unit.functions):
        if "work-item" in builtin(name).effects:
            raise CannotRewriteError(f"the program has its own {name}")
    texts = (unit.text[one.start : one.end] for one in unit.reachable(kernel))
    for name in sorted(bodies.keys() & re.findall(r"\w+", " ".join(texts))):
        named = [*bodies[name]]
        for word in named:
            named += [other for other in bodies.get(word, ()) if other not in named]
        if name in named:
            raise CannotRewriteError(f"the macro {name} stands for code that names it again")


def written_span(unit: Unit, function: Function) -> Span:
    """With the whole of an #if that chooses its head, as for an attribute."""
    expanded, text = unit.expanded, unit.expanded.flat.for_driver
    start = expanded.token_at(function.start).used.start
    end = expanded.token_before(function.end).used.end
    depths = itertools.accumulate(map(_nesting, directives(text[start:end])), initial=0)
    if depth := min(depths):
        for line in reversed([*directives(text[:start])]):
            depth += _nesting(line)
            if depth == 0:
                holds_more = re.search(r"[;{}]|#\s*(define|undef)", text[line.start : start])
                return Span(start if holds_more else line.start, end)
    return Span(start, end)


def _nesting(line: Directive) -> int:
    return (line.name in FIRST_BRANCHES) - (line.name == "endif")


def _declarations(unit: Unit, lines: list[Directive]) -> Iterator[tuple[set[str], Span]]:
    """Of types, constants and other builds' functions, each with the names that it may declare."""
    text = unit.expanded.flat.for_driver
    skipped = [written_span(unit, function) for function in unit.declarations]
    code = list(text)
    for start, end in [*skipped, *((line.start, line.end) for line in lines)]:
        code[start:end] = " " * (end - start)
    depth, statement = 0, list[Token]()
    for token in code_tokens("".join(code)):
        statement.append(token)
        depth = max(depth + (token.text == "{") - (token.text == "}"), 0)
        if depth == 0 and token.text == "}" and (called := _function_names(statement)):
            yield called, Span(statement[0].start, token.end)
            statement = []
        elif depth == 0 and token.text == ";":
            pairs = itertools.pairwise(statement)
            names = {a.text for a, b in pairs if a.kind == "name" and b.text in ";=[,{}"}
            yield names, Span(statement[0].start, token.end)
            statement = []


def _function_names(statement: list[Token]) -> set[str]:
    """Empty unless it defines a function."""
    head = list(itertools.takewhile(lambda token: token.text != "{", statement))
    words = {token.text for token in head}
    if not head or head[-1].text != ")" or words & {"=", "typedef"}:
        return set()
    called = [a.text for a, b in itertools.pairwise(head) if a.kind == "name" and b.text == "("]
    return set(called[-1:])
