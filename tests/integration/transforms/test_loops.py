"""Each transform that deals a loop's iterations out anew is packaged, run and compared."""

from kernels import agreement, chain_of, subject_of, text_of, transformable

from clwhy.transforms.loops.interleave_chunks import InterleaveChunks
from clwhy.transforms.loops.parallel_loops import parallel_loop, parallel_loops
from clwhy.transforms.loops.share_loops import ShareLoops
from clwhy.transforms.loops.spread_loop import SpreadLoop, runs_along_memory
from clwhy.transforms.loops.team_plan import plan_team
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.preconditions import NoAlias
from clwhy.transforms.setting import Setting

BUFFERS = "global const float *x, global float *y"


def data(size):
    return {"x": f"random:{size}", "y": f"random:{size}"}


def spread(subject, lanes, leading, group, which=0):
    def step(setting):
        return SpreadLoop(setting.site_of(parallel_loops(setting)[which].node), lanes, leading)

    return chain_of(subject, step, SetGroup(group))


def is_along_memory(subject):
    setting = Setting(transformable(subject))
    return runs_along_memory(setting, parallel_loop(setting))


def test_spreading_flattens_one_linear_index(worker):
    text = f"""#define SIDE 4
kernel void k({BUFFERS})
{{
    int cell = get_global_id(0) + SIDE * (get_global_id(1) + SIDE * get_global_id(2));
    for (int slice = 0; slice < 10; slice++)
        y[cell + slice * 64] += x[cell + slice * 64];
}}"""
    subject = subject_of(text, (4, 4, 4), (1, 1, 1), **data(1024))
    assert not is_along_memory(subject)
    chain = spread(subject, 3, False, (32, 2))
    assert chain.kernel.call.launch.global_size == (64, 4)  # three lanes, rounded up
    assert "int cell = get_global_id(0);" in text_of(chain)
    assert NoAlias("x", "y") in chain.guard
    assert agreement(worker, subject, chain).level == "identical"


def test_spreading_folds_into_a_used_dimension(worker):
    text = f"""kernel void k({BUFFERS}, int n) {{
    int a = get_global_id(0), b = get_global_id(1), c = get_global_id(2), at;
    for (int s = n - 1; s >= c; s -= 2) {{
        at = ((s * 3 + c) * 2 + b) * 4 + a;
        if (x[at] < 0.2f) continue;
        y[at] += b * get_global_size(2);
    }}
}}"""
    subject = subject_of(text, (4, 2, 3), (1, 1, 1), n=9, **data(216))
    chain = spread(subject, 4, False, (4, 2, 2))
    assert chain.kernel.call.launch.global_size == (4, 2, 12)
    assert agreement(worker, subject, chain).level == "identical"


def test_a_loop_along_memory_becomes_dimension_0(worker):
    text = f"""kernel void k({BUFFERS}, int rows, int cols) {{
    int r = get_group_id(0) * get_local_size(0) + get_local_id(0);
    if (r >= rows) return;
    for (int c = 0; c < 40; ++c) {{
        if (c >= cols) break;
        y[r * cols + c] += x[r];
    }}
}}"""
    subject = subject_of(text, (8,), (4,), rows=7, cols=40, **data(320))
    assert is_along_memory(subject)
    assert agreement(worker, subject, spread(subject, 10, True, (16, 2))).level == "identical"


def test_an_inner_loop_is_spread_too(worker):
    text = f"""kernel void k({BUFFERS}, int n) {{
    for (int r = 0; r < n; r++) {{
        float weight = x[r];
        for (int c = 0; c <= r; c++) y[r * n + c] += weight;
    }}
}}"""
    subject = subject_of(text, (1,), (1,), n=12, **data(144))
    assert agreement(worker, subject, spread(subject, 5, True, (4,), which=1)).level == "identical"


def test_chunks_with_a_short_last_one_are_interleaved(worker):
    text = f"""kernel void k({BUFFERS}, int n)
{{
    int chunk = (n + get_global_size(0) - 1) / get_global_size(0);
    int start = get_global_id(0) * chunk;
    int end = min(start + chunk, n);
    for (int i = start; i < end; i++)
        y[i] += i * x[i];
}}"""
    subject = subject_of(text, (16,), (4,), n=150, **data(200))
    chain = chain_of(subject, InterleaveChunks(), SetGroup((8,)))
    assert "start" not in text_of(chain)
    assert agreement(worker, subject, chain).level == "identical"


def test_chunks_that_end_in_one_atomic_sum_are_interleaved(worker):
    text = """kernel void k(global const uint *x, global uint *total) {
    int base = get_global_id(0) * 8;
    uint sum = 0;
    for (int j = 0; j < 8; j++) sum += x[base + j] & 255;
    atomic_add(total, sum);
}"""
    subject = subject_of(text, (16,), (4,), x="random:128", total="zeros:1")
    chain = chain_of(subject, InterleaveChunks(), SetGroup((8,)))
    assert agreement(worker, subject, chain).level == "identical"


def test_sums_are_shared_in_either_direction(worker):
    text = f"""kernel void k({BUFFERS}, global float *top, int n) {{
    int r = get_global_id(0);
    float best = 0.5f;
    int count = 3;
    if (r < 8) {{
        y[r] = 1.0f;
        for (int c = 1; c < n; c++) {{
            y[r] += x[r * n + c];
            best = fmax(best, x[r * n + c]);
            count += x[r * n + c] > 0.5f;
        }}
        top[r] = best + count + y[r];
    }}
}}"""
    subject = subject_of(text, (8,), (4,), n=50, top="zeros:8", **data(400))
    for width in (None, 4):
        chain = chain_of(subject, ShareLoops(8, width))
        assert chain.exactness == "reordered"
        assert agreement(worker, subject, chain).level in ("identical", "close")


def test_a_team_shares_all_the_loops_of_a_softmax(worker):
    text = f"""kernel void k({BUFFERS}, global float *sums, int n)
{{
    int r = get_global_id(0), c;
    float top = -INFINITY;
    for (c = 0; c < n; c++)
        top = fmax(top, x[r * n + c]);
    sums[r] = 0;
    for (c = 0; c < n; c++) {{
        y[r * n + c] = exp(x[r * n + c] - top);
        sums[r] += y[r * n + c];
    }}
    for (c = n - 1; c >= 0; c--)
        y[r * n + c] /= sums[r];
    sums[r] = y[r * n + 1];
}}"""
    subject = subject_of(text, (8,), (4,), n=50, sums="zeros:8", **data(400))
    plan = plan_team(Setting(transformable(subject)))
    assert len(plan.loops) == 3
    assert plan.waits == [plan.loops[2].loop.node]
    assert plan.waits_at_end
    chain = chain_of(subject, ShareLoops(8))
    assert agreement(worker, subject, chain).level in ("identical", "close")


def test_an_id_that_only_places_a_shared_sum_stays_declared(worker):
    text = """kernel void k(global const int *x, global int *y, int n) {
    int i = get_global_id(0);
    for (int j = 0; j < n; j++) y[i] += x[j];
}"""
    subject = subject_of(text, (8,), (4,), x="arange:50", y="arange:8", n=50)
    assert agreement(worker, subject, chain_of(subject, ShareLoops(8))).level == "identical"
