"""A device that is opened while the worker imports. PoCL stands in for NVIDIA's library."""

from pathlib import Path

import pyopencl as cl
import pytest

from clwhy.runtime.device import adopt_context
from clwhy.runtime.head_start import HeadStart, open_early


@pytest.fixture(scope="module")
def pocl():
    """A device of it, and the file of its driver."""
    platforms = (one for one in cl.get_platforms() if one.name == "Portable Computing Language")
    device = next(platforms).get_devices()[0]
    with Path("/proc/self/maps").open() as maps:
        files = {line.split()[-1] for line in maps if "libpocl" in line and "-devices" not in line}
    return next(
        (device, file)
        for file in files
        if device.int_ptr in open_early(HeadStart("", 0, file), device.name).result()
    )


def test_pyopencl_takes_over_the_context(pocl):
    device, library = pocl
    opened = open_early(HeadStart("", 0, library), device.name[:6].upper()).result()
    context = adopt_context(opened[device.int_ptr])
    assert (context.int_ptr, context.devices) == (opened[device.int_ptr], [device])


def test_nothing_is_opened_on_a_guess(pocl):
    device, library = pocl
    for start, wanted in (
        (HeadStart("", 0, library), "another"),
        (HeadStart("", 0, library), "0"),
        (HeadStart("", 1 << 62, library), device.name),
        (HeadStart("", 0, "libabsent.so"), None),
    ):
        assert open_early(start, wanted).result() == {}
