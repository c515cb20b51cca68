"""What is never moved into or out of an image, and what the guard then asks."""

import pytest
from kernels import chain_of, is_refused, kernel_of, text_of

from clwhy.transforms.images.from_image import FromImage
from clwhy.transforms.images.to_image import ToImage
from clwhy.transforms.preconditions import NoAlias

HEAD = """typedef float4 __attribute__((aligned(4))) loose;
typedef struct __attribute__((packed)) { char c; float f; } tight;
"""


def reading(body, head=""):
    text = f"{head}kernel void k(global float *restrict a, global float *restrict out) {{ {body} }}"
    return kernel_of(text, a="random:256", out="zeros:256")


@pytest.mark.parametrize(
    ("body", "head"),
    [
        ("out[0] = a[0]; a[1] = 0;", ""),
        ("out[0] = vload4(0, a + 1).x;", ""),
        ("out[0] = vload3(1, a).x;", ""),
        ("out[0] = ((volatile global float *)a)[1];", ""),
        ("out[0] = (get_global_id(0) ? a : out)[1];", ""),
        ("out[0] = ((global loose *)(a + 1))[0].x;", HEAD.splitlines(True)[0]),
        ("out[0] = ((global tight *)a)[0].f;", HEAD.splitlines(True)[1]),
    ],
)
def test_a_read_that_is_no_whole_pixel_or_may_be_stale_gets_no_image(body, head):
    assert is_refused(ToImage(("a",)), reading(body, head))


def test_restrict_does_not_let_a_shown_buffer_be_written():
    assert NoAlias("a", "out") in chain_of(reading("out[0] = a[1];"), ToImage(("a",))).guard


def sampling(flags, *calls, head=""):
    text = f"""{head}\nkernel void k(read_only image2d_t a, sampler_t given, global float4 *out) {{
        const sampler_t own = {flags}, border = CLK_ADDRESS_CLAMP;
        out[0] = {" + ".join(f"read_imagef(a, {call})" for call in calls)};
    }}"""
    image = {"image": "random", "shape": [8, 8]}
    return kernel_of(text, a=image, given={"sampler": "nearest"}, out="zeros:1")


@pytest.mark.parametrize(
    ("flags", "call"),
    [
        ("CLK_ADDRESS_CLAMP", "given, (int2)(1)"),
        ("CLK_ADDRESS_CLAMP", "own, (float2)(1)"),
        ("CLK_FILTER_LINEAR", "own, (int2)(1)"),
        ("CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT", "own, (int2)(1)"),
    ],
)
def test_only_a_known_nearest_read_at_integers_is_unpacked(flags, call):
    assert is_refused(FromImage(("a",)), sampling(flags, call))


def test_a_read_with_another_border_stays():
    kernel = sampling("CLK_ADDRESS_CLAMP_TO_EDGE", "own, (int2)(9)", "border, (int2)(9)")
    text = text_of(chain_of(kernel, FromImage(("a",))))
    assert "pixel_at(a, a_pixels, (int2)(9)) + read_imagef(a, border" in text


@pytest.mark.parametrize(
    "own", ["#define clamp(v, a, b) (v & b)", "int clamp(int v, int a, int b) { return v; }"]
)
def test_the_programs_own_clamp_picks_no_pixel(own):
    assert is_refused(FromImage(("a",)), sampling("CLK_ADDRESS_CLAMP", "own, (int2)(1)", head=own))
