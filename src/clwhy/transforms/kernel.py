"""What a transform is applied to: one kernel of a program, and one call of it."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.survey import Survey
from clwhy.frontend.flatten import Flat, flatten
from clwhy.frontend.program import Program, read_program
from clwhy.records.source import Location, Source
from clwhy.transforms.formulas import Invocation


@dataclass(frozen=True)
class Kernel:
    program: Program
    name: str
    survey: Survey | None  # None: the source cannot be analysed, or it launches kernels
    call: Invocation
    group: tuple[int, ...]  # the local size, or the driver's choice where the host gives none
    predefined: Mapping[str, str] = field(default_factory=dict)  # the device's macros
    overrides: Mapping[str, str] = field(default_factory=dict)  # other values for the user's
    elastic: tuple[int, ...] = ()  # the dimensions whose size may be rounded up
    takes_pixels: bool = False  # in place of each image, a buffer with its pixels

    @property
    def source(self) -> Source:
        return self.program.flat.source

    @property
    def location(self) -> Location | None:
        unit = self.program.unit
        function = unit.functions.get(self.name) if unit else None
        return unit.expanded.location(function.name_start) if unit and function else None

    @property
    def names(self) -> list[str]:
        """Of the kernels that a call launches, in order."""
        return [*(self.name + one.suffix for one in self.call.earlier), self.name]

    def code_of(self, name: str) -> list[str] | None:
        """All that a kernel of the program runs, as the compiler sees it."""
        unit = self.program.unit
        if unit is None or name not in unit.functions:
            return None
        return [" ".join(unit.expanded.text[f.start : f.end].split()) for f in unit.reachable(name)]

    @property
    def local_bytes(self) -> int:
        """Of a group: its variables in local memory, and its arguments there."""
        nodes = self.survey.nodes if self.survey else ()
        declared = (
            node.variable.type for node in nodes if node.kind == "variable" and node.variable
        )
        passed = (
            (p for p in self.survey.parameters if memory_type(p).space == "local")
            if self.survey
            else ()
        )
        own = sum(ctype.size for ctype in declared if ctype.space == "local")
        return own + sum(self.call.sizes.get(parameter.name, 0) for parameter in passed)

    def with_source(self, source: Source) -> Self:
        return self if source == self.source else self._read(flatten(source), self.overrides)

    def with_macros(self, overrides: Mapping[str, str]) -> Self:
        return self._read(self.program.flat, overrides)

    def _read(self, flat: Flat, overrides: Mapping[str, str]) -> Self:
        program = read_program(flat, self.predefined, overrides)
        unit, old = program.unit, self.program.unit
        if unit and len(unit.skipped) > len(old.skipped if old else ()):  # the change broke it
            program = dataclasses.replace(program, problem=unit.why(unit.skipped[-1]))
        is_read = unit and not program.problem and self.name in unit.functions
        survey = Survey(unit, self.name) if unit and is_read else None
        return dataclasses.replace(self, program=program, survey=survey, overrides=overrides)
