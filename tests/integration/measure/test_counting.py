"""Each kind of figure, against a value worked out from the kernel's text."""

import pytest
from counted import counted

from clwhy.records.counts import Geometry

N = 256
FIGURES = """
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
kernel void k(global const float *a, global const float4 *v, global float *out, global int *bins)
{
    local float tile[64 * 33];
    local int tally[4];
    int i = get_global_id(0), t = get_local_id(0);
    float x = a[i];                                 // unit
    x += a[2 * i];                                  // stride 2
    x += a[32 * i];                                 // stride 32
    x += a[i + 1];                                  // shifted
    x += a[7];                                      // broadcast
    float4 w = v[i];                                // wide
    x += v[i + 256].x + v[i + 256].y;               // lanes of one vector
    x = x * x + 1.0f;                               // multiply-add
    x = x * 0.5f / (x + 2.0f);                      // divide
    x = sqrt(x) + fma(x, x, x);                     // builtins
    w = w * x - w;                                  // vector
    x += dot(w, w);                                 // dot
    x = x * 0.1;                                    // double
    x += i / (t + 1) + (i << 2);                    // integers
    for (int r = 0; r < 33; r++)
        tile[64 * r + t] = x;                       // fill
    if (t < 4)
        tally[t] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);                   // barrier
    x += tile[2 * t];                               // two to a bank
    x += tile[32 * t];                              // one bank
    x += tile[33 * t];                              // padded
    x += tile[5];                                   // one word
    atomic_inc(&tally[t % 4]);                      // four counters
    atomic_add(bins + i, 2);                        // own counter
    atomic_inc(bins + 256);                         // one counter
    if (t % 4 == 0)                                 // branch
        x = x * x;                                  // quarter
    if (t < 32)
        x = x + x;                                  // whole warps
    for (int r = 0; r <= t % 32; r++)
        x += 1.0f;                                  // triangle
    float table[8];
    for (int r = 0; r < 8; r++)
        table[r] = x;                               // private
    out[i] = table[t % 8];                          // store
}
"""


def figures(worker, **options):
    buffers = {"a": "random:8192", "v": "random:512", "out": "zeros:256", "bins": "zeros:257"}
    return counted(worker, FIGURES, (N, 64), **buffers, **options)


@pytest.fixture(scope="module")
def run(worker):
    return figures(worker)


def test_counting_keeps_the_output(run):
    assert (run.overruns, run.output) == ((), "identical")


@pytest.mark.parametrize(
    ("tag", "flops", "operations"),
    [
        ("multiply-add", 2, {"fp32 multiply-add": 1}),
        ("divide", 2, {"fp32 multiply": 1, "fp32 add": 1, "fp32 divide": 1}),
        ("builtins", 3, {"fp32 math": 1, "fp32 add": 1, "fp32 multiply-add": 1}),
        ("vector", 8, {"fp32 multiply-add": 4}),
        ("dot", 8, {"fp32 multiply-add": 4, "fp32 add": 1}),
        ("double", 0, {"fp64 multiply": 1, "fp64 convert": 2}),
        (
            "integers",
            1,
            {"int add": 2, "int divide": 1, "int other": 1, "fp32 convert": 1, "fp32 add": 1},
        ),
    ],
)
def test_operations_by_type_and_class(run, tag, flops, operations):
    assert run.flops(tag) == flops * N
    assert run.line(tag).operations == {name: each * N for name, each in operations.items()}


def test_totals_are_the_sums_of_the_lines(run):
    assert run.counts.fp64_flops == N
    assert run.counts.fp32_flops == sum(line.fp32_flops for line in run.counts.lines)


@pytest.mark.parametrize(
    ("tag", "space", "loaded", "stored", "distinct"),
    [
        ("unit", "global", 4 * N, 0, 4 * N),
        ("broadcast", "global", 4 * N, 0, 4),
        ("wide", "global", 16 * N, 0, 16 * N),
        ("lanes of one vector", "global", 8 * N, 0, 8 * N),
        ("store", "global", 0, 4 * N, 4 * N),
        ("one counter", "global", 4 * N, 4 * N, 4),
        ("fill", "local", 0, 33 * 4 * N, 33 * 4 * 64),
        ("one word", "local", 4 * N, 0, 4),
        ("private", "private", 0, 32 * N, 32),
    ],
)
def test_bytes_requested_and_distinct(run, tag, space, loaded, stored, distinct):
    assert run.traffic(tag, space) == (loaded, stored, distinct)


