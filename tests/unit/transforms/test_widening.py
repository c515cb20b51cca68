"""A kernel's own bounds test lets a fix take sizes that do not divide."""

import dataclasses

import pytest
from kernels import chain_of, kernel_of

from clwhy.records.launch import Launch
from clwhy.transforms.ndrange.jam import Jam
from clwhy.transforms.ndrange.round_up import RoundUp
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.packaging import package
from clwhy.transforms.preconditions import worded

IMAGE = """kernel void k(global float *y, int w, int h) {
    int col = get_global_id(0), row = get_global_id(1);
    if (col < w && row < h) y[row * w + col] += 1;
}"""
LINE = "kernel void k(global float *y, int n) {{ int i = get_global_id(0); {} }}"


def new_size(fix, sizes, **numbers):
    call = dataclasses.replace(fix.chain.original.call, launch=Launch(sizes), numbers=numbers)
    dispatched = fix.dispatch(call)
    return dispatched and dispatched.launch.global_size


def line(body, *steps, size=1024, options=()):
    kernel = kernel_of(LINE.format(body), (size,), options=options, y="zeros:2048", n=size)
    return package(chain_of(kernel, *steps))


@pytest.mark.parametrize(
    ("steps", "expected"),
    [([SetGroup((32, 16))], (1024, 1088)), ([Jam((1, 4)), SetGroup((64, 4))], (1024, 272))],
)
def test_any_image_gains(steps, expected):
    kernel = kernel_of(IMAGE, (256, 256), (8, 8), y="zeros:65536", w=256, h=256)
    fix = package(chain_of(kernel, *steps))
    assert new_size(fix, (1020, 1080), w=1020, h=1080) == expected
    assert new_size(fix, (128, 128), w=1020, h=1080), "a part that divides is still admitted"
    assert not new_size(fix, (100, 128), w=1020, h=1080)
    assert not new_size(fix, (2**31 - 8, 128), w=1020, h=128)
    assert sum("2000000000" in one for one in worded(fix.chain.guard)) == 1


def test_a_size_that_was_rounded_once_need_not_divide_again():
    steps = RoundUp((0,)), SetGroup((256,)), Jam((4,)), SetGroup((256,))
    fix = line("if (i < n) y[i] += 1;", *steps, size=1000)
    assert [new_size(fix, (n,), n=n) for n in (1, 1000, 1025)] == [(256,), (256,), (512,)]


@pytest.mark.parametrize(
    "body",
    [
        "y[i] += 1;",
        "if (i < n) y[i] += 1; else y[i] = 0;",
        "if (i < n) y[i] = get_global_size(0);",
        "float t[4]; t[i / 256] = 1; if (i < n) y[i] += t[i / 256];",
        "if (i % 2048 < n) y[i] += 1;",
    ],
)
def test_work_items_that_would_matter_are_not_added(body):
    assert not new_size(line(body, SetGroup((64,))), (3000,), n=1000)


def test_more_sizes_cost_no_builds():
    inside = line("if (i < n) y[i] += STEP;", SetGroup((64,)), options=["-DSTEP=1"])
    ahead = line("if (i < n || STEP == 3) y[i] += 1;", SetGroup((64,)), options=["-DSTEP=1"])
    assert inside.macros == ahead.macros == ()
    assert new_size(inside, (1000,), n=1000) == (1024,)
    assert not new_size(ahead, (1000,), n=1000)
