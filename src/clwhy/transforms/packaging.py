"""Writes a chain into the user's source so that no host, changed or not, gets a wrong result.

A change that holds for every launch and build goes in place. One that needs another launch, or a
precondition, becomes a second kernel beside the original, which stays as it was. Code that other
kernels share is copied first, and code that holds only for some macro values stands under #if.
"""

import dataclasses
import itertools
import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from clwhy.analysis.group_use import group_use
from clwhy.frontend.editor import CannotRewriteError, edited
from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.program import Program
from clwhy.records.source import Source
from clwhy.records.units import listed
from clwhy.transforms.chain import Chain
from clwhy.transforms.formulas import Formula, Invocation
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.macro_guard import MacroEquals, default_marks, directive_lines, macro_guard
from clwhy.transforms.parts import changed_parts, names_in, parts_of
from clwhy.transforms.preconditions import NoOffset, all_hold, worded
from clwhy.transforms.reach import Reach, written_span
from clwhy.transforms.rejoining import rejoined
from clwhy.transforms.widening import widened

SAME_SIZES = "the same sizes"
# A kernel with image views stands under a test of these, so that any device builds the rest.
IMAGE_MACROS = {"__IMAGE_SUPPORT__": "1", "__OPENCL_C_VERSION__": "120"}
_HAS_VIEWS = "#if defined(__IMAGE_SUPPORT__) && __OPENCL_C_VERSION__ >= 120"
_SUFFIX = "_fast"
_COMMENT_WIDTH = 96


@dataclass(frozen=True)
class Package:
    chain: Chain
    program: Program
    kernel: str  # what the host launches where the guard holds
    macros: tuple[MacroEquals, ...] = ()
    stands_for: tuple[str, ...] = ()  # the kernels of several launches, if it fuses them
    promises: tuple[str, ...] = ()  # what a host must then see to, since no code can check it
    is_for_one_build: bool = False  # no #if can tell the builds in which it is right

    @property
    def source(self) -> Source:
        return self.program.flat.source

    @property
    def is_beside(self) -> bool:
        return self.kernel != self.chain.original.name

    @property
    def needs_host(self) -> bool:
        return self.is_beside or self.chain.changes_launch

    def dispatch(self, call: Invocation) -> Invocation | None:
        """What the host code does with a call. None: it launches the original kernel."""
        if not all_hold(self.chain.guard, call):
            return None
        return self.chain.launch_map.applied(call) if self.chain.changes_launch else call


def package(chain: Chain, this_build_only: bool = False) -> Package:
    """Raises CannotRewriteError where that cannot be written.

    The guard on macros takes many replays. Without it, a package is fit only to be timed.
    """
    original, changed = chain.original, chain.kernel
    guard_of = (lambda _: ()) if this_build_only else macro_guard
    macros: tuple[MacroEquals, ...] = guard_of(chain)
    with suppress(CannotRewriteError):  # more sizes, but not at the price of fewer builds
        if (wider := widened(chain)) is not chain and guard_of(wider) == macros:
            chain = wider
    rewrites = changed.source.files != original.source.files
    if rewrites:
        chain = dataclasses.replace(chain, kernel=(changed := rejoined(changed)))
    is_beside = chain.needs_host or (bool(macros) and chain.changes_launch)
    if not (is_beside or (rewrites and (macros or _is_shared(chain)))):
        return Package(chain, changed.program, original.name)
    if not is_beside:
        with suppress(CannotRewriteError):
            return _Copier(chain, macros, is_beside=False).package()
    return _Copier(chain, macros, is_beside=True).package()


def package_for_exec(chain: Chain) -> Package:
    """`exec` binds a fix to its build, so it can do without a guard on macros."""
    try:
        return package(chain)
    except CannotRewriteError:
        return dataclasses.replace(package(chain, this_build_only=True), is_for_one_build=True)


def package_beside(chain: Chain, suffix: str, heading: str, this_build_only: bool) -> Package:
    macros = () if this_build_only else macro_guard(chain)
    return _Copier(chain, macros, True, suffix, heading).package()


