"""Counts the child launches of one run, with a copy in which each enqueue_kernel is counted."""

import dataclasses

import numpy as np

from clwhy.cases.arguments import Runnable
from clwhy.frontend.device_enqueue import TALLY_KERNEL, with_tally
from clwhy.records.launch import Launch
from clwhy.records.nested import Children
from clwhy.runtime.device import Device
from clwhy.runtime.harness import Harness, built

_FAILURES = {
    -101: "CLK_ENQUEUE_FAILURE",
    -102: "CLK_INVALID_QUEUE",
    -160: "CLK_INVALID_NDRANGE",
    -57: "CLK_INVALID_EVENT_WAIT_LIST",
    -161: "CLK_DEVICE_QUEUE_FULL",
    -51: "CLK_INVALID_ARG_SIZE",
    -100: "CLK_EVENT_ALLOCATION_FAILURE",
    -11: "error -11, which NVIDIA's driver gives past 2,048 pending children",
    -5: "CLK_OUT_OF_RESOURCES",
}


def count_children(device: Device, runnable: Runnable) -> Children:
    """Of a whole sequence too."""
    assert runnable.queue
    counting = dataclasses.replace(runnable, text=with_tally(runnable.text))
    harness, tally = Harness.of(device, runnable), device.zeros(16)
    reader = built(device, counting).kernel(TALLY_KERNEL, tally)
    reader.run(Launch((1,)))  # it clears the tally too
    harness.run(counting)
    reader.run(Launch((1,)))
    enqueued, failed, ignored, code = device.read(tally, np.int32).tolist()
    return Children(
        queue=runnable.queue,
        enqueued=enqueued,
        failed=failed,
        ignored=ignored,
        failure=_FAILURES.get(code, f"error {code}") if code else None,
    )
