"""The strings of a Python file. It is parsed, and none of it is run."""

import ast
import re
import warnings
from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import accumulate

from clwhy.frontend.embedded.literals import Lookup, brace_formatted, literal, percent_formatted
from clwhy.frontend.embedded.strings import Strings
from clwhy.frontend.embedded.text import Fragment, HostText, placeholder
from clwhy.frontend.expand import UnreadableError
from clwhy.frontend.tokens import NEWLINE

_OPENING = re.compile(r"""#[^\r\n]*|([A-Za-z]{0,2})('''|\"\"\"|'|")""")
_IN_FIELD = re.compile(r"""'''.*?'''|\"\"\".*?\"\"\"|'[^']*'|"[^"]*"|[{}]""", re.DOTALL)
_PLAIN_FIELD = re.compile(r"\s*((?:self\.|cls\.)?\w+)\s*(?::(\w?))?")
# They leave a program as it is, as far as a compiler cares.
_KEEPING_METHODS = ("strip", "lstrip", "rstrip", "encode", "decode")
_KEEPING_FUNCTIONS = ("dedent", "cleandoc", "str", "Template")
_TELLING = ("print", "debug", "info", "warning", "warn", "error", "exception")
_BETWEEN = "\0"
_Function = ast.FunctionDef | ast.AsyncFunctionDef


def python_programs(file: str, code: str, with_literals: bool = False) -> list[HostText]:
    """`code` has a space for a byte-order mark."""
    skipped = len(code) - len(code.removeprefix(" "))
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code[skipped:])
    except SyntaxError as error:
        raise UnreadableError(f"{file}:{error.lineno}: it is not Python: {error.msg}") from None
    except MemoryError:
        raise UnreadableError("its code nests too deeply") from None
    return _PythonHost(file, code, skipped, tree).read(with_literals)


