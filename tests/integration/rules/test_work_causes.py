"""Repeated work, narrow accesses, run-time constants and tables are named, and only where real."""

import dataclasses

import pytest
from kernels import agreement, experiments, kernel_of, subject_of
from msgspec.structs import replace

from clwhy.hardware.targets import identify, resolve_target
from clwhy.measure.counting.count import count
from clwhy.measure.geometry import geometry_of
from clwhy.measure.launch import Measurements
from clwhy.model.time import TimeModel
from clwhy.rules import address_space, redundant_work
from clwhy.rules.measured.evidence import Evidence
from clwhy.rules.measured.suspects import stands_alone, suspects_of
from clwhy.transforms.program.specialise import Specialise

OURS = {"redundant-work", "narrow-access", "runtime-constant", "address-space"}
ITEMS, TARGET = 1 << 13, "geforce-940m"  # few work-items fill so small a GPU
# One build serves every case: the counts follow the branch that is taken.
KERNEL = f"""constant uint sbox[256] = {{{", ".join(str(n * 167 % 256) for n in range(256))}}};
#define EACH(t, n) for (int t = 0; t < (n); t++)
float weight(float d, float s) {{ return exp(-d * d / s) * cos(d * s); }}
uint mixed(uint s) {{ return sbox[s & 255] ^ sbox[s >> 8 & 255] << 8 ^ s >> 3; }}
float norm(global const float *q, int n) {{
    float sum = 0;
    while (n--) sum += q[n] * q[n];
    return sqrt(sum);
}}
kernel void k(global const float *x, global const uchar *bytes, constant uint *table,
              global float *out, int which, int n, float s)
{{
    int i = get_global_id(0), t;
    float v = x[i], kept[32];
    uint h = i * 2654435761u;
    if (which == 0) if (i < {ITEMS}) for (t = 0; t < 100; t++) v += x[i + t] * weight(t, s);
    if (which == 1) for (t = 0; t < 100; t++) v += weight(x[i + t], s);
    if (which == 2) v /= norm(x, 300);
    if (which == 3) v /= norm(x + i, 300);
    if (which == 4) EACH(j, 100) v += x[i + j] * weight(i / 512 + j, s);
    if (which == 5) EACH(j, 80) v += x[j] / norm(x + i, 8);
    if (which == 6) EACH(j, 100) v = 0.5f * v + x[i + j] * s;
    if (which == 7) EACH(j, 100) h = mixed(h) + j;
    if (which == 8) EACH(j, 100) h = table[h & 255] ^ table[h >> 8 & 255] ^ h >> 3 ^ j;
    if (which == 9) EACH(j, 100) h = sbox[j] ^ h * 5;
    if (which == 10) EACH(j, 16) h += bytes[16 * i + j] * bytes[16 * i + j + 16];
    if (which == 11) EACH(j, 70) {{ int a = (i * 37 % 1024 + j) * 4; v += x[a] * x[a + 1] + x[a + 2] * x[a + 3]; }}
    if (which == 12) EACH(j, 70) EACH(a, n) EACH(b, n) v = 0.5f * v + s * (1 + a * b);
    if (which == 13) {{ EACH(a, n) kept[a] = x[i + a]; EACH(j, 70) EACH(a, n) v += kept[a] *= 0.5f; }}
    if (which == 14) {{ int sum = 0; EACH(j, 200) sum += bytes[get_group_id(0) + 3 * j]; h -= sum; }}
    out[i] = v + h;
}}
"""  # noqa: E501


def evidence_of(worker, text, launch, target=TARGET, **args):
    subject = subject_of(text, *launch, **args)
    judged = resolve_target(target) if isinstance(target, str) else target
    measured = Measurements(subject.runnable, subject.case.launch)
    geometry = geometry_of(judged, measured.resources)
    measured.counts, _ = count(worker, subject.survey, subject.runnable, geometry)
    return Evidence(subject, measured, judged, TimeModel(judged, None, geometry), None)


def branch(worker, which, n=3, target=TARGET):
    fills = {"x": f"random:{ITEMS + 1024}", "bytes": f"random:{16 * ITEMS + 16}"}
    fills |= {"table": "random:256:100000", "out": f"zeros:{ITEMS}"}
    return evidence_of(worker, KERNEL, ((ITEMS,), (256,)), target, **fills, which=which, n=n, s=0.3)


def named(evidence):
    return {s.id: s for s in suspects_of(evidence) if s.id in OURS and stands_alone(s, evidence)}


