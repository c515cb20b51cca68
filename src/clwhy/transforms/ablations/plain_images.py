"""Passes images as buffers. The values stay; the sizes and formats are those of this launch."""

import dataclasses
import re
from importlib import resources
from typing import NamedTuple

from clwhy.analysis.builtins import does
from clwhy.analysis.images import ImageAccess, Sampling, image_kind
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.edits import Edit
from clwhy.transforms.base import Applied, Transform, ablation
from clwhy.transforms.setting import Setting

_CHANNELS = {"R": 1, "RG": 2, "RGBA": 4}
# As stored, as the kernel sees it, and the stored value that stands for 1.
_TYPES = {
    "FLOAT": ("float", "float", 1),
    "UNORM_INT8": ("uchar", "float", 255),
    "UNORM_INT16": ("ushort", "float", 65535),
    "UNSIGNED_INT8": ("uchar", "uint", 1),
    "UNSIGNED_INT16": ("ushort", "uint", 1),
    "UNSIGNED_INT32": ("uint", "uint", 1),
    "SIGNED_INT8": ("char", "int", 1),
    "SIGNED_INT16": ("short", "int", 1),
    "SIGNED_INT32": ("int", "int", 1),
}
_QUERIES = ("get_image_width", "get_image_height", "get_image_dim")
_ACCESS = r"(?:__)?(?:read_only|write_only|read_write)\b"
_IMAGE_TYPE = re.compile(rf"\b(?:{_ACCESS}\s+)?(?:const\s+)?image2d_t\b(?:\s+{_ACCESS})?")


class Layout(NamedTuple):
    shape: tuple[int, ...]
    order: str
    type: str


class PlainImages(Transform, frozen=True):
    images: dict[str, Layout]  # by the kernel's parameters
    samplers: dict[str, Sampling]

    def rewrite(self, setting: Setting) -> Applied:
        unit, accesses = setting.unit, setting.survey.images
        calls = {node for node in setting.nodes if does(node, "image") or "get_image_" in node.op}
        queries = {node for node in calls if node.op in _QUERIES}
        if calls - queries - {a.node for a in accesses if a.kind == "2d"} or unit.is_called(
            setting.kernel.name
        ):
            raise CannotRewriteError("an image is used in a way that has no plain form")
        prelude = resources.files(__package__).joinpath("plain_images.cl").read_text()
        edits = [Edit(node.start, node.start, "_cw_") for node in queries]
        for number, access in enumerate(accesses):
            name, start = f"_cw_pixel{number}", access.node.start
            prelude += self._function(name, access)
            edits.append(Edit(start, start + len(access.node.op), name))
            if sampler := access.sampler:
                edits.append(Edit(access.image.end, sampler.end, ""))
        applied = ablation(setting, [*edits, *self._signatures(setting)], prelude)
        return dataclasses.replace(applied, takes_pixels=True)

    def _function(self, name: str, access: ImageAccess) -> str:
        formats = {self.images[image.name][1:] for image in access.objects}
        modes = {s if isinstance(s, Sampling) else self.samplers[s.name] for s in access.samplers}
        if len(formats) > 1 or len(modes) > 1:
            raise CannotRewriteError("one call serves several formats or samplers", access.node)
        (order, held), mode = formats.pop(), modes.pop()
        if order not in _CHANNELS or held not in _TYPES or "repeat" in mode.addressing:
            raise CannotRewriteError("its format or sampler has no plain form", access.node)
        stored, seen, one = _TYPES[held]
        if seen != (access.operands[-1] if access.stores else access.node).type.scalar:
            raise CannotRewriteError("the call does not suit the image's format", access.node)
        pixel = f"{stored}, {seen}, {_CHANNELS[order]}, {one}"
        if access.stores:
            return f"_CW_WRITE({name}, {pixel})\n"
        has_border = int(mode.addressing == "clamp")
        if access.operands[0].type.kind == "int":
            return f"_CW_READ({name}, {pixel}, {has_border})\n"
        sample = "_CW_LINEAR" if mode.linear and seen == "float" else "_CW_NEAREST"
        return (
            f"_CW_READ({name}_at, {pixel}, {has_border})\n"
            f"{sample}({name}, {seen}, {name}_at, {int(mode.normalized)})\n"
        )

    def _signatures(self, setting: Setting) -> list[Edit]:
        """Functions that this kernel does not reach are dropped."""
        unit, edits, start = setting.unit, [], setting.body.start + 1
        reached = {function.name for function in unit.reachable(setting.kernel.name)}
        for function in unit.declarations:
            if function.name not in reached:
                edits += [Edit(function.start, function.end, "")] * bool(function.body)
                continue
            images = [p for p in function.parameters if image_kind(p.type)]
            end = function.body.start if function.body else function.end
            types = list(_IMAGE_TYPE.finditer(unit.text, function.name_start, end))
            if len(types) != len(images):
                raise CannotRewriteError("an image is not declared as a plain image2d_t")
            for image, found in zip(images, types, strict=True):
                if function.name != setting.kernel.name:
                    edits.append(Edit(*found.span(), "_cw_image"))
                    continue
                name, (width, height) = image.name, self.images[image.name].shape
                edits.append(Edit(found.start(), image.end, f"global uchar *_cw_{name}_pixels"))
                if function.body:
                    whole = f" const _cw_image {name} = {{_cw_{name}_pixels, {width}, {height}}};"
                    edits.append(Edit(start, start, whole))
        return edits
