"""The change to a host in Python: the fixes' code in its file, called where it launches."""

import ast
import io
import itertools
import os
import re
import tokenize
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.files import as_code, lines_of
from clwhy.frontend.tokens import NEWLINE
from clwhy.records.note import Note
from clwhy.records.run import Frame
from clwhy.records.source import Location
from clwhy.records.units import listed
from clwhy.transforms.host_code import python_code
from clwhy.workflows.home.launching import Launcher, Reached, rendered
from clwhy.workflows.home.project import Project
from clwhy.workflows.home.quoting import CannotPatchError, newline_of

_ENQUEUE = "enqueue_nd_range_kernel"
_OF_A_KERNEL = ("set_arg", "set_args", "set_scalar_arg_dtypes", "set_arg_types")
_IMPORTS = ("import functools", "import threading", "import types")
_LIBRARIES = ("import numpy as np", "import pyopencl as cl", "import pyopencl.cltypes")


class _Module:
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


@dataclass
class _Changes:
    launchers: list[Launcher] = field(default_factory=list)
    wrapped: dict[ast.expr, str] = field(default_factory=dict)  # in a call of that name
    enqueues: set[ast.expr] = field(default_factory=set)


class PythonLaunches:
    def __init__(self, project: Project):
        self._project = project
        self._modules: dict[Path, _Module] = {}
        self._changes: dict[Path, _Changes] = defaultdict(_Changes)

    def add(self, launcher: Launcher) -> Reached:
        """Raises CannotPatchError if it can change none of the launches."""
        sites, notes = list[Location](), list[Note]()
        for frame in launcher.sites:
            try:
                sites.append(self._add_site(launcher, frame))
            except CannotPatchError as error:
                notes.append(error.note)
        if not sites:
            raise CannotPatchError(notes[0])
        return Reached(tuple(sites), tuple(dict.fromkeys(notes)))

    def edits(self) -> dict[Path, list[Edit]]:
        return {file: [*_edits(self._modules[file], one)] for file, one in self._changes.items()}

    def _add_site(self, launcher: Launcher, frame: Frame) -> Location:
        if not (frame.file and frame.line):
            raise CannotPatchError(Note("home.no-python-line"))
        file = Path(os.path.realpath(self._project.working / frame.file))
        at = Location(str(file), frame.line)
        module = self._module(file, at)
        if "def try_fix(" in module.text:
            raise CannotPatchError(Note("home.patched-before", name="try_fix"))
        calls = [
            node
            for node in module.nodes
            if isinstance(node, ast.Call) and frame.line in (node.lineno, node.func.end_lineno)
            if _may_launch(node, len(launcher.parameters))
        ]
        if not calls:
            raise CannotPatchError(Note("home.no-call", at=at))
        wrapped, enqueues = dict[ast.expr, str](), set[ast.expr]()
        for call in calls:
            if _called(call) == _ENQUEUE:
                values, more = _uses_of_kernel(module, call.args[1], at)
                wrapped |= dict.fromkeys(values, "NotingKernel")
                enqueues |= more
            else:
                wrapped[call.func] = "fastest"
        changes = self._changes[file]
        changes.launchers += [] if any(one is launcher for one in changes.launchers) else [launcher]
        changes.wrapped |= wrapped
        changes.enqueues |= enqueues
        return at

    def _module(self, file: Path, at: Location) -> _Module:
        if file not in self._modules:
            try:
                self._modules[file] = _Module(file, self._project.text(file))
            except (SyntaxError, ValueError, RecursionError):
                raise CannotPatchError(Note("home.site-gone", at=at)) from None
        if not self._modules[file].text:
            raise CannotPatchError(Note("home.site-gone", at=at))
        if self._project.is_installed(file):
            raise CannotPatchError(Note("home.site-not-own", at=at))
        return self._modules[file]


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", getattr(call.func, "id", ""))


def _may_launch(call: ast.Call, count: int) -> bool:
    """Wrapping what is no kernel does no harm."""
    plain = [*itertools.takewhile(lambda one: not isinstance(one, ast.Starred), call.args)]
    if _called(call) == _ENQUEUE:
        return len(plain) >= 4
    return len(plain) < len(call.args) or len(plain) == 3 + count


def _uses_of_kernel(
    module: _Module, kernel: ast.expr, at: Location
) -> tuple[list[ast.expr], set[ast.expr]]:
    """What is assigned to the variable, and the calls that enqueue it. It must go nowhere else.

    Then an object that notes the arguments can take the kernel's place in it.
    """
    values, enqueues = list[ast.expr](), set[ast.expr]()
    refusal = CannotPatchError(Note("home.set-unseen", at=at, name=ast.unparse(kernel)))
    if not isinstance(kernel, ast.Name):
        raise refusal
    owner: ast.AST = kernel
    while owner in module.parents and not _binds(owner, kernel.id):
        owner = module.parents[owner]
    for node in ast.walk(owner):
        if isinstance(node, ast.arg) and node.arg == kernel.id:
            raise refusal
        if not (isinstance(node, ast.Name) and node.id == kernel.id):
            continue
        match module.parents[node]:
            case ast.Assign([target], ast.Attribute() | ast.Call() as value) if target is node:
                if not _makes_kernel(value):
                    raise refusal
                values.append(value)
            case ast.Attribute(_, name) if name in _OF_A_KERNEL or name.startswith("get_"):
                pass
            case ast.Call(func, [_, second, _, _, *_]) as call if second is node:
                if _called(call) != _ENQUEUE:
                    raise refusal
                enqueues.add(func)
            case _:
                raise refusal
    if not values:
        raise refusal
    return values, enqueues


