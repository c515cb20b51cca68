"""A package's guard and launch map as a function to paste into the host, in C and in Python."""

import keyword
import re
import textwrap
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from clwhy.frontend.tree import SCALAR_SIZES, Variable
from clwhy.records.units import listed
from clwhy.transforms.formulas import Formula
from clwhy.transforms.launch_map import EarlierLaunch, LaunchMap
from clwhy.transforms.packaging import Package
from clwhy.transforms.preconditions import (
    LIMIT,
    Aligned,
    AtMost,
    Dimensions,
    Divisible,
    Either,
    Equals,
    HasGroup,
    NoAlias,
    NoOffset,
    Precondition,
    Relation,
)
from clwhy.transforms.signature import Passed, passed

if TYPE_CHECKING:
    import jinja2

_OWN_NAMES = re.compile(  # and the keywords of C++
    "queue|kernel|state|have_scratch|enqueue_stage|types|work_dim|(new_|global_)?offset|(global|local)_size|new_(global|local)|zeros|waits"
    "|wait_list|wait_for|event|overlap|aligned|host_address|bytes_of|cl|np|len|int|any|class|new"
    "|pixels_of|have_view|program|hasattr|isinstance|map|tuple|fast"
    "|delete|this|template|namespace|operator|public|protected|friend|virtual|catch|throw|using|xor"
    "|(and|or|xor|not)_eq|bit(and|or)|compl|concept|requires|explicit|export|mutable|typename|typeid"
    "|decltype|nullptr|noexcept|constexpr|cl_\\w*[^_]|errno|stdin|stdout|stderr|linux|unix|near|far|I"
)
_ARRAYS = ("global_size", "local_size", "offset")
_WIDTH = 92


def c_code(package: Package, parameters: Sequence[Variable]) -> str:
    return _C(package, parameters).text()


def python_code(package: Package, parameters: Sequence[Variable]) -> str:
    return _Python(package, parameters).text()


def python_launcher(
    package: Package, parameters: Sequence[Variable], typed: Collection[int], **site: object
) -> str:
    """A function that takes the place of a call without an offset, and falls back by itself.

    The fix has no state. The call gives the `typed` arguments the kernel's own types.
    """
    writer = _Launcher(package, parameters)
    writer.typed = {one.name for at, one in enumerate(writer.parameters.values()) if at in typed}
    return writer.text(typed=writer.typed, **site)


def function_name(package: Package) -> str:
    return f"try_{package.kernel}" if package.is_beside else f"try_{package.kernel}_fast"


