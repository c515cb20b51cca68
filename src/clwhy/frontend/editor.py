"""Edits the user's own text by way of the tree, keeping macros, comments and layout."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.expand import Span
from clwhy.frontend.flatten import Flat
from clwhy.frontend.tree import Function, Node, Unit
from clwhy.records.source import Location, Source

_PRIMARY = ("literal", "name", "call", "index", "member", "swizzle")


class CannotRewriteError(Exception):
    """The change is illegal here, or cannot be written into the user's text."""

    def __init__(self, reason: str, at: Node | Location | None = None):
        super().__init__(reason)
        self.at = at


class _Change(NamedTuple):
    edit: Edit
    about: Span  # the text that it replaces, opens or closes


class Editor:
    def __init__(self, unit: Unit):
        self.unit = unit
        self._expanded = unit.expanded
        self._text = unit.expanded.flat.for_driver
        self._changes: Counter[_Change] = Counter()
        self._needed: dict[_Change, int] = {}
        self._names = set(re.findall(r"\w+", self._text))

    def span(self, start: int, end: int) -> Span:
        """Where a range of the expanded text was written."""
        span = self._expanded.written(start, end)
        if span is None:
            raise CannotRewriteError("the code is put together by a macro")
        return span

    def text(self, node: Node) -> str:
        """As the user wrote it. What comes from a macro's body is given expanded."""
        span = self._expanded.written(node.start, node.end)
        used = self._expanded.token_at(node.start).used
        if span and span.start >= used.start:
            return self._text[slice(*span)]
        return _tidied(self.unit.text[node.start : node.end])

    def written(self, span: Span) -> str:
        return self._text[slice(*span)]

    def operand(self, node: Node) -> str:
        """Its text, safe beside any operator."""
        text = self.text(node)
        return text if node.bare.kind in _PRIMARY else f"({text})"

    def fresh(self, name: str) -> str:
        """A name that the program does not use yet."""
        numbered = (f"{name}{number}" for number in itertools.count(2))
        chosen = next(n for n in itertools.chain([name], numbered) if n not in self._names)
        self._names.add(chosen)
        return chosen

    def confine_names(self, function: Function) -> None:
        """New names will stand only in this function, so those of other functions are free."""
        own = self.unit.text[function.start : function.end]
        self._names = {*re.findall(r"\w+", own), *self._macros()}

    def is_taken(self, builtin: str) -> bool:
        """Whether the program has its own meaning for the name."""
        is_variable = re.search(rf"\b{builtin}\b(?!\s*\()", self.unit.text)
        is_function = any(one.partition("#")[0] == builtin for one in self.unit.functions)
        return bool(is_variable) or is_function or builtin in self._macros()

    def extreme(self, name: str, first: str, second: str) -> str:
        """`min` or `max` of two values without effects, though the program takes the name."""
        if not self.is_taken(name):
            return f"{name}({first}, {second})"
        first, second = (f"({x})" if re.search(r"[<>=&|^?]", x) else x for x in (first, second))
        return f"({first} {'<' if name == 'min' else '>'} {second} ? {first} : {second})"

    def own_extremes(self, text: str) -> str:
        """The same for the calls in a line that has none of the user's code."""
        call = r"\b(min|max)\(([^,]+), ((?:\(\w+\))?[^()]+)\)"
        return re.sub(call, lambda found: self.extreme(*found.groups()), text)

    def _macros(self) -> list[str]:
        options = " ".join(self._expanded.flat.source.options).replace("-D", " ")
        return [*re.findall(r"#\s*define\s+(\w+)", self._text), *re.findall(r"\w+", options)]

    def indentation(self, node: Node) -> str:
        """Of the line on which the node starts."""
        start = self._expanded.token_at(node.start).used.start
        line = self._text[self._text.rfind("\n", 0, start) + 1 : start]
        return line[: len(line) - len(line.lstrip())]

    def indent_step(self, body: Node) -> str:
        """One level, as a function's body has it."""
        return (self.indentation(body.children[0]) if body.children else "") or "    "

    def replace(self, node: Node, text: str) -> None:
        self.replace_range(node.start, node.end, text)

    def rename(self, call: Node, name: str) -> None:
        self.replace_range(call.start, call.start + len(call.op), name)

    def replace_range(self, start: int, end: int, text: str) -> None:
        """Offsets are in the expanded text."""
        self._add(Edit(*self.span(start, end), text), start, end)

    def remove(self, statement: Node, with_comment: bool = False) -> None:
        """With its line, if it has that to itself, and with a loop's pragma."""
        first, last = self.hinted_start(statement), self.unit.statement_end(statement)
        start, end = self.span(first, last)
        line_start = self._text.rfind("\n", 0, start) + 1
        comment = r"(?://[^\n\\]*|/\*[^\n]*?\*/[ \t]*)?" * with_comment
        rest = re.compile(rf"[ \t]*{comment}\r?\n").match(self._text, end)
        if rest and not self._text[line_start:start].strip():
            start, end = line_start, rest.end()
        self._add(Edit(start, end, ""), first, last)

    def replace_with_lines(self, statement: Node, lines: Sequence[str]) -> None:
        """With its pragma. The bare body of another statement gets braces where it needs them."""
        is_bare = statement.parent is not None and statement.parent.kind != "block"
        if not (lines or is_bare):
            self.remove(statement, with_comment=True)
            return
        text = f"\n{self.indentation(statement)}".join(lines)
        text = f"{{ {text} }}" if is_bare and len(lines) != 1 else text
        self.replace_range(self.hinted_start(statement), self.unit.statement_end(statement), text)

    def insert_above(self, statement: Node, lines: Iterable[str]) -> None:
        """In its block, and ahead of the comment that heads it. The statement may be removed."""
        start = self.hinted_start(statement)
        gap = self._gap(len(self.unit.text[:start].rstrip()), start)
        indentation = self.indentation(statement)
        text = "".join(f"{indentation}{line}\n" if line else "\n" for line in lines)
        rest = re.compile(r"(?:[ \t\r]|/\*.*?\*/)*(?://.*)?\n(?:[ \t\r]*\n)*").match(
            self._text, *gap
        )
        place = rest.end() if rest else gap.start
        self.edit_written(Edit(place, place, text if rest else f"\n{text}"))

    def add_above(self, function: Function, lines: Iterable[str]) -> None:
        """A paragraph before the function, and before the comment that heads it."""
        start = self._expanded.token_at(function.start).used.start
        gap = self._expanded.end_before(function.start)
        comments = r"^(?:[ \t]*(?://.*|/\*(?:[^*]|\*(?!/))*\*/[ \t\r]*)\n)*[ \t]*\Z"
        heading = re.compile(comments, re.MULTILINE).search(self._text, gap, start)
        in_comment = heading and "*/" in heading[0].split("/*")[0]
        place = heading.start() if heading and not in_comment else start
        self.edit_written(Edit(place, place, "\n".join([*lines, "\n"])))

    def wrap(self, start: int, end: int, opening: str, closing: str) -> None:
        """Adds text around a range, which other edits may still change. Wraps nest."""
        span = self.span(start, end)
        self._add(Edit(span.start, span.start, opening), start, end)
        self._add(Edit(span.end, span.end, closing), start, end)

    def replace_gap(self, start: int, end: int, text: str) -> None:
        """All between the code that ends at `start` and the code that begins at `end`."""
        self.edit_written(Edit(*self._gap(start, end), text))

    def comments(self, start: int, end: int) -> list[str]:
        """Those that `replace_gap` would drop."""
        return re.findall(r"//[^\r\n]*|/\*.*?\*/", self._text[slice(*self._gap(start, end))], re.S)

    def indent(self, start: int, end: int, step: str) -> None:
        """Moves the lines of a range, all but the first, one level in."""
        lines = re.compile(r"(?<!\\)\n(?=[ \t]*[^\s#]|[ \t]+#)")
        for newline in lines.finditer(self._text, *self.span(start, end)):
            self.edit_written(Edit(newline.end(), newline.end(), step))

    def undeclare(self, declarator: Node) -> None:
        """Takes one variable out of its declaration."""
        text, statement = self.unit.text, declarator.parent
        assert statement
        if len(statement.children) == 1:
            self.remove(statement)
        elif declarator is statement.children[0]:
            self.replace_gap(declarator.start, text.index(",", declarator.end) + 1, " ")
        else:
            self.replace_range(text.rindex(",", 0, declarator.start), declarator.end, "")

    def surround(
        self, statement: Node, before: Iterable[str] = (), after: Iterable[str] = ()
    ) -> None:
        """Adds lines around a statement, with braces if it is the bare body of another."""
        start = self.hinted_start(statement)
        end, parent = self.unit.statement_end(statement), statement.parent
        indentation = self.indentation(statement)
        opening = closing = ""
        if parent and parent.kind != "block":
            outer = self.indentation(parent)
            closing = f"\n{outer}}}"
            if not self._open_brace_above(start, end):
                indentation = outer + ("\t" if "\t" in outer else "    ")
                opening = f"{{\n{indentation}"
        opening += "".join(f"{line}\n{indentation}" for line in before)
        closing = "".join(f"\n{indentation}{line}" for line in after) + closing
        self.wrap(start, end, opening, closing)

    def hinted_start(self, statement: Node) -> int:
        """An unroll pragma belongs to its loop."""
        hint = re.search(r"#pragma [^\n]*\n\s*$", self._expanded.text[: statement.start][-200:])
        return statement.start - len(hint[0]) - 1 if hint else statement.start

    def _open_brace_above(self, start: int, end: int) -> bool:
        """Ends the parent's line with a brace, if the statement starts on a later one."""
        span = self.span(start, end)
        header_end = self._expanded.end_before(start)
        if "\n" not in self._text[header_end : span.start]:
            return False
        self._add(Edit(header_end, header_end, " {"), start, end)
        return True

    def source(self) -> Source:
        if any(self._changes[change] < needed for change, needed in self._needed.items()):
            raise CannotRewriteError("the code lies in a macro that other code uses too")
        edits = [e for e in _merged(list(self._changes)) if e.text or e.start < e.end]
        if any(a.end > b.start for a, b in itertools.pairwise(edits)):
            raise CannotRewriteError("two changes overlap")
        return edited(self._expanded.flat, edits)

    def _gap(self, start: int, end: int) -> Span:
        token_at, token_before = self._expanded.token_at, self._expanded.token_before
        before, after = token_before(start), token_at(end)
        # A bracket of the user's own, or a whole macro call, must stand on each side.
        if before.used == token_at(start).used or after.used == token_before(end).used:
            raise CannotRewriteError("the code is put together by a macro")
        gap = Span(before.used.end, after.used.start)
        if re.search(r"(?m)^[ \t]*#(?!\s*pragma)", self._text[slice(*gap)]):
            raise CannotRewriteError("a preprocessor directive is in the way")
        return gap

    def edit_written(self, edit: Edit) -> None:
        """Offsets are in the flat text. The caller has seen to the other uses of a macro."""
        self._changes[_Change(edit, Span(edit.start, edit.end))] += 1

    def _add(self, edit: Edit, start: int, end: int) -> None:
        """Text in a macro's body or argument may change only if every use asks for the same."""
        change = _Change(edit, self.span(start, end))
        self._changes[change] += 1
        head, tail = self._expanded.token_at(start), self._expanded.token_before(end)
        if change.about != (head.used.start, tail.used.end):
            self._needed[change] = self._expanded.copies_of(head)


