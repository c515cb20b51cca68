"""Readbacks of which only the beginning was kept."""

from types import SimpleNamespace

import numpy as np
import pytest

from clwhy.trace.readbacks import Readback
from clwhy.workflows.optimize import outputs
from clwhy.workflows.optimize.outputs import Outputs, Reference


def halves(digest, values):
    process, data = SimpleNamespace(pid=1), np.float32(values).view(np.uint8).reshape(-1, 4)
    return Outputs([Readback(process, 0, 1, 0, 8, digest, one) for one in data], {})


@pytest.mark.parametrize(("second", "are_same"), [(1, False), (1.000001, True)])
def test_a_difference_out_of_sight_passes_only_beside_rounding(monkeypatch, second, are_same):
    monkeypatch.setattr(outputs, "_type_of", lambda *_: np.dtype("f4"))
    found = Reference(halves(1, [1, 1]), None, None).differences(halves(2, [1, second]))
    assert [one.same for one in found.values()] == [are_same] * 2
