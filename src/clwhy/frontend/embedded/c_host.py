"""The strings of a C or C++ file. It is not compiled: only what builds strings is understood."""

import re
from collections.abc import Callable, Iterator, Sequence

from clwhy.frontend.embedded.c_tokens import Brackets, HostCode, HostToken, Item, is_string
from clwhy.frontend.embedded.literals import brace_formatted, literal, percent_formatted
from clwhy.frontend.embedded.strings import Strings
from clwhy.frontend.embedded.text import Fragment, HostText, placeholder

Items = Sequence[Item]

_CONTROL = ("if", "else", "for", "while", "do")
_TELLING = ("printf", "fprintf", "puts", "cout", "cerr", "clog", "throw")
_KEEPING = ("string", "string_view", "String", "QString", "strdup")
_APPENDING = ("append", "push_back", "emplace_back")
_CONTENTS = ("c_str", "str", "data")
_KERNEL_NAME = re.compile(r"kernel\s+void\s+(\w+)")
_DIRECTIVE = re.compile(r"#(?:(?:if|ifn?def|elif|define|undef|pragma) [^\n]*\S|else|endif)")
_QUOTED_NEWLINE = re.compile(r"\\n\b|\\n(?=[A-Za-z_])")


def c_programs(code: HostCode, file: str, with_literals: bool = False) -> list[HostText]:
    host = _CHost()
    host.block(code.items)
    # A macro that the file does not use is there for those that include it.
    used = {one.origin(at.start()) for one in host.strings.programs for at in _kernels(one)}
    others = _CHost()
    for body in code.definitions(file):
        others.value(body)
    unused = (
        one
        for one in others.strings.programs
        if used.isdisjoint(one.origin(at.start()) for at in _kernels(one))
    )
    literals = [*host.strings.literals, *others.strings.literals] if with_literals else []
    return [*host.strings.programs, *unused, *literals]


