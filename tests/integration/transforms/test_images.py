"""Buffers read through images and images read from buffers, against the original on a device."""

import dataclasses

import numpy as np
import pytest
from hosts import builds_of, copies_of_images, outcomes, views_of_two_buffers
from jobs import outputs_of
from kernels import agreement, chain_of, subject_of, text_of

from clwhy.cases.load import Flags, load_case
from clwhy.records.errors import InputError
from clwhy.transforms.images.from_image import FromImage
from clwhy.transforms.images.to_image import ToImage
from clwhy.transforms.packaging import package
from clwhy.workflows.explain.sequences.series import prepare_series

# Denormals, a signalling NaN with a payload, and a negative zero.
BITS = np.array([1, 0x807FFFFF, 0x7FA00123, 0x80000000] * 64, np.uint32)
READERS = {
    "floats": ("float", "out[i] = a[255 - i];"),
    "doubles through a row": ("double", "global const double *row = a + 8; out[i] = *(row + i);"),
    "a walking pointer": ("short", "for (a += i; out[i] == 0 && i < 9; a++) out[i] = *a + 1;"),
    "a hidden name": ("char", "global const char *p = a; { int a = 3; out[i] = p[i + a]; }"),
    "lanes": ("float4", "out[i] = (float4)(a[i].wz, a[i + 1].lo);"),
    "a cast": ("float", "out[i] = ((global const float4 *)(a + 4))[i].y;"),
    "vload": ("float", "out[i] = vload4(i, a).z + 0 * as_int(vload4(0, a + i).x);"),
    "a field": ("pair", "out[i].second = a[i].first;"),
    "a read in a read": ("uint", "out[i] = a[a[i] % 7];"),
}
HEAD = "typedef struct { int first; float second; } pair;\n"
COPY = """kernel void k(global const float *a, global float *out)
{ size_t i = get_global_id(0); out[i] = a[i]; }"""
SAMPLED = """
constant sampler_t near = CLK_ADDRESS_{mode} | CLK_FILTER_NEAREST;
kernel void k(read_only image2d_t a, global {held}4 *out)
{{
    int x = get_global_id(0), y = get_global_id(1);
    {held}4 first = {call}(a, near, (int2)(x - 2, y - 1));
    out[y * get_global_size(0) + x] = first{lane} + {call}(a, near, (int2)(x, y + 1)){lane};
}}
"""
VIEWED = """source = "k.cl"
args = {b = "zeros:8", out = "zeros:8", shown = {view = "a", order = "R"}}
launches = [
    {kernel = "fill", global = [8]},
    {kernel = "k", global = [8], args = {a = {same_as = "b"}}},
]
"""
languages = pytest.mark.parametrize("language", ["c", "python"])


@pytest.mark.parametrize("name", READERS)
def test_an_image_gives_a_buffers_bits(worker, tmp_path, name):
    held, body = READERS[name]
    BITS.tofile(path := tmp_path / "bits.bin")
    text = f"{HEAD}kernel void k(global const {held} *a, global {held} *out) {{\n"
    text += f"int i = get_global_id(0);\n{body}\n}}"
    subject = subject_of(text, (32,), a={"buffer": str(path)}, out="zeros:32")
    chain = chain_of(subject, ToImage(("a",)))
    assert "read_imageui(a_image" in text_of(chain)
    assert agreement(worker, subject, chain).level == "identical"


def sampled(mode, order, channel, call, held, lane=""):
    text = SAMPLED.format(mode=mode, call=call, held=held, lane=lane)
    image = {"image": "random", "shape": [7, 300], "order": order, "type": channel}
    return subject_of(text, (12, 304), a=image, out="zeros:3648")


@pytest.mark.parametrize(
    "form",
    [
        ("CLAMP", "R", "UNORM_INT8", "read_imagef", "float"),
        ("CLAMP", "RGBA", "UNSIGNED_INT16", "read_imageui", "uint", ".x"),
        ("CLAMP_TO_EDGE", "BGRA", "UNORM_INT8", "read_imagef", "float", ".z"),
        ("CLAMP_TO_EDGE", "RGBA", "SIGNED_INT8", "read_imagei", "int"),
    ],
    ids=lambda form: " ".join(form[:3]),
)
def test_a_copy_gives_an_images_pixels_and_border(worker, form):
    subject = sampled(*form)
    assert agreement(worker, subject, chain_of(subject, FromImage(("a",)))).level == "identical"


@languages
def test_a_host_makes_no_view_of_what_is_written_or_misaligned(host_worker, language):
    fix = package(chain_of(subject_of(COPY, (64,), a="random:64", out="zeros:64"), ToImage(("a",))))
    call, arrays = (
        fix.chain.original.call,
        {"a": np.arange(64.0, dtype="f4"), "out": np.zeros(64, "f4")},
    )
    changes = [{}, {"overlaps": {frozenset(arrays)}}, {"alignments": {"a": 4}}, {}]
    runs = [(dataclasses.replace(call, **change), arrays, [*arrays]) for change in changes]
    found = host_worker.call(outcomes, *builds_of(fix, language=language), runs)
    assert [(same, bool(made)) for same, made in found] == [
        (True, is_fast) for is_fast in (True, False, False, True)
    ]


@languages
def test_a_view_follows_its_buffer_and_outlives_its_launch(host_worker, language):
    subject = subject_of(COPY, (64,), a="random:64", out="zeros:64")
    _, build = builds_of(package(chain_of(subject, ToImage(("a",)))), language=language)
    found = host_worker.call(views_of_two_buffers, build, subject.case.launch, 200)
    assert found == [*range(200)]


@languages
def test_a_host_sizes_the_copy_by_each_image(host_worker, language):
    subject = sampled("CLAMP", "RGBA", "FLOAT", "read_imagef", "float")
    builds = builds_of(package(chain_of(subject, FromImage(("a",)))), language=language)
    shapes = [(3, 2), (40, 500), (1, 1)]
    assert host_worker.call(copies_of_images, *builds, subject.case.launch, shapes) == [True] * 3


def test_a_view_in_a_sequence_shows_what_an_earlier_launch_wrote(worker, tmp_path):
    text = """kernel void fill(global float *b) { b[get_global_id(0)] = get_global_id(0); }
    kernel void k(global const float *a, global float *out, read_only image1d_buffer_t shown)
    { out[get_global_id(0)] = read_imagef(shown, 7 - (int)get_global_id(0)).x; }"""
    (tmp_path / "k.cl").write_text(text)
    (tmp_path / "case.toml").write_text(VIEWED)
    series = prepare_series(worker, load_case(tmp_path / "case.toml", Flags()))
    assert worker.call(outputs_of, series.runnable)["out"].tolist() == [*range(8)][::-1]
    (tmp_path / "case.toml").write_text(VIEWED.replace('view = "a"', 'view = "b"'))
    with pytest.raises(InputError, match="'b' is no buffer"):
        prepare_series(worker, load_case(tmp_path / "case.toml", Flags()))
