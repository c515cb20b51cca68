"""Writes a chain into the user's source so that no host, changed or not, gets a wrong result.

A change that holds for every launch and build goes in place. One that needs another launch, or a
precondition, becomes a second kernel beside the original, which stays as it was. Code that other
kernels share is copied first, and code that holds only for some macro values stands under #if.
"""

import graphlib
import itertools
import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec.structs import replace

from clwhy.records.source import Source
from clwhy.records.units import listed
from clwhy.source.editor import CannotRewriteError
from clwhy.source.edits import Edit, edited, splice
from clwhy.source.expand import Span
from clwhy.source.group_use import group_use
from clwhy.source.preprocessor.preprocess import macros_at
from clwhy.source.program import Program
from clwhy.source.tokens import code_tokens
from clwhy.source.tree import Unit
from clwhy.transforms.chain import Chain
from clwhy.transforms.formulas import Formula, Invocation
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.macro_guard import MacroEquals, directive_lines, macro_guard
from clwhy.transforms.preconditions import NoOffset, all_hold
from clwhy.transforms.reach import Reach, written_span

_SUFFIX = "_fast"
_COMMENT_WIDTH = 96


@dataclass(frozen=True)
class Package:
    chain: Chain
    program: Program
    kernel: str  # what the host launches where the guard holds
    macros: tuple[MacroEquals, ...] = ()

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


def package(chain: Chain) -> Package:
    """Raises CannotRewriteError where that cannot be written."""
    original, changed = chain.original, chain.kernel
    macros = macro_guard(chain)
    rewrites = changed.source.files != original.source.files
    is_beside = chain.needs_host or (bool(macros) and chain.changes_launch)
    if not (is_beside or (rewrites and (macros or _reaches_others(original, changed)))):
        return Package(chain, changed.program, original.name)
    if not is_beside:
        with suppress(CannotRewriteError):
            return _Copier(chain, macros, is_beside=False).package()
    return _Copier(chain, macros, is_beside=True).package()


def _code(kernel: Kernel, name: str) -> list[list[str]] | None:
    """All that a kernel runs, as the compiler sees it."""
    unit = kernel.program.unit
    if unit is None or name not in unit.functions:
        return None
    return [unit.expanded.text[f.start : f.end].split() for f in unit.reachable(name)]


def _reaches_others(original: Kernel, changed: Kernel) -> bool:
    functions = original.program.unit.functions.values() if original.program.unit else ()
    others = (f.name for f in functions if f.is_kernel and f.name != original.name)
    return any(_code(original, name) != _code(changed, name) for name in others)


def _written(unit: Unit, span: Span) -> str:
    """From the user's file, since the flat text has marks of its own."""
    flat = unit.expanded.flat
    first, last = flat.origin(span.start), flat.origin(span.end - 1)
    if first is None or last is None or first[0] != last[0]:
        return flat.for_driver[slice(*span)]
    return flat.source.files[first[0]][first[1] : last[1] + 1].replace("\r\n", "\n")


def _parts(kernel: Kernel) -> dict[str, str]:
    """The text of the macros in force, then of the kernel's functions, each after its callees."""
    unit = kernel.program.unit
    assert unit
    start = written_span(unit, unit.functions[kernel.name]).start
    _, lines = macros_at(kernel.program.flat, kernel.predefined, start)
    used = Reach(unit, kernel.name).words
    spans = {name: Span(line.start, line.end) for name, line in lines.items() if name in used}
    callees = {
        function: {callee for node in unit.nodes_of(function) if (callee := unit.callee(node))}
        for function in sorted(unit.reachable(kernel.name), key=lambda function: function.start)
    }
    in_order = {f: sorted(called, key=lambda g: g.start) for f, called in callees.items()}
    try:
        for function in graphlib.TopologicalSorter(in_order).static_order():
            spans[function.name] = written_span(unit, function)
    except graphlib.CycleError:
        raise CannotRewriteError("the kernel's functions are recursive") from None
    return {name: _written(unit, span).strip() for name, span in spans.items()}


