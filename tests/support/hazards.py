"""Seeded kernels that tempt a transform where it is illegal. Without its hazard, each is taken."""

import random

from kernels import is_offered, is_refused, kernel_of, subject_of

_ITEM_HELPERS = """void bump(int *p) { *p += 1; }
void bump_first(int *p) { p[0]++; }
void put(global int *p, int at) { p[at] += 1; }
void tick(global int *p) { atomic_inc(p); }
void meet(void) { barrier(CLK_LOCAL_MEM_FENCE); }
"""
IDS = (
    "int i = get_global_id(0);",
    "int i; i = get_global_id(0);",
    "const int i = get_group_id(0) * get_local_size(0) + get_local_id(0);",
)
_FILLERS = ("", "int spare = n * 3;", "if (n < 0) return;")


def item_kernel(body, rng, sizes=(64,), start=None):
    start = start or f"{rng.choice(IDS)} {rng.choice(_FILLERS)}"
    signature = "global const int *x, global int *y, global int *z, local int *near, int n"
    text = f"{_ITEM_HELPERS}kernel void k({signature}) {{\n{start}\n{body}\n}}"
    buffers = dict.fromkeys("xyz", "zeros:1024")
    return kernel_of(text, sizes, (16, *[1] * (len(sizes) - 1)), n=8, near="local:64", **buffers)


def check(step, template, harmless, hazards, sizes=(64,)):
    """The template is rewritten as it is, so each refusal is the hazard's doing."""
    rng = random.Random(template)
    assert is_offered(step, item_kernel(template.replace("@", harmless), rng, sizes))
    for hazard in hazards:
        body = template.replace("@", hazard)
        assert is_refused(step, item_kernel(body, rng, sizes)), body


_BUFFER_HELPERS = """float peek(global const float *p, int at) { return p[at]; }
void meet(void) { barrier(CLK_GLOBAL_MEM_FENCE); }
int lane(void) { return get_local_id(0); }
float first(local float *p) { return p[40]; }
"""


def buffer_kernel(body, global_size, local_size):
    text = f"""{_BUFFER_HELPERS}
kernel void k(global float *a, global float *b, global float *out, global int *map, int n)
{{
    {body}
}}"""
    sizes = dict.fromkeys(("a", "b", "out"), "random:8192")
    return subject_of(text, global_size, local_size, n=64, map="zeros:8192", **sizes)


def loop(draw, statements):
    head = draw.choice(
        [
            "for (int p = 0; p < n; p++)",
            "for (uint p = 0; p < 64; ++p)",
            "for (int p = 1; p <= 60; p += 1)",
        ]
    )
    return f"{head} {{ {' '.join(draw.sample(statements, len(statements)))} }}"


def guarded(draw, test, body):
    return draw.choice([body, f"if ({test}) {{ {body} }}", f"if (!({test})) return; {body}"])


_HEAD = """#pragma OPENCL EXTENSION cl_khr_fp64 : enable
int peek(global int *p) { return *p; }
void put(float *p, float value) { *p = value; }
int my_id(void) { return get_global_id(0); }
kernel void k(global const float *x, global float *out, global int *total, local int *room, int n)
{
    int i = get_global_id(0), m = n;
    float v = x[i], w = 1, sum = 0, *last = &w;
"""


def scalar_kernel(*lines):
    text = _HEAD + "".join(f"    {line}\n" for line in lines) + "}\n"
    buffers = {"x": "random:256", "out": "zeros:256", "total": "zeros:8", "room": "local:64"}
    return kernel_of(text, (256,), (64,), n=8, **buffers)


def buried(dice, statement):
    """Under guards and in blocks that hide nothing."""
    for _ in range(dice.randrange(3)):
        shape = dice.choice(["if (i % 3) {{ {} }}", "{{ {} }}", "if (n < 0) {{}} else {{ {} }}"])
        statement = shape.format(statement)
    return statement


def counting(dice, counter="j"):
    test = dice.choice(["{0} < n", "{0} <= n - 1", "{0} != n"])
    return f"for (int {{0}} = 0; {test}; {dice.choice(['{0}++', '++{0}', '{0} += 1'])})".format(
        counter
    )


def refuses(step, build, hazard, seed):
    assert is_offered(step, build(random.Random(seed), ""))
    assert is_refused(step, build(random.Random(seed), hazard))
