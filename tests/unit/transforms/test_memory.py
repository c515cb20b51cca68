"""Values move between memory and registers, and arrays change shape, only where nothing sees it."""

import random
import re

import pytest
from hazards import buffer_kernel, buried, counting, guarded, loop, refuses, scalar_kernel
from kernels import chain_of, is_offered, is_refused, kernel_of, outcome, text_of, transformable

from clwhy.analysis.private_arrays import arrays_in_memory
from clwhy.transforms.macro_guard import MacroEquals
from clwhy.transforms.memory.add_restrict import AddRestrict
from clwhy.transforms.memory.keep_own_cells import KeepOwnCells
from clwhy.transforms.memory.pad_local import PadLocal
from clwhy.transforms.memory.private_to_local import PrivateToLocal
from clwhy.transforms.memory.promote_scalars import PromoteScalars, cells
from clwhy.transforms.memory.recompute import Recompute
from clwhy.transforms.memory.shrink_local import ShrinkLocal, fits
from clwhy.transforms.memory.shrink_private import ShrinkPrivate
from clwhy.transforms.packaging import package
from clwhy.transforms.preconditions import NoAlias
from clwhy.transforms.setting import Setting

SEEDS = range(4)


@pytest.mark.parametrize(
    ("cell", "hazard"),
    [
        ("t", "s[t + 1] = 2;"),
        ("t", "if (t == 0) s[1] = 2;"),
        ("t", "s[y[t]] = 2;"),
        ("t", "s[t]++;"),
        ("t", "atomic_inc(&s[t]);"),
        ("t", "*(s + 1) = 2;"),
        ("t", "local int *p = &s[t]; p[1] = 2;"),
        ("t", "vstore2((int2)1, t, s);"),
        ("t", "async_work_group_copy(s, y, 4, 0);"),
        ("t", "t ^= 1;"),
        ("t / 2", ""),
        ("(uchar)(t * 32)", ""),
        ("t * y[0]", ""),
        ("get_local_id(1)", ""),
    ],
)
def test_a_cell_that_is_not_its_own_stays_in_local_memory(cell, hazard):
    def kernel(cell, hazard):
        text = f"""kernel void k(global int *y) {{
    local int s[256];
    int t = get_local_id(0);
    s[{cell}] = y[t];
    barrier(CLK_LOCAL_MEM_FENCE);
    {hazard}
    y[get_global_id(0)] = s[{cell}] + s[0];
}}"""
        return kernel_of(text, (64,), (16,), y="zeros:64")

    assert is_offered(KeepOwnCells(), kernel("t", "s[t] += 2;"))
    assert is_refused(KeepOwnCells(), kernel(cell, hazard))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "hazard",
    [
        "b[i * n + p] = out[p];",
        "out[i + p * 64] *= 0.5f;",
        "b[i * n + p] = out[map[p]];",
        "b[i * n + p] = peek(out, i);",
        "b[i * n + p] = alias[map[0]];",
        "b[i * n + p] = vload4(0, out + i).x;",
        "b[i * n + p] = ((global char *)out)[4 * i + 1];",
        "barrier(CLK_GLOBAL_MEM_FENCE);",
        "meet();",
        "mem_fence(CLK_GLOBAL_MEM_FENCE);",
        "atomic_inc(map);",
        "if (a[p] > 0.9f) return;",
        "if (a[p] > 0.9f) goto end;",
        "i += 64;",
        "*moved += 64;",
        "out += 64;",
        'printf("%d", p);',
    ],
)
def test_a_sum_stays_in_memory(seed, hazard):
    def is_kept(extra):
        draw = random.Random(seed)
        update = draw.choice(["out[i] += a[p];", "*(out + i) *= a[p];", "out[i] = out[i] + a[p];"])
        start = "int i = get_global_id(0); global float *alias = out + i;"
        start += "int *moved = &i;" if "moved" in extra else ""
        body = start + guarded(draw, "i < n", loop(draw, [update, extra])) + " end: ;"
        return "out" in promoted(buffer_kernel(body, (64,), (16,)))

    assert is_kept(";")
    assert not is_kept(hazard)


