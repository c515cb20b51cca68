"""The code of a C or C++ host, with the macros expanded that make strings, nested by brackets."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from clwhy.frontend.files import as_code, read_text
from clwhy.frontend.limits import MAX_INCLUDES, MAX_MACRO_STEPS
from clwhy.records.errors import InputError

_SPLICE = r"\\[ \t]*+(?:\r\n|\r|\n)"
_TOKEN = re.compile(
    rf"(?P<newline>[\r\n])|[^\S\r\n]++|{_SPLICE}|//(?:[^\\\r\n]++|{_SPLICE}|\\)*+|/\*.*?(?:\*/|\Z)"
    r'|(?P<raw>(?:u8)?R"(?P<mark>[^\s()\\]{0,16})\(.*?\)(?P=mark)")s?v?'
    r'|(?P<string>(?:u8)?"(?:[^"\\\r\n]++|\\\r\n|\\.)*+")s?v?'
    r"|(?P<name>(?!\d)\w++)"
    r"|(?P<other>\d[\w.']*+|'(?:[^'\\\r\n]|\\.){1,8}'|<<|->|::|##|\+\+|[-+*/%&|^<>=!]=|.)",
    re.DOTALL,
)
_INCLUDE = re.compile(r'include[ \t]*"([^"\r\n]{1,255})"')
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CONDITIONALS = ("if", "ifdef", "ifndef")


class HostToken(NamedTuple):
    # "quoted" is the argument of a macro's #. "#if", "#else" and "#endif" stand for their lines.
    kind: str
    text: str
    file: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


@dataclass
class Brackets:
    opener: HostToken
    items: list["Item"] = field(default_factory=list)
    has_statements: bool = False

    @property
    def text(self) -> str:
        return self.opener.text


Item = HostToken | Brackets


class _Macro(NamedTuple):
    parameters: list[str] | None
    body: list[HostToken]


class _Argument(NamedTuple):
    tokens: list[HostToken]
    quoted: HostToken


class HostCode:
    def __init__(self, file: str, code: str, folders: Sequence[str]):
        self.files = {file: code}
        self._folders = folders
        self._macros: dict[str, _Macro | None] = {}  # None: its definitions differ
        self._literals: dict[str, list[HostToken]] = {file: []}  # by the file
        self._steps = 0
        self.items = _nested(self._expanded(self._code(file), frozenset()))

    def definitions(self, file: str) -> Iterator[list[Item]]:
        """The bodies of the file's macros that have no parameters."""
        for name, macro in self._macros.items():
            if macro and macro.parameters is None and macro.body[0].file == file:
                yield _nested(self._expanded(macro.body, frozenset([name])))

    def _code(self, file: str) -> list[HostToken]:
        code: list[HostToken] = []
        for line in token_lines(file, self.files[file]):
            if line[0].text != "#":
                code += line
                continue
            name = "".join(token.text for token in line[1:2])
            if name in (*_CONDITIONALS, "else", "elif", "endif"):
                kind = "#if" if name in _CONDITIONALS else "#endif" if name == "endif" else "#else"
                code.append(line[0]._replace(kind=kind))
            elif name == "define" and len(line) > 3:
                self._define(line[2], line[3:])
            elif name == "include" and len(line) == 3 and line[2].kind == "string":
                code += self._included(line[2].text[1:-1], file)
        return code

    def _included(self, name: str, includer: str) -> list[HostToken]:
        """Some files are just a literal. Of any other, only the macros count."""
        path = header_path(name, includer, self._folders)
        if path is None or len(self.files) > MAX_INCLUDES:
            return []
        if path not in self._literals:
            self._literals[path], self.files[path] = [], as_code(read_text(Path(path)))
            code = self._code(path)
            self._literals[path] = code if all(map(is_string, code)) else []
        return self._literals[path]

    def _define(self, name: HostToken, body: list[HostToken]) -> None:
        parameters, texts = None, [token.text for token in body]
        if body[0].start == name.end and texts[0] == "(" and ")" in texts:
            listed = "".join(texts[1 : texts.index(")")]).split(",")
            parameters = ["__VA_ARGS__..." if one == "..." else one for one in listed]
            body = body[texts.index(")") + 1 :]
        if any(is_string(one) or one.text == "#" or one.text in self._macros for one in body):
            earlier = self._macros.setdefault(name.text, _Macro(parameters, body))
            if earlier and [one.text for one in earlier.body] != [one.text for one in body]:
                self._macros[name.text] = None

    def _expanded(self, tokens: list[HostToken], opened: frozenset[str]) -> list[HostToken]:
        self._steps += len(tokens)
        if self._steps > MAX_MACRO_STEPS:
            raise InputError(f"{tokens[0].file}: macros expand past {MAX_MACRO_STEPS:,} steps.")
        result, at = [], 0
        while at < len(tokens):
            token, at = tokens[at], at + 1
            macro = self._macros.get(token.text) if token.kind == "name" else None
            if macro is None or token.text in opened:
                result.append(token)
            elif macro.parameters is None:
                result += self._expanded(macro.body, opened | {token.text})
            elif call := self._arguments(tokens, at, macro.parameters):
                arguments, at = call
                body = self._substituted(macro.body, arguments)
                result += self._expanded(body, opened | {token.text})
            else:
                result.append(token)
        return result

    def _arguments(
        self, tokens: list[HostToken], at: int, parameters: list[str]
    ) -> tuple[dict[str, _Argument], int] | None:
        """With the index past the call. Only round brackets need to balance."""
        arguments: list[_Argument] = []
        depth, start = 0, at
        for index in range(at, len(tokens)):
            text = tokens[index].text
            depth += (text == "(") - (text == ")")
            is_last = len(arguments) + 1 >= len(parameters)
            if index == at and not depth:
                return None
            if not depth or (depth == 1 and text == "," and not is_last):
                arguments.append(self._argument(tokens[start : index + 1]))
                start = index
            if not depth:
                names = (name.rstrip(".") for name in parameters)
                return dict(zip(names, arguments, strict=False)), index + 1
        return None

    def _argument(self, delimited: list[HostToken]) -> _Argument:
        """Quoted as it is written: the lines and comments that # drops are of use to a reader."""
        before, *tokens, after = delimited
        start, end, file = before.end, after.start, before.file
        if tokens and not (after.file == tokens[0].file and start <= tokens[0].start < end):
            start, end, file = tokens[0].start, tokens[-1].end, tokens[0].file  # it was passed on
        return _Argument(tokens, HostToken("quoted", self.files[file][start:end], file, start))

    def _substituted(
        self, body: list[HostToken], arguments: dict[str, _Argument]
    ) -> list[HostToken]:
        result: list[HostToken] = []
        for token in body:
            if token.text not in arguments:
                result.append(token)
            elif result and result[-1].text == "#":
                result[-1] = arguments[token.text].quoted
            else:
                result += arguments[token.text].tokens
        return result