@pytest.mark.parametrize(
    ("which", "cause", "line"),
    [
        (0, "redundant-work", None),
        (1, None, None),
        (2, "redundant-work", None),
        (3, None, None),
        (4, "redundant-work", None),
        (5, "redundant-work", None),
        (6, None, None),
        (7, "address-space", 4),
        (8, None, None),
        (9, None, None),
        (10, "narrow-access", None),
        (11, "narrow-access", None),
        (12, "runtime-constant", None),
        (13, "runtime-constant", None),
        (14, "redundant-work", None),
    ],
)
def test_causes_are_named_only_where_they_cost(worker, which, cause, line):
    found = named(branch(worker, which))
    assert set(found) == ({cause} if cause else set())
    own = next(n for n, text in enumerate(KERNEL.split("\n"), 1) if f"which == {which})" in text)
    assert [suspect.at.line for suspect in found.values()] == [line or own] * bool(cause)


@pytest.mark.parametrize(
    ("cause", "step"),
    [
        ("address-space", "h = mixed(h) + j"),
        ("narrow-access", "h += x[2 * (i + 32 * j)] * x[2 * (i + 32 * j) + 1]"),
    ],
)
def test_the_experiments_for_tables_and_adjacent_loads_keep_the_values(worker, cause, step):
    text = KERNEL[: KERNEL.index("kernel void")] + (
        "kernel void k(global const uint *x, global uint *out) { int i = get_global_id(0);"
        f" uint h = i * 2654435761u; EACH(j, 100) {step}; out[i] = h; }}"
    )
    fills = {"x": f"random:{3 * ITEMS}:1000", "out": f"zeros:{ITEMS}"}
    evidence = evidence_of(worker, text, ((ITEMS,), (256,)), **fills)
    last = experiments(named(evidence)[cause].experiments())[-1]
    assert agreement(worker, evidence.subject, last.chain).level == "identical"


@pytest.mark.parametrize(
    ("use", "keeps_values"),
    [("x[i] * c", False), ("x[min((int)(i * fabs(c)), i)]", True)],
)
def test_repeated_values_that_steer_the_kernel_are_bounded_unspoilt(worker, use, keeps_values):
    text = f"""kernel void k(global const float *x, global float *out, float s) {{
        int i = get_global_id(0);
        float c = pow(s, s) * pow(2 * s, 2 * s) * pow(3 * s, s) * pow(4 * s, s) + 1;
        out[i] = {use};
    }}"""
    args = {"x": f"random:{ITEMS}", "out": f"zeros:{ITEMS}", "s": 1.0}
    evidence = evidence_of(worker, text, ((ITEMS,), (256,)), **args)
    fix, *_, ablation = experiments(named(evidence)["redundant-work"].experiments())
    assert agreement(worker, evidence.subject, fix.chain).same
    assert agreement(worker, evidence.subject, ablation.chain).same == keeps_values


def test_lookups_in_a_small_table_are_not_called_uncoalesced(worker):
    assert "uncoalesced-access" not in {suspect.id for suspect in suspects_of(branch(worker, 8))}


def ids(evidence):
    return {s.id: s for s in suspects_of(evidence) if stands_alone(s, evidence)}


def test_data_that_an_outer_loop_reads_again_is_named(worker):
    text = """kernel void k(global const float *x, global float *out, int n, int turns) {
        int i = get_global_id(0);
        float best = 0;
        for (int c = 0; c < turns; c++) {
            float sum = 0;
            for (int f = 0; f < n; f++)
                sum += x[f * get_global_size(0) + i] * c;
            best = max(best, sum);
        }
        out[i] = best;
    }"""
    args = {"x": f"random:{70 * ITEMS}", "out": f"zeros:{ITEMS}", "n": 70}
    often, once = (evidence_of(worker, text, ((ITEMS,), (256,)), **args, turns=n) for n in (30, 1))
    assert ids(often)["repeated-access"].at.line == 7
    assert "repeated-access" not in ids(once)


