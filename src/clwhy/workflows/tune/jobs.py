"""The steps of trying one candidate. These run in a worker."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

from clwhy.cases.arguments import Runnable
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.records.device import KernelResources
from clwhy.records.outputs import Agreement
from clwhy.records.source import Source
from clwhy.runtime.device import Device
from clwhy.runtime.harness import Harness
from clwhy.runtime.kernel_sequence import KernelSequence
from clwhy.runtime.sampling import run_batch, turns
from clwhy.workflows.tune import bounds

_MOST_LAUNCHES, _FEWEST_LAUNCHES = 9, 3
_TIMING_S = 0.005


Clock = Literal["event", "host"]


class FirstRuns(NamedTuple):
    first_s: float  # on the host's clock, with what the driver compiles then
    fastest_s: float
    against_itself: Agreement


def load_analysis() -> None:
    read_program(flatten(Source("empty.cl", {"empty.cl": "kernel void empty(void) {}"})), {})


def warm_up(device: Device) -> None:
    """Opens the device and loads the code, which takes a while and can be done early."""
    load_analysis()


def get_ready(device: Device, original: Runnable) -> tuple[list[KernelResources], Clock]:
    """All that comes before its first launch."""
    return build(device, original), device.clock


def first_runs(device: Device, original: Runnable) -> FirstRuns:
    """Leaves its output as the harness's reference. Only the finals time it with care."""
    harness, start = Harness.of(device, original), time.perf_counter()
    seconds = [harness.run(original)]
    first_s = time.perf_counter() - start
    harness.keep_output()
    seconds += [harness.run(original) for _ in turns(1, _MOST_LAUNCHES, _TIMING_S)]
    return FirstRuns(first_s, min(seconds), harness.compare())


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


def build_and_bound(
    device: Device, source: Source, predefined: Mapping[str, str], variant: Runnable
) -> tuple[list[KernelResources], dict[str, float]]:
    """Its indexes are bounded while the driver compiles."""
    with ThreadPoolExecutor(1) as builder:
        built = builder.submit(build, device, variant)
        try:
            excess = bounds.all_excess(bounds.read_surveys(source, predefined, variant), variant)
        finally:
            resources = built.result()  # the compiler's complaint comes first
    return resources, excess


def first_launch(device: Device, variant: Runnable, clock: Clock) -> float:
    device.adopt_clock(clock)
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
