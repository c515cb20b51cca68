"""The other launches stay within what the original defines."""

from types import SimpleNamespace

import pytest
from kernels import subject_of

from clwhy.verifier.launches import Launches


@pytest.mark.parametrize(("start", "tried"), [("", {2}), (" = false", {0, -1})])
def test_a_loop_keeps_a_trip_if_nothing_else_sets_a_variable(start, tried):
    text = f"""kernel void k(global int *y, int steps) {{
        bool done{start};
        for (int i = 0; i < steps; i++) done = y[get_global_id(0)] > i;
        if (done) y[get_global_id(0)] = 1;
    }}"""
    subject = subject_of(text, y="zeros:64", steps=1)
    device = SimpleNamespace(kind="gpu", max_work_group_size=256)
    series = Launches(subject.runnable, {"k": subject.survey}, device).others(scaled=False)
    others = (other for one in series for other in one if other.kind in ("integer", "sign"))
    assert {other.runnable.arguments[1].number for other in others} == tried
