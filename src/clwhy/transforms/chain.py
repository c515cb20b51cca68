"""Transforms one after another, with their launch maps and preconditions composed."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import Program
from clwhy.transforms.base import Applied, Exactness, Refused, Transform
from clwhy.transforms.formulas import Formula, global_offset, global_size, number
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.preconditions import (
    LIMIT,
    Aligned,
    AtMost,
    Dimensions,
    Either,
    HasGroup,
    NoAlias,
    NoOffset,
    Precondition,
    Relation,
    simplified,
)
from clwhy.transforms.reach import require_plain_names


@dataclass(frozen=True)
class Chain:
    original: Kernel
    kernel: Kernel  # what the steps made of it, edited in place
    launch_map: LaunchMap  # from the user's launch
    steps: tuple[Transform, ...] = ()
    preconditions: tuple[Precondition, ...] = ()  # of the user's launch
    exactness: Exactness = "identical"
    needs_host: bool = False  # the new source is right only with the map and the preconditions
    reads_constants: bool = False
    is_widened: bool = False  # see `widening`; no step may follow

    @classmethod
    def start(cls, kernel: Kernel) -> Chain:
        return cls(kernel, kernel, LaunchMap.identity(len(kernel.call.launch.global_size)))

    @property
    def changes_launch(self) -> bool:
        return self.launch_map != LaunchMap.identity(len(self.original.call.launch.global_size))

    @property
    def guard(self) -> tuple[Precondition, ...]:
        """All that a host must check, in an order in which it can."""
        if not (self.preconditions or self.changes_launch):
            return ()
        leaves = self.launch_map.leaves | _leaves(self.preconditions)
        on_buffers = all(isinstance(one, NoAlias | Aligned) for one in self.preconditions)
        dimensions = len(self.original.call.launch.global_size)
        first: list[Precondition] = []
        if self.changes_launch or not on_buffers:
            first = [Dimensions(dimensions), *[HasGroup(True)] * _reads_group(leaves)]
        if first and (self.reads_constants or self.is_widened):  # what proofs take for granted
            ends = (global_size(d) + global_offset(d) for d in range(dimensions))
            first += [AtMost(end, number(LIMIT)) for end in ends]
        return simplified(sorted([*first, *self.preconditions], key=_rank))

    @property
    def leaves(self) -> set[Formula]:
        """What a host reads, to check the guard and to work out the launch."""
        return self.launch_map.leaves | _leaves(self.guard)

    def then(self, *transforms: Transform) -> Chain:
        """Raises CannotRewriteError, with the place, if one refuses."""
        chain = self
        for transform in transforms:
            if chain.steps and chain.steps[-1].is_last:
                raise CannotRewriteError(f"no step may follow {type(chain.steps[-1]).__name__}")
            result = transform.apply(chain.kernel)
            if isinstance(result, Refused):
                raise CannotRewriteError(result.reason, result.location)
            leaves = _leaves(result.preconditions)
            leaves |= result.launch_map.leaves if result.launch_map else set()
            if _reads_group(leaves) and not chain.kernel.call.launch.local_size:
                chain = chain.then(SetGroup(chain.kernel.group))  # a host cannot know the driver's
            chain = chain._with(transform, result)
        return chain

    def _with(self, transform: Transform, applied: Applied) -> Chain:
        old, step_map = self.kernel, applied.launch_map
        call = step_map.applied(old.call) if step_map else old.call
        sizes = call.launch.global_size
        kept = old.group if sizes == old.call.launch.global_size else (1,) * len(sizes)
        kernel = dataclasses.replace(
            old, call=call, group=call.launch.local_size or kept, elastic=applied.elastic
        )
        if applied.exactness == "ablation":  # it is only run, so it need not be read
            program = Program(flatten(applied.source))
            kernel = dataclasses.replace(
                kernel, program=program, survey=None, takes_pixels=applied.takes_pixels
            )
        else:
            if old.survey and applied.source.files != old.source.files:
                require_plain_names(old.survey.unit, old.name, old.predefined)
            kernel = kernel.with_source(applied.source)
        if kernel.program.problem and not old.program.problem:
            raise CannotRewriteError(f"the new source does not compile: {kernel.program.problem}")
        if kernel.survey and any(kernel.code_of(n) != old.code_of(n) for n in old.names[:-1]):
            raise CannotRewriteError("it would change code that an earlier launch runs too")
        own = Dimensions(len(self.original.call.launch.global_size))
        added = [
            own if isinstance(one, Dimensions) else one
            for stated in applied.preconditions
            for one in stated.before(self.launch_map)
        ]
        rewrites = applied.source.files != old.source.files
        return Chain(
            self.original,
            kernel,
            self.launch_map.then(step_map) if step_map else self.launch_map,
            (*self.steps, transform),
            (*self.preconditions, *added),
            max(self.exactness, applied.exactness, key=get_args(Exactness).index),
            self.needs_host or (rewrites and bool(step_map or applied.preconditions)),
            self.reads_constants or applied.reads_constants,
        )


def _rank(one: Precondition) -> int:
    kinds = (Dimensions, HasGroup, NoOffset, Relation, Either, Aligned, NoAlias)
    return next(rank for rank, kind in enumerate(kinds) if isinstance(one, kind))


def _leaves(preconditions: Iterable[Precondition]) -> set[Formula]:
    return {leaf for one in preconditions for leaf in one.leaves}


def _reads_group(leaves: set[Formula]) -> bool:
    return any(leaf.op == "local_size" for leaf in leaves)
