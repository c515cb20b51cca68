"""Which values of the user's macros a chain is right for, as a test for the preprocessor.

A transform sees one expansion of the source. Its proof holds for another value of a macro if
replaying it there writes the very same patch. Any other macro is pinned to the value that it has.
"""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from clwhy.analysis.group_use import group_use_in
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.edits import Edit
from clwhy.frontend.preprocess import macros_at
from clwhy.frontend.preprocessor.conditions import INTEGER
from clwhy.frontend.tokens import Word
from clwhy.frontend.tree import SCALAR_SIZES
from clwhy.transforms.chain import Chain
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.memory.local_room import PORTABLE_LOCAL_BYTES
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.parts import changed_parts
from clwhy.transforms.preconditions import NoAlias
from clwhy.transforms.reach import Conditional, Reach
from clwhy.transforms.signature import passed
from clwhy.transforms.widening import widened

_OTHER_TYPES = ("float", "double", "int", "uint", "long", "uchar", "float4")
_TYPE = re.compile(rf"({'|'.join(SCALAR_SIZES)})(2|3|4|8|16)?")
_NUMBER = re.compile(r"\.?\d[\w.+-]*")
_TYPE_WORDS = frozenset(["unsigned", "signed", "char", "short", "int", "long"])
# The compiler's own macros, which only it expands.
_NAMED_INTEGER = re.compile(r"[US]?(CHAR|SHRT|INT|LONG)_(MAX|MIN)|CLK_\w+")
_NAMED_FLOAT = re.compile(r"(FLT|DBL|HALF|M)_[A-Z\d_]+|INFINITY|NAN|MAXFLOAT|HUGE_VALF?")
_ARITHMETIC = frozenset(["+", "-", "*", "/", "%", "(", ")", "<<", ">>", "|", "&", "~", "^"])
_SHORT_TEST = 80  # characters; a longer #if has one test a line
_MOST_VARIED = 3  # macros of one kind; each takes several replays


@dataclass(frozen=True)
class MacroEquals:
    """A precondition on the build. The fixed code is compiled only where it holds."""

    name: str
    values: tuple[str, ...]  # any of these. With none, the macro is not defined.
    form: Literal["defined", "default", "number", "word"]

    def __str__(self) -> str:
        if self.form == "default":
            return f"{self.name} is {'not ' if self.values else ''}given by an option"
        if self.form == "defined":
            return f"{self.name} is {'' if self.values else 'not '}defined"
        return f"{self.name} is {' or '.join(value or 'empty' for value in self.values)}"


def macro_guard(chain: Chain, generated: Collection[str] = ()) -> tuple[MacroEquals, ...]:
    """Raises CannotRewriteError if the chain rests on a macro that no #if can test.

    A host writes the `generated` ones into the source, so they vary as those of options do.
    """
    kernel, unit = chain.original, chain.original.program.unit
    if unit is None or kernel.survey is None:
        return ()
    reach = Reach(unit, kernel.name)
    only_regroups = not chain.is_widened and all(isinstance(step, SetGroup) for step in chain.steps)
    macros = _Macros(chain, reach, generated)
    is_free = only_regroups and group_use_in(reach.written) == "none"
    return tuple(dict.fromkeys(macros.functions() if is_free else macros.guard()))


def macro_words(guard: Sequence[MacroEquals]) -> list[str]:
    """A real program has dozens of switches that are off, so those are named together."""
    absent = [one for one in guard if one.form == "defined" and not one.values]
    if len(absent) < 2:
        return [*map(str, guard)]
    none = f"none of {', '.join(one.name for one in absent)} is defined"
    return [*(str(one) for one in guard if one not in absent), none]


def default_marks(guard: Sequence[MacroEquals], prefix: str, reach: Reach) -> list[Edit]:
    """Once a macro has its default, only a mark beside that tells it from an option's value."""
    names = {one.name for one in guard if one.form == "default"}
    return [
        Edit(line.start, line.start, f"#define {prefix}_DEFAULT_{line.words[1]}\n")
        for line in reach.lines
        if line.name == "define" and names.intersection(line.words[1:2])
        if reach.unit.expanded.flat.origin(line.start)
    ]