class _CHost:
    def __init__(self) -> None:
        self.strings = Strings()

    def block(self, items: Items) -> None:
        statement: list[Item] = []
        remaining = iter(items)
        for item in remaining:
            if isinstance(item, Brackets) and item.text == "{" and _is_block(item, statement):
                self._statement(statement)
                self._inner(item.items)
                statement = []
            elif item.text == ";":
                self._statement(statement)
                statement = []
            elif _kind(item) == "#if" and not statement:
                for branch in _branches(remaining):
                    self._inner(branch)
            else:
                statement.append(item)
        self._statement(statement)

    def _inner(self, items: Items) -> None:
        with self.strings.scope():
            self.block(items)

    def _statement(self, items: Items) -> None:
        texts, strings = [item.text for item in items], self.strings
        if not items or any(text in _TELLING for text in texts[:3]):
            return
        if texts[0] in _CONTROL:
            has_test = texts[1:2] == ["("]
            self._unknown(items[1 : 1 + has_test])
            self._inner(items[1 + has_test :])
            return
        at = next((n for n, text in enumerate(texts) if text in ("=", "+=", "<<")), 0)
        name, is_declared = _target(items[: at or -1])
        if at and name:
            self._store(name, texts[at], items[at + 1 :], is_declared)
        elif texts[0] == "return" or not isinstance(last := items[-1], Brackets):
            self.value(items[texts[0] == "return" :])
            if texts[-2:-1] in (["string"], ["stringstream"], ["ostringstream"]):
                strings.declare(texts[-1], HostText())
        elif is_declared and _makes_strings(last):
            strings.declare(name, self._operand([last]))
        elif not self._call(texts[:-1], _split(last.items, ",")):
            self.value(items)
            for name in dict.fromkeys(token.text for token in _flat(items)):
                if strings.is_open(name):
                    strings.extend_unseen(name, _named(items))

    def _store(self, name: str, operator: str, items: Items, is_declared: bool) -> None:
        first, *others = _split(items, ",")
        value, unknown = self.value(first, operator == "<<"), _named(first or items)
        if operator != "=":
            self.strings.append(name, value, unknown)
        elif is_declared:
            self.strings.declare(name, value)
        else:
            self.strings.assign(name, value, unknown)
        for other in others:
            self._statement(other)

    def _call(self, callee: list[str], arguments: list[Items]) -> bool:
        """False unless it writes to a string."""
        called, target = "".join(callee[-1:]), _target(arguments[0])[0]
        if called in _APPENDING and len(callee) > 2 and callee[-3].isidentifier():
            self._store(callee[-3], "+=", arguments[0], False)
        elif called in ("strcat", "strcpy") and len(arguments) == 2 and target:
            self._store(target, "+=" if called == "strcat" else "=", arguments[1], False)
        elif called in ("sprintf", "snprintf") and len(arguments) > 2 and len(arguments[0]) == 1:
            text = self._formatted(percent_formatted, arguments[1 + (called == "snprintf") :])
            self.strings.assign(target, text, _named(arguments[0]))
        elif called == "sprintf" and len(arguments) > 1 and (target := _end_of(arguments[0])):
            text = self._formatted(percent_formatted, arguments[1:])
            self.strings.append(target, text, _named(arguments[0]))
        else:
            return False
        return True

    def value(self, items: Items, is_stream: bool = False) -> HostText:
        if any(item.text in ("?", "=", ",") for item in items):
            for part in _split(items, "?", ":", "=", ","):
                self.value(part)
            return _named(items)
        if is_stream:
            return self._joined([self.value(part) for part in _split(items, "<<")])
        operands = _split(items, "+")
        parts = [self._operand(operand) for operand in operands]
        has_literal = any(one.kind != "placeholder" for part in parts for one in part.fragments)
        if len(parts) > 1 and not has_literal:
            return _named(items)  # a sum of numbers
        return self._joined(parts)

    def _operand(self, items: Items) -> HostText:
        texts = [item.text for item in items]
        if texts[:2] in (["std", "::"], ["cv", "::"], ["fmt", "::"]):
            return self._operand(items[2:])
        if any(isinstance(item, HostToken) and is_string(item) for item in items):
            return self._adjacent(items)
        match items:
            case [HostToken("name", "endl") as token]:
                return HostText((Fragment("\n", token.file, token.start, "made"),))
            case [HostToken("name", name)]:
                return self.strings.get(name) or _named(items)
            case [Brackets() as inner] if not inner.has_statements:
                return self._listed(inner)
            case [HostToken("name", name), Brackets() as inner] if name in _KEEPING:
                return self._listed(inner)
            case [HostToken("name", "format"), Brackets() as inner]:
                arguments = _split(inner.items, ",")
                is_std = "{{" in self.value(arguments[0]).text
                return self._formatted(brace_formatted if is_std else percent_formatted, arguments)
            case [*owner, HostToken(_, "."), HostToken(_, name), Brackets()] if name in _CONTENTS:
                return self._operand(owner)
        return self._unknown(items)

    def _adjacent(self, items: Items) -> HostText:
        """Literals, with macros and conditionals among them."""
        parts = []
        remaining = iter(items)
        for item in remaining:
            if _kind(item) == "#if":
                for branch in _branches(remaining):
                    self.value(branch)
                parts.append(_named([item]))
            elif isinstance(item, HostToken) and is_string(item):
                parts.append(decoded(item))
            elif _kind(item) == "name":
                parts.append(_named([item]))
            elif parts:  # else a cast
                parts.append(self._unknown([item]))
        return self.strings.made(HostText.joined(parts))

    def _listed(self, brackets: Brackets) -> HostText:
        """The strings of an array make one program, unless they are versions of one kernel."""
        parts = [self.value(one) for one in _split(brackets.items, ",") if one]
        if brackets.text == "(":  # the rest is a length
            return parts[0] if parts else HostText()
        names = [found[1] for part in parts for found in _kernels(part)]
        return self._joined(parts) if len(names) == len(set(names)) else _named([brackets])

    def _formatted(self, fill: Callable[..., HostText], arguments: list[Items]) -> HostText:
        template, *values = map(self.value, arguments)
        given = dict(enumerate(values))
        return self.strings.made(fill(template, lambda key, _: given.get(key)), [template, *values])

    def _joined(self, parts: list[HostText]) -> HostText:
        """A macro's # drops newlines. Hosts put them back around a directive between such text."""
        if len(parts) == 1:
            return parts[0]
        lines: list[HostText | Fragment] = []
        for part, following in zip(parts, [*parts[1:], HostText()], strict=False):
            if _DIRECTIVE.fullmatch(part.text) and following.text[:1] in (" ", "#"):
                newline = part.made("\n", 0)
                lines += [newline, part, newline]
            else:
                lines.append(part)
        return self.strings.made(HostText.joined(lines), parts)

    def _unknown(self, items: Items) -> HostText:
        for item in items:
            if isinstance(item, Brackets) and item.has_statements:
                self._inner(item.items)
            elif isinstance(item, Brackets):
                self._listed(item)
        return _named(items)


