"""A fusion as an entry of the plan. layer/fusion/members.c is the other side."""

import dataclasses
from dataclasses import dataclass

from clwhy.substitution.entries import Entry, Line
from clwhy.substitution.kernel_fix import KernelFix
from clwhy.transforms.stages.fusing import BoundLaunch


@dataclass(frozen=True, kw_only=True)
class FusedFix(KernelFix):
    """It keeps every store, so the library can check all that it promises.

    Its binding has the digests of all the members.
    """

    members: tuple[BoundLaunch, ...]
    grouped: tuple[bool, ...]  # whether each depends on the shape of its groups

    @property
    def whole(self) -> KernelFix:
        """As the fix of one kernel that calls the members."""
        package = dataclasses.replace(self.package, stands_for=(), promises=())
        return KernelFix(self.name, self.binding, package, self.parameters, binary=self.binary)

    @property
    def entry(self) -> Entry:
        places = {one.name: at for at, one in enumerate(self.parameters)}
        members: list[Line] = [
            ("member", one.kernel, int(is_grouped), *(places[name] for name in one.given))
            for one, is_grouped in zip(self.members, self.grouped, strict=True)
        ]
        return Entry("kernel", self.name, (*members, *self.whole.entry.lines))