def directive_lines(guard: Sequence[MacroEquals], prefix: str) -> list[str]:
    """The #if, behind the definitions that it needs. `prefix` starts their names."""
    definitions, tests = [], []
    for one in guard:
        if one.form in ("defined", "default"):
            name = one.name if one.form == "defined" else f"{prefix}_DEFAULT_{one.name}"
            tests.append(f"{'' if one.values else '!'}defined({name})")
        elif one.form == "number":
            tests.append(f"({one.name}) == {one.values[0]}")
        else:
            stem = f"{prefix}_IS_{'_'.join(one.values) or 'EMPTY'}_"
            definitions += [f"#define {stem}{word} {test}" for word, test in _pasted(one.values)]
            tests.append(f"({prefix}_JOIN({stem}, {one.name}) + 0)")
    if definitions:
        joined = f"#define {prefix}_JOIN(a, b) {prefix}_PASTE(a, b)"
        definitions[:0] = [f"#define {prefix}_PASTE(a, b) a##b", joined]
    joint = " && " if sum(map(len, tests)) < _SHORT_TEST else " \\\n    && "
    lines = [*dict.fromkeys(definitions), "#if " + joint.join(tests)]
    if numbers := [f"({one.name})" for one in guard if one.form == "number"]:
        why = "#if would take a variable for 0"
        lines.append(f"enum {{ {prefix}_NEEDS_CONSTANTS = 0 * {' * '.join(numbers)} }};  // {why}")
    return lines


def _pasted(values: Sequence[str]) -> list[tuple[str, str]]:
    """What each first word of the macro makes of the test. A second word must parse too."""
    found = {value: "1 +" if value in ("short", "long") else "1" for value in values}
    if _TYPE.fullmatch(values[0]):
        found = dict.fromkeys(["unsigned", "signed", "short", "long"], "0 &&") | found
    elif values[0].islower():
        found[f"_cl_{values[0]}"] = "1"  # PoCL renames the built-in functions with macros
    return sorted(found.items(), key=lambda pair: pair[1] == "0 &&")


