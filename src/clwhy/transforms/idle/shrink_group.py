"""Drops the work-items of a group that only pass barriers, or store what none of the rest reads."""

import dataclasses
import math
from contextlib import suppress

import msgspec

from clwhy.analysis.accesses import Access
from clwhy.analysis.active.execution import Effects
from clwhy.analysis.active.ids import effects_of
from clwhy.analysis.values.intervals import ANY
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import Node
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.idle.shrink_launch import shrunk
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.memory.local_arrays import local_arrays, subscripts
from clwhy.transforms.memory.shrink_local import require_indexes_below
from clwhy.transforms.setting import Setting

Uses = list[tuple[Access, list[Node]]]  # each with its subscripts
Lengths = dict[str, list[int]]


class ShrinkGroup(Transform, frozen=True):
    """Where all work-items fill a local array, as to pad it, the part that is read decides."""

    def transformed(self, kernel: Kernel) -> Applied:
        try:
            return super().transformed(kernel)
        except CannotRewriteError:
            with suppress(CannotRewriteError):
                return _without_padding(kernel)
            raise

    def rewrite(self, setting: Setting) -> Applied:
        return shrunk(setting, "get_local_id")


def _without_padding(kernel: Kernel) -> Applied:
    """A draft without the local stores shows what is read. The proof is about the final kernel."""
    draft, setting = Setting(kernel), Setting(kernel)
    setting.require_all_read()
    arrays = _arrays(setting)
    if not arrays or setting.survey.unseen:
        raise CannotRewriteError("no local array is reached by subscripts alone")
    local = {access.node for uses in arrays.values() for access, _ in uses}
    others: Effects = {node: () for node in effects_of(draft, "get_local_id") if node not in local}
    lengths = _lengths_read(_after(kernel, shrunk(draft, "get_local_id", others)))
    for array in (array for array in local_arrays(setting) if array.name in lengths):
        for indexes in (indexes for access, indexes in arrays[array.name] if access.stores):
            _require_within_rows(setting, indexes, array.lengths)
    stores = {
        access.node: tuple(zip(indexes, lengths.get(name, ()), strict=False))
        for name, uses in arrays.items()
        for access, indexes in uses
        if access.stores
    }
    applied = shrunk(setting, "get_local_id", {**others, **stores})
    after = _after(kernel, applied)
    uses_after = _arrays(after)
    if not lengths.keys() <= uses_after.keys():
        raise CannotRewriteError("the local arrays cannot be followed")
    for name, limits in lengths.items():
        for indexes in (indexes for access, indexes in uses_after[name] if access.loads):
            require_indexes_below(after, indexes, limits)
    assert applied.launch_map
    setting.require(*(old for new in after.preconditions for old in new.before(applied.launch_map)))
    return dataclasses.replace(applied, preconditions=setting.preconditions)


def _require_within_rows(setting: Setting, indexes: list[Node], lengths: tuple[int, ...]) -> None:
    """`tile[0][i]` fills all rows, on every device."""
    for index, length in zip(indexes[1:], lengths[1:], strict=True):
        if not setting.prover.lies_within([index], Polynomial(), Polynomial.of(length - 1)):
            raise CannotRewriteError("a store may run into another row", index)


def _arrays(setting: Setting) -> dict[str, Uses]:
    """Those in local memory whose every use is an access by subscripts."""
    found, arrays = {}, local_arrays(setting)
    for array in arrays if len({array.name for array in arrays}) == len(arrays) else ():
        with suppress(CannotRewriteError):
            uses = subscripts(setting, array)
            accesses = [setting.survey.access_at.get(use[-1].parent or use[-1]) for use in uses]
            if all(accesses):
                found[array.name] = [*zip(filter(None, accesses), uses, strict=True)]
    return found


def _lengths_read(setting: Setting) -> Lengths:
    ranges, found = setting.ranges(), {}
    for name, uses in _arrays(setting).items():
        loads = (indexes for access, indexes in uses if access.loads)
        ends = [max(ranges.get(i, ANY).high for i in column) for column in zip(*loads, strict=True)]
        if ends and all(map(math.isfinite, ends)):
            found[name] = [int(end) + 1 for end in ends]
    return found


def _after(kernel: Kernel, applied: Applied) -> Setting:
    assert applied.launch_map
    launch = msgspec.structs.replace(kernel.call.launch, local_size=kernel.group)
    call = applied.launch_map.applied(dataclasses.replace(kernel.call, launch=launch))
    moved = dataclasses.replace(kernel, call=call, group=call.launch.local_size or ())
    return Setting(moved.with_source(applied.source))