@pytest.mark.parametrize(
    "body",
    [
        "for (int p = 0; p < n; p++) if (a[i * n + p] > 0.99f) out[0] = 1.0f;",
        "for (int p = 0; p < n; p++) if (i + p < 8) out[i * 4096] += a[p];",
        "for (int p = 0; p < n; p++) { out[map[i]] += a[p]; map[i] = p * 64 + i; }",
        "volatile global float *v = out; for (int p = 0; p < n; p++) v[i] += a[p];",
    ],
)
def test_no_store_is_invented_for_an_element_of_someone_else(body):
    subject = buffer_kernel(f"int i = get_global_id(0); {body}", (64,), (16,))
    assert "out" not in promoted(subject)


def test_an_element_that_others_share_is_touched_only_if_the_loop_runs():
    body = "int i = get_global_id(0); for (int p = 0; p < map[i]; p++) out[i / 2] += a[p];"
    text = text_of(chain_of(buffer_kernel(body, (64,), (16,)), PromoteScalars()))
    assert "loop_runs = 0 < map[i];" in text
    assert "out_acc = loop_runs ? out[i / 2] : 0;" in text
    assert "if (loop_runs) out[i / 2] = out_acc;" in text
    assert text.count("out[i / 2]") == 2


def promoted(subject):
    return [cell.buffer.name for cell in cells(Setting(transformable(subject)))]


def test_restrict_spares_what_work_items_exchange():
    text = """kernel void k(global const float *a, global float *restrict b, global float *c) {
        b[0] = a[0]; c[get_global_id(0)] = a[1]; BARRIER }"""
    sizes = dict.fromkeys("abc", "zeros:8")
    alone = chain_of(kernel_of(text.replace("BARRIER", ""), (8,), (8,), **sizes), AddRestrict())
    assert text_of(alone).count("restrict") == 3
    assert NoAlias("a", "c") in alone.guard
    together = kernel_of(text.replace("BARRIER", "barrier(2);"), (8,), (8,), **sizes)
    spared = "float *restrict a, global float *restrict b, global float *c"
    assert spared in text_of(outcome(AddRestrict(), together))


@pytest.mark.parametrize("transform", [AddRestrict(), PrivateToLocal("t")])
def test_a_kernel_that_another_calls_gets_no_new_conditions(transform):
    text = """kernel void k(global int *x, global int *y) {
    int t[4];
    for (int j = 0; j < 4; j++) y[j] = t[j] = x[j];
    y[4] = t[x[4]];
}"""
    assert is_offered(transform, kernel_of(text, (64,), (8,)))
    text += "kernel void caller(global int *y) { k(y, y + 1); }"
    assert is_refused(transform, kernel_of(text, (64,), (8,)))


