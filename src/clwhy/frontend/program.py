"""A source read as far as it can be: flattened, expanded, parsed."""

from collections.abc import Mapping
from dataclasses import dataclass

from clwhy.frontend.expand import Expanded, UnreadableError, expand
from clwhy.frontend.flatten import Flat
from clwhy.frontend.parser.parse import parse
from clwhy.frontend.tree import Unit


@dataclass(frozen=True)
class Program:
    flat: Flat
    expanded: Expanded | None = None
    unit: Unit | None = None
    problem: str | None = None  # why there is no tree that can be trusted


def read_program(
    flat: Flat, predefined: Mapping[str, str], overrides: Mapping[str, str] | None = None
) -> Program:
    if flat.source.binary:
        return Program(flat, problem="the program is a binary")
    expanded = None
    try:
        expanded = expand(flat, predefined, overrides)
        unit = parse(expanded)
    except UnreadableError as error:
        return Program(flat, expanded, None, str(error))
    return Program(flat, expanded, unit, unit.errors[0] if unit.errors else None)
