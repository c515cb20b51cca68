"""One launch's sizes, repeats and arguments, as expressions over the tuned parameters."""

import re
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any, Self

from msgspec.structs import replace

from clwhy.cases.load import blamed_on
from clwhy.records.case import Stage
from clwhy.records.errors import InputError
from clwhy.records.tuning import Settings
from clwhy.workflows.tune.expression import Expression, parse

_GROUP_NAMES = ("local_x", "local_y", "local_z")
_LOCAL = re.compile(r"\s*local\s*:")

Scope = Mapping[str, Expression]


def constants(args: Mapping[str, Any]) -> dict[str, Expression]:
    return {n: Expression.constant(v) for n, v in args.items() if isinstance(v, int | float)}


@dataclass(frozen=True)
class Arguments:
    numbers: dict[str, Expression]
    local_counts: dict[str, Expression]  # of elements in local memory

    @classmethod
    def read(cls, texts: Mapping[str, str], scope: Scope) -> Self:
        counts = {n: _LOCAL.sub("", text, 1) for n, text in texts.items() if _LOCAL.match(text)}
        return cls(
            {name: parse(text, scope) for name, text in texts.items() if name not in counts},
            {name: parse(text, scope) for name, text in counts.items()},
        )

    def values(self, settings: Settings) -> dict[str, Any]:
        counts = {n: f"local:{count.size(settings)}" for n, count in self.local_counts.items()}
        return {name: number.value(settings) for name, number in self.numbers.items()} | counts


@dataclass(frozen=True)
class LaunchPlan:
    written: Stage
    group_names: tuple[str, ...]  # the sides of its group, if they are searched
    global_size: tuple[Expression, ...]
    local_size: tuple[Expression, ...]  # empty: the driver picks
    repeat: Expression
    args: Arguments

    @property
    def sizes(self) -> list[Expression]:
        return [*self.global_size, *self.local_size, *self.args.local_counts.values()]

    def stage(self, settings: Settings) -> Stage:
        """A launch that is left out needs no valid sizes, and keeps those that were written."""
        written, repeat = self.written, self.repeat.size(settings)
        if not repeat:
            return replace(written, repeat=0)
        launch = replace(
            written.launch,
            global_size=tuple(side.size(settings) for side in self.global_size),
            local_size=tuple(side.size(settings) for side in self.local_size) or None,
        )
        return Stage(written.kernel, launch, written.args | self.args.values(settings), repeat)


@dataclass(frozen=True)
class LaunchSpec:
    """What the case file says may change in one launch."""

    written: Stage
    global_size: Sequence[int | str] | None
    local: Sequence[int | str] | str | None  # the text is "auto"
    repeat: int | str | None = None
    args: Mapping[str, Any] = field(default_factory=dict)
    number: int | None = None  # in its sequence

    @property
    def group_names(self) -> tuple[str, ...]:
        names = _GROUP_NAMES[: len(self.written.launch.global_size)] if self.local == "auto" else ()
        return tuple(f"{name}_{self.number}" if self.number else name for name in names)

    def plan(self, scope: Scope) -> LaunchPlan:
        launch, scope = self.written.launch, {**scope, **constants(self.written.args)}
        local = self.group_names or self.local or launch.local_size or ()
        with blamed_on(self.number) if self.number else nullcontext():
            return LaunchPlan(
                self.written,
                self.group_names,
                self._sizes("global", self.global_size or launch.global_size, scope),
                self._sizes("local", local, scope),
                parse(str(self.written.repeat if self.repeat is None else self.repeat), scope),
                Arguments.read({name: self._text(name) for name in self.args}, scope),
            )

    def _text(self, name: str) -> str:
        if not isinstance(self.args[name], str | int | float):
            raise InputError(
                f"tune.args.{name} takes an expression. The values to search go under "
                "[tune.variables]."
            )
        return str(self.args[name])

    def _sizes(self, name: str, sizes: Sequence[int | str], scope: Scope) -> tuple[Expression, ...]:
        dimensions = len(self.written.launch.global_size)
        if sizes and len(sizes) != dimensions:
            raise InputError(
                f"tune.{name} takes one size for each dimension of the launch: {dimensions}, not "
                f"{len(sizes)}. The values to search go under [tune.variables]."
            )
        return tuple(parse(str(size), scope) for size in sizes)