class _HostWriter:
    template: ClassVar[str]
    division: ClassVar[str]
    connectives: ClassVar[tuple[str, str]]
    negation: ClassVar[str]
    work_dim: ClassVar[str]

    def __init__(self, package: Package, parameters: Sequence[Variable]):
        self.package, chain = package, package.chain
        self.guard, self.launch_map = chain.guard, chain.launch_map
        self.dimensions = len(chain.original.call.launch.global_size)
        self.leaves = chain.leaves
        self.parameters = {p.name: self._parameter(p, parameters) for p in parameters}

    def text(self, **facts: object) -> str:
        tests = [self.test(one) for one in self.guard]
        scratch, stages = [self.formula(size) for _, size in self.launch_map.scratch], self.stages()
        kinds = {type(one) for one in self.guard}
        sized = (leaf for leaf in self.leaves if leaf.op == "bytes")
        read = {leaf.key for leaf in self.leaves if leaf.op == "argument"}
        return _template(self.template).render(
            read=[parameter for name, parameter in self.parameters.items() if name in read],
            unused=self.unused([*tests, *scratch], stages),
            scratch=scratch,
            has_state=bool(scratch or self.launch_map.views),
            stages=stages,
            function=function_name(self.package),
            original=listed(self.package.stands_for or [self.package.chain.original.name]),
            promises=textwrap.wrap(listed(self.package.promises), _WIDTH)
            if self.package.promises
            else [],
            kernel=self.package.kernel,
            is_beside=self.package.is_beside,
            parameters=list(self.parameters.values()),
            tests=tests,
            needs_overlap=NoAlias in kinds,
            needs_aligned=Aligned in kinds,
            needs_bytes=any(self.parameters[str(leaf.key)].kind != "local" for leaf in sized),
            needs_pixels=any(leaf.op == "pixels" for leaf in self.leaves),
            views=[(view, self.parameters[view.buffer].name) for view in self.launch_map.views],
            reads_offset=any(re.search(r"\boffset\[", str(part)) for part in (tests, stages)),
            wrapped=wrapped,
            **facts,
        )

    def unused(self, tests: list[str], stages: list[dict[str, object]]) -> list[str]:
        """The parameters that a compiler would warn of."""
        resized = [f"{self.parameters[name].name}_bytes" for name, _ in self.launch_map.local_bytes]
        words = set(re.findall(r"\w+", str([tests, *(stage.values() for stage in stages)])))
        passed_on = {name for stage in stages for name in stage if stage[name] == "same"}
        return [name for name in (*_ARRAYS, *resized) if name not in words | passed_on]

    def stages(self) -> list[dict[str, object]]:
        """Each launch, with its kernel and what that takes. Scratch and views go by number."""
        new, kernel = self.launch_map, self.package.kernel
        scratch = {name: Passed(str(at), "scratch") for at, (name, _) in enumerate(new.scratch)}
        views = {view.name: Passed(str(at), "view") for at, view in enumerate(new.views)}
        given = self.parameters | scratch | views
        return [
            self.launch(one.launch_map)
            | {"kernel": kernel + one.suffix, "takes": [given[name] for name in one.parameters]}
            for one in (*new.earlier, EarlierLaunch("", tuple(given), new))
        ]

    def launch(self, new: LaunchMap) -> dict[str, object]:
        """Each array as its formulas; "same" or "none" where it needs no working out."""
        same = LaunchMap.identity(self.dimensions)
        is_zero = all(part.constant == 0 for part in new.offset)
        is_zero |= NoOffset() in self.guard and not new.sets_offset

        def array(formulas: Sequence[Formula] | None, old: object) -> str | list[str]:
            return "same" if formulas == old else [*map(self.formula, formulas or ())] or "none"

        return {
            "dimensions": len(new.global_size) if self.package.chain.changes_launch else None,
            "global_size": array(new.global_size, same.global_size),
            "local_size": array(new.local_size, same.local_size),
            "offset": array(None if is_zero else new.offset, same.offset),
            "resized": {self.parameters[n].name: self.formula(size) for n, size in new.local_bytes},
        }

    def formula(self, formula: Formula) -> str:
        return formula.text(self.leaf, self.division)

    def test(self, one: Precondition) -> str:
        match one:
            case Equals(left, right) | AtMost(left, right):
                comparison = "==" if isinstance(one, Equals) else "<="
                return f"{self.formula(left)} {comparison} {self.formula(right)}"
            case Divisible(left, right):
                return f"{self.formula(Formula('%', operands=(left, right)))} == 0"
            case Either(usual, otherwise):
                return self.either(self.test(usual), [*map(self.test, otherwise)])
            case Aligned(buffer, nbytes):
                return f"aligned({self.parameters[buffer].name}, {nbytes})"
            case Dimensions(count):
                return f"{self.work_dim} == {count}"
            case HasGroup(given):
                return "local_size" if given else f"{self.negation}local_size"
            case NoAlias(first, second):
                pair = ", ".join(self.parameters[name].name for name in (first, second))
                return f"{self.negation}overlap({pair})"
        return self.no_offset()

    def either(self, usual: str, otherwise: list[str]) -> str:
        both, one = self.connectives
        rest = f" {both} ".join(otherwise)
        return f"({usual} {one} {f'({rest})' if both in rest.split() else rest})"

    def leaf(self, leaf: Formula) -> str:
        raise NotImplementedError

    def no_offset(self) -> str:
        raise NotImplementedError

    def _parameter(self, parameter: Variable, parameters: Sequence[Variable]) -> Passed:
        """Under a name that means nothing else in the host."""
        name = re.sub(r"\W|^(?=\d)", "_", parameter.name)
        others = {other.name + end for other in parameters for end in ("_bytes", "")} - {name}
        while _OWN_NAMES.fullmatch(name) or keyword.iskeyword(name) or name in others:
            name += "_"
        return passed(self.package.chain, parameter)._replace(name=name)


