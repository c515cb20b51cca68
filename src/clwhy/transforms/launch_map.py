"""A launch as formulas over another. Maps compose, so a chain always speaks of the user's."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass

from clwhy.records.launch import Launch
from clwhy.transforms.formulas import (
    EarlierCall,
    Formula,
    ImageView,
    Invocation,
    global_offset,
    global_size,
    local_size,
    number,
)


@dataclass(frozen=True)
class EarlierLaunch:
    """It writes only scratch buffers, and reads no other buffer that the fixed kernel writes.

    So a host can still launch the original after it.
    """

    suffix: str  # its kernel's name is that of the fixed kernel, and then this
    parameters: tuple[str, ...]  # of the fixed kernel's, those that it takes
    launch_map: LaunchMap

    def applied(self, call: Invocation) -> EarlierCall:
        own = self.launch_map.applied(call)
        resized = tuple((name, own.sizes[name]) for name, _ in self.launch_map.local_bytes)
        return EarlierCall(self.suffix, self.parameters, own.launch, resized)


@dataclass(frozen=True)
class LaunchMap:
    global_size: tuple[Formula, ...]
    local_size: tuple[Formula, ...] | None  # None: the driver picks
    offset: tuple[Formula, ...]
    local_bytes: tuple[tuple[str, Formula], ...] = ()  # of the local arguments that change
    scratch: tuple[tuple[str, Formula], ...] = ()  # the bytes of each new parameter, in order
    earlier: tuple[EarlierLaunch, ...] = ()  # in order, ahead of this one
    views: tuple[ImageView, ...] = ()  # new parameters, in order. No map has scratch too.

    @classmethod
    def identity(cls, dimensions: int) -> LaunchMap:
        parts = (global_size, local_size, global_offset)
        sizes, group, offset = (tuple(map(part, range(dimensions))) for part in parts)
        return cls(sizes, group, offset)

    @classmethod
    def of(cls, sizes: Iterable[Formula | int], group: Iterable[int] | None = None) -> LaunchMap:
        """With no offset."""
        whole = tuple(map(number, sizes))
        return cls(whole, tuple(map(number, group)) if group else None, (number(0),) * len(whole))

    @property
    def keeps_group(self) -> bool:
        """The host's local size is passed on as it is, even if that is none."""
        return self.local_size == tuple(map(local_size, range(len(self.global_size))))

    @property
    def sets_offset(self) -> bool:
        """To other than zero, where the host passes none."""
        return any(part.op != "offset" and part.constant != 0 for part in self.offset)

    @property
    def leaves(self) -> set[Formula]:
        """What a host needs to work it out."""
        group = () if self.keeps_group else self.local_size or ()
        parts = (*self.global_size, *group, *self.offset, *self._bytes.values())
        others = (one.launch_map.leaves for one in self.earlier)
        return set().union(*(part.leaves for part in parts), *others)

    @property
    def _bytes(self) -> dict[str, Formula]:
        return dict(self.local_bytes + self.scratch)

    def with_group(self, group: Iterable[Formula | int] | None) -> LaunchMap:
        return dataclasses.replace(self, local_size=tuple(map(number, group)) if group else None)

    def with_size(self, dimension: int, size: Formula | int) -> LaunchMap:
        sizes = list(self.global_size)
        sizes[dimension] = number(size)
        return dataclasses.replace(self, global_size=tuple(sizes))

    def pulled_back(self, formula: Formula) -> Formula:
        """A formula over the mapped launch, as one over the launch that it came from."""

        def before(leaf: Formula) -> Formula:
            if leaf.op in ("global_size", "local_size", "offset"):
                found: Formula = getattr(self, leaf.op)[leaf.key]
                return found
            return self._bytes.get(str(leaf.key), leaf) if leaf.op == "bytes" else leaf

        return formula.substituted(before)

    def then(self, later: LaunchMap) -> LaunchMap:
        def each(formulas: tuple[Formula, ...]) -> tuple[Formula, ...]:
            return tuple(map(self.pulled_back, formulas))

        passed_on = later.keeps_group and len(later.global_size) == len(self.global_size)
        group = self.local_size if passed_on else later.local_size and each(later.local_size)
        resized = {name: self.pulled_back(nbytes) for name, nbytes in later.local_bytes}
        local_bytes = tuple((dict(self.local_bytes) | resized).items())
        alone = dataclasses.replace(self, scratch=(), earlier=())
        added = (dataclasses.replace(e, launch_map=alone.then(e.launch_map)) for e in later.earlier)
        return LaunchMap(
            each(later.global_size),
            group,
            each(later.offset),
            local_bytes,
            (*self.scratch, *((name, self.pulled_back(nbytes)) for name, nbytes in later.scratch)),
            (*self.earlier, *added),
            (*self.views, *later.views),
        )

    def applied(self, call: Invocation) -> Invocation:
        def values(formulas: tuple[Formula, ...]) -> tuple[int, ...]:
            return tuple(formula.value(call) for formula in formulas)

        old = call.launch
        group = old.local_size if self.keeps_group else values(self.local_size or ()) or None
        offset = values(self.offset)
        keeps_zeros = old.offset == offset
        launch = Launch(
            values(self.global_size), group, offset if any(offset) or keeps_zeros else None
        )
        sizes = {**call.sizes, **{name: nbytes.value(call) for name, nbytes in self._bytes.items()}}
        ahead = (one.applied(call) for one in self.earlier)
        return dataclasses.replace(
            call,
            launch=launch,
            sizes=sizes,
            scratch=(*call.scratch, *dict(self.scratch)),
            earlier=(*call.earlier, *ahead),
            views=(*call.views, *self.views),
        )
