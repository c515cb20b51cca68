"""The printed host code, compiled and run against the original kernel."""

import numpy as np
import pytest
from hosts import as_launched, builds_of, compile_c, launches_by_kind_of_memory, outcomes
from kernels import kernel_of
from support import DATA

from clwhy.analysis.survey import Survey
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.records.launch import Launch
from clwhy.records.source import Source
from clwhy.transforms.chain import Chain
from clwhy.transforms.formulas import Invocation, argument, global_size, number
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.launch_map import LaunchMap
from clwhy.transforms.packaging import package
from clwhy.transforms.preconditions import Aligned, AtMost, NoAlias
from clwhy.transforms.registry import transforms
from clwhy.transforms.setting import Site

T = transforms()
FIXES = DATA / "kernels" / "fixes"
ELEMENTS = 1 << 14
DATA = f"random:{ELEMENTS}"
hosts = pytest.mark.parametrize("language", ["python", "c", None], ids=["python", "c", "unchanged"])


def fix_of(name, steps, *launch, **args):
    text = (FIXES / f"{name}.cl").read_text()
    text = text.replace(text.split("(")[0].split()[-1] + "(", "k(", 1)
    return package(Chain.start(kernel_of(text, *launch, **args)).then(*steps))


def call(*launch, alignments=(), **numbers):
    return Invocation(Launch(*launch), numbers, alignments=dict(alignments))


def used(worker, fix, language, calls, options=None, element=np.float32):
    """Whether each call launched the new kernel. All must give the original's output."""
    parameters, data = fix.chain.original.survey.parameters, np.random.default_rng(0)
    buffers = [p.name for p in parameters if p.type.kind == "pointer"]
    arrays = {name: data.random(ELEMENTS).astype(element) for name in buffers}
    runs = []
    for one in calls:
        numbers = ((np.int32 if isinstance(v, int) else element)(v) for v in one.numbers.values())
        runs.append((one, arrays, [*buffers, *numbers]))
    found = worker.call(outcomes, *builds_of(fix, options, language), runs)
    assert [is_alike for is_alike, _ in found] == [True] * len(calls)
    for one, (_, made) in zip(calls, found, strict=True):
        assert made in (None, as_launched(fix.dispatch(one)))
    return [bool(made) for _, made in found]


def expected(language, *flags):
    return [bool(language and flag) for flag in flags]


@hosts
def test_a_swap_made_on_a_square_serves_any_rectangle(host_worker, language):
    steps = [T["SwapDimensions"](0, 1)]
    fix = fix_of("square_swap", steps, (64, 64), (16, 16), src=DATA, dst=DATA, rows=64, cols=64)
    calls = [
        call((48, 64), (16, 16), rows=48, cols=64),
        call((48, 64), (4, 32), (8, 0), rows=50, cols=61),
        call((48, 64), rows=48, cols=64),
        call((48,), (16,), rows=48, cols=64),
    ]
    assert used(host_worker, fix, language, calls) == expected(language, 1, 1, 0, 0)


@hosts
def test_a_chains_guard_speaks_of_the_users_dimensions(host_worker, language):
    steps = [T["SwapDimensions"](0, 1, False), T["Jam"]((1, 8)), T["SetGroup"]((4, 1))]
    args = {"src": DATA, "dst": DATA, "rows": 64, "cols": 64}
    fix = fix_of("chained_assumption", steps, (64, 64), (16, 4), **args)
    parts = [call(sizes, rows=64, cols=64) for sizes in [(60, 64), (64, 60)]]
    whole = call((60, 61), rows=60, cols=61)  # the kernel's own test stops what is rounded up
    assert used(host_worker, fix, language, [*parts, whole]) == expected(language, 0, 1, 1)


@hosts
def test_vectors_are_kept_from_misaligned_host_memory(host_worker, language):
    fix = fix_of("alignment", [T["Vectorise"](16)], (1024,), x=DATA, y=DATA)
    calls = [call((512,), alignments=odd) for odd in ({}, {"x": 16}, {"y": 16}, {"y": 64})]
    calls += [call((520,)), call((512,), None, (16,))]
    assert used(host_worker, fix, language, calls) == expected(language, 1, 0, 0, 1, 0, 0)


def product(name, *options):
    steps = [T["TileLoop"](Site(6), (16, 16), (8, 8), 8)]
    return fix_of(name, steps, (64, 64), (16, 16), None, options, a=DATA, b=DATA, c=DATA, n=64)


@hosts
def test_a_tiled_product_serves_other_groups_and_leaves_offsets_alone(host_worker, language):
    halves = [call((64, 32), (16, 16), offset, n=64) for offset in [(0, 0), (0, 32)]]
    others = [call((64, 64), (8, 8), n=64), call((37, 37), n=37), call((40, 40), None, (0, 0), n=5)]
    found = used(host_worker, product("offset"), language, halves + others)
    assert found == expected(language, 0, 0, 1, 1, 1)


@hosts
def test_a_tiled_product_follows_its_type_macro(host_worker, language):
    fix, calls = product("type_macro", "-DREAL=float"), [call((64, 64), (16, 16), n=64)]
    found = used(host_worker, fix, language, calls, ["-DREAL=double"], np.float64)
    assert found == expected(language, 1)


@hosts
def test_a_queue_for_one_group_serves_any_that_the_host_gives(host_worker, language):
    steps = [T["Compact"](Site(5), 1024, 256)]
    fix = fix_of("fixed_group", steps, (2048,), (256,), a=DATA, y=DATA, thr=0.9)
    launches = [((2048,), (512,)), ((2304,),), ((2000,), (100,))]
    calls = [call(*launch, thr=0.9) for launch in launches]
    assert used(host_worker, fix, language, calls) == expected(language, 1, 1, 0)


