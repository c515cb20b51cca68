"""Kernels that launch kernels: whether the device can, and what became of the children."""

import re

from msgspec.structs import replace

from clwhy.cases.arguments import Runnable
from clwhy.frontend.device_enqueue import mentions_enqueue
from clwhy.records.errors import CrashError, DeviceError, HangError
from clwhy.records.nested import Children, DeviceQueue
from clwhy.runtime.children import count_children
from clwhy.runtime.choice import has_runtime_wheels
from clwhy.runtime.intel import PLATFORM
from clwhy.runtime.nested import empty_child_s, trial, why_not
from clwhy.runtime.worker import Worker

_OF_NESTING = re.compile(r"queue|ENQUEUE|[Bb]lock|ndrange|CL2|2\.0")


class NoDeviceQueueError(DeviceError):
    kind = "unsupported"


def device_queue(worker: Worker) -> DeviceQueue:
    try:
        return worker.call(trial)
    except HangError:
        raise
    except DeviceError as error:
        raise NoDeviceQueueError(
            f"The kernel calls enqueue_kernel, and {worker.device.name} cannot launch a kernel "
            f"from a kernel: {why_not(error)} {_way_out(worker)}"
        ) from None


def _way_out(worker: Worker) -> str:
    for device in worker.devices:
        if device.platform == PLATFORM and device != worker.device and not worker.fault_of(device):
            return f"Intel's CPU runtime is here too: add --device {device.index}."
    if worker.device.platform == PLATFORM or not has_runtime_wheels():
        return "Pick another with --device."
    return "Pick another with --device. `pip install 'clwhy[intel]'` adds one that can."


def build_hint(worker: Worker, unbuilt: Runnable, error: DeviceError) -> str:
    """Raises if the device is the cause. Of a missing feature, a compiler's log says little."""
    is_about_it = isinstance(error, CrashError) or _OF_NESTING.search(str(error))
    if not (is_about_it and mentions_enqueue(unbuilt.text)):
        return ""
    device_queue(worker)
    if "-cl-std=CL2" in unbuilt.options:
        return ""
    return "\nenqueue_kernel needs the build option -cl-std=CL2.0."


def children_of(worker: Worker, runnable: Runnable) -> tuple[Children, str | None]:
    """With the driver's error, if they could not be counted."""
    assert runnable.queue
    children = Children(queue=runnable.queue)
    try:
        children = worker.call(count_children, runnable)
        each_s = worker.call(empty_child_s, children.enqueued) if children.enqueued else None
        return replace(children, empty_child_s=each_s or None), None
    except HangError:
        raise
    except DeviceError as error:
        return children, error.summary if children.enqueued is None else None
