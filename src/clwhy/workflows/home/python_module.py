"""A host's file in Python, and where new code can stand in it."""

import ast
import io
import itertools
import re
import tokenize
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.files import as_code, lines_of
from clwhy.frontend.tokens import NEWLINE
from clwhy.workflows.home.quoting import newline_of

_LIBRARIES = {"np": "numpy", "cl": "pyopencl"}


class HostModule:
    def __init__(self, file: Path, text: str):
        self.file, self.text = file, text
        skipped = text.startswith("\ufeff")
        self._code = as_code(text)
        with warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(self._code[skipped:])
        self._starts = [int(skipped), *(found.end() for found in NEWLINE.finditer(text))]
        self.nodes = [*ast.walk(self.tree)]
        self.parents = {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    def span(self, node: ast.expr) -> tuple[int, int]:
        ends = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
        start, end = (self.offset(*place) for place in ends)
        return start, end

    def offset(self, line: int, column: int = 0) -> int:
        """The tree counts columns in bytes."""
        start = self._starts[line - 1]
        return start + len(self._code[start : start + column].encode()[:column].decode())

    def free_name(self, name: str) -> str:
        words = set(re.findall(r"\w+", self.text))
        numbered = (f"{name}{k}" for k in itertools.count(2))
        return next(one for one in itertools.chain([name], numbered) if one not in words)

    def with_import(self, lines: str, uses: Sequence[ast.expr]) -> Iterator[Edit]:
        """It loads pyopencl, so it is no earlier than the module's own import of that."""
        if self._imports_pyopencl(uses):
            yield self._inserted(self._place(uses), f"\n{lines}\n")
            return
        for statement in dict.fromkeys(map(self._statement, uses)):
            at = self.offset(_first_line(statement))
            indent = self.text[at : at + statement.col_offset]
            yield self._inserted(at, re.sub(r"(?m)^(?=.)", indent, f"{lines}\n"))

    def with_functions(self, code: str, uses: Sequence[ast.expr]) -> tuple[Edit, dict[str, str]]:
        """Also returns the names in the code that gave way to the module's own."""
        names = {name: self.free_name(name) for name in re.findall(r"(?m)^def (\w+)", code)}
        own = {ast.unparse(one) for one in self._imports(uses)}
        functions = re.split(r"(?m)^(?=def )", code)[1:]
        for name, library in _LIBRARIES.items():
            line = f"import {library} as {name}"
            if line not in own or self.is_rebound(name, line):
                functions = [_importing(one, name, line) for one in functions]
        text = _renamed("\n\n\n".join(one.strip() for one in functions), names)
        at = self._place(uses)
        blank = len(NEWLINE.findall(re.findall(r"^\s*", self.text[at:])[0]))
        return self._inserted(at, f"\n\n{text}\n" + "\n" * (2 - blank)), names

    def _inserted(self, at: int, text: str) -> Edit:
        return Edit(at, at, text.replace("\n", newline_of(self.text)))

    def _statement(self, node: ast.AST) -> ast.stmt:
        """The one that holds it, begins a line, and stands right in a function or the module."""
        while True:
            parent = self.parents[node]
            if isinstance(node, ast.stmt) and isinstance(parent, ast.Module | ast.FunctionDef):
                at = self.offset(node.lineno)
                if not self.text[at : at + node.col_offset].strip():
                    return node
                if isinstance(parent, ast.Module):
                    return self._until(node.lineno)[-1]
            node = parent

    def _until(self, line: int) -> list[ast.stmt]:
        return [one for one in self.tree.body if not one.col_offset and _first_line(one) <= line]

    def _imports(self, uses: Sequence[ast.expr]) -> list[ast.stmt]:
        before = self._until(min(one.lineno for one in uses))[:-1]
        return [one for one in before if isinstance(one, ast.Import | ast.ImportFrom)]

    def _imports_pyopencl(self, uses: Sequence[ast.expr]) -> bool:
        return any("pyopencl" in ast.unparse(one) for one in self._imports(uses))

    def _place(self, uses: Sequence[ast.expr]) -> int:
        """Behind the imports, and ahead of the first statement with a use, and of its comment."""
        body, imports = self._until(min(one.lineno for one in uses)), self._imports(uses)
        following = body[body.index(imports[-1]) + 1 if imports else -1]
        above = lines_of(self.text[: self.offset(_first_line(following))])
        while above and re.fullmatch(r"\s*|#(?!!|.*coding[:=]).*\s*", above[-1]):
            above.pop()
        return len("".join(above)) or self.text.startswith("\ufeff")

    def is_rebound(self, name: str, line: str = "") -> bool:
        """By anything but that import."""

        def binds(node: ast.AST) -> bool:
            if isinstance(node, ast.alias):
                return (node.asname or node.name) == name and f"import {ast.unparse(node)}" != line
            if isinstance(node, ast.Name):
                return node.id == name and isinstance(node.ctx, ast.Store)
            return isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name

        return any(map(binds, self.nodes))


def _first_line(statement: ast.stmt) -> int:
    return min(one.lineno for one in (statement, *getattr(statement, "decorator_list", ())))


def _importing(function: str, name: str, line: str) -> str:
    """Inside it, that name is free and the library is loaded already."""
    if not re.search(rf"\b{name}\.", function):
        return function
    return re.sub(r'(?s):\n(    """.*?"""\n)?', rf"\g<0>    {line}\n", function, count=1)


def _renamed(code: str, names: dict[str, str]) -> str:
    starts = [0, *itertools.accumulate(map(len, code.splitlines(keepends=True)))]
    tokens = itertools.pairwise(tokenize.generate_tokens(io.StringIO(code).readline))
    found = (b for a, b in tokens if b.string in names and a.string != ".")
    spans = ((starts[t.start[0] - 1] + t.start[1], t.string) for t in found)
    return splice(code, [Edit(at, at + len(name), names[name]) for at, name in spans])