class _Copier:
    def __init__(self, chain: Chain, macros: tuple[MacroEquals, ...], is_beside: bool):
        self._chain, self._macros, self._is_beside = chain, macros, is_beside
        self._original, self._name = chain.original, chain.original.name
        unit = self._original.program.unit
        assert unit
        self._unit = unit
        old, self._new = _parts(chain.original), _parts(chain.kernel)
        self._taken = set(re.findall(r"\w+", chain.kernel.program.flat.for_driver))
        self._copied = {name for name, text in self._new.items() if old.get(name) != text}
        self._copied.add(self._name)
        words = {name: {t.text for t in code_tokens(text)} for name, text in self._new.items()}
        while users := {n for n in words.keys() - self._copied if words[n] & self._copied}:
            self._copied |= users
        renamed = [name for name in self._new if name in self._copied and name in old]
        self._names = {n: self._fresh(n) for n in renamed if is_beside or n != self._name}

    def package(self) -> Package:
        name = self._names.get(self._name, self._name)
        source = replace(self._placed(), options=self._chain.kernel.source.options)
        written = self._original.with_source(source)
        renamed = [
            [self._names.get(word, word) for word in words]
            for words in _code(self._chain.kernel, self._name) or ()
        ]
        is_intact = not self._is_beside or _code(written, self._name) == _code(
            self._original, self._name
        )
        if written.program.problem or not is_intact or _reaches_others(self._original, written):
            raise CannotRewriteError("a copy of the kernel cannot stand beside the other code")
        found = [_without_required_group(words) for words in _code(written, name) or ()]
        if found != [_without_required_group(words) for words in renamed]:
            raise CannotRewriteError("a copy of the kernel would not mean the same")
        return Package(self._chain, written.program, name, self._macros)

    def _fresh(self, name: str) -> str:
        stem = name.removesuffix(_SUFFIX) + (_SUFFIX.upper() if name.isupper() else _SUFFIX)
        numbered = (f"{stem}{number}" for number in itertools.count(2))
        chosen = next(n for n in itertools.chain([stem], numbered) if n not in self._taken)
        self._taken.add(chosen)
        return chosen

    def _placed(self) -> Source:
        flat = self._unit.expanded.flat
        start, end = written_span(self._unit, self._unit.functions[self._name])
        copy = "\n\n".join(self._copy(name) for name in self._new if name in self._copied)
        test = "\n".join(directive_lines(self._macros, self._fresh(self._name.upper())))
        if self._is_beside:
            rest = re.compile(r"[ \t;]*(//[^\r\n\\]*)?(?=\r?\n|\Z)").match(flat.for_driver, end)
            end = rest.end() if rest else end
            added = f"\n\n{test}\n{copy}\n#endif" if self._macros else f"\n\n{copy}"
            edits = [Edit(end - 1, end, flat.for_driver[end - 1] + added + "\n" * (not rest))]
        elif self._macros:
            starts_line = flat.for_driver[start - 1] == "\n"
            opening = "\n" * (not starts_line) + f"{test}\n{copy}\n#else\n"
            ends_line = flat.for_driver[end] in "\r\n"
            closing = flat.for_driver[end - 1] + "\n#endif" + "\n" * (not ends_line)
            edits = [Edit(start, start, opening), Edit(end - 1, end, closing)]
        else:
            edits = [Edit(start, end, copy)]
        if "\r\n" in flat.for_driver:
            edits = [edit._replace(text=re.sub(r"\r?\n", "\r\n", edit.text)) for edit in edits]
        source = edited(flat, edits)
        if source is None:
            raise CannotRewriteError("the kernel comes from a build option")
        return source

    def _copy(self, name: str) -> str:
        text = self._new[name]
        tokens = [token for token in code_tokens(text) if token.kind == "name"]
        edits = [Edit(t.start, t.end, self._names[t.text]) for t in tokens if t.text in self._names]
        group = [side.constant for side in self._chain.launch_map.local_size or ()]
        is_fixed = group and all(group) and "work_group_size" not in text
        if name == self._name and self._is_beside and is_fixed and self._needs_its_group():
            # Any other group then fails with an error, where it might give a wrong result.
            sides = ", ".join(map(str, [*group, 1, 1][:3]))
            edits.insert(0, Edit(0, 0, f"__attribute__((reqd_work_group_size({sides})))\n"))
        is_headed = name == self._name and self._is_beside
        return f"{self._heading()}\n" * is_headed + splice(text, edits)

    def _needs_its_group(self) -> bool:
        return group_use(self._chain.kernel.program, self._name) != "none"

    def _heading(self) -> str:
        chain = self._chain
        said = f"{self._name}, made faster."
        said += f" Launch it with {launch_words(chain)}." if chain.changes_launch else ""
        said += f" It is right only if {listed([*map(str, chain.guard)])}." if chain.guard else ""
        lines = textwrap.wrap(said, _COMMENT_WIDTH, break_on_hyphens=False)
        return "\n".join(f"// {line}" for line in lines)


def _without_required_group(words: list[str]) -> str:
    return re.sub(
        r"^__attribute__ \( \( reqd_work_group_size \([^)]*\) \) \) ", "", " ".join(words)
    )


def launch_words(chain: Chain) -> str:
    """The new launch, over the sizes that the host passes now."""
    new, dimensions = chain.launch_map, len(chain.original.call.launch.global_size)

    same, parts = LaunchMap.identity(dimensions), []
    if new.global_size != same.global_size:
        parts.append(f"the global size {_array(new.global_size)}")
    if new.local_size != same.local_size:
        parts.append(f"the local size {_array(new.local_size)}")
    if new.offset != same.offset and NoOffset() not in chain.guard:
        parts.append(f"the offset {_array(new.offset)}")
    parts += [f"{nbytes} bytes for {name}" for name, nbytes in new.local_bytes]
    return listed(parts) if parts else ""


def _array(formulas: Sequence[Formula] | None) -> str:
    return f"({', '.join(map(str, formulas))})" if formulas else "NULL"
