"""Each cheaper form of an operation is packaged and run, and keeps the output."""

from kernels import agreement, chain_of, subject_of, text_of

from clwhy.analysis.chains import chains
from clwhy.transforms.arithmetic.expand_powers import ExpandPowers
from clwhy.transforms.arithmetic.narrow_doubles import NarrowDoubles
from clwhy.transforms.arithmetic.narrow_literals import NarrowLiterals
from clwhy.transforms.arithmetic.use_reciprocals import UseReciprocals
from clwhy.transforms.arithmetic.use_shifts import UseShifts
from clwhy.transforms.loops.hoist_calls import HoistCalls
from clwhy.transforms.loops.split_accumulator import SplitAccumulator

COSTLY = """#define SQUARED(v) pow(v, 2.0f)
/* The distance. */
float distance_of(float a, float b) { return pow(SQUARED(a) + SQUARED(b - 1.0f), 0.5f); }
kernel void k(global const float4 *x, global float4 *out, float p, float d)
{
    int i = get_global_id(0);
    float4 v = x[i];
    float sum = 0, least = 9;
    for (int s = 0; s < 5; s++) {
        v.x = 1.0f / pow(1 + v.y, -1.5f) - pown(v.z, 3) / pow(v.w + 1, p);
        v = pow(v * 0.1f, (float4)(2.0f)) + pow(2.0f, -v.x) + distance_of(v.x, v.y) * 0.1f;
        v.y /= 3.0f;
        v.z = (v.z + sin(v.w) * (i % 8) + (i + s) / 4 * 0.01f) / (d + 9);
    }
    for (int s = 0; s < 10; s++) {
        sum += v.z * s + cos(v.w + d);
        least = fmin(least, v.y - s % 3);
    }
    out[i] = v + sum + least;
}
"""


def test_costly_operations_get_cheaper_forms(worker):
    subject = subject_of(COSTLY, (256,), (32,), x="random:256", out="zeros:256", p=3.0, d=1.7)

    def split(setting):
        return SplitAccumulator(setting.site_of(chains(setting.survey)[-1].loop), 4)

    chain = chain_of(subject, ExpandPowers(), HoistCalls(), UseReciprocals(), UseShifts(), split)
    text = text_of(chain)
    assert "#define SQUARED(v) square(v)" in text
    assert "/* The distance. */\nfloat distance_of" in text
    assert text.count("pow(x, y)") == 1  # the general path
    assert "const float inverse = 1.0f / (d + 9);" in text
    assert "const float cos_v = cos(v.w + d);" in text
    assert "(i & 7)" in text
    assert "sum += sum_1 + sum_2 + sum_3;" in text
    assert chain.exactness == "approximate"
    assert agreement(worker, subject, chain).same


DOUBLES = """#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
#define RATE 0.3
double damp(const double v) { return v * 0.5 + sqrt((double)v); }
kernel void k(global const float *x, global float *out)
{
    int i = get_global_id(0);
    real v = x[i];
    for (int s = 0; s < 10; s++) v = damp(v) * M_1_PI + 1e-3;
    out[i] = (float)v + (float)(RATE * x[i] + 1.1);
}
"""


def test_doubles_become_floats(worker):
    subject = subject_of(DOUBLES, (256,), (32,), x="random:256", out="zeros:256")
    literals = text_of(chain_of(subject, NarrowLiterals()))
    assert literals == DOUBLES.replace("0.3", "0.3f").replace("1.1", "1.1f")
    chain = chain_of(subject, NarrowDoubles())
    assert all(node.type.scalar != "double" for node in chain.kernel.program.unit.nodes("k"))
    assert agreement(worker, subject, chain).same
