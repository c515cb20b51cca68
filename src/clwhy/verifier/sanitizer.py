"""Writes a copy of a kernel that is safe on any launch and any data, and says what went wrong."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from typing import Literal

from clwhy.analysis.accesses import Access, is_packed, memory_type
from clwhy.analysis.builtins import does
from clwhy.analysis.images import ImageAccess
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import LOOPS, Node, Space, Variable
from clwhy.measure.counting.instrument import Writer, rewritten
from clwhy.measure.counting.layout import CounterLayout, Site
from clwhy.measure.counting.prelude import library, noted_late
from clwhy.records.launch import Launch
from clwhy.records.source import Location
from clwhy.verifier import bounds_checks

FaultKind = Literal["outside", "misaligned", "race", "clash", "uninitialized", "endless"]
FAULT_BITS: dict[FaultKind, int] = {
    "outside": 1,
    "misaligned": 2,
    "race": 4,  # a load and a store
    "clash": 8,  # two stores, perhaps of one value
    "uninitialized": 16,
}
# The book, in words. Stray stores land in the sink, and stray loads get the zeros after it.
SINK_WORDS = 1024
TRIPS, FAULTS = 2 * SINK_WORDS, 2 * SINK_WORDS + 32
# The table. A row has an object's size in two words, and its shadow's start, granule and stride.
FUEL, WATCHES, ROWS, ROW_WORDS = 0, 1, 2, 5
ITEM_BITS = 20
_MOST_INLINED = 48


@dataclass(frozen=True)
class CheckedAccess:
    at: Location
    text: str
    objects: tuple[str, ...]
    stores: bool
    is_foreign: bool = False


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    site: CheckedAccess | None = None

    def __str__(self) -> str:
        if self.site is None:
            return "a loop does not end"
        if self.kind == "outside" and self.site.is_foreign:
            unknown = "follows a pointer that came as data, to none of the case's buffers,"
            return f"{self.site.text} {unknown} at {self.site.at}"
        names = " or ".join(self.site.objects)
        what = {
            "outside": f"{'writes' if self.site.stores else 'reads'} outside {names}",
            "misaligned": f"needs more alignment than {names} has",
            "race": "races with another work-item",
            "clash": "writes what another work-item writes",
            "uninitialized": "reads local memory that was never written",
        }
        return f"{self.site.text} {what[self.kind]} at {self.site.at}"


@dataclass(frozen=True)
class Memory:
    """A buffer or an array that the kernel reaches."""

    name: str
    space: Space
    size: int | None  # None: an argument's
    granule: int  # every access takes whole ones
    stored: bool


@dataclass(frozen=True)
class Sanitized:
    text: str
    objects: tuple[Memory, ...]
    sites: tuple[CheckedAccess, ...]
    is_complete: bool  # every access is guarded and watched, and every loop guarded
    sees_races: bool  # only barriers order its work-items


def sanitize(survey: Survey) -> Sanitized:
    writer, unit = _SanitizerWriter(survey), survey.unit
    nodes = list(unit.nodes(survey.kernel))
    constants = {
        "HAS_BARRIERS": int(any(does(node, "barrier") for node in nodes)),
        "MANY_SITES": int(len(writer.layout.places) > _MOST_INLINED),
        "OBJECTS": max(len(writer.objects), 1),
        "TRIPS": TRIPS,
        "FAULTS": FAULTS,
        "ITEM_BITS": ITEM_BITS,
        "FUEL": FUEL,
        "WATCHES": WATCHES,
        "ROWS": ROWS,
        "ROW_WORDS": ROW_WORDS,
        **{kind.upper(): bit for kind, bit in FAULT_BITS.items()},
    }
    parts = [f"#define _CW_{name} {value}u\n" for name, value in constants.items()]
    parts += [
        library("blocks.cl"),
        resources.files(__package__).joinpath("sanitizer.cl").read_text(),
    ]
    parts += [_checker(site, access, writer.objects) for site, access in enumerate(survey.accesses)]
    checked: list[Site] = [*survey.accesses]
    for site, check in _further_checks(writer, len(checked)):
        checked.append(site)
        parts.append(check)
    sites = (
        CheckedAccess(
            unit.location(a.node),
            unit.spelling(a.node),
            tuple(variable.name for variable in a.objects),
            a.stores,
            isinstance(a, Access) and a.is_foreign,
        )
        for a in checked
    )
    orders = any(does(n, "fence", "collective", "sub-group") for n in nodes)
    # Such a read is guarded, and cannot race.
    plain_reads = {
        one.node
        for one in survey.images
        if one.kind == "1d_buffer" and "read_only" in one.image.type.spelling
    }
    return Sanitized(
        "".join(parts) + rewritten(writer),
        tuple(_memory(variable, survey) for variable in writer.objects),
        tuple(sites),
        is_complete=plain_reads.issuperset(survey.unseen)
        and not any(node.kind == "goto" for node in nodes),
        sees_races=not orders and not any(_may_signal(access) for access in survey.accesses),
    )


def _further_checks(writer: Writer, first: int) -> Iterator[tuple[Site, str]]:
    layout, numbers, sites = writer.layout, writer.objects, itertools.count(first)
    late = noted_late(layout.survey)
    for access in layout.generic:
        sink = f"s->book + {0 if access.stores else SINK_WORDS}"
        yield access, bounds_checks.generic_check(next(sites), access, numbers, late, sink)
    for number, move in enumerate(layout.blocks):
        for which, side in enumerate(move.sides):
            yield side, bounds_checks.block_check(f"{number}_{which}", next(sites), side, numbers)
    for number, image in enumerate(layout.survey.images):
        yield image, bounds_checks.image_check(number, next(sites), image, layout)


def _may_signal(access: Access) -> bool:
    """Locks and flags order work-items too, and so may the lockstep of a wave."""
    swaps = does(access.node, "signal")
    return swaps or (access.operand_type.volatile and not access.atomic)


def _memory(variable: Variable, survey: Survey) -> Memory:
    accesses = [access for access in survey.accesses if variable in access.objects]
    granule = math.gcd(*(n for a in accesses for n in (a.size, a.shift, _alignment(a)))) or 1
    size = None if variable.type.kind == "pointer" else variable.type.size
    stored = any(access.stores for access in accesses)
    return Memory(variable.name, memory_type(variable).space, size, granule, stored)


def _alignment(access: Access) -> int:
    packed = not access.by_pointer and is_packed(access.operand)
    return 1 if packed else access.operand_type.alignment


def _checker(site: int, access: Access, numbers: dict[Variable, int]) -> str:
    """It returns the address if that is sound, and a harmless one if not."""
    objects = [numbers[variable] for variable in access.objects]
    bases = [f"s->base[{number}]" for number in objects]
    if access.space == "global" and access.shift + access.size <= 4 * SINK_WORDS:
        harmless = f"(size_t)(s->book + {0 if access.stores else SINK_WORDS})"
    else:
        harmless = "".join(f"{base} != _CW_UNSET ? {base} : " for base in bases[:-1]) + bases[-1]
    lines = [f"_CW_SITE size_t _cw_site{site}(_cw_state *s, uint at, size_t address)", "{"]
    lines.append("size_t offset; uint found = _CW_OUTSIDE;")
    for number in objects:
        size = f"s->size[{number}]"
        lines += [
            f"offset = address + {access.shift} - s->base[{number}];",
            f"if (offset < {size} && offset + {access.size} <= {size}) {{",
            *_inside(site, access, number),
            "}",
        ]
    if access.space == "private":  # a jump may have passed the array's declaration
        lines.append(f"if ({' && '.join(b + ' == _CW_UNSET' for b in bases)}) return address;")
    return "\n".join([*lines, f"_cw_fault(s->book, {site}, found);", f"return {harmless};", "}\n"])


def _inside(site: int, access: Access, number: int) -> list[str]:
    lines = []
    if access.space in ("global", "local") and not access.atomic:
        parent = access.node.parent
        alike = bool(parent and parent.op == "=" and parent.children[-1].bare.value is not None)
        row = f"s->table + _CW_ROWS + _CW_ROW_WORDS * {number}"
        how = f"{access.size}, {int(access.loads)}, {int(access.stores)}, {int(alike)}"
        lines += [
            "if (s->watches) {",
            f"uint seen = _cw_watch(s->shadow, {row}, s->item, s->epoch, offset, {how});",
            f"if (seen) _cw_fault(s->book, {site}, seen);",
            "}",
        ]
    if access.space not in ("global", "constant"):
        return [*lines, "return address;"]
    aligned = f"if (address % {_alignment(access)} == 0) return address;"
    return [*lines, aligned, "found = _CW_MISALIGNED;"]


class _SanitizerWriter(Writer):
    """The counting copy's walk, with fuel and epochs in place of its counters."""

    def __init__(self, survey: Survey):
        super().__init__(CounterLayout(survey, defaultdict(int), Launch((1,), (1,)), 1))
        self.counters = [0]
        self.heads.clear()

    def _for_group(self, head: str) -> str:
        return head

    def _image_argument(self, access: ImageAccess) -> str:
        return bounds_checks.image_sizes(access, self.text[access.image.start : access.image.end])

    def _plain(self, node: Node, depth: int) -> str:
        text = super()._plain(node, depth)
        return f"(_cw->epoch++, {text})" if does(node, "barrier") else text

    def _expression(self, node: Node, depth: int) -> str:
        text, loop = super()._expression(node, depth), node.parent
        if loop is None or loop.kind not in LOOPS or node.value == 0:
            return text
        if node is not loop.test:
            return text
        asked = "_cw_may_meet_again" if loop in self.guarding else "_cw_may_iterate"
        return f"(({text.strip(' ;') or 1}) && {asked}(_cw))"