def with_tile(seed, read):
    side = random.Random(seed).choice([8, 16, 32])
    body = f"""local float tile[{side * 2}][{side * 2}];
    int x = get_local_id(0), y = get_local_id(1);
    tile[y][x] = a[x];
    barrier(CLK_LOCAL_MEM_FENCE);
    local float *row = tile[y];
    out[y * n + x] = {read};"""
    return transformable(buffer_kernel(body, (side, side), (side, side)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "read",
    [
        "((local float *)tile)[y * 16 + x]",
        "first(tile[0])",
        "first(row)",
        "row[64 + x]",
        "*++row",
        "((local float4 *)row)[x].x",
        "first(&tile[0][0])",
        "vload4(x, &tile[0][0]).y",
        "tile[0][y * 16 + x]",
        "tile[x][y] * sizeof(tile)",
    ],
)
def test_a_layout_that_the_code_relies_on_is_kept(seed, read):
    plain, tempting = with_tile(seed, "tile[x][y]"), with_tile(seed, read)
    pad = PadLocal(("tile",), 128)
    assert [re.findall(r"tile|\d+", one) for one in pad.changes(Setting(plain))] == [["tile", "1"]]
    (fit,) = fits(Setting(plain), {})
    shrink = ShrinkLocal({"tile": fit.lengths})
    assert outcome(shrink, plain).source != plain.source
    assert is_refused(pad, tempting)
    assert is_refused(shrink, tempting)
    assert fits(Setting(tempting), {}) == []


def test_padded_rows_hold_only_for_the_width_that_their_room_is_for():
    text = """#define W 32
kernel void k(global float *y) {
    local float t[W * W];
    int row = get_local_id(0);
    t[row * W] = 1;
    y[0] = t[row * W + 1];
}"""
    chain = chain_of(kernel_of(text, (64,), (32,), y="zeros:64"), PadLocal(("t",), 128))
    assert package(chain).macros == (MacroEquals("W", ("32",), "number"),)


def test_an_index_from_the_data_is_fitted_only_as_observed():
    text = """kernel void k(global const int *x, global int *y) {
        local int seen[4096];
        seen[x[get_global_id(0)]] = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        y[get_global_id(0)] = seen[x[0]]; }"""
    kernel = kernel_of(text, (8,), (8,), x="arange:8", y="zeros:8")
    assert fits(Setting(kernel), {}) == []
    (fit,) = fits(Setting(kernel), {"seen": 32})
    assert (fit.lengths, fit.is_proved) == ((8,), False)
    assert is_refused(ShrinkLocal({"seen": (8,)}), kernel)
    assert outcome(ShrinkLocal({"seen": (8,)}, is_proved=False), kernel).exactness == "ablation"


def test_an_array_that_another_kernel_uses_keeps_its_length():
    text = """int pick(int n) { int t[64]; for (int j = 0; j < n; j++) t[j] = j; return t[n / 2]; }
kernel void k(global int *y) { y[0] = pick(4); }"""
    assert is_offered(ShrinkPrivate("t", 4), kernel_of(text))
    text += "kernel void m(global int *y) { *y = pick(64); }"
    assert is_refused(ShrinkPrivate("t", 4), kernel_of(text))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "hazard",
    ["v += 1;", "a[i % 4] = 0;", "a[0]++;", "total[0] = 1;", "put(a + 1, 2);", "put(&v, 2);",
     "sum = a[m++];", "{ float v = 2; sum = a[1] + v; }"],
)  # fmt: skip
def test_an_array_is_not_recomputed(hazard, seed):
    def build(dice, hazard):
        fill = f"{counting(dice)} a[j] = v * j + total[j];"
        return scalar_kernel("float a[64];", fill, buried(dice, hazard), "out[i] = a[i % n];")

    refuses(Recompute("a"), build, hazard, seed)


@pytest.mark.parametrize(
    ("code", "in_memory"),
    [
        (
            "float a[4][4]; for (m = 0; m < 4; m++) for (n = 0; n < m; n++) a[m][n]++;",
            False,
        ),
        ("float a[16]; for (int s = 8; s > 0; s /= 2) { int t = s - 1; a[t] += a[t + s]; }", False),
        ("float a[8]; for (m = 0; m < 8; m++) put(&a[7 - m], v); put(a + 2, v);", False),
        ("float a[2]; int order[] = {1, 0}; for (m = 0; m < 2; m++) a[order[m]] = v;", False),
        ("float a[8]; int top = 0; for (m = 0; m < 4; m++) { a[top++] = v; top++; }", False),
        ("float a[8]; int top = 0; for (m = 0; m < 8; m++) if (x[m]) a[top++] = v;", True),
        ("float a[8]; for (int j = 0; j < 8; j++, out += n) *out = a[j];", False),
        ("float a[8]; for (int j = 0, t = i; j < 8; j++, t++) a[t & 7] = v;", True),
        ("const float a[3] = {1, 2, 3}; v = a[n];", False),
        ("float a[8]; for (int j = 0; j < n; j++) a[j] = v;", True),
        ("float a[8]; put(&a[i % 8], v);", True),
        ("float a[8]; for (int j = 0; j < 8; j++) { a[j] = v; j += i; }", True),
        ("float a[8]; int top = 0; if (v > 0) top = 1; a[top] = v;", True),
        ("float a[4]; for (int j = 0; j < 100000; j++) a[j & 3] += v;", True),
        ("float a[2000]; for (int j = 0; j < 2000; j++) a[j] = v;", True),
    ],
)
def test_arrays_in_registers_are_told_from_those_in_memory(code, in_memory):
    assert bool(arrays_in_memory(scalar_kernel(code).survey)) == in_memory