class _PythonHost:
    def __init__(self, file: str, code: str, skipped: int, tree: ast.Module):
        self._file, self._code, self._tree = file, code, tree
        self._line_starts = [skipped, *(found.end() for found in NEWLINE.finditer(code)), len(code)]
        self._byte_ends: dict[int, list[int]] = {}  # of each character, by the line
        self._strings = Strings()
        self._functions: deque[_Function] = deque()
        self._numbers = _constant_numbers(tree)
        self._lists: set[str] = set()  # the value of each has _BETWEEN between its elements

    def read(self, with_literals: bool) -> list[HostText]:
        self._body(self._tree.body)
        programs = (part for one in self._strings.programs for part in _elements(one))
        literals = self._strings.literals if with_literals else []
        return [*(one for one in programs if one.kernel_start is not None), *literals]

    def _body(self, statements: Sequence[ast.stmt]) -> None:
        """Its functions come last, since they see what is assigned below them too."""
        outer, self._functions = self._functions, deque()
        self._block(statements)
        while self._functions:
            function = self._functions.popleft()
            with self._strings.scope(is_function=True):
                for parameter in (n for n in ast.walk(function.args) if isinstance(n, ast.arg)):
                    self._strings.declare(parameter.arg, self._unknown(parameter, parameter.arg))
                self._body(function.body)
        self._functions = outer

    def _block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        strings = self._strings
        match node:
            case ast.Expr(ast.Constant()) | ast.Raise() | ast.Assert():
                pass  # documentation and messages
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._value(node.args)
                self._functions.append(node)
            case ast.ClassDef():
                with strings.scope(is_function=True):
                    self._body(node.body)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, value)
            case ast.AugAssign(target, ast.Add(), value) if self._is_text(target):
                strings.append(_name(target), self._value(value), self._unknown(value))
            case ast.Expr(ast.Call(ast.Attribute(target, "append"), [value])) if (
                _name(target) in self._lists
            ):
                self._append(_name(target), value)
            case ast.AugAssign(target, ast.Add(), value) | ast.Expr(
                ast.Call(ast.Attribute(target, "extend"), [value])
            ) if _name(target) in self._lists:
                for one in value.elts if isinstance(value, ast.List | ast.Tuple) else [value]:
                    self._append(_name(target), one)
            case ast.Expr(ast.Call() as call):
                self._value(call)
                self._after_call(call)
            case ast.With():
                for item in node.items:
                    self._value(item)
                self._block(node.body)
            case _:
                self._compound(node)

    def _append(self, name: str, element: ast.expr) -> None:
        strings = self._strings
        more, unknown = (
            [self._between(element), one] for one in (self._value(element), self._unknown(element))
        )
        strings.append(name, strings.joined(more), strings.joined(unknown))

    def _after_call(self, call: ast.Call) -> None:
        """It may have added to a list that it was given, or to an attribute of its object."""
        strings, unknown = self._strings, self._unknown(call)
        given = {_name(node) for node in ast.walk(call)} & self._lists
        if _name(call.func).startswith("self."):
            given |= {name for name in strings.names if name.startswith("self.")}
        for name in filter(strings.is_open, sorted(given)):
            between = self._between(call) if name in self._lists else HostText()
            strings.extend_unseen(name, between, unknown)

    def _compound(self, node: ast.AST) -> None:
        for _, field in ast.iter_fields(node):
            children = field if isinstance(field, list) else [field]
            if children and isinstance(children[0], ast.stmt):
                with self._strings.scope():
                    self._block(children)
                continue
            for child in (one for one in children if isinstance(one, ast.AST)):
                is_clause = isinstance(child, ast.ExceptHandler | ast.match_case)
                self._compound(child) if is_clause else self._value(child)

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        name = _name(target)
        self._lists.discard(name)
        if name and isinstance(value, ast.List | ast.Tuple):
            self._lists.add(name)
            text = self._strings.joined(self._separated(value.elts, self._between(value)))
        else:
            text = self._value(value)
        if name:
            self._strings.assign(name, text, self._unknown(target))
        else:
            self._value(target)

    def _is_text(self, target: ast.expr) -> bool:
        return bool(_name(target)) and _name(target) not in self._lists

    def _value(self, node: ast.AST, spec: str = "") -> HostText:
        """`spec` is the format in which it is put into a string."""
        strings = self._strings
        match node:
            case ast.Constant(str() | bytes()) | ast.JoinedStr():
                return strings.made(HostText.joined(self._literals(node)))
            case ast.Name(name, ast.Store()):
                strings.assign(name, self._unknown(node), self._unknown(node))
            case ast.Name() | ast.Attribute() if name := _name(node):
                return self._named(name, spec, self._offset(node))
            case ast.BinOp(left, ast.Add(), right):
                parts = [self._value(left), self._value(right)]
                if any(map(_has_literal, parts)):
                    return strings.joined(parts)
            case ast.BinOp(left, ast.Mod(), right) if _has_literal(template := self._value(left)):
                return strings.made(percent_formatted(template, self._operands(right)), [template])
            case ast.BinOp(_, ast.Mod(), right):
                self._value(right)
            case ast.Call():
                return self._call(node)
            case _:
                for child in ast.iter_child_nodes(node):
                    self._value(child)
        return self._unknown(node)

    def _named(self, name: str, spec: str, offset: int) -> HostText:
        if name in self._numbers and spec in ("", "d", "i", "s"):
            return HostText((Fragment(self._numbers[name], self._file, offset, "made"),))
        found = self._strings.get(name)
        if found is None and "." in name:  # an attribute of the class
            found = self._strings.get(name.partition(".")[2])
        is_known = found is not None and name not in self._lists
        return found if found and is_known else placeholder(name, self._file, offset)

    def _call(self, node: ast.Call) -> HostText:
        function, strings = node.func, self._strings
        called = getattr(function, "attr", getattr(function, "id", ""))
        if called in _TELLING:
            return self._unknown(node)
        if called in _KEEPING_FUNCTIONS and len(node.args) == 1:
            return self._value(node.args[0])
        owner = self._value(function.value if isinstance(function, ast.Attribute) else function)
        is_method = isinstance(function, ast.Attribute) and _has_literal(owner)
        match called if is_method else "", node.args:
            case name, _ if name in _KEEPING_METHODS:
                return owner
            case "format", _:
                given = {one.arg or "": one.value for one in node.keywords}
                return strings.made(brace_formatted(owner, self._lookup(node.args, given)), [owner])
            case "replace", [ast.Constant(str() as old), new] if old:
                value = self._value(new)
                text = owner.replaced(re.compile(re.escape(old)), lambda _: value)
                return strings.made(text, [owner, value])
            case "join", [ast.List(elements) | ast.Tuple(elements)]:
                return strings.joined(self._separated(elements, owner))
            case "join", [one] if _name(one) in self._lists:
                items = strings.get(_name(one)) or self._unknown(one)
                return strings.made(items.replaced(re.compile(_BETWEEN), lambda _: owner), [items])
        for argument in (*node.args, *node.keywords):
            self._value(argument)
        return self._unknown(node)

    def _separated(self, elements: Sequence[ast.expr], separator: HostText) -> list[HostText]:
        return [part for one in elements for part in (separator, self._value(one))][1:]

    def _between(self, at: ast.AST) -> HostText:
        return HostText((Fragment(_BETWEEN, self._file, self._offset(at), "made"),))

    def _operands(self, node: ast.expr) -> Lookup:
        """Those to the right of a %."""
        match node:
            case ast.Tuple(elements):
                return self._lookup(elements, {})
            case ast.Dict(keys, values):
                pairs = zip(keys, values, strict=True)
                return self._lookup([], {str(getattr(key, "value", "")): v for key, v in pairs})
            case ast.Call(ast.Name("dict"), [], keywords):
                return self._lookup([], {one.arg or "": one.value for one in keywords})
        return self._lookup([node], {})

    def _lookup(self, positional: Sequence[ast.expr], named: dict[str, ast.expr]) -> Lookup:
        is_placed = not any(isinstance(one, ast.Starred) for one in positional)
        given: dict[str | int, ast.expr] = dict(enumerate(positional if is_placed else ()))
        given.update(named.items())
        return lambda key, spec: self._value(given[key], spec) if key in given else None

    def _literals(self, node: ast.AST) -> Iterator[HostText]:
        """From the code: the tree has neither their places nor, before 3.12, their fields'."""
        code, at, end = self._code, self._offset(node), self._offset(node, "end_")
        while opening := _OPENING.search(code, at, end):
            at = start = opening.end()
            if not opening[2]:
                continue
            prefix, quote = opening[1].lower(), opening[2]
            braces = r"|\{\{|\}\}|\{" if "f" in prefix else ""
            special = re.compile(rf"\\[^{{}}]|{quote}{braces}")
            while (found := special.search(code, at, end)) and found[0] != quote:
                at = found.end()
                if found[0][0] != "\\":
                    kept = len(found[0]) - 1  # one of a pair of braces
                    yield literal(
                        code[start : found.start() + kept], self._file, start, "r" in prefix
                    )
                    if not kept:
                        at = _field_end(code, at, end)
                        yield self._field(found.start(), at)
                    start = at
            at = found.end() if found else end
            yield literal(code[start : at - len(quote)], self._file, start, "r" in prefix)

    def _field(self, start: int, end: int) -> HostText:
        written = self._code[start + 1 : end - 1]
        if plain := _PLAIN_FIELD.fullmatch(written):
            return self._named(plain[1], plain[2] or "", start)
        return placeholder(written.partition(":")[0], self._file, start)

    def _unknown(self, node: ast.AST, name: str = "") -> HostText:
        if not hasattr(node, "lineno"):
            return HostText()
        start = self._offset(node)
        end = min(self._offset(node, "end_"), start + 100)
        return placeholder(name or self._code[start:end], self._file, start)

    def _offset(self, node: ast.AST, which: str = "") -> int:
        """The tree counts columns in bytes."""
        number: int = getattr(node, f"{which}lineno") - 1
        column: int = getattr(node, f"{which}col_offset")
        start = self._line_starts[number]
        if self._code.isascii():
            return start + column
        if number not in self._byte_ends:
            line = self._code[start : self._line_starts[number + 1]]
            self._byte_ends[number] = [*accumulate(len(one.encode()) for one in line)]
        return start + bisect_right(self._byte_ends[number], column)