def test_a_local_load_that_holds_still_in_its_loop_is_issued_once(worker):
    text = """kernel void k(global const float *x, global float *out, int n) {
        local float tile[1024];
        int own = get_local_id(0);
        for (int j = 0; j < 4; j++) tile[own + 256 * j] = x[own];
        barrier(CLK_LOCAL_MEM_FENCE);
        float sum = 0;
        for (; own < 256; own += 256)
            for (int j = 0; j < n; j++) sum += tile[4 * own] * tile[j];
        out[get_global_id(0)] = sum;
    }"""
    args = {"x": "random:256", "out": f"zeros:{ITEMS}", "n": 100}
    evidence = evidence_of(worker, text, ((ITEMS,), (256,)), **args)
    requests = {access.text: access.requests for access in evidence.counts.accesses}
    assert (requests["tile[4 * own]"], requests["tile[j]"]) == (ITEMS / 32, 100 * ITEMS / 32)
    assert "bank-conflict" not in ids(evidence)


@pytest.mark.parametrize("step", ["sum += a[y][k] * b[k][x]", "sum += abs(a[y][k] - b[k][x])"])
def test_a_tile_of_integers_with_one_result_each_is_named(worker, step):
    text = f"""kernel void k(global const int *in, global int *out) {{
        local int a[16][16], b[16][16];
        int x = get_local_id(0), y = get_local_id(1), sum = 0;
        for (int t = 0; t < 8; t++) {{
            a[y][x] = in[256 * t + 16 * y + x], b[y][x] = in[256 * t + 16 * y + x + 1];
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int k = 0; k < 16; k++) {step};
            barrier(CLK_LOCAL_MEM_FENCE);
        }}
        out[get_global_id(1) * 128 + get_global_id(0)] = sum;
    }}"""
    args = {"in": "random:2049:100", "out": "zeros:16384"}
    evidence = evidence_of(worker, text, ((128, 128), (16, 16)), **args)
    assert ids(evidence)["repeated-access"].at.line == 7


def test_a_file_without_a_last_line_break_can_be_specialised():
    text = "kernel void k(global int *x, int n) { x[get_global_id(0)] %= n; }"
    kernel = kernel_of(text, (64,), (8,), x="zeros:64", n=3)
    assert "n == 3" in Specialise({"n": 3}).apply(kernel).source.files["k.cl"]


@pytest.mark.parametrize(("target", "expected"), [("adreno-650", [4]), ("h100-sxm", [])])
def test_images_are_advised_only_where_buffers_miss_the_cache(worker, target, expected):
    text = """kernel void k(global const float4 *b, global float4 *c, int n) {
        int x = get_global_id(0), y = get_global_id(1);
        float4 sum = 0;
        for (int k = 0; k < n; k++) sum += b[k * 64 + x] * y;
        c[y * 64 + x] = sum;
    }"""
    args = {"b": "random:6400", "c": "zeros:4096", "n": 100}
    found = ids(evidence_of(worker, text, ((64, 64), (64, 2)), target, **args))
    assert [s.at.line for s in found.values() if s.id == "address-space"] == expected


@pytest.mark.parametrize(("target", "is_tried"), [("radeon-hd-6970", True), ("h100-sxm", False)])
def test_other_gpus_get_an_image_only_if_it_is_timed_to_gain(worker, target, is_tried):
    text = """kernel void k(global const float *b, global float *c) {
        for (int k = 0, i = get_global_id(0); k < 99; k++) c[i] += b[i + k];
    }"""
    evidence = evidence_of(worker, text, ((8192,), (64,)), target, b="random:8400", c="zeros:8192")
    chip = replace(evidence.target, device=replace(evidence.target.device, images=True))
    assert not address_space.suspect(dataclasses.replace(evidence, target=chip))
    found = address_space.suspect(dataclasses.replace(evidence, target=chip, time_s=1e-3))
    assert bool(found and found.needs_proof and experiments(found.experiments())) == is_tried


@pytest.mark.parametrize(
    ("space", "index", "target", "moves"),
    [
        ("global const", "t", "radeon-hd-6970", ["ToConstant"]),
        ("global const", "t", TARGET, []),
        ("global const", "t + i % 64", "radeon-hd-6970", []),
        ("constant", "t + i % 64", TARGET, ["ToGlobal"]),
        ("constant", "t", TARGET, []),
    ],
)
def test_constant_memory_is_for_what_a_wave_reads_alike(worker, space, index, target, moves):
    text = f"""kernel void k({space} float *taps, global float *out) {{
        int i = get_global_id(0);
        float v = out[i];
        for (int t = 0; t < 400; t++) v = fmax(v, taps[{index}]);
        out[i] = v;
    }}"""
    args = {"taps": "random:512", "out": f"zeros:{ITEMS}"}
    found = address_space.suspect(evidence_of(worker, text, ((ITEMS,), (256,)), target, **args))
    tried = experiments(found.experiments()) if found else []
    assert [type(step).__name__ for one in tried for step in one.chain.steps] == moves


