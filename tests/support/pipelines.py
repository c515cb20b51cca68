"""Sequences whose launches may or may not be fused, each in another style."""

import math
from typing import NamedTuple

from sequences import sequence

from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import Runnable
from clwhy.cases.load import Flags, load_case
from clwhy.cases.sequence import Signature, bind_sequence
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.measure.subject import Subject
from clwhy.workflows.explain.sequences.fusion import Fusion
from clwhy.workflows.explain.sequences.runs import candidates
from clwhy.workflows.explain.sequences.series import Series


class Pipeline(NamedTuple):
    source: str
    top: str  # of the case file
    launches: list[str]
    fused: tuple[int, ...] = ()  # the launches that become one
    dropped: tuple[str, ...] = ()


def launch(kernel, sizes="[1024]", local=None, **given):
    """A text among the arguments names a buffer of the sequence."""
    values = (
        f'{n} = {{ same_as = "{v}" }}' if isinstance(v, str) else f"{n} = {v}"
        for n, v in given.items()
    )
    group = f"local = {local}\n" if local else ""
    return f'kernel = "{kernel}"\nglobal = {sizes}\n{group}args = {{ {", ".join(values)} }}'


def top(outputs=None, **args):
    named = f"outputs = {outputs}\n" if outputs else ""
    return named + "[args]\n" + "".join(f"{name} = {value!r}\n" for name, value in args.items())


_IN, _OUT = "random:1024", "zeros:1024"
LAYERS = """
#ifndef REAL
#define REAL float
#endif
#define SQUARE(v) ((v) * (v))

__kernel void add_bias(__global const REAL *in, __constant REAL *bias,
    __global REAL *out, const int n)
{
    const int i = get_global_id(0);
    if (i >= n) return;
    // One bias for each channel.
    out[i] = in[i] + bias[i % 8];
}

__kernel void activate(__global const REAL *restrict in, __global REAL *restrict out,
    REAL slope, const int n)
{
    const int k = get_global_id(0);
    if (k < n) {
        REAL v = in[k];
        if (v > 1)
            out[k] = SQUARE(v);  /* grows */
        else
            out[k] = slope * v;
    }
}

__kernel void damp(__global REAL *data, REAL slope, const int n)
{
    int i = get_global_id(0), twice = 2;
    if (i >= n)
        return;
    REAL v = data[i];
    for (int round = 0; round < twice; round++)
        v *= slope;
    data[i] = v;
}
"""
PICTURE = """
kernel void grey(global const uchar4 *rgba, global float *luma, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    float4 p = convert_float4(rgba[y * width + x]);
    luma[y * width + x] = 0.3f * p.x + 0.6f * p.y + 0.1f * p.z;
}
kernel void edges(global const float *luma, global float *slope, int width, int height)
{
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    int at = y * width + x;
    if (x == 0 || y == 0) {
        slope[at] = 0;
        return;
    }
    slope[at] = fabs(luma[at] - luma[at - 1]) + fabs(luma[at] - luma[at - width]);
}
kernel void mark(global const float *slope, global uchar *mask, float limit, int width, int height)
{
    const int x = get_global_id(0);
    const int y = get_global_id(1);
    if (x < width && y < height)
        mask[x + y * width] = slope[x + y * width] > limit ? 255 : 0;
}
"""
NORM = """
kernel void square(global const float *x, global float *t) {
  size_t i = get_global_id(0);
  t[i] = x[i] * x[i];
}
kernel void sum(global const float *t, global float *sums) {
  local float s[16];
  size_t i = get_global_id(0), l = get_local_id(0);
  s[l] = t[i];
  for (int d = 8; d > 0; d /= 2) {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (l < d) s[l] += s[l + d];
  }
  if (l == 0) sums[get_group_id(0)] = s[0];
}
kernel void strided(global const float *t, global float *sums, int n) {
  float v = 0;
  for (int i = get_global_id(0); i < n; i += get_global_size(0)) v += t[i];
  sums[get_global_id(0)] = v;
}
kernel void turn(global const float *t, global float *x) {
  size_t i = get_global_id(0);
  x[i] = t[(i + 1) % get_global_size(0)];
}
kernel void keep(global const float *x, global float *t) {
  size_t i = get_global_id(0);
  if (x[i] > 0.5f) t[i] = x[i];
}
kernel void count(global const float *t, global int *bins) {
  atomic_inc(bins + (int)(t[get_global_id(0)] * 4));
}
kernel void share(global const int *bins, global float *out) {
  out[get_global_id(0)] = bins[0];
}
"""
BODIES = """
float pull(float at) { return -at / (1 + at * at); }
kernel void forces(global const float *position, global float *force) {
    uint id = get_group_id(0) * get_local_size(0) + get_local_id(0);
    force[2 * id] = pull(position[2 * id]);
    force[2 * id + 1] = pull(position[2 * id + 1]);
}
kernel void drift(global float *position, global const float *force, float dt) {
    uint id = get_group_id(0) * get_local_size(0) + get_local_id(0);
    dt *= 0.5f;
    position[2 * id] += dt * force[2 * id];
    position[2 * id + 1] += dt * force[2 * id + 1];
}
"""
_LAYERS = [
    launch("add_bias", **{"in": "x", "out": "biased"}),
    launch("activate", slope=0.1, **{"in": "biased", "out": "y"}),
    launch("damp", data="y", slope=0.5),
]
_LAYER_ARGS = {"x": _IN, "bias": "random:8", "biased": _OUT, "y": _OUT, "n": 1000}
_PICTURE = [launch(name, "[32, 32]") for name in ("grey", "edges", "mark")]
_PICTURE_ARGS = {"rgba": "random:900:255", "luma": "zeros:900", "slope": "zeros:900"}
_PICTURE_ARGS |= {"mask": "zeros:900", "width": 30, "height": 30, "limit": 50.0}
_TURN = [launch("forces", "[512]", "[16]"), launch("drift", "[512]", "[16]")]


