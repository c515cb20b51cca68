"""Draws the Mandelbrot set with plain pyopencl, by the launches of one of the case files here.

python render.py work_list.toml --size 3840x2160 --view -2.5 -1.125 1.5 1.125 --png set.png
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
import picture
import pyopencl as cl

from clwhy.runtime.icd import register_hidden_nvidia
from clwhy.runtime.intel import extra_platforms

STEADY_RUNS = 9
STEADY_S = 2
DEVICE_QUEUE_BYTES = 8 << 20


def platforms():
    """With the drivers that clwhy finds and the loader does not."""
    with tempfile.TemporaryDirectory() as scratch:
        register_hidden_nvidia(Path(scratch))
        registered = cl.get_platforms()
    return registered + extra_platforms(registered)[0]


def pick_device(name):
    devices = [device for platform in platforms() for device in platform.get_devices()]
    named = [one for one in devices if name.lower() in f"{one.name} {one.platform.name}".lower()]
    if not named:
        sys.exit(f"No device is named '{name}'. There are: {[device.name for device in devices]}")
    return max(named, key=lambda one: (one.name == name, one.type & cl.device_type.GPU))


def device_queue(context):
    kinds = cl.command_queue_properties
    wanted = kinds.ON_DEVICE | kinds.ON_DEVICE_DEFAULT | kinds.OUT_OF_ORDER_EXEC_MODE_ENABLE
    properties = [cl.queue_properties.PROPERTIES, wanted]
    try:
        size = [cl.queue_properties.SIZE, DEVICE_QUEUE_BYTES]
        return cl.CommandQueue(context, context.devices[0], properties + size)
    except cl.LogicError:  # more than the device allows
        return cl.CommandQueue(context, context.devices[0], properties)


class Renderer:
    def __init__(self, device, case, folder):
        context = cl.Context([device])
        self.queue = cl.CommandQueue(context, None, cl.command_queue_properties.PROFILING_ENABLE)
        self.children = device_queue(context) if "refused" in case["args"] else None
        options = [*case.get("options", "").split(), "-cl-kernel-arg-info", "-I", str(folder)]
        source = (folder / case["source"]).read_text()
        program = cl.Program(context, source).build(options, cache_dir=False)
        self.shape = case["args"]["height"], case["args"]["width"]
        self.args = {name: self._argument(name, value) for name, value in case["args"].items()}
        self.launches = [self._launch(program, one) for one in case.get("launches", [case])]

    def _argument(self, name, value):
        if not isinstance(value, str):
            return np.array(value, np.float32 if name == "view" else np.int32)
        ints = int(value.removeprefix("zeros:")) * (2 if name == "corners" else 1)
        if name == "refused":
            zeros = np.zeros(ints, np.int32)
            return cl.Buffer(self.queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=zeros)
        return cl.Buffer(self.queue.context, cl.mem_flags.READ_WRITE, 4 * ints)

    def _launch(self, program, launch):
        kernel = cl.Kernel(program, launch["kernel"])
        values = self.args | {"level": np.int32(launch.get("args", {}).get("level", 0))}
        names = (kernel.get_arg_info(i, cl.kernel_arg_info.NAME) for i in range(kernel.num_args))
        kernel.set_args(*(values[name] for name in names))
        return kernel, launch["global"], launch.get("local")

    def draw(self, times=1):
        """Returns the seconds by the host's clock, and by the events."""
        launches, start = self.launches * times, time.perf_counter()
        events = [cl.enqueue_nd_range_kernel(self.queue, *launch) for launch in launches]
        self.queue.finish()
        host_s = time.perf_counter() - start
        return host_s, (events[-1].profile.end - events[0].profile.start) / 1e9

    def read(self, name, shape):
        array = np.empty(shape, np.int32)
        cl.enqueue_copy(self.queue, array, self.args[name])
        return array


def measure(renderer):
    first_s, first_event_s = renderer.draw()
    runs = [renderer.draw()]
    while len(runs) < STEADY_RUNS and sum(host_s for host_s, _ in runs) < STEADY_S:
        runs.append(renderer.draw())
    steady_s, event_s = map(statistics.median, zip(*runs, strict=True))
    refused = int(renderer.read("refused", 1)[0]) if renderer.children else 0
    return {
        "first_s": first_s,
        "first_event_s": first_event_s,
        "steady_s": steady_s,
        "steady_event_s": event_s,
        "mpix_per_s": renderer.shape[0] * renderer.shape[1] / steady_s / 1e6,
        "refused_children": refused / (1 + len(runs)),
    }


def main():
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("case", type=Path)
    flags.add_argument("--device", default="", help="part of its name")
    flags.add_argument("--png", type=Path)
    flags.add_argument("--npy", type=Path, help="save each pixel's dwell")
    flags.add_argument("--forgotten-loop", type=int, metavar="N", help="just draw N times")
    picture.add_flags(flags)
    flags = flags.parse_args()
    text = flags.case.read_text()
    args = tomllib.loads(text)["args"]
    text = picture.sized(text, flags.size or (args["width"], args["height"]), flags.view)
    device = pick_device(flags.device)
    is_cpu = bool(device.type & cl.device_type.CPU)
    case = tomllib.loads(picture.fitted(text, device.max_work_group_size, is_cpu))
    renderer = Renderer(device, case, flags.case.parent)
    if flags.forgotten_loop:
        renderer.draw(flags.forgotten_loop)
    else:
        print(json.dumps(measure(renderer), indent=2))
    image = renderer.read("image", renderer.shape)
    if flags.png:
        picture.save_png(image, flags.png)
    if flags.npy:
        np.save(flags.npy, image.astype(np.int16))


if __name__ == "__main__":
    main()
