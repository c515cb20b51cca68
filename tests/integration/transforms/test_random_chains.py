"""A few seeds of scripts/fuzz_chains.py: one kernel of each family."""

import pytest
from generated_kernels import FAMILIES
from random_chains import campaign


@pytest.mark.parametrize("seeds", [range(0, len(FAMILIES), 2), range(1, len(FAMILIES), 2)])
def test_a_package_gives_the_originals_output_at_other_launches(host_worker, seeds):
    tally = campaign(host_worker, seeds)
    assert not tally.faults, "\n".join(tally.faults)
    assert tally.counts["chains"] >= len(seeds) - 1
    assert 0.25 < tally.counts["guard_passed"] / tally.counts["guarded"] < 1
