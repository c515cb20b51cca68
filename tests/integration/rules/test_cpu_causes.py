"""What costs on a CPU is suspected where the profile puts the time, and can be timed away."""

import dataclasses

import numpy as np
import pytest
from jobs import outputs_of
from kernels import agreement, experiments, subject_of

from clwhy.hardware.targets import identify
from clwhy.measure.counting.count import count
from clwhy.measure.geometry import geometry_of
from clwhy.measure.launch import Measurements
from clwhy.measure.profiling.account import Account, Segment
from clwhy.measure.subject import revise
from clwhy.model.time import TimeModel
from clwhy.rules.measured.evidence import Evidence
from clwhy.rules.measured.suspects import stands_alone, suspects_of

ITEMS = 1024
LAUNCH = (ITEMS,), (64,)


def counted(worker, text, launch=LAUNCH, **args):
    subject, cpu = subject_of(text, *launch, **args), identify(worker.device)
    measured = Measurements(subject.runnable, subject.case.launch)
    geometry = geometry_of(cpu, measured.resources)
    measured.counts, _ = count(worker, subject.survey, subject.runnable, geometry)
    return Evidence(subject, measured, cpu, TimeModel(cpu, None, geometry), None)


def timed(evidence, clocks, hot_line=None):
    """As if a work-item took that many clocks, and a profile gave nearly all to that line."""
    model, measured = evidence.model, dataclasses.replace(evidence.measured)
    time_s = clocks * evidence.launch.items / (model.hertz * model.units)
    live = dataclasses.replace(evidence, measured=measured, time_s=time_s)
    if hot_line:
        unit, everything = live.subject.survey.unit, frozenset(live.slicer.statements)
        hot = frozenset(one for one in everything if unit.location(one.node).line == hot_line)
        parts = (hot, 0.95), (everything - hot, 0.05)
        measured.account = Account(0, [Segment(of, s, s, s) for of, s in parts], {}, 0.01)
    return live


def suspected(evidence, cause):
    return next((one for one in suspects_of(evidence) if one.id == cause), None)


def ablation_of(suspect):
    [found] = [one for one in experiments(suspect.experiments()) if one.is_ablation]
    assert found.decisive
    return found.chain


def test_heavy_math_is_suspected_where_the_profile_is_hot(worker):
    text = """kernel void k(global const float *x, global float *y) {
        int i = get_global_id(0);
        float v = x[i];
        for (int j = 0; j < 400; j++) v = 0.5f * v + 0.25f;
        v = hypot(v, x[i]);
        y[i] = v;
    }"""
    evidence = counted(worker, text, x=f"random:{ITEMS}", y=f"zeros:{ITEMS}")
    assert not suspected(timed(evidence, 5000, hot_line=4), "costly-operation")
    hot = timed(evidence, 5000, hot_line=5)
    found = suspected(hot, "costly-operation")
    assert found.at.line == 5
    assert not stands_alone(found, hot)
    assert not agreement(worker, evidence.subject, ablation_of(found)).same


def test_roundings_that_steer_a_kernel_are_timed_away_unspoilt(worker):
    text = """kernel void k(global const float *x, global float *y) {
        int i = get_global_id(0);
        float v = (i - 512) * 0.25f;
        y[i] = x[512 + convert_short_rtn(v)] + x[512 + convert_int_rtp(v)]
            + x[512 + convert_int_rte(v)] + x[512 + (int)floor(v)] + x[512 + (int)rint(v)];
    }"""
    evidence = counted(worker, text, x=f"random:{ITEMS}", y=f"zeros:{ITEMS}")
    assert not suspected(evidence, "costly-operation")
    assert not suspected(timed(evidence, 1e5), "costly-operation")
    found = suspected(timed(evidence, 200), "costly-operation")
    assert agreement(worker, evidence.subject, ablation_of(found)).level == "identical"


def test_math_that_steers_a_kernel_becomes_a_close_polynomial(worker):
    text = """kernel void k(global float4 *y) {
        float v = get_global_id(0) / 64.0f;
        float4 w = (float4)(exp(-v), log(v + 2), native_powr((float2)(v, v + 1), (float2)2.4f));
        if (w.x + w.y + w.z + w.w > 0) y[get_global_id(0)] = w;
    }"""
    evidence = counted(worker, text, y=f"zeros:{ITEMS}")
    chain = ablation_of(suspected(timed(evidence, 2000), "costly-operation"))
    cheap = revise(evidence.subject, chain.kernel)
    assert "native_powr" not in cheap.runnable.text
    expected, got = (worker.call(outputs_of, s.runnable)["y"] for s in (evidence.subject, cheap))
    np.testing.assert_allclose(got.view("f4"), expected.view("f4"), rtol=2e-5)


