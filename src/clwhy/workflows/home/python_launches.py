"""The change to a host in Python.

A call with its arguments in sight gets a short function in its own file. Any other launch goes
through a new module, which holds the fixes and can be given any kernel.
"""

import ast
import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from clwhy.frontend.edits import Edit
from clwhy.frontend.tree import SCALAR_SIZES, Variable
from clwhy.records.note import Note
from clwhy.records.run import Frame
from clwhy.records.source import Location
from clwhy.records.units import listed
from clwhy.trace.format import ApiCall
from clwhy.transforms.host_code import python_code, python_launcher
from clwhy.workflows.home.launching import Launcher, Reached, rendered
from clwhy.workflows.home.project import Project
from clwhy.workflows.home.python_module import HostModule
from clwhy.workflows.home.quoting import CannotPatchError, newline_of

_MODULE = "fast_kernels"
_ENQUEUE = "enqueue_nd_range_kernel"
_OF_A_KERNEL = ("set_arg", "set_args", "set_scalar_arg_dtypes", "set_arg_types")
_BUILTINS = ("map", "tuple", "len", "int", "float")  # that a plain call's function uses
_MOST_KERNELS = 100  # that the host makes. A plain call makes the fix's anew for each.


class _LaunchSite(NamedTuple):
    launcher: Launcher
    plain: ast.Call | None  # the one call there, if a function of its own can stand for it
    wrapped: dict[ast.expr, str]  # else these go in a call of that name
    enqueues: set[ast.expr]  # and these get another name


class PythonLaunches:
    def __init__(self, project: Project):
        self._project = project
        self._modules: dict[Path, HostModule] = {}
        self._sites: dict[Path, list[_LaunchSite]] = defaultdict(list)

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
        """A new module's is of a file that is empty as yet."""
        edits: dict[Path, list[Edit]] = defaultdict(list)
        folders: dict[Path, list[_LaunchSite]] = defaultdict(list)
        for file, sites in self._sites.items():
            module, uses = self._modules[file], Counter(f for one in sites for f in one.wrapped)
            shared = (one for one in sites if not one.plain or uses[one.plain.func] > 1)
            general = {one.launcher.name for one in shared}
            if others := [one for one in sites if one.launcher.name in general]:
                edits[file] += self._general_edits(module, others)
                folders[file.parent] += others
                text = _module_text(folders[file.parent]).replace("\n", newline_of(module.text))
                edits[file.with_name(f"{_MODULE}.py")] = [Edit(0, 0, text)]
            if plain := [one for one in sites if one.launcher.name not in general]:
                edits[file] += _plain_edits(module, plain)
        return edits

    def _add_site(self, launcher: Launcher, frame: Frame) -> Location:
        if not (frame.file and frame.line):
            raise CannotPatchError(Note("home.no-python-line"))
        file = Path(os.path.realpath(self._project.working / frame.file))
        at = Location(str(file), frame.line)
        module = self._module(file, at)
        if os.path.lexists(file.with_name(f"{_MODULE}.py")) or file.stem == _MODULE:
            raise CannotPatchError(Note("home.patched-before", name=f"{_MODULE}.py"))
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
        is_plain = len(calls) == 1 and self._is_plain(module, calls[0], launcher)
        if not is_plain and (line := next(_rebuilds(module), None)):
            raise CannotPatchError(Note("home.rebuilds", at=Location(str(file), line)))
        site = _LaunchSite(launcher, calls[0] if is_plain else None, wrapped, enqueues)
        if not any(one.launcher is launcher and one[1:] == site[1:] for one in self._sites[file]):
            self._sites[file].append(site)
        return at

    def _is_plain(self, module: HostModule, call: ast.Call, launcher: Launcher) -> bool:
        """With an enqueue in the program, a later launch may count on the call's arguments."""
        new, project = launcher.package.chain.launch_map, self._project
        made = len(launcher.saved.process.only(ApiCall.CreateKernel))
        (start, end), name = module.span(call.func), launcher.name
        return (
            not (new.scratch or new.views or new.earlier)
            and not any(isinstance(one, ast.Starred) for one in call.args)
            and all(one.arg == "wait_for" for one in call.keywords)
            and (module.span(call)[0], module.text[end]) == (start, "(")
            and not any(map(module.is_rebound, _BUILTINS))
            and (made <= _MOST_KERNELS or _is_of_program(module, call, name))
            and not any(_ENQUEUE in project.text(file) for file in project.host_files)
        )

    def _general_edits(self, module: HostModule, sites: Sequence[_LaunchSite]) -> Iterator[Edit]:
        wrapped = {node: name for one in sites for node, name in one.wrapped.items()}
        enqueues = {node: "enqueue_fastest" for one in sites for node in one.enqueues}
        names = {name: module.free_name(name) for name in (wrapped | enqueues).values()}
        wanted = ", ".join(a if a == b else f"{a} as {b}" for a, b in sorted(names.items()))
        near, far = (f"from {dot}{_MODULE} import {wanted}" for dot in (".", ""))
        folder = module.file.parent
        if any(isinstance(node, ast.ImportFrom) and node.level for node in module.tree.body):
            lines = near
        elif folder == self._project.working and not (folder / "__init__.py").exists():
            lines = far
        else:
            lines = f"if __package__:\n    {near}\nelse:\n    {far}"
        yield from module.with_import(lines, [*wrapped, *enqueues])
        for node, name in wrapped.items():
            start, end = module.span(node)
            yield from (Edit(start, start, f"{names[name]}("), Edit(end, end, ")"))
        yield from (Edit(*module.span(node), names[name]) for node, name in enqueues.items())

    def _module(self, file: Path, at: Location) -> HostModule:
        if file not in self._modules:
            try:
                self._modules[file] = HostModule(file, self._project.text(file))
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
    module: HostModule, kernel: ast.expr, at: Location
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


