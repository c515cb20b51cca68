"""A few seeds of scripts/fuzz_chains.py: a kernel of every third family."""

from generated_kernels import FAMILIES
from random_chains import CHAINS_A_KERNEL, campaign


def test_a_package_gives_the_originals_output_at_other_launches(host_worker):
    seeds = range(0, CHAINS_A_KERNEL * len(FAMILIES), 3 * CHAINS_A_KERNEL)
    tally = campaign(host_worker, seeds)
    assert not tally.faults, "\n".join(tally.faults)
    assert tally.counts["chains"] >= len(seeds) - 1
    assert 0.25 < tally.counts["guard_passed"] / tally.counts["guarded"] < 1