def test_a_place_in_a_clamped_window_is_seen_to_be_shared(worker):
    text = """kernel void k(global const float *x, global float *out, int r, int n) {
        int i = get_global_id(0);
        float sum = 0;
        for (int j = max(i - r, 0); j <= min(i + r, n - 1); j++)
            sum += x[j] * cos(0.1f * (j - i) / r);
        out[i] = sum;
    }"""
    args = {"x": f"random:{ITEMS}", "out": f"zeros:{ITEMS}", "r": 15, "n": ITEMS}
    found = redundant_work.suspect(evidence_of(worker, text, ((ITEMS,), (256,)), **args))
    steps = experiments(found.experiments())[0].chain.steps
    assert [type(step).__name__ for step in steps] == ["OpenHeader", "HoistUniform"]


def test_work_of_a_row_is_seen_through_a_vector_of_ids(worker):
    text = """kernel void k(global float *out, float s) {
        const int2 p = (int2)(get_global_id(0), get_global_id(1));
        for (int t = 0; t < 40; t++) out[p.y * 256 + p.x] += cos(s * p.y + t);
        out[p.y * 256 + p.x] *= 2;
    }"""
    evidence = evidence_of(worker, text, ((256, 32), (32, 8)), out=f"zeros:{ITEMS}", s=0.1)
    assert redundant_work.suspect(evidence).at.line == 3


def test_a_cpu_is_told_of_its_images(worker):
    text = """kernel void k(read_only image2d_t picture, global float4 *out) {
        const sampler_t near = CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
        int2 at = (int2)(get_global_id(0), get_global_id(1));
        float4 left = read_imagef(picture, near, at - (int2)(1, 0));
        out[at.y * 64 + at.x] = left;
    }"""
    picture = {"image": "random", "shape": [64, 64], "order": "RGBA", "type": "FLOAT"}
    launch, args = ((64, 64), (16, 2)), {"picture": picture, "out": "zeros:4096"}
    for target, expected in ((identify(worker.device), [4]), (TARGET, [])):
        found = suspects_of(evidence_of(worker, text, launch, target, **args))
        assert [s.at.line for s in found if s.id == "address-space"] == expected


def test_a_divisor_in_a_short_loop_is_one_finding(worker):
    text = """kernel void k(global const uint *x, global uint *out, uint n, uint prime) {
        uint i = get_global_id(0), h = 1;
        for (uint j = 0; j < n; j++) h = (h * 1315423911UL + x[i + j]) % prime;
        out[i] = h;
    }"""
    args = {"x": f"random:{ITEMS + 99}", "out": f"zeros:{ITEMS}", "prime": 1000003}
    for n, cause in ((21, "runtime-constant"), (99, "costly-operation")):
        found = ids(evidence_of(worker, text, ((ITEMS,), (256,)), **args, n=n))
        assert found.keys() & {"runtime-constant", "costly-operation"} == {cause}


def test_the_channels_of_a_pixel_are_narrow_rather_than_uncoalesced(worker):
    text = """kernel void k(global const uchar *from, global uchar *to) {
        int i = get_global_id(0);
        for (int c = 0; c < 4; c++) to[4 * i + c] = 255 - from[4 * i + c];
    }"""
    fills = {"from": f"random:{8 << 20}", "to": f"zeros:{8 << 20}"}
    evidence = evidence_of(worker, text, ((2 << 20,), (256,)), "h100-sxm", **fills)
    assert "narrow-access" in named(evidence)
    assert "uncoalesced-access" not in [one.id for one in suspects_of(evidence)]


@pytest.mark.parametrize(("unread", "cut"), [('__asm__("");', ["x[i * 32]"]), ("", [])])
def test_a_strided_read_is_cut_out_only_where_nothing_can_be_rewritten(worker, unread, cut):
    text = f"""kernel void k(global const float *x, global float *y) {{
        int i = get_global_id(0);
        {unread}
        y[i] = x[i * 32];
    }}"""
    fills = {"x": f"zeros:{32 << 18}", "y": f"zeros:{1 << 18}"}
    evidence = evidence_of(worker, text, ((1 << 18,), (256,)), **fills)
    [found] = [one for one in suspects_of(evidence) if one.id == "uncoalesced-access"]
    assert [evidence.subject.survey.unit.spelling(node) for node in found.code] == cut
