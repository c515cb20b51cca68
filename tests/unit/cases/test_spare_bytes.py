"""A host may allocate a few bytes more than its floats need."""

import pytest
from kernels import subject_of

from clwhy.cases.write import plain_args


@pytest.mark.parametrize(
    ("body", "dtype", "count"),
    [("p[0] += p[1];", "f4", 8), ("((global char *)p)[32]++;", "u1", 33)],
)
def test_floats_stay_floats_unless_the_kernel_may_reach_those_bytes(tmp_path, body, dtype, count):
    (path := tmp_path / "p.bin").write_bytes(bytes(33))
    entry = {"buffer": str(path)}
    subject = subject_of(f"kernel void k(global float *p) {{ {body} }}", (1,), p=entry)
    (buffer,) = subject.runnable.arguments
    assert (buffer.dtype, buffer.count) == (dtype, count)
    assert plain_args([entry], subject.parameters, [buffer]) == {"p": {"buffer": "p.bin"}}
