"""Reads each pixel of an image once, in an earlier launch, and from a buffer after that.

The driver converts the pixels and gives the border's colour, so any format keeps its values.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from clwhy.analysis.images import Handle, ImageAccess, Sampling
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import Formula, number, pixels_of
from clwhy.transforms.helpers import declare_helper, where_possible
from clwhy.transforms.launch_map import EarlierLaunch, LaunchMap
from clwhy.transforms.preconditions import LIMIT, AtMost
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages import writing

_ITEMS = 256  # that share the rows, each a group of its own, as suits a CPU
_READS = {"read_imagef": "float", "read_imagei": "int", "read_imageui": "uint"}
# With none, a read outside the image is undefined, so it may as well be clamped.
_ADDRESSING: dict[Handle, str] = {
    Sampling("none"): "CLAMP_TO_EDGE",
    Sampling("clamp_to_edge"): "CLAMP_TO_EDGE",
    Sampling("clamp"): "CLAMP",
}
_SIZES = "const int columns = get_image_width(image), rows = get_image_height(image);"


class FromImage(Transform, frozen=True):
    images: tuple[str, ...]

    def rewrite(self, setting: Setting) -> Applied:
        images = [
            p for p in setting.parameters if p.name in {*self.images} & {*setting.call.pixels}
        ]
        if not images or len(images) < len({*self.images}):
            raise CannotRewriteError("the kernel takes no such image")
        names, reads = (
            Editor(setting.unit),
            {image: plain_reads(setting, image) for image in images},
        )
        for image in (image for image in images if not reads[image]):
            how = "at integers, with a nearest sampler that the source spells out"
            raise CannotRewriteError(f"the kernel's body does not read {image.name} {how}")
        if names.is_taken("clamp"):
            raise CannotRewriteError("the program has its own clamp")
        setting.require(*(AtMost(pixels_of(image.name), number(LIMIT)) for image in images))
        forms = {
            image: _Form(*_mode(reads[image][0]), all(_takes_x(read.node) for read in reads[image]))
            for image in images
        }
        copies = {image: names.fresh(f"{image.name}_pixels") for image in images}
        helpers = {
            form: (names.fresh("unpack_pixels"), names.fresh("pixel_at"))
            for form in dict.fromkeys(forms.values())
        }
        suffix = writing.fresh_suffix(names, setting.kernel, "unpack")

        def edit(editor: Editor, chosen: Sequence[ImageAccess]) -> None:
            taken = [writing.parameter_text(editor, image) for image in images]
            taken += [f"global {forms[image].held} *{copies[image]}" for image in images]
            body = [f"{helpers[forms[one]][0]}({one.name}, {copies[one]});" for one in images]
            title, step = (
                f"kernel void {setting.kernel.name}{suffix}",
                editor.indent_step(setting.body),
            )
            editor.add_above(setting.kernel, writing.function_lines(title, taken, body, step))
            for form, (unpack, pixel_at) in helpers.items():  # each goes above the last
                declare_helper(editor, setting.body, *form.reading(pixel_at))
                declare_helper(editor, setting.body, *form.filling(unpack))
            added = [f"global const {forms[one].held} *restrict {copies[one]}" for one in images]
            writing.add_parameters(setting, editor, added)
            for read in chosen:
                (image,) = read.objects
                editor.rename(read.node, helpers[forms[image]][1])
                if read.sampler:
                    editor.replace(read.sampler, copies[image])
                else:
                    editor.wrap(read.image.start, read.image.end, "", f", {copies[image]}")
            _drop_samplers(setting, editor, chosen)

        sites = {read.node: read for image in images for read in reads[image]}
        scratch = tuple((copies[image], forms[image].nbytes(image)) for image in images)
        earlier = EarlierLaunch(
            suffix, (*(one.name for one in images), *copies.values()), LaunchMap.of([_ITEMS], [1])
        )
        launch_map = dataclasses.replace(setting.same_launch, scratch=scratch, earlier=(earlier,))
        return Applied(where_possible(setting.unit, sites, edit), launch_map, reads_constants=False)


def plain_reads(setting: Setting, image: Variable) -> list[ImageAccess]:
    """Those that one copy can serve: alike, in the kernel's body, and of one pixel at integers."""
    reads = [
        read
        for read in setting.survey.images
        if read.image.bare.variable is image and "read_only image2d_t" in image.type.spelling
        if read.node.op in _READS and [one.type.kind for one in read.operands] == ["int"]
        if read.samplers[0] in _ADDRESSING
    ]
    return [read for read in reads if _mode(read) == _mode(reads[0])]