def _pair(first, second, *expected, head=""):
    """Two passes, of which the first hands t to the second."""
    start = "int n) {\n  int i = get_global_id(0);\n  "
    source = f"{head}\nkernel void a(global const float *x, global float *t, {start}{first}\n}}\n"
    source += f"kernel void b(global float *t, global float *y, {start}{second}\n}}\n"
    args = {"x": "random:1100", "t": "zeros:1100", "y": _OUT, "n": 1000}
    return Pipeline(source, top(["y"], **args), [launch("a"), launch("b")], *expected)


_DROPS = (1, 2), ("t",)
PIPELINES = {
    "a test of several lines": _pair("if (i < n &&\n i > 0) t[i] = x[i];", "y[i] = t[i];", (1, 2)),
    "hides a constant": _pair(
        "int N = n / 2; t[i] = x[i] * N;", "y[i] = t[i] * N;", *_DROPS, head="enum { N = 4 };"
    ),
    "a size of a renamed array": _pair(
        "float w[2] = {1, 2}; t[i] = x[i] * w[i & 1];",
        "float w[3] = {1, 2, 3}; t[i] *= w[i % 3] / sizeof(w); y[i] = t[i];",
    ),
    "stored as another type": _pair("((global int *)t)[i] = as_int(x[i]);", "y[i] = t[i + 1];"),
    "stored further on": _pair("(t + 1)[i] = x[i];", "y[i] = t[i + 3];"),
    "layers": Pipeline(LAYERS, top(["y"], **_LAYER_ARGS), _LAYERS, (1, 2, 3), ("biased",)),
    "all are outputs": Pipeline(LAYERS, top(**_LAYER_ARGS), _LAYERS, (1, 2, 3)),
    "neighbours": Pipeline(
        PICTURE, top(["mask"], **_PICTURE_ARGS), _PICTURE, (1, 2, 3), ("luma", "slope")
    ),
    "neighbours of an output": Pipeline(
        PICTURE, top(["mask", "luma"], **_PICTURE_ARGS), _PICTURE, (2, 3), ("slope",)
    ),
    "into a tree": Pipeline(
        NORM,
        top(["sums"], x=_IN, t=_OUT, sums="zeros:64"),
        [launch("square"), launch("sum", local="[16]")],
        (1, 2),
        ("t",),
    ),
    "into a smaller launch": Pipeline(
        NORM,
        top(["sums"], x=_IN, t="random:1100", sums="zeros:64", n=1100),
        [launch("square"), launch("strided", "[64]")],
        (1, 2),
        ("t",),
    ),
    "read again later": Pipeline(
        NORM,
        top(["sums", "x"], x=_IN, t=_OUT, sums="zeros:64"),
        [launch("square"), launch("sum", local="[16]"), launch("turn")],
        (1, 2),
    ),
    "time steps": Pipeline(
        BODIES,
        top(["position"], position=_IN, force=_OUT, dt=0.1),
        _TURN * 2,
        (1, 2, 3, 4),
        ("force",),
    ),
    "overwrites its input": Pipeline(
        NORM, top(["x"], x=_IN, t=_OUT), [launch("square"), launch("turn")]
    ),
    "stored for some data": Pipeline(
        NORM,
        top(["sums"], x=_IN, t=_OUT, sums="zeros:64", n=1024),
        [launch("keep"), launch("strided", "[64]")],
    ),
    "loaded although not stored": Pipeline(
        NORM,
        top(["sums"], x=_IN, t=_IN, sums="zeros:64"),
        [launch("keep"), launch("sum", local="[16]")],
        (1, 2),
    ),
    "needs all counts": Pipeline(
        NORM, top(["out"], t=_IN, bins="zeros:8", out=_OUT), [launch("count"), launch("share")]
    ),
}