def with_headers(file: str, code: str, folders: Sequence[str]) -> Iterator[str]:
    """The text of each, far quicker than their tokens."""
    pending, seen = [(file, code)], {file}
    for includer, text in pending:
        yield text
        for name in _INCLUDE.findall(text):
            path = header_path(name, includer, folders)
            if path and path not in seen and len(seen) <= MAX_INCLUDES:
                seen.add(path)
                pending.append((path, as_code(read_text(Path(path)))))


def header_path(name: str, includer: str, folders: Sequence[str]) -> str | None:
    paths = (os.path.normpath(Path(at, name)) for at in (str(Path(includer).parent), *folders))
    return next(filter(os.path.isfile, paths), None)


def is_string(token: HostToken) -> bool:
    return token.kind in ("string", "raw", "quoted")


def only_literals(file: str, code: str) -> list[HostToken]:
    """Empty unless it holds nothing else, as a kernel file does that hosts #include."""
    tokens = [token for line in token_lines(file, code) for token in line] if '"' in code else []
    return tokens if all(map(is_string, tokens)) else []


def token_lines(file: str, code: str) -> Iterator[list[HostToken]]:
    line: list[HostToken] = []
    for found in _TOKEN.finditer(code + "\n"):
        kind = found.lastgroup
        if kind == "newline" and line:
            yield line
            line = []
        elif kind and kind != "newline":
            line.append(HostToken(kind, found[kind], file, found.start()))


def _nested(tokens: list[HostToken]) -> list[Item]:
    """Brackets that do not match are put up with: the branches of a conditional leave such."""
    stack = [Brackets(HostToken("other", "", "", 0))]
    for token in tokens:
        inner = stack[-1]
        if token.kind != "other":
            inner.items.append(token)
        elif token.text in _CLOSERS:
            stack.append(Brackets(token))
            inner.items.append(stack[-1])
        elif token.text == _CLOSERS.get(inner.text):
            stack.pop()
            stack[-1].has_statements |= inner.has_statements and inner.text == "{"
        else:
            inner.has_statements |= token.text == ";"
            inner.items.append(token)
    return stack[0].items