def end_of_line(text: str, end: int) -> tuple[int, bool]:
    """Behind what may trail a function that ends there; and whether the line holds no more."""
    rest = re.compile(r"[ \t;]*(//[^\r\n\\]*)?(?=\r?\n|\Z)").match(text, end)
    return (rest.end(), True) if rest else (end, False)


def _reaches_others(original: Kernel, changed: Kernel) -> bool:
    functions = original.program.unit.functions.values() if original.program.unit else ()
    others = (f.name for f in functions if f.is_kernel and f.name != original.name)
    return any(original.code_of(name) != changed.code_of(name) for name in others)


def _is_shared(chain: Chain) -> bool:
    """Whether other code would change too, be it code that only another build compiles."""
    original, unit = chain.original, chain.original.program.unit
    assert unit
    reach = Reach(unit, original.name)
    own = [*reach.spans, *(written_span(unit, function) for function in unit.declarations)]
    elsewhere = {
        token.text
        for token in names_in(reach.text)
        if not any(start <= token.start < end for start, end in own)
    }
    is_named = not elsewhere.isdisjoint(changed_parts(chain).keys() - {original.name})
    return is_named or _reaches_others(original, chain.kernel)


class _Copier:
    def __init__(
        self,
        chain: Chain,
        macros: tuple[MacroEquals, ...],
        is_beside: bool,
        suffix: str = _SUFFIX,
        heading: str = "",
    ):
        self._suffix, self._said = suffix, heading
        self._chain, self._macros, self._is_beside = chain, macros, is_beside
        self._original, self._name = chain.original, chain.original.name
        unit = self._original.program.unit
        assert unit
        self._unit = unit
        old, self._new = parts_of(chain.original), changed_parts(chain)
        self._taken = set(re.findall(r"\w+", chain.kernel.program.flat.for_driver))
        renamed = [name for name in self._new if name in old]
        self._names = {n: self._fresh(n) for n in renamed if is_beside or n != self._name}
        for earlier in chain.launch_map.earlier:
            self._names[self._name + earlier.suffix] = self._names[self._name] + earlier.suffix

    def package(self) -> Package:
        name = self._names.get(self._name, self._name)
        source = replace(self._placed(), options=self._chain.kernel.source.options)
        predefined = {**IMAGE_MACROS, **self._original.predefined}
        written = dataclasses.replace(self._original, predefined=predefined).with_source(source)
        before, after = (kernel.code_of(self._name) for kernel in (self._original, written))
        is_intact = before == after or not self._is_beside
        if written.program.problem or not is_intact or _reaches_others(self._original, written):
            raise CannotRewriteError("a copy of the kernel cannot stand beside the other code")
        for one in self._chain.kernel.names:
            renamed = map(self._renamed, self._chain.kernel.code_of(one) or ())
            found = map(_without_required_group, written.code_of(self._names.get(one, one)) or ())
            if [*found] != [*map(_without_required_group, renamed)]:
                raise CannotRewriteError("a copy of the kernel would not mean the same")
        return Package(self._chain, written.program, name, self._macros)

    def _renamed(self, text: str) -> str:
        found = (token for token in names_in(text) if token.text in self._names)
        return splice(text, [Edit(t.start, t.end, self._names[t.text]) for t in found])

    def _fresh(self, name: str) -> str:
        """No name starts with it either, since it may become a prefix."""
        stem = name.removesuffix(self._suffix) + (
            self._suffix.upper() if name.isupper() else self._suffix
        )
        numbered = (f"{stem}{number}" for number in itertools.count(2))
        chosen = next(
            candidate
            for candidate in itertools.chain([stem], numbered)
            if not any(f"{word}_".startswith(f"{candidate}_") for word in self._taken)
        )
        self._taken.add(chosen)
        return chosen

    def _placed(self) -> Source:
        flat = self._unit.expanded.flat
        start, end = written_span(self._unit, self._unit.functions[self._name])
        copy = "\n\n".join(map(self._copy, self._new))
        if self._chain.launch_map.views:
            copy = f"{_HAS_VIEWS}\n{copy}\n#endif"
        prefix = self._fresh(self._name.upper())
        test = "\n".join(directive_lines(self._macros, prefix))
        if self._is_beside:
            end, ends_line = end_of_line(flat.for_driver, end)
            added = f"\n\n{test}\n{copy}\n#endif" if self._macros else f"\n\n{copy}"
            edits = [Edit(end - 1, end, flat.for_driver[end - 1] + added + "\n" * (not ends_line))]
        elif self._macros:
            starts_line = flat.for_driver[start - 1] == "\n"
            opening = "\n" * (not starts_line) + f"{test}\n{copy}\n#else\n"
            ends_line = flat.for_driver[end] in "\r\n"
            closing = flat.for_driver[end - 1] + "\n#endif" + "\n" * (not ends_line)
            edits = [Edit(start, start, opening), Edit(end - 1, end, closing)]
        else:
            edits = [Edit(start, end, copy)]
        edits[:0] = default_marks(self._macros, prefix, Reach(self._unit, self._name))
        return edited(flat, edits)

    def _copy(self, name: str) -> str:
        text = self._renamed(self._new[name])
        group = [side.constant for side in self._chain.launch_map.local_size or ()]
        is_fixed = group and all(group) and "work_group_size" not in text
        if name == self._name and self._is_beside and is_fixed and self._needs_its_group():
            # Any other group then fails with an error, where it might give a wrong result.
            sides = ", ".join(map(str, [*group, 1, 1][:3]))
            text = f"__attribute__((reqd_work_group_size({sides})))\n{text}"
        is_headed = name == self._chain.kernel.names[0] and self._is_beside
        return f"{self._heading()}\n" * is_headed + text

    def _needs_its_group(self) -> bool:
        return group_use(self._chain.kernel.program, self._name) != "none"

    def _heading(self) -> str:
        chain = self._chain
        said = f"{self._name}, made faster."
        if chain.launch_map.earlier:
            said += f" Launch {launches_words(chain, self._names[self._name])}."
        elif chain.changes_launch:
            said += f" Launch it with {launch_words(chain)}."
        said += f" It is right only if {listed(worded(chain.guard))}." if chain.guard else ""
        lines = textwrap.wrap(self._said or said, _COMMENT_WIDTH, break_on_hyphens=False)
        return "\n".join(f"// {line}" for line in lines)


