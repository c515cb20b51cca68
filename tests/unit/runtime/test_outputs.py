"""Outputs are kept and compared."""

import numpy as np
import pytest

from clwhy.runtime import spill
from clwhy.runtime.agreement import agreement


@pytest.mark.parametrize(
    ("expected", "got", "level"),
    [
        (np.float32([1, np.nan]), np.float32([1, np.nan]), "identical"),
        (np.float32([1, 2]), np.float32([1, 2.00001]), "close"),
        (np.float32([1, 2]), np.float32([1, 2.01]), "different"),
        (np.float32([1, 2]), np.float32([1, np.nan]), "different"),
        (np.float32([1, np.inf]), np.float32([1, 3e38]), "different"),
        (np.float32([1e-20, 1e-20]), np.float32([1e-20, 0]), "different"),
        (np.float64([1, 2]), np.float64([1, 2.000001]), "different"),
        (np.int64([2**62]), np.int64([2**62 + 1]), "different"),
    ],
)
def test_outputs_are_compared_by_their_type(expected, got, level):
    assert agreement("y", expected, got).level == level


def test_a_large_output_comes_back_whole_from_disk(monkeypatch):
    monkeypatch.setattr(spill, "_IN_MEMORY_BYTES", 20)
    arrays = [np.arange(4, dtype=kind) for kind in ("f4", "i8", "u1")]
    kept = spill.Spill(arrays)
    for _ in range(2):
        assert [(a.dtype, a.tolist()) for a in kept] == [(a.dtype, a.tolist()) for a in arrays]