def test_a_footprint_is_the_union_of_its_lines(run):
    touched = {index for i in range(N) for index in (i, 2 * i, 32 * i, i + 1, 7)}
    (a,) = [footprint for footprint in run.counts.footprints if footprint.name == "a"]
    assert (a.read_bytes, a.written_bytes) == (4 * len(touched), 0)
    assert a.read_sector_bytes == 32 * len({index // 8 for index in touched})
    assert a.end_bytes == 4 * max(touched) + 4


@pytest.mark.parametrize(
    ("tag", "sectors"),
    [
        ("unit", 4),
        ("stride 2", 8),
        ("stride 32", 32),
        ("shifted", 5),
        ("broadcast", 1),
        ("wide", 16),
        ("lanes of one vector", 16),
    ],
)
def test_sectors_per_request(run, tag, sectors):
    assert run.line(tag).global_load_sectors_per_request == sectors


def test_a_strided_access_names_its_stride_and_its_ideal(run):
    access = run.access("stride 32", "a")
    assert (access.stride_bytes, access.ideal_sectors_per_request) == (128, 4)
    assert access.requests == N / 32
    assert run.counts.global_store_sectors_per_request == 4


@pytest.mark.parametrize(
    ("tag", "passes"), [("two to a bank", 2), ("one bank", 32), ("padded", 1), ("one word", 1)]
)
def test_bank_passes(run, tag, passes):
    assert run.line(tag).local_load_passes_per_request == passes


@pytest.mark.parametrize(
    ("tag", "fraction"), [("unit", 1), ("quarter", 0.25), ("whole warps", 1), ("triangle", 33 / 64)]
)
def test_active_lanes(run, tag, fraction):
    assert run.line(tag).active_lane_fraction == pytest.approx(fraction)


def test_idle_lanes_are_put_down_to_their_branch(run):
    (branch,) = run.on("branch", run.counts.branches)
    assert (branch.text, branch.active_lane_fraction) == ("t % 4 == 0", 0.25)


@pytest.mark.parametrize(
    ("tag", "waiting"), [("own counter", 0), ("four counters", 28), ("one counter", 31)]
)
def test_atomics_and_their_collisions(run, tag, waiting):
    line = run.line(tag)
    assert (line.atomics, line.atomic_collisions) == (N, waiting * N // 32)


def test_barriers(run):
    assert run.line("barrier").barriers == run.counts.barriers == N


def test_requests_follow_the_target(worker):
    wide = figures(worker, geometry=Geometry(64, 64, 64, 32, 4), compare=False)
    assert wide.line("stride 2").global_load_sectors_per_request == 8
    assert wide.line("padded").local_load_passes_per_request == 2  # a phase for each half
    assert wide.line("whole warps").active_lane_fraction == 0.5


GROUPS = 1 << 15
SAMPLED = """
kernel void k(global const float *a, global float *out)
{
    uint t = get_local_id(0), group = get_group_id(0);
    float x = a[group % 2 ? t : 8 * t];             // every other group
    x += a[group % 8 ? t : 8 * t];                  // every eighth group
    if (group % 10000 == 7777 && t % 2)
        x *= a[32 * t];                             // rare
    if (group == 0 && t == 0)
        for (int r = 0; r < 1000000; r++)
            x += a[r % 1024];                       // busy
    out[get_global_id(0)] = x;
}
"""


@pytest.fixture(scope="module")
def sampled(worker):
    buffers = {"a": "random:1024", "out": f"zeros:{32 * GROUPS}"}
    return counted(worker, SAMPLED, (32 * GROUPS, 32), compare=False, **buffers)


def test_a_large_launch_is_sampled_and_says_so(sampled):
    sample = sampled.counts.sample
    assert sample.groups < sample.of_groups / 10
    assert (sample.of_groups, sample.counted_all) == (GROUPS, True)


@pytest.mark.parametrize(("tag", "period"), [("every other group", 2), ("every eighth group", 8)])
def test_a_regular_pattern_does_not_alias_with_the_sample(sampled, tag, period):
    exact = (32 + 4 * (period - 1)) / period  # every 32nd group would give 32, or 4
    assert sampled.line(tag).global_load_sectors_per_request == pytest.approx(exact, rel=0.15)


def test_code_that_one_group_in_10000_runs_is_measured(sampled):
    line = sampled.line("rare")
    assert line.fp32_flops == 3 * 16
    assert (line.global_load_sectors_per_request, line.active_lane_fraction) == (16, 0.5)


def test_one_busy_item_does_not_flood_the_trace(sampled):
    line = sampled.line("busy")
    assert line.fp32_flops == 1_000_000
    assert (line.global_load_sectors_per_request, line.active_lane_fraction) == (1, 1 / 32)


STRAYS = """
constant float weights[4] = {1, 2, 3, 4};
float pick(const float *row, int at)
{
    return row[at];                                 // private
}
kernel void k(global float *a, global float *b, constant float *c, local float *given, int far)
{
    local float tile[64];
    int i = get_global_id(0), t = get_local_id(0);
    float own[3] = {1, 2, 3};
    float x = a[i - 2];                             // before
    x += a[i + far];                                // wild
    x += vload4(0, a + i).w;                        // straddles
    x += c[t];                                      // constant argument
    x += weights[t % 5];                            // constant table
    x += pick(own, t % 4);
    tile[t + 1] = x;                                // local array
    given[t] = x;                                   // local argument
    global float *either = t % 2 ? a : b;
    x += either[i];                                 // either
    b[i] = x;                                       // past
}
"""


@pytest.fixture(scope="module")
def strays(worker):
    buffers = {"a": "random:128", "b": "zeros:125", "c": "random:60", "given": "local:63"}
    return counted(worker, STRAYS, (128, 64), far=1 << 28, **buffers)


@pytest.mark.parametrize(
    ("tag", "buffer", "space", "writes", "times", "before", "past"),
    [
        ("before", "a", "global", False, 2, 8, 0),
        ("wild", "a", "global", False, 128, 0, 1 << 30),
        ("straddles", "a", "global", False, 3, 0, 12),
        ("past", "b", "global", True, 3, 0, 12),
        ("either", "b", "global", False, 1, 0, 8),
        ("constant argument", "c", "constant", False, 8, 0, 16),
        ("constant table", "weights", "constant", False, 24, 0, 4),
        ("private", "own", "private", False, 32, 0, 4),
        ("local array", "tile", "local", True, 2, 0, 4),
        ("local argument", "given", "local", True, 2, 0, 4),
    ],
)
def test_out_of_bounds(strays, tag, buffer, space, writes, times, before, past):
    (overrun,) = strays.on(tag, strays.overruns)
    assert (overrun.buffer, overrun.space, overrun.writes) == (buffer, space, writes)
    assert (overrun.count, overrun.bytes_before, overrun.bytes_past) == (times, before, past)


def test_nothing_else_is_called_out_of_bounds(strays):
    assert len(strays.overruns) == 10