def _mode(read: ImageAccess) -> tuple[str, str]:
    """A read with a sampler may flush denormals that one without keeps."""
    return read.node.op, _ADDRESSING[read.samplers[0]] if read.sampler else ""


def _takes_x(call: Node) -> bool:
    """Whether only the first channel is used: at once, or of a variable that it starts."""
    user = call.parent
    if user and user.kind == "variable" and user.variable:
        *_, body = call.ancestors()
        uses = (
            node for node in body.walk() if node.kind == "name" and node.variable is user.variable
        )
        return all(map(_takes_x, uses))
    return user is not None and user.kind == "swizzle" and user.op in ("x", "s0")


def _drop_samplers(setting: Setting, editor: Editor, reads: Sequence[ImageAccess]) -> None:
    """The kernel's own, where nothing else uses them."""
    gone = {read.sampler.bare for read in reads if read.sampler}
    used = {n.variable for n in setting.body.walk() if n.kind == "name" and n not in gone}
    unused = {node.variable for node in gone} - used
    for node in setting.body.walk():
        if node.kind == "variable" and node.variable in unused:
            editor.undeclare(node)


class _Form(NamedTuple):
    """Of a copy: rows of pixels, and then the border's colour if the sampler has one."""

    call: str
    addressing: str  # empty: there is no sampler
    is_grey: bool  # it holds only the first channel

    @property
    def held(self) -> str:
        return _READS[self.call] + "4" * (not self.is_grey)

    def nbytes(self, image: Variable) -> Formula:
        return (pixels_of(image.name) + int(self.addressing == "CLAMP")) * (
            4 if self.is_grey else 16
        )

    def filling(self, name: str) -> tuple[str, list[str]]:
        flags = f"CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_{self.addressing} | CLK_FILTER_NEAREST"
        sampler = "nearest, " * bool(self.addressing)
        read = f"{self.call}(image, {sampler}(int2)({{}})){'.x' * self.is_grey};"
        border = [
            "if (get_global_id(0) == 0)",
            f"\tpixels[rows * columns] = {read.format('-1, -1')}",
        ]
        return f"void {name}(read_only image2d_t image, global {self.held} *pixels)", [
            *[f"const sampler_t nearest = {flags};"] * bool(self.addressing),
            _SIZES,
            "for (int y = get_global_id(0); y < rows; y += get_global_size(0))",
            "\tfor (int x = 0; x < columns; x++)",
            f"\t\tpixels[y * columns + x] = {read.format('x, y')}",
            *border * (self.addressing == "CLAMP"),
        ]

    def reading(self, name: str) -> tuple[str, list[str]]:
        whole, index = f"{_READS[self.call]}4", "y * columns + x"
        if self.addressing == "CLAMP":
            index = f"x == at.x && y == at.y ? {index} : rows * columns"
        pixel = f"({whole})(pixels[{index}])" if self.is_grey else f"pixels[{index}]"
        parameters = f"read_only image2d_t image, global const {self.held} *pixels, int2 at"
        return f"{whole} {name}({parameters})", [
            _SIZES,
            "const int x = clamp(at.x, 0, columns - 1), y = clamp(at.y, 0, rows - 1);",
            f"return {pixel};",
        ]
