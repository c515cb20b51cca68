"""The one signature of every transform."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import msgspec

from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.edits import Edit, splice
from clwhy.frontend.options import compiler_options
from clwhy.records.source import Location, Source
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.preconditions import Precondition
from clwhy.transforms.setting import Setting, Site

# How the output compares with the original's: bit for bit; apart from rounding; or less accurate.
# An ablation spoils it. A chain is as exact as the last of these that it has.
Exactness = Literal["identical", "reordered", "approximate", "ablation"]
# For fields that do not take just any number. The fuzzer draws by these types.
Dimension = Annotated[int, "0, 1 or 2"]
PowerOfTwo = Annotated[int, "a power of two"]


@dataclass(frozen=True)
class Applied:
    source: Source
    launch_map: LaunchMap | None = None  # None: the launch stays
    exactness: Exactness = "identical"
    preconditions: tuple[Precondition, ...] = ()
    elastic: tuple[int, ...] = ()  # the dimensions whose new size may be rounded up
    reads_constants: bool = True  # False: its proof holds whatever the source's integers are
    takes_pixels: bool = False  # in place of each image, a buffer with its pixels


@dataclass(frozen=True)
class Refused:
    reason: str
    location: Location | None


class Transform(msgspec.Struct, frozen=True, tag=True, tag_field="name"):
    """A small value that can be stored and replayed. Its fields name code by line, not by node."""

    # False: it only renumbers work-items, and its proof holds whatever they compute.
    reads_operations: ClassVar[bool] = True
    is_last: ClassVar[bool] = False  # no step may follow it

    def apply(self, kernel: Kernel) -> Applied | Refused:
        try:
            return self.transformed(kernel)
        except CannotRewriteError as error:
            return refusal(error, kernel, self.site)

    def transformed(self, kernel: Kernel) -> Applied:
        """Those that need no syntax tree override this, and the others `rewrite`."""
        setting = Setting(kernel)
        setting.require_all_read()
        applied = self.rewrite(setting)
        return dataclasses.replace(applied, preconditions=setting.preconditions)

    def rewrite(self, setting: Setting) -> Applied:
        """It states its preconditions to the setting, and raises CannotRewriteError to refuse."""
        raise NotImplementedError

    @property
    def site(self) -> Site | None:
        fields = msgspec.structs.astuple(self)
        return next((value for value in fields if isinstance(value, Site)), None)


def refusal(error: CannotRewriteError, kernel: Kernel, site: Site | None = None) -> Refused:
    """At the code that stands in the way; else at the code that was to change."""
    at, unit, location = error.at, kernel.program.unit, kernel.location
    if isinstance(at, Location):
        location = at
    elif at and unit:
        location = unit.location(at)
    elif site and unit:
        places = (unit.location(node) for node in unit.nodes(kernel.name))
        location = next((place for place in places if place.line == site.line), location)
    return Refused(str(error), location)


def ablation(setting: Setting, edits: Iterable[Edit], prelude: str = "") -> Applied:
    """Its text is a whole program, made from the expanded source, since nobody is to read it."""
    source, text = setting.program.flat.source, prelude + splice(setting.unit.expanded.text, edits)
    options = tuple(compiler_options(source.options).split())
    return Applied(Source(source.path, {source.path: text}, options), exactness="ablation")
