"""What OpenCL C's builtin functions do and cost, as builtins.toml has it."""

import functools
import tomllib
from fnmatch import fnmatchcase
from importlib import resources
from typing import Literal

import msgspec

from clwhy.frontend.tree import Node
from clwhy.records.counts import OperationClass

Effect = Literal[
    "query",  # reads a property of the launch, or of an image
    "work-item",  # a query of an id or a size
    "of-groups",  # the result depends on how the launch is cut into groups
    "varying",  # the result may differ within a group, even for equal arguments
    "barrier",  # of the whole group
    "fence",
    "collective",  # work-items of a group call it together
    "in-id-order",  # a collective whose result depends on their numbering
    "sub-group",  # depends on which work-items share a wave
    "atomic",
    "compare-exchange",
    "atomic-load",
    "signal",  # an atomic of which locks and flags are made
    "load",
    "store",
    "second-result",  # stored through its last argument
    "image",
    "read-only",  # changes nothing in the image that it is given
    "hint",  # moves no data, though it takes a pointer
    "print",
    "external",  # reaches beyond the kernel's buffers
]
SYNCHRONISING: tuple[Effect, ...] = ("barrier", "fence", "collective", "sub-group")


class Builtin(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    names: str = ""
    effects: frozenset[Effect] = frozenset()
    kind: OperationClass | Literal["free", "reinterpret"] = "other"
    flops: int = 0
    instructions: int = 1


@functools.lru_cache(maxsize=4096)
def builtin(name: str) -> Builtin:
    """One that the table lacks is a plain operation."""
    named, patterns = _table()
    matching = (row for pattern, row in patterns.items() if fnmatchcase(name, pattern))
    return named.get(name) or next(matching, Builtin())


def does(node: Node, *effects: Effect) -> bool:
    """Whether it is the call of a builtin that has any of them."""
    return node.kind == "call" and not builtin(node.op).effects.isdisjoint(effects)


@functools.cache
def _table() -> tuple[dict[str, Builtin], dict[str, Builtin]]:
    text = resources.files(__package__).joinpath("builtins.toml").read_text()
    rows = msgspec.convert(tomllib.loads(text)["builtin"], list[Builtin])
    named = {name: row for row in rows for name in row.names.split()}
    return named, {name: row for name, row in named.items() if "*" in name}
