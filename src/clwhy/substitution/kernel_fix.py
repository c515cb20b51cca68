"""A kernel's fix as an entry of the plan. layer/kernels/fixes.c is the other side."""

import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path

from clwhy.cases.images import Image
from clwhy.frontend.files import as_bytes, read_source
from clwhy.frontend.options import compiler_options, include_folders, parse_options
from clwhy.frontend.tree import Variable
from clwhy.substitution.entries import Entry, Line, Stored
from clwhy.substitution.plan_file import digest
from clwhy.transforms import preconditions as pre
from clwhy.transforms.formulas import Formula
from clwhy.transforms.launch_map import EarlierLaunch, LaunchMap
from clwhy.transforms.packaging import Package
from clwhy.transforms.signature import passed

_ASKED = re.compile(r'include(?:_next)?[ \t(]*["<]([\w./+-]{1,200})[">]')
_LARGEST = 2**63 - 1
_OPERATORS = {"//": "/", "%": "mod"}


@dataclass(frozen=True)
class Binding:
    """What a fix was made for. It is left out if any of this changes."""

    digests: tuple[int, ...]  # KernelNote.digest of each build that it stands for
    headers: Mapping[str, int | None]  # from `headers_of`
    device: str
    driver: str
    options: str = ""  # as the program gave them; only to say what changed


@dataclass(frozen=True)
class KernelFix:
    name: str
    binding: Binding
    package: Package
    parameters: Sequence[Variable]
    least_items: int = 0  # smaller launches keep the original: it does not pay there
    binary: bytes | None = None

    @property
    def entry(self) -> Entry:
        return Entry("kernel", self.name, tuple(_EntryWriter(self).lines()))


def headers_of(program: Path, options: str, working: Path) -> dict[str, int | None]:
    """The digest of each file that the source may include; None where there must be no file.

    A path stays relative if the driver would look for it from the program's working folder.
    """
    source = read_source(program, (*parse_options(options, working), f"-I{working}"))
    folders = [*include_folders(parse_options(options)), os.curdir]
    names, texts = set(), "\n".join([options, *source.files.values()])
    for file in map(Path, source.files.keys() - {source.path}):
        roots = (Path(os.path.normpath(working / folder)) for folder in folders)
        inner = {str(file.relative_to(root)) for root in roots if file.is_relative_to(root)}
        spelled = {name for name in inner if re.search(f'["<]{re.escape(name)}[">]', texts)}
        whole = {str(file)} if str(file) in texts else set()
        names |= spelled | whole or inner or {os.path.relpath(file, working)}
    for name in [*names, ""]:  # a file that is missing now may come, also beside another
        text = next((t for f, t in source.files.items() if name and f.endswith(name)), texts)
        names |= {str(Path(name).parent / asked) for asked in _ASKED.findall(text)}
    paths = sorted({Path(folder, name) for folder in folders for name in names})
    return {
        str(path): digest((working / path).read_bytes()) if (working / path).is_file() else None
        for path in paths
    }


def why_unfit(package: Package) -> str | None:
    """What keeps a kernel from running in a program of its own, in place of the user's."""
    original = package.chain.original
    unit = original.program.unit
    if package.stands_for or package.promises:
        return "it stands for several launches"
    if not unit:
        return "its source cannot be read"
    own = {node.variable for node in unit.nodes(original.name) if node.variable}
    if any(one.type.space == "global" and not one.type.const for one in own):
        return "it uses a variable that belongs to its program"
    return None