def series_of(path):
    """Nothing is built."""
    case = load_case(path, Flags())
    program, declared = read_program(flatten(case.source), {}), []
    assert program.problem is None, program.problem
    for stage in case.launches:
        survey = Survey(program.unit, stage.kernel)
        alone = Runnable(program.flat.for_driver, "", stage.kernel, stage.launch, ())
        declared.append(Subject(case, program, {}, survey.parameters, survey, alone))
    signatures = [Signature(one.kernel, one.parameters, one.survey) for one in declared]
    buffers, calls = bind_sequence(case, signatures)
    whole = Runnable(program.flat.for_driver, "", "all", case.launch, buffers, calls=calls)
    return Series(case, whole, tuple(declared))


def longest_fusion(folder, pipeline):
    series = series_of(sequence(folder, pipeline.source, pipeline.top, *pipeline.launches))
    found = [one for one in candidates(series, math.inf) if isinstance(one, Fusion)]
    return series, max(found, key=lambda one: len(one.indexes), default=None)


def random_pipeline(random):
    """Passes over 80 elements. None races with itself, but two may need to stay apart."""
    pick, names = random.choice, ["a", "b", "c", "d"]
    kernels, launches, source = [], [], "a"
    for number in range(random.randint(2, 4)):
        target, i, v = pick(names), pick(["i", "i", "at", "v"]), pick(["t", "value", "a"])
        reads = (
            [i] if target == source else [i, i, i, f"{i} + 1", f"({i} + 5) % 64", "0", f"63 - {i}"]
        )
        load, end = f"x[{pick(reads)}]", pick(["n", "n", "n - 3"])
        work = pick(
            [
                [f"y[{i}] = {load} * 2 + {number};"],
                [f"int {v} = {load};", f"y[{i}] = {v} * {v} + n;"],
                [f"y[{i}] += {load};"],
                [f"if ({load} > 4) y[{i}] = 1; else y[{i}] = {i};"],
                [f"if ({load} & 1) y[{i}] = 7;"],
                [f"if ({load} & 1) {{ y[{i}] = 7; return; }}", f"y[{i}] = {load};"],
                [f"n = {load};", f"y[{i}] = 0;", f"for (int j = 0; j < 3; j++) y[{i}] += n;"],
            ]
        )
        guards = [[f"if ({i} >= {end}) return;", *work], [f"if ({i} < {end}) {{", *work, "}"], work]
        lines = [f"{pick(['int', 'int', 'uint'])} {i} = get_global_id(0);", *pick(guards)]
        head = f"kernel void k{number}(global const int *x, global int *y, int n)"
        kernels.append("\n".join([head, "{", *(f"    {line}" for line in lines), "}"]))
        launches.append(launch(f"k{number}", "[64]", x=source, y=target, n=pick([60, 60, 40])))
        source = target
    used = {name: "random:80:9" for name in names if any(f'"{name}"' in one for one in launches)}
    return Pipeline("\n\n".join(kernels) + "\n", top([source], **used), launches)