def _is_of_program(module: HostModule, call: ast.Call, name: str) -> bool:
    """As in prg.name(...), which makes a kernel each time."""
    is_named = module.text[slice(*module.span(call.func))].endswith(f".{name}")
    return is_named and _makes_kernel(call.func)


def _rebuilds(module: HostModule) -> Iterator[int]:
    """The lines that build a program twice, or one that their loop or function has not made."""
    seen = set()
    for node in module.nodes:
        match node:
            case ast.Call(ast.Attribute(ast.Name() | ast.Attribute() as program, "build")):
                scope: ast.AST = node
                while not isinstance(scope, ast.For | ast.While | ast.FunctionDef | ast.Module):
                    scope = module.parents[scope]
                key, is_made = (scope, ast.unparse(program)), "Program(" in ast.unparse(scope)
                if re.search(r"(?i)\b\w*pr(o?g|ogram)\w*$", key[1]) and (
                    key in seen or not is_made
                ):
                    yield node.lineno
                seen.add(key)


def _plain_edits(module: HostModule, sites: Sequence[_LaunchSite]) -> Iterator[Edit]:
    functions, changes = [], []
    for name, launcher in {one.launcher.name: one.launcher for one in sites}.items():
        calls = [one.plain for one in sites if one.plain and one.launcher is launcher]
        of_program = all(_is_of_program(module, call, name) for call in calls)
        functions.append(_launcher_text(launcher, calls, of_program))
        changes += [(name, call, len(f".{name}") * of_program) for call in calls]
    code = "".join(f"{one}\n" for one in _functions(functions))
    added, names = module.with_functions(code, [call for _, call, _ in changes])
    yield added
    for name, call, cut in changes:
        start, end = module.span(call.func)
        yield Edit(start, start, f"{names[f'launch_{name}']}(")
        yield Edit(end - cut, end + 1, "," if module.text[end + 1].isspace() else ", ")


def _launcher_text(launcher: Launcher, calls: Sequence[ast.Call], of_program: bool) -> str:
    dimensions = len(launcher.package.chain.original.call.launch.global_size)
    items = " * ".join(f"global_size[{d}]" for d in range(dimensions))
    groups = (node for call in calls for node in ast.walk(call.args[2]))
    return python_launcher(
        launcher.package,
        launcher.parameters,
        [
            at
            for at, parameter in enumerate(launcher.parameters)
            if all(_has_type_of(parameter, call.args[3 + at]) for call in calls)
        ],
        of_program=of_program,
        waits=any(call.keywords for call in calls),
        converts_group=not all(isinstance(n, ast.Tuple | ast.Constant | ast.Load) for n in groups),
        size_tests=[f"len(global_size) == {dimensions}", f"{items} >= {launcher.least_items or 1}"],
    )


def _has_type_of(parameter: Variable, value: ast.expr) -> bool:
    """As np.int32(n) has that of an int."""
    scalar = parameter.type.scalar
    if not (parameter.type.is_number and isinstance(value, ast.Call) and scalar in SCALAR_SIZES):
        return False
    kind = "f" if parameter.type.kind == "float" else "u" if scalar[0] == "u" else "i"
    return _called(value) == np.dtype(f"{kind}{SCALAR_SIZES[scalar]}").name


def _functions(codes: Sequence[str]) -> list[str]:
    """Each once: the fixes share their helpers."""
    parts = re.split(r"(?m)^(?=def |import )", "\n".join(codes))
    return [*dict.fromkeys(part.strip() for part in parts if part.startswith("def "))]


def _module_text(sites: Sequence[_LaunchSite]) -> str:
    launchers = [*{one.launcher.name: one.launcher for one in sites}.values()]
    codes = [python_code(one.package, one.parameters) for one in launchers]
    text = rendered(
        "fastest.py.jinja",
        names=listed([one.name for one in launchers]),
        code="\n\n\n".join(_functions(codes)),
        fixes=[one.fields(0, "") | {"kinds": _kinds(one)} for one in launchers],
        wraps=any("fastest" in one.wrapped.values() for one in sites),
        notes_arguments=any(one.enqueues for one in sites),
    )
    return f"{text.rstrip()}\n"


def _kinds(launcher: Launcher) -> str:
    numbers = (one.type for one in launcher.parameters)
    return "".join(
        "-" if not one.is_number or one.width > 1 else "f" if one.kind == "float" else "i"
        for one in numbers
    )
