"""A few seeds of scripts/fuzz_chains.py."""

import dataclasses

import pytest
import random_chains
from golden_cases import CASES, golden_sample
from random_chains import campaign
from simulator import LIBRARY, simulator

from clwhy.records.source import Source
from clwhy.transforms.memory.add_restrict import AddRestrict

pytestmark = pytest.mark.skipif(not LIBRARY.exists(), reason="needs Debian's package oclgrind")


@pytest.fixture(scope="module")
def judge():
    with simulator() as opened:
        yield opened


def tally_of(judge, monkeypatch, name):
    case = next(path for path in CASES if path.stem == name)
    monkeypatch.setattr(random_chains, "sample_of", lambda seed: golden_sample(case))
    return campaign(judge, [0])


@pytest.mark.parametrize(
    "name", ["jam_items", "load_ahead", "split_fold", "hoist_uniform", "widen"]
)
def test_a_fix_gives_the_output_of_each_mutant_that_it_takes(judge, monkeypatch, name):
    tally = tally_of(judge, monkeypatch, name)
    assert not tally.faults, "\n".join(tally.faults)
    assert tally.counts["chains"]


def test_a_generated_kernel_is_held_too(judge):
    tally = campaign(judge, [15])
    assert not tally.faults, "\n".join(tally.faults)
    assert tally.counts["chains"]


@pytest.mark.parametrize(
    ("right", "wrong", "said"),
    [("2 *", "3 *", "y["), ("x[i", "x[999 + i", "Invalid read"), ("y[i * n", "y[0 * n", "race")],
)
def test_a_planted_fault_is_found(judge, monkeypatch, right, wrong, said):
    def spoiled(self, setting, rewrite=AddRestrict.rewrite):
        applied = rewrite(self, setting)
        text = applied.source.files["k.cl"].replace(right, wrong)
        return dataclasses.replace(applied, source=Source("k.cl", {"k.cl": text}))

    monkeypatch.setattr(AddRestrict, "rewrite", spoiled)
    monkeypatch.setattr(random_chains._Trial, "_edited", lambda self, chain: chain)
    (fault,) = tally_of(judge, monkeypatch, "add_restrict").faults
    assert said in fault.partition("made for")[0]