class _Macros:
    def __init__(self, chain: Chain, reach: Reach, generated: Collection[str]):
        self._chain, self._reach, self._kernel = chain, reach, chain.original
        flat = self._kernel.program.flat
        self._expander, self._definitions = macros_at(
            flat, self._kernel.predefined, reach.kernel_span.start
        )
        self._given = {name for name, at in self._definitions.items() if not flat.origin(at.start)}
        self._given |= self._definitions.keys() & generated
        self._conditionals = list(reach.conditionals())
        self._defaults = {name for one in self._conditionals for name in self._defaults_of(one)}

    def functions(self) -> Iterator[MacroEquals]:
        """The options that choose among the program's functions, if some may read their group."""
        for name in sorted(self._given & self._reach.words):
            words = self._expansion(name)
            chooses = len(words) == 1 and words[0] in self._reach.unit.functions
            if chooses and group_use_in(self._reach.text) != "none":
                yield MacroEquals(name, (words[0],), "word")

    def guard(self) -> Iterator[MacroEquals]:
        yield from self._branches()
        kinds: defaultdict[str, dict[str, list[str]]] = defaultdict(dict)
        for name in self._definitions:
            if name in self._reach.words and self._is_value(name):
                words = self._expansion(name)
                kinds[_kind_of(words)][name] = words
        is_open = self._given | self._defaults
        for name in [*filter(self._is_factor, kinds["integer"])]:
            if (differs := self._differs({name: "1.375f"})) is False:
                del kinds["integer"][name]
            elif differs and name in is_open:
                raise _untestable(name)
        yield from self._integers(kinds["integer"])
        yield from self._types(kinds["type"])
        for name, words in kinds["word"].items():
            if name in is_open:
                yield MacroEquals(name, ("".join(words),), "word")
        for name, words in kinds["float"].items():
            other = " ".join("1.375f" if _is_number(word) else word for word in words)
            if name in is_open and self._differs({name: other}):
                raise CannotRewriteError(f"the change would write out the value of {name}")
        for name in sorted(kinds["code"].keys() & is_open) if self._reads_code else ():
            if name not in self._given:
                yield MacroEquals(name, ("",), "default")
            elif name in self._written_words:  # else it is part of another, which is judged whole
                raise _untestable(name)

    @property
    def _reads_code(self) -> bool:
        chain = self._chain
        rests_on_buffers = any(isinstance(one, NoAlias) for one in chain.guard)
        reads_operations = any(step.reads_operations for step in chain.steps)
        return chain.reads_constants or chain.is_widened or rests_on_buffers or reads_operations

    @property
    def _written_words(self) -> set[str]:
        """Those of the kernel's text, apart from the values of options."""
        flat, reach = self._kernel.program.flat, self._reach
        texts = (reach.text[slice(*span)] for span in reach.spans if flat.origin(span.start))
        return {word for text in texts for word in re.findall(r"\w+", text)}

    def _is_factor(self, name: str) -> bool:
        """An integer that only becomes a float. The next build may give 0.5f, which breaks #if."""
        unit, line = self._kernel.program.unit, self._definitions[name]
        assert unit
        converted = (
            node.children[0]
            for function in unit.functions.values()
            for node in unit.nodes_of(function)
            if node.kind in ("convert", "cast") and node.type.kind == "float"
        )
        tokens = [
            unit.expanded.token_at(node.start) for node in converted if node.kind == "literal"
        ]
        own = [t for t in tokens if t.spelled and line.start <= t.spelled.start < line.end]
        return bool(own) and len(own) == unit.expanded.copies_of(own[0]) and len(line.words) == 3

    def _is_value(self, name: str) -> bool:
        """Unless a -D may give it, one with arguments is code, and one of others follows them."""
        body = self._definitions[name].words[2:]
        is_plain = self._expander.macros[name].arity is None
        follows = any(word in self._definitions for word in body)
        return name in self._given | self._defaults or (is_plain and not follows)

    def _expansion(self, name: str) -> list[str]:
        if self._expander.macros[name].arity is not None:
            return self._definitions[name].words[1:]
        return [
            word.text for use in self._expander.expand([Word(name, 0, 0)]) for word in use.words
        ]

    def _defaults_of(self, conditional: Conditional) -> set[str]:
        """The macros that it tests and then defines."""
        start, end = conditional.span
        inside = (line for line in self._reach.lines if start <= line.start < end)
        defined = {line.words[1] for line in inside if line.name == "define" and line.words[1:]}
        return defined.intersection(conditional.tests[0].words[1:])

    def _branches(self) -> Iterator[MacroEquals]:
        switches: dict[str, None] = {}
        for conditional in self._conditionals:
            for name in sorted(self._defaults_of(conditional)) if conditional.tests[1:] else ():
                yield MacroEquals(name, ("",) * (name not in self._given), "default")
            for line in conditional.tests:
                for at, name in enumerate(line.words[1:], 1):
                    asks_if_defined = (
                        "def" in line.name or "defined" in line.words[max(at - 2, 0) : at]
                    )
                    if not name.isidentifier() or name == "defined":
                        continue
                    if asks_if_defined or name not in self._expander.macros:
                        if name not in self._defaults_of(conditional):
                            switches[name] = None
                    else:
                        yield from self._compared(name)
        if not self._is_indifferent_to(list(switches)):
            for name in switches:
                yield MacroEquals(name, ("",) * (name in self._expander.macros), "defined")

    def _compared(self, name: str) -> Iterator[MacroEquals]:
        is_plain = self._expander.macros[name].arity is None
        words = self._expansion(name) if is_plain else []
        if _kind_of(words) == "integer":
            yield MacroEquals(name, (_bracketed(words),), "number")
        elif name in self._given:
            raise _untestable(name)

    def _is_indifferent_to(self, switches: list[str]) -> bool:
        """To every way of giving them or leaving them out. Only a plain #ifdef has just two."""
        tests = (test for one in self._conditionals for test in one.tests)
        compared = {word for test in tests if "def" not in test.name for word in test.words}
        is_fixed = (name in self._expander.macros and name not in self._given for name in switches)
        if len(switches) > _MOST_VARIED or compared.intersection(switches) or any(is_fixed):
            return False
        source = self._kernel.source
        for count in range(1, len(switches) + 1):
            for flipped in itertools.combinations(switches, count):
                kept = (o for o in source.options if o[2:].partition("=")[0] not in flipped)
                options = (*kept, *(f"-D{name}" for name in flipped if name not in self._given))
                other = self._kernel.with_source(replace(source, options=options))
                if other.survey is None or not self._replays(other, with_parts=True):
                    return False
        return True

    def _integers(self, macros: dict[str, list[str]]) -> Iterator[MacroEquals]:
        others = {name: str(13 + 2 * rank) for rank, name in enumerate(macros)}
        if macros and (self._chain.reads_constants or self._differs(others) is not False):
            for name, words in macros.items():
                yield MacroEquals(name, (_bracketed(words),), "number")

    def _types(self, macros: dict[str, list[str]]) -> Iterator[MacroEquals]:
        is_few = len(macros) <= _MOST_VARIED
        outcomes = {
            name: {other: self._differs({name: other}) for other in _OTHER_TYPES if [other] != own}
            for name, own in (macros.items() if is_few else ())
        }
        together = len(macros) == 1 or not (
            macros and is_few and self._differs(dict.fromkeys(macros, "double"))
        )
        for name, words in macros.items():
            if is_few and together and not any(outcomes[name].values()):
                continue
            if len(words) > 1:
                raise _untestable(name)
            tried = outcomes[name] if is_few and together else {}
            alike = (other for other, differs in tried.items() if differs is False)
            yield MacroEquals(name, (*words, *alike), "word")

    def _differs(self, overrides: dict[str, str]) -> bool | None:
        """None if the original does not compile with those values either."""
        other = self._kernel.with_macros(overrides)
        return None if other.survey is None else not self._replays(other)

    def _replays(self, kernel: Kernel, with_parts: bool = False) -> bool:
        """The parts that would be copied can differ only where other branches are compiled."""
        chain = self._chain
        try:
            again = Chain.start(kernel).then(*chain.steps)
            again = widened(again) if chain.is_widened else again
            if with_parts and changed_parts(again) != changed_parts(chain):
                return False
        except CannotRewriteError:
            return False
        room = max(PORTABLE_LOCAL_BYTES, *map(_local_bytes, (kernel, chain.kernel)))
        return _outcome(again) == _outcome(chain) and _local_bytes(again.kernel) <= room