def _elements(text: HostText) -> Iterator[HostText]:
    """Of a list that was never joined."""
    ends = [found.start() for found in re.finditer(_BETWEEN, text.text)]
    return map(text.cut, [0, *(end + 1 for end in ends)], [*ends, len(text.text)])


def _name(node: ast.AST) -> str:
    """Of a variable, or of an attribute of the object at hand. Else empty."""
    match node:
        case ast.Name(name):
            return name
        case ast.Attribute(ast.Name("self" | "cls" as owner), name):
            return f"{owner}.{name}"
    return ""


def _has_literal(text: HostText) -> bool:
    """Otherwise it may be a number."""
    is_spacing = not text.text.strip()
    return is_spacing or any(one.kind == "written" for one in text.fragments)


def _field_end(code: str, start: int, end: int) -> int:
    depth = 1
    for found in _IN_FIELD.finditer(code, start, end):
        depth += (found[0] == "{") - (found[0] == "}")
        if not depth:
            return found.end()
    return end


def _constant_numbers(tree: ast.Module) -> dict[str, str]:
    """The module's names that are bound once in all of the file, to a plain number."""
    nodes = list(ast.walk(tree))
    bound = Counter(n.id for n in nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store)
    bound.update(node.arg for node in nodes if isinstance(node, ast.arg))
    numbers = {}
    for statement in tree.body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant(value)):
                if bound[name] == 1 and type(value) is int and value < 1 << 64:
                    numbers[name] = str(value)
    return numbers
