"""Each cause is named on a kernel that has it, and not on the same kernel once it is fixed."""

import dataclasses
import re

import pytest
from kernels import agreement, experiments, subject_of, uncounted
from msgspec.structs import replace

from clwhy.measure.counting.count import count
from clwhy.measure.geometry import resources_elsewhere
from clwhy.measure.subject import revise
from clwhy.records.device import KernelResources
from clwhy.rules import bank_conflict, low_occupancy, repeated_access
from clwhy.rules.measured.suspects import stands_alone, suspects_of

POLYNOMIAL = """
kernel void k(global const float *x, global const float *c, global float *y, int n) {
    size_t i = get_global_id(0);
    int d = n;
    while (d--)
        y[i] = y[i] * x[i] + c[d];
}"""
DISTANCES = """kernel void k(global const float *p, global const float *q, global float *d, int n) {
    int col = get_global_id(0), row = get_global_id(1);
    float sum = 0;
    for (int f = 0; f < n; f++)
        sum += fabs(p[row * n + f] - q[f * 512 + col]);
    d[row * 512 + col] = sum;
}"""
OWN_ROWS = """kernel void k(global const float *x, global float *y, local float *rows) {
    int t = get_local_id(0);
    float sum = 0;
    for (int c = 0; c < 16; c++)
        rows[t * 16 + c] = x[get_global_id(0)] + c;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int c = 0; c < 16; c++)
        sum += rows[(63 - t) * 16 + c];
    y[get_global_id(0)] = sum;
}"""
ROOMY = """kernel void k(global const float *x, global float *y, local float *stage) {
    stage[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = stage[get_local_id(0) ^ 1];
}"""
COLUMNS = """kernel void k(global const float *x, global float *y, int n) {
    for (int row = 0; row < 200; row++)
        y[get_global_id(0)] += x[row * n + get_global_id(0)];
}"""
TILE = """kernel void k(global const float *x, global float *y) {
    local float a[64], b[64];
    a[get_local_id(0)] = b[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    float sum = 0;
    for (int k = 0; k < 64; k++) {
        float u = a[k], v = OWN;
        TERMS
    }
    y[get_global_id(0)] = sum;
}"""
N = 1 << 18
CASES = {
    "sum": (repeated_access, POLYNOMIAL, (N,), (128,), {"n": 40}),
    "waiting": (repeated_access, COLUMNS, (8448,), (64,), {"n": 8448}),
    "product": (repeated_access, DISTANCES, (512, 512), (16, 16), {"n": 64}),
    "banks": (bank_conflict, OWN_ROWS, (N,), (64,), {"rows": "local:1024"}),
    "room": (low_occupancy, ROOMY, (4 * N,), (128,), {"stage": "local:12000"}),
}


def counted(worker, subject, **options):
    evidence = uncounted(subject)
    measured, geometry = evidence.measured, evidence.model.geometry
    measured.resources = resources_elsewhere(subject, KernelResources())
    measured.counts, overruns = count(worker, subject.survey, subject.runnable, geometry, **options)
    assert not overruns
    return evidence


def named(evidence):
    return [suspect.id for suspect in suspects_of(evidence) if stands_alone(suspect, evidence)]


@pytest.mark.parametrize("name", CASES)
def test_a_cause_is_named_until_it_is_fixed(worker, name):
    cause, text, global_size, local_size, args = CASES[name]
    subject = subject_of(text, global_size, local_size, **args)
    slow = counted(worker, subject)
    suspect = cause.suspect(slow)
    assert suspect.id in named(slow)[:2]
    fix, *others = experiments(suspect.experiments())
    assert suspect.id not in named(counted(worker, revise(subject, fix.chain.kernel)))
    probes = [experiment for experiment in others if experiment.is_ablation]
    assert len(probes) == (name == "banks")
    for probe in probes:
        assert not agreement(worker, subject, probe.chain).same


def test_shared_operands_are_named_from_a_sample_alone(worker):
    _, text, global_size, local_size, args = CASES["product"]
    sampled = counted(worker, subject_of(text, global_size, local_size, **args), everyone=False)
    assert "repeated-access" in named(sampled)
    assert "131 kB" in repeated_access.suspect(sampled).message


def test_a_tile_is_named_until_each_load_serves_several_operations(worker):
    def evidence(terms, own="b[k ^ get_local_id(0)]"):
        text = TILE.replace("TERMS", terms).replace("OWN", own)
        return counted(worker, subject_of(text, (N // 8,), (64,)))

    assert "2.0" in repeated_access.suspect(evidence("sum += u * v;")).message.split()
    busy = evidence("sum = (((sum * u + v) * v + u) * u + v) * v + u;")
    assert repeated_access.suspect(busy).needs_proof
    assert repeated_access.suspect(evidence("sum += u * b[k];", own="0")).needs_proof


def test_restrict_lets_the_compiler_keep_the_sum(worker):
    subject = subject_of(POLYNOMIAL.replace("*y", "*restrict y"), (N,), (128,), n=40)
    assert "repeated-access" not in named(counted(worker, subject))


def test_registers_are_limited_only_where_the_compiler_can():
    subject = subject_of("kernel void k(global int *y) { y[0] = 1; }", (4 * N,), (1024,))
    evidence = uncounted(subject)
    evidence.measured.resources = KernelResources(registers=40)
    suspect = low_occupancy.suspect(evidence)
    assert "40 registers" in suspect.message
    assert suspect.needs_proof
    assert [re.findall(r"\d+", one.change) for one in suspect.experiments()] == [["256"]]
    device = replace(evidence.target.device, extensions=("cl_nv_compiler_options",))
    nvidia = dataclasses.replace(evidence, target=replace(evidence.target, device=device))
    *_, limited = low_occupancy.suspect(nvidia).experiments()
    assert limited.chain.kernel.source.options == ("-cl-nv-maxrregcount=32",)