def _without_required_group(code: str) -> str:
    return re.sub(r"^__attribute__ \( \( reqd_work_group_size \([^)]*\) \) \) ", "", code)


def launches_words(chain: Chain, kernel: str) -> str:
    """Each launch of a fix that has several, and the buffers that they share."""
    new = chain.launch_map
    maps = {kernel + one.suffix: one.launch_map for one in new.earlier} | {kernel: new}
    each = (f"{name} with {launch_words(chain, one) or SAME_SIZES}" for name, one in maps.items())
    buffers = listed([f"{nbytes} bytes for {name}" for name, nbytes in new.scratch])
    return f"{', then '.join(each)}; they share {buffers}"


def launch_words(chain: Chain, launch_map: LaunchMap | None = None) -> str:
    """The new launch, or an earlier one, over the sizes that the host passes now."""
    new, dimensions = launch_map or chain.launch_map, len(chain.original.call.launch.global_size)
    same, parts = LaunchMap.identity(dimensions), []
    if new.global_size != same.global_size:
        parts.append(f"the global size {_array(new.global_size)}")
    if new.local_size != same.local_size:
        parts.append(f"the local size {_array(new.local_size)}")
    if new.sets_offset or (new.offset != same.offset and NoOffset() not in chain.guard):
        parts.append(f"the offset {_array(new.offset)}")
    parts += [f"{nbytes} bytes for {name}" for name, nbytes in new.local_bytes]
    parts += [f"{v.name} as an {v.order} {v.type} image over {v.buffer}" for v in new.views]
    return listed(parts) if parts else ""


def _array(formulas: Sequence[Formula] | None) -> str:
    return f"({', '.join(map(str, formulas))})" if formulas else "NULL"
