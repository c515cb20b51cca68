"""What a case needs besides buffers and source: images, samplers, and programs as binaries."""

import time
import warnings
from pathlib import Path
from typing import Any

import pyopencl as cl
from pyopencl import _cl

from clwhy.cases.arguments import (
    Argument,
    LocalArgument,
    QueueArgument,
    SamplerArgument,
    ValueArgument,
    ViewArgument,
)
from clwhy.cases.images import Image
from clwhy.records.errors import BuildError, DeviceError
from clwhy.runtime.device import Buffer, BuiltProgram, Device, LocalMemory
from clwhy.runtime.device_queue import default_queue

_SPIRV = b"\x03\x02\x23\x07"


def build_binary(device: Device, path: str, options: str) -> BuiltProgram:
    data, start = Path(path).read_bytes(), time.perf_counter()
    try:
        with warnings.catch_warnings(action="ignore"):
            if data.startswith(_SPIRV):
                program = cl.Program(device.context, data)
            else:
                program = cl.Program(device.context, [device.handle], [data])
            program.build(options)
    except cl.Error as error:
        cause = "It may not take SPIR-V" if data.startswith(_SPIRV) else "It may be for another"
        raise BuildError(f"{error}\n{cause}.") from None
    return BuiltProgram(device, program, "", time.perf_counter() - start)


def plain_argument(device: Device, argument: Argument) -> object:
    """What the driver takes for any argument but a buffer or an image."""
    match argument:
        case ValueArgument(data=data):
            return data
        case LocalArgument(nbytes=nbytes):
            return LocalMemory(nbytes)
        case QueueArgument():
            return default_queue(device, None)
        case ViewArgument(name=name):
            raise DeviceError(f"Argument {name}: this command cannot make an image over a buffer.")
        case SamplerArgument(settings=settings):
            _need_images(device)
            return cl.Sampler(device.context, *settings.numbers)
    return None


class MirroredImage:
    """An image with its pixels in a buffer too, where they are filled, restored and compared."""

    def __init__(self, device: Device, name: str, layout: Image, pixels: Buffer):
        _need_images(device)
        device.announce(f"making the image {name}")
        self._queue, self._pixels = device.queue, pixels
        self._region = (*layout.shape, 1, 1)[:3]
        self._is_view = layout.kind == "1d_buffer"
        # pyopencl's create_image and enqueue_copy know only some kinds of image.
        described: Any = cl.ImageDescriptor()
        described.image_type, described.shape = layout.kind_number, layout.shape
        described.array_size = layout.shape[-1] if (layout.kind or "").endswith("array") else 0
        described.buffer = pixels if self._is_view else None
        form = cl.ImageFormat(*layout.format_numbers)
        try:
            self.handle = cl.Image(device.context, cl.mem_flags.READ_WRITE, form, desc=described)
        except cl.Error as error:
            shape = "x".join(map(str, layout.shape))
            raise DeviceError(
                f"Argument {name}: {device.info.name} makes no {layout.order} {layout.type} image "
                f"of {shape} pixels ({error})."
            ) from None
        self.load()

    def load(self) -> None:
        if not self._is_view:
            ends = self._queue, self._pixels, self.handle
            _cl._enqueue_copy_buffer_to_image(*ends, 0, (0, 0, 0), self._region)

    def store(self) -> None:
        if not self._is_view:
            ends = self._queue, self.handle, self._pixels
            _cl._enqueue_copy_image_to_buffer(*ends, (0, 0, 0), self._region, 0)


def _need_images(device: Device) -> None:
    if not device.info.images:
        raise DeviceError(f"The case has an image or a sampler, and {device.info.name} has none.")