def _outcome(chain: Chain) -> object:
    parameters = chain.original.survey.parameters if chain.original.survey else ()
    signature = [passed(chain, parameter) for parameter in parameters]
    return chain.kernel.source.files, chain.guard, chain.launch_map, signature


def _untestable(name: str) -> CannotRewriteError:
    return CannotRewriteError(f"it rests on the macro {name}, which #if cannot test")


def _is_number(word: str) -> bool:
    return any(form.fullmatch(word) for form in (_NUMBER, _NAMED_INTEGER, _NAMED_FLOAT))


def _local_bytes(kernel: Kernel) -> int:
    nodes = kernel.program.unit.nodes(kernel.name) if kernel.program.unit else ()
    types = (node.variable.type for node in nodes if node.kind == "variable" and node.variable)
    return sum(ctype.size for ctype in types if ctype.space == "local")


def _kind_of(words: list[str]) -> str:
    rest = [word for word in words if word not in _ARITHMETIC]
    if rest and all(INTEGER.fullmatch(word) or _NAMED_INTEGER.fullmatch(word) for word in rest):
        return "integer"
    if words and (_TYPE.fullmatch(" ".join(words)) or _TYPE_WORDS.issuperset(words)):
        return "type"
    if any(map(_is_number, rest)) and all(
        _is_number(word) or _TYPE.fullmatch(word) or word in ",{}" for word in rest
    ):
        is_cast_integer = all(
            INTEGER.fullmatch(w) or w in ("int", "uint", "long", "ulong") for w in rest
        )
        return "code" if is_cast_integer else "float"
    return "word" if len(words) <= 1 and all(map(str.isidentifier, words)) else "code"


def _bracketed(words: list[str]) -> str:
    return words[0] if len(words) == 1 else f"({' '.join(words)})"
