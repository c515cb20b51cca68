"""Lets a chain take sizes that do not divide, where the kernel has a bounds test of its own.

The host first rounds its global size up. The original gives the same result there, since the extra
work-items do nothing, and the chain's proofs then apply to that launch as to any other.
"""

import dataclasses
from contextlib import suppress

from clwhy.frontend.editor import CannotRewriteError
from clwhy.transforms.chain import Chain
from clwhy.transforms.formulas import Formula, global_offset, global_size, number
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.ndrange.ids import calls_of, group_reads, require_lone_items
from clwhy.transforms.ndrange.round_up import Idler
from clwhy.transforms.preconditions import (
    LIMIT,
    AtMost,
    Dimensions,
    Divisible,
    Either,
    Precondition,
    simplified,
)
from clwhy.transforms.setting import Setting

_LONGEST = 4096  # that a size is rounded up to; the prover allows for more


def widened(chain: Chain) -> Chain:
    """It admits each launch that the chain did. It is the chain itself where none is gained."""
    reads_group = any(leaf.op == "local_size" for leaf in chain.leaves)
    if not (reads_group or chain.launch_map.keeps_group):
        for dimension in range(len(chain.original.call.launch.global_size)):
            with suppress(CannotRewriteError):
                chain = _along(chain, dimension)
    return chain


def _along(chain: Chain, dimension: int) -> Chain:
    size, guard, call = global_size(dimension), chain.guard, chain.original.call
    asked = [one for one in guard if not _outlasts_rounding(one, dimension)]
    multiple = _period(asked, size)
    setting = Setting(chain.original)
    require_lone_items(setting)
    idler = Idler(setting, dimension)
    if calls_of(setting, "get_global_size", dimension) or not idler.is_idle():
        return chain
    needed = [one for one in setting.preconditions if not isinstance(one, Dimensions)]
    known = {*guard, AtMost(size, number(LIMIT)), AtMost(_ends(dimension)[1], number(LIMIT))}
    idle = tuple(one for one in simplified([*guard, *needed]) if one not in known)
    is_pinned = not all(_outlasts_rounding(one, dimension) for one in idle)
    if is_pinned or any(leaf.op == "local_size" for one in idle for leaf in one.leaves):
        return chain
    kept = [one for one in guard if one not in asked]
    divides = Divisible(size, number(multiple))
    if idle and not divides.holds(call):
        return chain
    same = LaunchMap.identity(len(call.launch.global_size))
    launch_map = same.with_size(dimension, size.rounded_up(multiple)).then(chain.launch_map)
    if launch_map.applied(call) != chain.launch_map.applied(call):
        return chain
    return dataclasses.replace(
        chain,
        launch_map=launch_map,
        preconditions=(*kept, *[Either(divides, idle)] * bool(idle)),
        reads_constants=chain.reads_constants or idler.reads_macros or bool(group_reads(setting)),
        is_widened=True,
    )


def _ends(dimension: int) -> tuple[Formula, ...]:
    size, offset = global_size(dimension), global_offset(dimension)
    return size, size + offset, offset + size


def _outlasts_rounding(one: Precondition, dimension: int) -> bool:
    """A larger size keeps it true. The common limit leaves room for that."""
    size, ends = global_size(dimension), _ends(dimension)
    if size not in one.leaves or not isinstance(one, AtMost):
        return size not in one.leaves
    if one.right == number(LIMIT):
        return one.left in ends
    return size not in one.left.leaves and _only_adds(one.right, size)


def _only_adds(value: Formula, size: Formula) -> bool:
    if value.op not in ("+", "-"):
        return value == size or size not in value.leaves
    left, right = value.operands
    is_added = _only_adds(right, size) if value.op == "+" else size not in right.leaves
    return is_added and _only_adds(left, size)


def _period(asked: list[Precondition], size: Formula) -> int:
    """A number whose every multiple, taken as the size, divides as asked."""
    multiple = 1
    for one in asked:
        if not isinstance(one, Divisible) or {leaf.op for leaf in one.leaves - {size}} - {"number"}:
            raise CannotRewriteError("the guard asks more of the size than to divide")
        fits = (m for m in range(multiple, _LONGEST + 1, multiple) if _divides(one, size, m))
        multiple = next(fits, 0)
        if not multiple:
            break
    if multiple <= 1:
        raise CannotRewriteError("no rounding helps")
    return multiple


def _divides(one: Divisible, size: Formula, multiple: int) -> bool:
    left = one.left.substituted(lambda leaf: leaf * multiple if leaf == size else leaf)
    return (left % one.right).constant == 0