def edited(flat: Flat, edits: Iterable[Edit]) -> Source:
    """Carries edits of the flat text into the files, with the line ends that those have."""
    newline = "\r\n" if "\r\n" in flat.for_driver else None
    by_file: defaultdict[str, list[Edit]] = defaultdict(list)
    for start, end, text in edits:
        origin = flat.origin(start)
        if origin is None and 0 < start == end and (last := flat.origin(start - 1)):
            origin = last[0], last[1] + 1  # the end of a file that has no last line break
        if origin is None:
            raise CannotRewriteError("the code comes from a build option")
        path, at = origin
        edit = Edit(at, at + end - start, re.sub(r"\r?\n", newline, text) if newline else text)
        if edit not in by_file[path]:  # a macro's body or a header that is used twice
            by_file[path].append(edit)
    files = {path: splice(text, by_file[path]) for path, text in flat.source.files.items()}
    return replace(flat.source, files=files)


def _merged(changes: list[_Change]) -> Iterator[Edit]:
    """In order. At one place, inner wraps close first and outer ones open first."""

    def order(numbered: tuple[int, _Change]) -> tuple[int, ...]:
        number, (edit, about) = numbered
        closes = edit.start == about.end
        nesting = (0, -about.start, -number) if closes else (1, -about.end, number)
        return edit.start, edit.end, *nesting

    edits = (change.edit for _, change in sorted(enumerate(changes), key=order))
    for (start, end), here in itertools.groupby(edits, lambda edit: (edit.start, edit.end)):
        if start == end:
            yield Edit(start, end, "".join(edit.text for edit in here))
        else:
            yield from here


def _tidied(expanded: str) -> str:
    tight = re.sub(r"(?<=[(\[.]) | (?=[)\],;\[.])|(?<=\w) (?=\()", "", " ".join(expanded.split()))
    return tight.replace(" -> ", "->")