def decoded(token: HostToken) -> HostText:
    if token.kind == "quoted":
        text = literal(token.text, token.file, token.start, is_raw=True)
        return text.replaced(_QUOTED_NEWLINE, lambda found: text.made("\n", found.start()))
    is_raw = token.kind == "raw"
    start = token.text.index("(" if is_raw else '"') + 1
    end = token.text.rindex(")" if is_raw else '"')
    return literal(token.text[start:end], token.file, token.start + start, is_raw)


def _named(items: Items) -> HostText:
    """A placeholder for an expression."""
    tokens = [token for _, token in zip(range(12), _flat(items), strict=False)]
    if not tokens:
        return HostText()
    if any(map(is_string, tokens)):
        return placeholder("", tokens[0].file, tokens[0].start)
    words = " ".join(token.text for token in tokens if token.text not in ("->", "<<"))
    return placeholder(words, tokens[0].file, tokens[0].start)


def _flat(items: Items) -> Iterator[HostToken]:
    for item in items:
        if isinstance(item, Brackets):
            yield item.opener
            yield from _flat(item.items)
        else:
            yield item


def _kind(item: Item) -> str:
    return item.kind if isinstance(item, HostToken) else ""


def _kernels(text: HostText) -> Iterator[re.Match[str]]:
    return _KERNEL_NAME.finditer(text.text)


def _split(items: Items, *separators: str) -> list[Items]:
    parts: list[list[Item]] = [[]]
    for item in items:
        if _kind(item) == "other" and item.text in separators:
            parts.append([])
        else:
            parts[-1].append(item)
    return list(parts)


def _branches(items: Iterator[Item]) -> list[list[Item]]:
    """Takes the rest of a conditional."""
    branches: list[list[Item]] = [[]]
    depth = 1
    for item in items:
        depth += (_kind(item) == "#if") - (_kind(item) == "#endif")
        if not depth:
            break
        if depth == 1 and _kind(item) == "#else":
            branches.append([])
        else:
            branches[-1].append(item)
    return branches


def _is_block(braces: Brackets, before: Items) -> bool:
    """Rather than a list of values."""
    texts = [item.text for item in before]
    return braces.has_statements or (texts[-1:] == ["("] and "=" not in texts)


def _end_of(items: Items) -> str:
    """The `s` of `s + strlen(s)`. Else empty."""
    words = [token.text for token in _flat(items)]
    return words[0] if words and words[1:] == ["+", "strlen", "(", words[0]] else ""


def _makes_strings(brackets: Brackets) -> bool:
    return brackets.text != "[" and any(map(is_string, _flat(brackets.items)))


def _target(items: Items) -> tuple[str, bool]:
    """The variable that these name, and whether they declare it."""
    named = [item for item in items if item.text != "["]
    if not named or _kind(named[-1]) != "name":
        return "", False
    return named[-1].text, len(named) > 1 and named[-2].text not in (".", "->", "::")
