"""Reads buffers through images that the host makes over them, and so through a texture cache."""

import dataclasses
import re
from collections.abc import Sequence
from typing import ClassVar

from clwhy.analysis.accesses import Access, is_packed, memory_type
from clwhy.analysis.effects import changed_variables, declared_variables
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import SCALAR_SIZES, Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import ImageView, bytes_of, number
from clwhy.transforms.helpers import where_possible
from clwhy.transforms.memory.tables import require_read_only
from clwhy.transforms.preconditions import LIMIT, Aligned, AtMost, NoAlias
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages.writing import add_parameters
from clwhy.transforms.written_types import type_name

# By a pixel's bytes: its format, the type of its bits, and how those come out of a uint4. The
# channels are integers, since a device may flush a float image's denormals and change its NaNs.
_FORMATS = {
    1: ("R", "UNSIGNED_INT8", "uchar", "convert_uchar({}.x)"),
    2: ("R", "UNSIGNED_INT16", "ushort", "convert_ushort({}.x)"),
    4: ("R", "UNSIGNED_INT32", "uint", "{}.x"),
    8: ("RGBA", "UNSIGNED_INT16", "ushort4", "convert_ushort4({})"),
    16: ("RGBA", "UNSIGNED_INT32", "uint4", "{}"),
}
MOST_IMAGES = 8  # the least that OpenCL's embedded profile allows
_REALIGNED = re.compile(r"\btypedef\b[^;{]*aligned")  # the tree has the plain type's alignment


class ToImage(Transform, frozen=True):
    """The pointers stay, for their arithmetic and for the reads that no pixel can serve."""

    buffers: tuple[str, ...]
    is_last: ClassVar[bool] = True  # a later step would not know what the images show

    def rewrite(self, setting: Setting) -> Applied:
        buffers = [buffer for buffer in setting.buffer_bytes if buffer.name in self.buffers]
        if not buffers or len(buffers) < len({*self.buffers}):
            raise CannotRewriteError("the kernel takes no such buffer")
        if setting.call.scratch:
            raise CannotRewriteError("the fix has several launches")
        if len(buffers) + len(setting.call.pixels) > MOST_IMAGES:
            raise CannotRewriteError(f"some devices take only {MOST_IMAGES} images")
        require_read_only(setting, buffers)
        names = Editor(setting.unit)
        names.confine_names(setting.kernel)
        readers = [_ViewReader(setting, names, buffer) for buffer in buffers]

        def edit(editor: Editor, reads: Sequence[Node]) -> None:
            added = [f"read_only image1d_buffer_t {reader.view.name}" for reader in readers]
            add_parameters(setting, editor, added)
            for reader in readers:
                reader.edit(editor, reads)

        sites = {read: read for reader in readers for read in reader.reads}
        views = tuple(reader.view for reader in readers)
        launch_map = dataclasses.replace(setting.same_launch, views=views)
        return Applied(where_possible(setting.unit, sites, edit), launch_map, reads_constants=False)


def pixel_reads(setting: Setting, buffer: Variable) -> dict[Node, Access]:
    """Those that an image can serve: the widest in the kernel's body, each one whole pixel."""
    reads, is_fixed = {}, _is_fixed(setting, buffer)
    is_natural = not _REALIGNED.search(setting.unit.text)
    for access in setting.survey.accesses:
        read = access.node if access.by_pointer else access.operand  # a vector, not its lanes
        ctype, is_own = read.type, access.objects == [buffer] and access.space == "global"
        size = SCALAR_SIZES.get(ctype.scalar, 0) * ctype.width * ctype.is_number
        if (
            not is_own
            or size not in _FORMATS
            or ctype.volatile
            or setting.body not in read.ancestors()
        ):
            continue
        # The language demands that any other lvalue be aligned to its size.
        is_aligned = is_natural and not (access.by_pointer or is_packed(read))
        if is_aligned or (is_fixed and _around_index(setting, read, buffer)):
            reads[read] = access
    widest = max((read.type.size for read in reads), default=0)
    return {read: access for read, access in reads.items() if read.type.size == widest}


def _is_fixed(setting: Setting, buffer: Variable) -> bool:
    """Its name means the buffer's start throughout."""
    is_hidden = any(one.name == buffer.name for one in declared_variables(setting.body))
    return not (is_hidden or buffer in changed_variables(setting.body))


def _around_index(setting: Setting, read: Node, buffer: Variable) -> re.Match[str] | None:
    """The text on each side of `i`, in `buffer[i]` or `vload4(i, buffer)`."""
    form, at = (
        (r"(vload\d+\s*\().*(,\s*{}\s*\))", 1) if read.kind == "call" else (r"({}\s*\[).*(\])", 0)
    )
    if (
        read.kind not in ("call", "index")
        or setting.unit.expanded.token_at(read.start).is_from_macro
    ):
        return None
    if read.children[at].bare.variable is not buffer or read.children[1 - at].bare.op == ",":
        return None
    pattern = re.compile(form.format(re.escape(buffer.name)), re.DOTALL)
    return pattern.fullmatch(setting.unit.text, read.start, read.end)


class _ViewReader:
    def __init__(self, setting: Setting, names: Editor, buffer: Variable):
        self._setting, self._buffer = setting, buffer
        self.reads = [*pixel_reads(setting, buffer)]
        if not self.reads:
            raise CannotRewriteError(f"the kernel's body reads no whole pixel of {buffer.name}")
        name, size = buffer.name, self.reads[0].type.size
        order, channel, self._bits, self._form = _FORMATS[size]
        self.view = ImageView(names.fresh(f"{name}_image"), name, order, channel, size)
        self._start = name if _is_fixed(setting, buffer) else names.fresh(f"{name}_start")
        # `restrict` is not enough: no part of a buffer may be written while an image shows it.
        written = {held for one in setting.survey.accesses if one.stores for held in one.objects}
        others = (
            p for p in setting.parameters if p in written and memory_type(p).space == "global"
        )
        setting.require(
            Aligned(name, max(_FORMATS)), *(NoAlias(name, other.name) for other in others)
        )
        setting.require(AtMost(number(size), bytes_of(name)), AtMost(bytes_of(name), number(LIMIT)))

    def edit(self, editor: Editor, chosen: Sequence[Node]) -> None:
        setting, buffer = self._setting, self._buffer
        start, held = buffer.name, type_name(memory_type(buffer))
        if self._start != buffer.name:
            held = type_name(self.reads[0].type)
            first = self._as(held, type_name(memory_type(buffer)), start)
            editor.insert_above(
                setting.body.children[0], [f"global const {held} *{self._start} = {first};"]
            )
        for read in (read for read in self.reads if read in chosen):
            wanted, form = (
                type_name(read.type),
                self._form.format(f"read_imageui({self.view.name}, @)"),
            )
            opening, closing = (form if wanted == self._bits else f"as_{wanted}({form})").split("@")
            if self._start == buffer.name and (around := _around_index(setting, read, buffer)):
                editor.replace_range(*around.span(1), opening)
                editor.replace_range(*around.span(2), closing)
            else:
                closing = f" - {self._as(wanted, held, self._start)}{closing}"
                editor.wrap(read.start, read.end, f"{opening}&", closing)

    @staticmethod
    def _as(wanted: str, held: str, pointer: str) -> str:
        return pointer if wanted == held else f"(global const {wanted} *){pointer}"
