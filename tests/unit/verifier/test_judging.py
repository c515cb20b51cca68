"""How differences between outputs are counted."""

import numpy as np

from clwhy.runtime.agreement import Tolerance, measured


def test_errors_are_counted_by_element():
    expected = np.float32([1, 1e-9, 0, np.nan, 5, 2, -0.0])
    got = np.float32([1, 0, 0.25, np.nan, np.inf, 2.00001, 0])
    found = measured("y", expected, got, Tolerance(absolute=0.1))
    counts = found.elements, found.differing, found.beyond_rounding, found.beyond_tolerance
    assert (*counts, found.non_finite) == (7, 4, 3, 2, 1)
    assert (found.largest_error, found.largest_absolute_error) == (1, 0.25)


def test_a_relative_tolerance_leaves_integers_alone():
    expected, got = np.int64([2**62, -5]), np.int64([2**62 + 1, -4])
    assert measured("y", expected, got, Tolerance(relative=0.5)).beyond_tolerance == 2
    assert measured("y", expected, got, Tolerance(absolute=1)).beyond_tolerance == 0