def _binds(function: ast.AST, name: str) -> bool:
    nodes = [*ast.walk(function)] if isinstance(function, ast.FunctionDef) else []
    is_outer = any(isinstance(n, ast.Global | ast.Nonlocal) and name in n.names for n in nodes)
    stored = (n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
    return not is_outer and name in {*stored, *(n.arg for n in nodes if isinstance(n, ast.arg))}


def _makes_kernel(value: ast.expr) -> bool:
    """A new one, which no other variable holds: cl.Kernel(...), or a program's attribute."""
    if isinstance(value, ast.Call):
        return _called(value) == "Kernel"
    return bool(re.search(r"(?i)pr(o?g|ogram)\w*\.\w+$|build\(.*\)\.\w+$", ast.unparse(value)))


def _edits(module: _Module, changes: _Changes) -> Iterator[Edit]:
    """The code goes behind the imports, and ahead of the first statement that uses it."""
    first = min(node.lineno for node in (*changes.wrapped, *changes.enqueues))
    body = (one for one in module.tree.body if not one.col_offset)
    *before, last = (one for one in body if _first_line(one) <= first)
    imports = [one for one in before if isinstance(one, ast.Import | ast.ImportFrom)]
    code, needed, names = _code(module, changes)
    lines = "".join(f"{one}\n" for one in needed if one not in map(ast.unparse, imports))
    if any("pyopencl" in ast.unparse(one) for one in imports):
        following = [*before, last][before.index(imports[-1]) + 1]
    else:  # it may be meant to be imported late
        following = last
    at = module.offset(_first_line(following))
    above = lines_of(module.text[:at])
    while above and re.fullmatch(r"\s*|#(?!!|.*coding[:=]).*\s*", above[-1]):
        above.pop()
    ahead = "".join(above)
    blank = len(re.findall(r"^\s*", module.text[len(ahead) : at])[0].split("\n")) - 1
    text = f"{lines}\n\n{code.rstrip()}\n" + "\n" * (2 - blank)
    at = len(ahead) or module.text.startswith("\ufeff")
    yield Edit(at, at, text.replace("\n", newline_of(module.text)))
    for node, name in changes.wrapped.items():
        start, end = module.span(node)
        yield from (Edit(start, start, f"{names.get(name, name)}("), Edit(end, end, ")"))
    for node in changes.enqueues:
        yield Edit(*module.span(node), names.get("enqueue_fastest", "enqueue_fastest"))


def _first_line(statement: ast.stmt) -> int:
    return min(one.lineno for one in (statement, *getattr(statement, "decorator_list", ())))


def _code(module: _Module, changes: _Changes) -> tuple[str, list[str], dict[str, str]]:
    """With its imports, and the names in it that gave way to the module's own."""
    launchers = changes.launchers
    pasted = "\n".join(python_code(one.package, one.parameters) for one in launchers)
    parts = re.split(r"(?m)^(?=def |import )", pasted)
    functions = dict.fromkeys(part.strip() for part in parts if part.startswith("def "))
    text = rendered(
        "fastest.py.jinja",
        names=listed([one.name for one in launchers]),
        code="\n\n\n".join(functions),
        fixes=[one.fields(0, "") | {"kinds": _kinds(one)} for one in launchers],
        wraps="fastest" in changes.wrapped.values(),
        notes_arguments=bool(changes.enqueues),
    )
    words = set(re.findall(r"\w+", module.text))
    lines = [one for one in (*_IMPORTS, *_LIBRARIES) if re.split("[ .]", one)[-1] + "." in text]
    own = {one.split()[-1].partition(".")[0]: one for one in lines}
    rebound = {n.id for n in module.nodes if isinstance(n, ast.Name) and type(n.ctx) is ast.Store}
    rebound |= {n.name for n in module.nodes if isinstance(n, ast.FunctionDef | ast.ClassDef)}
    for node in (one for one in module.nodes if isinstance(one, ast.Import | ast.ImportFrom)):
        for alias in node.names:
            name = alias.asname or alias.name.partition(".")[0]
            same = f"import {ast.unparse(alias)}" in lines or not alias.asname
            rebound |= set() if isinstance(node, ast.Import) and same else {name}
    clashing = {*re.findall(r"(?m)^(?:def|class) (\w+)", text)} & words | own.keys() & rebound
    names = {
        n: next(f"{n}{k}" for k in itertools.count(2) if f"{n}{k}" not in words) for n in clashing
    }
    starts = [0, *itertools.accumulate(map(len, text.splitlines(keepends=True)))]
    tokens = itertools.pairwise(tokenize.generate_tokens(io.StringIO(text).readline))
    found = (b for a, b in tokens if b.string in names and a.string != ".")
    spans = ((starts[t.start[0] - 1] + t.start[1], t.string) for t in found)
    text = splice(text, [Edit(at, at + len(name), names[name]) for at, name in spans])
    for name in own.keys() & names.keys():
        lines[lines.index(own[name])] = f"import {own[name].split()[1]} as {names[name]}"
    return text, lines, names


def _kinds(launcher: Launcher) -> str:
    numbers = (one.type for one in launcher.parameters)
    return "".join(
        "-" if not one.is_number or one.width > 1 else "f" if one.kind == "float" else "i"
        for one in numbers
    )