class _EntryWriter:
    def __init__(self, fix: KernelFix):
        self.fix, self.chain = fix, fix.package.chain
        new = self.chain.launch_map
        names = [
            *(p.name for p in fix.parameters),
            *dict(new.scratch),
            *(v.name for v in new.views),
        ]
        self.positions = {name: at for at, name in enumerate(names)}

    def lines(self) -> Iterator[Line]:
        fix, package, original = self.fix, self.fix.package, self.chain.original
        if reason := why_unfit(package):
            raise ValueError(f"{fix.name} cannot be substituted: {reason}")
        yield "original", original.name
        yield "digests", *fix.binding.digests
        yield "given-options", fix.binding.options
        for path, content in fix.binding.headers.items():
            yield "header", path, content or 0
        yield "device", fix.binding.device.strip()
        yield "driver", fix.binding.driver.strip()
        yield "source", Stored(as_bytes(package.program.flat.for_driver), ".cl")
        if fix.binary:
            yield "binary", Stored(fix.binary, ".bin")
        yield "options", compiler_options(package.source.options)
        yield "least-items", fix.least_items
        yield "known-group", math.prod(original.call.launch.local_size or ())
        yield "prints", int(any("printf" in code for code in original.code_of(original.name) or ()))
        yield "parameters", *map(self.kind, fix.parameters)
        for one in self.chain.guard:
            yield "require", *self.test(one), str(one)
        new = self.chain.launch_map
        for _, nbytes in new.scratch:
            yield "scratch", *self.formula(nbytes)
        for view in new.views:
            form = Image("zeros", (1,), view.order, view.type).format_numbers
            yield "view", self.positions[view.buffer], *form, view.pixel_bytes
        for stage in (*new.earlier, EarlierLaunch("", tuple(self.positions), new)):
            takes = (self.positions[name] for name in stage.parameters)
            yield "launch", package.kernel + stage.suffix, *takes
            if self.chain.changes_launch:
                yield from self.launch(stage.launch_map)

    def launch(self, new: LaunchMap) -> Iterator[Line]:
        yield "global", *self.formula(*new.global_size)
        yield "offset", *self.formula(*new.offset)
        if not new.keeps_group:
            yield "local", *self.formula(*new.local_size or ())
        for name, nbytes in new.local_bytes:
            yield "resize", self.positions[name], *self.formula(nbytes)

    def kind(self, parameter: Variable) -> str:
        ctype, (_, kind, _) = parameter.type, passed(self.chain, parameter)
        if kind == "number" and ctype.kind == "int":
            return f"{'un' * ctype.scalar.startswith('u')}signed{ctype.size}"
        if kind != "memory":
            return "local" if kind == "local" else "value"
        if ctype.element:
            is_read_only = ctype.element.const or ctype.element.space == "constant"
        else:
            is_read_only = "write" not in ctype.spelling
        survey = self.chain.original.survey  # a cast can take const away
        stored = (
            (held for one in survey.accesses if one.stores for held in one.objects)
            if survey
            else ()
        )
        return "input" if is_read_only and parameter not in stored else "output"

    def formula(self, *formulas: Formula) -> Iterator[str]:
        """Each operator stands ahead of its operands."""
        for one in formulas:
            if one.operands:
                yield _OPERATORS.get(one.op, one.op)
                yield from self.formula(*one.operands)
            elif one.constant is not None:
                yield str(one.constant) if abs(one.constant) <= _LARGEST else "unknown"
            else:
                yield one.op.removesuffix("_size")
                yield str(self.positions[one.key] if isinstance(one.key, str) else one.key)

    def test(self, one: pre.Precondition) -> list[str]:
        match one:
            case pre.AtMost(left, right) if (right.constant or 0) > _LARGEST:
                return ["<=", *self.formula(left), str(_LARGEST)]
            case pre.Equals(left, right) | pre.AtMost(left, right):
                return ["=" if isinstance(one, pre.Equals) else "<=", *self.formula(left, right)]
            case pre.Divisible(left, right):
                return ["=", "0", "mod", *self.formula(left, right)]
            case pre.Either(usual, otherwise):
                rest = reduce(lambda a, b: ["and", *a, *b], map(self.test, otherwise), ["1"])
                return ["or", *self.test(usual), *rest]
            case pre.Dimensions(count):
                return ["=", "dimensions", str(count)]
            case pre.HasGroup(given):
                return ["=", "grouped", str(int(given))]
            case pre.NoOffset():
                return ["=", "shifted", "0"]
            case pre.Aligned(buffer, nbytes):
                return ["=", "0", "mod", "start", str(self.positions[buffer]), str(nbytes)]
            case pre.NoAlias(first, second):
                return ["apart", str(self.positions[first]), str(self.positions[second])]
        raise ValueError(f"the library cannot check that {one}")
