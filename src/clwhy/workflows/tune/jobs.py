"""The steps of trying one candidate. These run in a worker."""

import time

from clwhy.cases.arguments import Runnable
from clwhy.records.device import KernelResources
from clwhy.runtime.device import Device
from clwhy.runtime.harness import Harness
from clwhy.runtime.kernel_sequence import KernelSequence
from clwhy.runtime.sampling import run_batch

_MOST_LAUNCHES, _FEWEST_LAUNCHES = 9, 3
_TIMING_S = 0.005


def warm_up(device: Device) -> None:
    """Opens the device and loads the code, which takes a while and can be done early."""


def fill_buffers(device: Device, original: Runnable) -> None:
    Harness.of(device, original)


def build(device: Device, variant: Runnable) -> list[KernelResources]:
    """What each launch that runs needs."""
    programs, key = device.kept.get("programs", {}), (variant.text, variant.options)
    for stale in list(programs)[1:]:  # a search would keep thousands
        if stale != key:
            del programs[stale]
    launcher = Harness.of(device, variant).launcher(variant)
    if isinstance(launcher, KernelSequence):
        return [link.kernel.resources() for link in launcher.links if link.repeat]
    return [launcher.resources()]


def first_launch(device: Device, variant: Runnable) -> float:
    return Harness.of(device, variant).run(variant)


def fastest_launch(device: Device, variant: Runnable, slow_s: float) -> float:
    """Other load only adds time, so of a few launches the fastest says most."""
    harness = Harness.of(device, variant)
    kernel, start = harness.launcher(variant), time.perf_counter()
    seconds: list[float] = []
    while len(seconds) < _MOST_LAUNCHES:
        device.announce(f"timing {variant.kernel}")
        seconds += run_batch(device, lambda: harness.relaunch(kernel, variant), 1)
        enough = len(seconds) >= _FEWEST_LAUNCHES or min(seconds) > slow_s
        if enough and time.perf_counter() - start > _TIMING_S:
            break
    return min(seconds)