def test_a_queue_shorter_than_its_group_runs_each_item_once(host_worker):
    """PoCL 3.1 ran the first many times, behind a group's early return."""
    text = """kernel void k(global float *restrict y, int n) {
        int i = get_global_id(0);
        if (i < n)
            for (int j = 0; j < n; j += n) y[i] += 1 + j;
    }"""
    chain = Chain.start(kernel_of(text, (64,), y=DATA, n=64)).then(T["Compact"](Site(3), 256, 16))
    assert used(host_worker, package(chain), "python", [call((64,), n=2)]) == [True]


@pytest.mark.parametrize(
    ("made", "built", "is_used"),
    [
        (["-DT=float", "-DF=sqrt", "-DV=FLT_MAX"], None, True),  # PoCL has macros of these names
        (["-DT=float", "-DF=sqrt", "-DV=2"], ["-DT=float", "-DF=sqrt", "-DV=0.5"], True),
        (["-DT=float", "-DF=sqrt", "-DV=2"], ["-DT=float", "-DF=", "-DV=2"], False),
    ],
)
def test_the_drivers_preprocessor_reads_the_macro_guard(host_worker, made, built, is_used):
    text = """kernel void k(global T *y) {
        y[get_global_id(0)] = F(y[get_global_id(0)]) / V;
    }"""
    kernel = kernel_of(text, (64,), None, None, made, y=DATA)
    fix = package(Chain.start(kernel).then(T["Vectorise"](4)))
    assert used(host_worker, fix, "python", [call((64,))], built) == [is_used]


EVERY_KIND = """typedef struct { int a, b; } Pair;
kernel void k(global float *in, global float *class, local float *lambda, Pair queue, float4 new,
              read_only image2d_t event, sampler_t cl_mem, uint offset, float lambda_bytes) {}
"""


def guarded(text, *guard):
    """A package with any guard, for the sake of its code."""
    program = read_program(flatten(Source("k.cl", {"k.cl": text})), {})
    kernel = Kernel(program, "k", Survey(program.unit, "k"), call((4,)), (1,))
    return package(Chain(kernel, kernel, LaunchMap.identity(1), (), guard, needs_host=True))


@pytest.mark.parametrize("language", ["python", "c"])
def test_overlap_and_alignment_are_seen_in_every_kind_of_buffer(host_worker, language):
    limit = AtMost(argument("offset"), global_size(0))
    fix = guarded(
        EVERY_KIND, limit, Aligned("in", 64), Aligned("class", 64), NoAlias("in", "class")
    )
    _, build = builds_of(fix, language=language)
    found = host_worker.call(launches_by_kind_of_memory, build, Launch((4,)))
    safe = {"apart", "null", "halves", "apart in the host", "halves in the host"}
    assert {name for name, is_used in found.items() if is_used} == safe


@pytest.mark.parametrize("language", ["python", "c"])
def test_a_guard_does_not_overflow_in_the_host(host_worker, language):
    limit = AtMost(argument("n") * argument("m"), number(1000))
    fix = guarded("kernel void k(global float *y, ulong n, uint m) {}", limit)
    pairs = [(10, 100), (2**64 - 1, 1), (2**62, 4)]
    arrays = {"y": np.zeros(4, np.float32)}
    runs = [(call((4,)), arrays, ["y", np.uint64(n), np.uint32(m)]) for n, m in pairs]
    found = host_worker.call(outcomes, *builds_of(fix, language=language), runs)
    assert [bool(made) for _, made in found] == [True, False, False]


def test_python_reads_an_argument_as_the_kernel_will(host_worker):
    fix = guarded("kernel void k(global float *y, uint n) {}", AtMost(argument("n"), number(9)))
    runs = [(call((4,)), {"y": np.zeros(4, np.float32)}, ["y", np.int32(n)]) for n in (9, -1)]
    found = host_worker.call(outcomes, *builds_of(fix, language="python"), runs)
    assert [bool(made) for _, made in found] == [True, False]


@pytest.mark.parametrize(
    "compiler", [("gcc", "-xc", "-std=c99"), ("g++", "-xc++")], ids=["C", "C++"]
)
def test_the_c_compiles_without_a_warning(compiler):
    strides = """kernel void k(global float *y, int n) {
        for (int i = get_global_id(0); i < n; i += get_global_size(0)) y[i] += 1;
    }"""
    staged = """kernel void k(global float *y, local float *t) {
        t[get_local_id(0)] = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        y[get_global_id(0)] = t[0];
    }"""
    grown = Chain.start(kernel_of(strides, (8,), y=DATA, n=64)).then(T["GrowLaunch"](Site(2), 64))
    in_local = Chain.start(kernel_of(staged, (8,), (4,), y=DATA, t="local:64"))
    half = "kernel void k(global float *y, uint n) { if (get_global_id(0) < n / 2) y[0] = 1; }"
    chains = [
        Chain.start(kernel_of(half, (8,), y=DATA, n=16)).then(T["RoundUp"]((0,))),
        grown,
        in_local.then(T["ShrinkLocal"]({"t": (4,)})),
        in_local.then(T["PadLocal"](("t",), 128)),
    ]
    fixes = [*map(package, chains), product("offset"), guarded(EVERY_KIND, Aligned("in", 64))]
    for fix in fixes:
        compile_c(builds_of(fix, language="c")[1].pasted, "-fsyntax-only", compiler=compiler)
