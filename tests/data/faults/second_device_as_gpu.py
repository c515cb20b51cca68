"""The first CPU device is listed again, as a GPU. CLWHY_TEST_GPU, a JSON object, says what kind.

launch_s and copy_s delay each of its launches and copies; cpu_launch_s, each of the CPU's.
cpu_options replace the CPU's build options. With alone, the CPU is not listed.
"""

import json
import os
import time

import pyopencl as cl
from msgspec.structs import replace

from clwhy.runtime import device, discovery

POSE = json.loads(os.environ.get("CLWHY_TEST_GPU", "{}"))
_find, _open = discovery.find_devices, device.Device.__init__


def _find_with_gpu():
    found, notices = _find()
    cpu, handle = next(pair for pair in found if pair[0].kind == "cpu")
    cpus = [] if POSE.get("alone") else [(replace(cpu, index=0), handle)]
    shares = POSE.get("shares_host_memory", False)
    gpu = replace(cpu, name="Posing GPU", kind="gpu", index=len(cpus), shares_host_memory=shares)
    return [*cpus, (gpu, handle)], notices


def _delay(name, seconds):
    plain = getattr(cl, name)

    def delayed(*arguments, **options):
        time.sleep(seconds)
        return plain(*arguments, **options)

    if seconds:
        setattr(cl, name, delayed)


def _open_posing(self, info, *arguments, **options):
    _open(self, info, *arguments, **options)
    is_gpu = info.kind == "gpu"
    _delay("enqueue_nd_range_kernel", POSE.get("launch_s" if is_gpu else "cpu_launch_s"))
    _delay("enqueue_copy", is_gpu and POSE.get("copy_s"))
    if not is_gpu and "cpu_options" in POSE:
        build = self.build
        self.build = lambda source, _="": build(source, POSE["cpu_options"])


discovery.find_devices = _find_with_gpu
device.Device.__init__ = _open_posing