class _C(_HostWriter):
    template, division, connectives = "host.c.jinja", "/", ("&&", "||")
    negation, work_dim = "!", "work_dim"

    def leaf(self, leaf: Formula) -> str:
        """All are signed and wide, so that no difference wraps."""
        if leaf.op in _ARRAYS:
            return f"(cl_long){leaf.op}[{leaf.key}]"
        name, kind, _ = self.parameters[str(leaf.key)]
        if leaf.op == "argument":
            return f"(cl_long){name}"
        return f"(cl_long){name}_bytes" if kind == "local" else f"{leaf.op}_of({name})"

    def formula(self, formula: Formula) -> str:
        """A size that is only divided needs no cast."""
        text = super().formula(formula)
        is_harmless = {leaf.op for leaf in formula.leaves} <= {*_ARRAYS, "number"}
        return (
            text.replace("(cl_long)", "") if is_harmless and not re.search("[-+*]", text) else text
        )

    def test(self, one: Precondition) -> str:
        """Both sides are bare, or both are cast: C compares a mixed pair without their signs."""
        if isinstance(one, AtMost) and one.right.constant == LIMIT and _is_end(one.left):
            # It keeps the casts that follow in range. OpenCL refuses a launch where this sum wraps.
            return super().test(one).replace("(cl_long)", "")
        if isinstance(one, Relation) and any("cl_long" in self.formula(f) for f in one.formulas):
            left, right = (_HostWriter.formula(self, side) for side in one.formulas)
            if isinstance(one, Divisible):
                remainder = Formula("%", operands=(one.left, one.right))
                return f"{_HostWriter.formula(self, remainder)} == 0"
            text = f"{left} {'==' if isinstance(one, Equals) else '<='} {right}"
            if isinstance(one, AtMost) and max(map(self._largest, one.formulas)) >= 1 << 63:
                return text if re.search("[/%]", text) else text.replace("(cl_long)", "(double)")
            return text
        return super().test(one)

    def _largest(self, formula: Formula) -> int:
        """Of its magnitude. What may overflow a long is compared as a double."""
        if formula.operands:
            left, right = map(self._largest, formula.operands)
            return {"*": left * right, "+": left + right, "-": left + right}.get(formula.op, left)
        if formula.op != "argument":
            return abs(formula.constant or 1 << 31)
        scalar = self.parameters[str(formula.key)].scalar
        return (1 << 8 * SCALAR_SIZES[scalar] - (scalar[0] != "u")) - 1

    def no_offset(self) -> str:
        return " && ".join(f"!offset[{d}]" for d in range(self.dimensions))


class _Python(_HostWriter):
    template, division, connectives = "host.py.jinja", "//", ("and", "or")
    negation, work_dim = "not ", "len(global_size)"

    def leaf(self, leaf: Formula) -> str:
        if leaf.op in _ARRAYS:
            return f"{leaf.op}[{leaf.key}]"
        name, kind, _ = self.parameters[str(leaf.key)]
        if leaf.op == "argument":
            return name
        if leaf.op == "pixels":
            return f"({name}.width * {name}.height)"
        return f"{name}.size" if kind == "local" else f"({name}.size if {name} else 0)"

    def no_offset(self) -> str:
        return "not any(global_offset or ())"


class _Launcher(_Python):
    template = "launcher.py.jinja"
    typed: Collection[str] = ()

    def leaf(self, leaf: Formula) -> str:
        if leaf.op != "argument":
            return "0" if leaf.op == "offset" else super().leaf(leaf)
        name, _, scalar = self.parameters[str(leaf.key)]
        return f"int({name})" if name in self.typed else f"int(cl.cltypes.{scalar}({name}))"

    def formula(self, formula: Formula) -> str:
        return super().formula(_without_offsets(formula))

    def no_offset(self) -> str:
        return "True"


def _without_offsets(formula: Formula) -> Formula:
    """Those that are added."""
    if not formula.operands:
        return formula
    left, right = map(_without_offsets, formula.operands)
    if formula.op == "+" and "offset" in (left.op, right.op):
        return right if left.op == "offset" else left
    return Formula(formula.op, operands=(left, right))


def _is_end(formula: Formula) -> bool:
    return formula.op == "+" and {part.op for part in formula.operands} == {"global_size", "offset"}


def wrapped(items: Iterable[str], joint: str, indent: int) -> str:
    """Lines are broken between the items alone."""
    lines = [""]
    for text in items:
        if lines[-1] and indent + len(lines[-1] + joint + text) > _WIDTH:
            leads = not joint.startswith(",")
            lines[-1] += "" if leads else joint.rstrip()
            lines.append(joint.lstrip() + text if leads else text)
        else:
            lines[-1] += joint + text if lines[-1] else text
    return ("\n" + " " * indent).join(lines)


@cache
def _template(name: str) -> "jinja2.Template":
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent / "templates")
    environment = jinja2.Environment(
        loader=loader, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    return environment.get_template(name)
