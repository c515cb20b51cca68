"""The causes in atomics, private memory and arithmetic are named on a target, and only if real."""

import pytest
from kernels import experiments, subject_of

from clwhy.hardware.targets import resolve_target
from clwhy.measure.counting.count import count
from clwhy.measure.geometry import geometry_of
from clwhy.measure.launch import Measurements
from clwhy.model.time import TimeModel
from clwhy.rules.measured.evidence import Evidence
from clwhy.rules.measured.suspects import stands_alone, suspects_of

OURS = {
    "atomic-contention", "private-memory", "costly-operation", "double-precision",
    "dependent-chain", "idle-vector-lanes",
}  # fmt: skip
# One build serves every case: the counts follow the branch that is taken.
KERNEL = """#pragma OPENCL EXTENSION cl_khr_fp64 : enable
kernel void k(global const float *x, global float *out, global uint *bins, int which, int n)
{
    int i = get_global_id(0);
    float v = x[i], table[64], small[8];
    if (which == 0) atomic_inc(&bins[(int)(v * 16)]);
    if (which == 1) if (get_local_id(0) == 0) atomic_inc(bins);
    if (which == 2) for (int s = 0; s < n; s++) table[s] = v += 0.1f;
    if (which == 2) for (int s = 0; s < n; s++) v = 0.5f * v + table[s];
    if (which == 3) for (int s = 0; s < 8; s++) small[s] = v + s;
    if (which == 3) for (int s = 0; s < 8; s++) v *= small[7 - s];
    if (which == 4) for (int s = 0; s < n; s++) v = 0.25f * pow(v + 0.5f, 2.0f);
    if (which == 5) for (int s = 0; s < n; s++) v = sin(v) + sqrt(v + 1);
    if (which == 6) for (int s = 0; s < n; s++) v = 0.9 * v + 0.05;
    if (which == 7) for (int s = 0; s < n; s++) v = 0.5 * v;
    if (which == 8) for (int s = 0; s < n; s++) v = 0.9f * v + 0.05f;
    float4 wide = v;
    if (which == 9) for (int s = 0; s < n; s++) wide = 0.9f * wide + 0.05f;
    out[i] = wide.x;
}
"""


@pytest.mark.parametrize(
    ("which", "target", "items", "n", "expected"),
    [
        (0, "h100-sxm", 1 << 16, 0, {"atomic-contention"}),
        (1, "h100-sxm", 1 << 16, 0, set()),
        (2, "h100-sxm", 1 << 16, 64, {"private-memory"}),
        (3, "h100-sxm", 1 << 16, 0, set()),
        (4, "h100-sxm", 1 << 16, 32, {"costly-operation"}),
        (5, "h100-sxm", 1 << 17, 16, set()),
        (6, "h100-sxm", 1 << 17, 64, {"double-precision"}),
        (7, "h100-sxm", 1 << 17, 64, set()),
        (8, "h100-sxm", 1 << 10, 4000, {"dependent-chain"}),
        (8, "h100-sxm", 1 << 18, 32, set()),
        (8, "mali-t628-mp6", 1 << 12, 256, {"idle-vector-lanes"}),
        (9, "mali-t628-mp6", 1 << 12, 256, set()),
        (8, "radeon-hd-4870-x2", 1 << 14, 256, {"idle-vector-lanes"}),
        (9, "radeon-hd-4870-x2", 1 << 14, 256, set()),
    ],
)
def test_causes_are_named_only_where_they_cost(worker, which, target, items, n, expected):
    fills = {"x": "random:262144", "out": "zeros:262144", "bins": "zeros:16"}
    subject = subject_of(KERNEL, (items,), (128,), **fills, which=which, n=n)
    judged, measured = resolve_target(target), Measurements(subject.runnable, subject.case.launch)
    geometry = geometry_of(judged, measured.resources)
    measured.counts, _ = count(worker, subject.survey, subject.runnable, geometry)
    evidence = Evidence(subject, measured, judged, TimeModel(judged, None, geometry), None)
    named = [s for s in suspects_of(evidence) if s.id in OURS and stands_alone(s, evidence)]
    assert {suspect.id for suspect in named} == expected
    for suspect in named:
        assert f"which == {which})" in KERNEL.splitlines()[suspect.at.line - 1] or which == 2
        for chain in (one.chain for one in experiments(suspect.experiments())):
            assert chain.changes_launch or chain.kernel.source != subject.case.source