@pytest.mark.parametrize(("staged", "is_copy"), [("x[i]", True), ("x[i] * x[i]", False)])
def test_a_tile_is_needless_if_it_is_a_plain_copy_that_takes_the_time(worker, staged, is_copy):
    text = f"""kernel void k(global const float *x, global float *y) {{
        local float tile[64];
        int i = get_global_id(0), l = get_local_id(0);
        tile[l] = {staged};
        barrier(CLK_LOCAL_MEM_FENCE);
        y[i] = tile[l] + tile[63 - l];
    }}"""
    evidence = counted(worker, text, x=f"random:{ITEMS}", y=f"zeros:{ITEMS}")
    found = suspected(timed(evidence, 20, hot_line=4), "address-space")
    assert (found and found.at.line) == (4 if is_copy else None)
    assert not suspected(timed(evidence, 20, hot_line=6), "address-space")
    assert not suspected(timed(evidence, 20), "address-space")

    live = timed(evidence, 20)
    barrier = suspected(live, "barrier-bound")
    assert barrier.at.line == 5
    assert not stands_alone(barrier, live)
    assert not agreement(worker, evidence.subject, ablation_of(barrier)).same
    assert not suspected(evidence, "barrier-bound")


def test_bytes_are_narrow_only_at_the_pace_of_scalar_code(worker):
    text = """kernel void k(global const uchar *x, global uchar *y) {
        int i = get_global_id(0);
        y[i] = max(x[i], x[i + 1]);
    }"""
    evidence = counted(worker, text, x=f"random:{ITEMS + 1}", y=f"zeros:{ITEMS}")
    slow = timed(evidence, 12, hot_line=3)
    found = suspected(slow, "narrow-access")
    assert found.at.line == 3
    assert stands_alone(found, slow)
    assert not suspected(timed(evidence, 0.5, hot_line=3), "narrow-access")
    assert not suspected(timed(evidence, 12), "narrow-access")


@pytest.mark.parametrize(
    ("order", "held", "flags"),
    [
        ("RGBA", "FLOAT", "CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR"),
        ("R", "UNORM_INT8", "CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST"),
    ],
)
def test_images_as_buffers_give_the_same_pixels(worker, order, held, flags):
    text = f"""constant sampler_t how = {flags};
    float4 between(read_only image2d_t a, float2 at) {{ return read_imagef(a, how, at); }}
    kernel void k(read_only image2d_t a, write_only image2d_t b) {{
        int x = get_global_id(0), y = get_global_id(1);
        float4 v = between(a, (float2)(x - 0.75f, y + 1.25f));
        v += read_imagef(a, (int2)(get_image_width(a) - 1 - x, y));
        write_imagef(b, (int2)(x, y), 0.4f * v);
    }}"""
    layout = {"shape": [32, 16], "order": order, "type": held}
    images = {"a": {"image": "random", **layout}, "b": {"image": "zeros", **layout}}
    evidence = counted(worker, text, ((32, 16), (16, 2)), **images)
    plain = revise(evidence.subject, ablation_of(suspected(evidence, "address-space")).kernel)
    assert not any(buffer.image for buffer in plain.runnable.buffers)
    expected, got = (worker.call(outputs_of, s.runnable)["b"] for s in (evidence.subject, plain))
    assert expected.any()
    np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize(("taps", "expected"), [(1, []), (5, ["FromImage"])])
def test_an_image_is_unpacked_only_where_its_pixels_are_read_again(worker, taps, expected):
    text = """constant sampler_t how = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
    kernel void k(read_only image2d_t a, global float4 *b, int taps) {
        int x = get_global_id(0), y = get_global_id(1);
        for (int t = 0; t < taps; t++) b[y * 32 + x] += read_imagef(a, how, (int2)(x + t, y));
    }"""
    args = {"a": {"image": "random", "shape": [32, 16]}, "b": "zeros:512", "taps": taps}
    found = suspected(counted(worker, text, ((32, 16), (16, 2)), **args), "address-space")
    fixes = [one for one in experiments(found.experiments()) if not one.is_ablation]
    assert [type(one.chain.steps[-1]).__name__ for one in fixes] == expected


def test_image_reads_get_a_trial_though_the_profile_blames_their_loop(worker):
    text = """kernel void k(read_only image2d_t a, global float4 *b) {
        float4 sum = 0;
        for (int t = 0; t < 5; t++)
            sum += read_imagef(a, (int2)(t, get_global_id(1)));
        b[get_global_id(1) * 32 + get_global_id(0)] = sum;
    }"""
    args = {"a": {"image": "random", "shape": [32, 16]}, "b": "zeros:512"}
    evidence = counted(worker, text, ((32, 16), (16, 2)), **args)
    found = [suspected(timed(evidence, 500, line), "address-space") for line in (3, 4)]
    assert [one.needs_proof for one in found] == [True, False]


def test_a_group_that_is_wider_than_the_data_is_no_halo(worker):
    text = """kernel void k(global const float *x, global float *y, int n, local float *tile) {
        int i = get_global_id(0), l = get_local_id(0);
        tile[l] = x[min(i, n - 1)];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i >= n) return;
        y[i] = tile[l] + tile[l ^ 1];
    }"""
    args = {"x": "random:256", "y": "zeros:256", "tile": "local:256"}
    padded, full = (counted(worker, text, ((256,), (256,)), **args, n=n) for n in (32, 250))
    found = suspected(timed(padded, 20, hot_line=3), "idle-work-items")
    assert found.at.line == 5
    assert "halo" not in found.message
    assert not suspected(timed(full, 20, hot_line=3), "idle-work-items")
