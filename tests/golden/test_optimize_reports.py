"""The wording of `optimize`: with a gain, and in each way of having none."""

from pathlib import Path

import pytest
from msgspec.structs import replace
from pages import stored
from snapshots import assert_stored

from clwhy.records.finding import Gain
from clwhy.records.optimization import TimePair
from clwhy.report.optimization import next_command, optimization_text

FOLDER = Path(__file__).parent / "reports"
FASTER = stored("optimize")
TIMES = dict.fromkeys(["whole_run", "main_loop", "device", "kernels", "checked"])
NO_FIX = replace(FASTER, gain=Gain(1, "fix"), fixes=(), patches=(), in_source=(), **TIMES)
NOISY = TimePair(0.3, 0.2, Gain(1.5, "fix", 0.3, 7.5))


def dropped(outcome, **more):
    return replace(
        NO_FIX, fixes=(replace(FASTER.fixes[0], outcome=outcome, reason="Why.", **more),)
    )


RESULTS = {
    "faster": FASTER,
    "drifting": dropped("wrong"),
    "noisy": dropped("no-gain", in_program=NOISY),
    "cut-short": replace(NO_FIX, cut_short=("energy", "other")),
}


@pytest.mark.parametrize("name", RESULTS)
def test_optimization(name):
    assert_stored(FOLDER / f"optimize-{name}.txt", optimization_text(RESULTS[name]).plain + "\n")


def test_a_patch_does_not_stand_for_a_fix_of_the_host():
    applied = replace(FASTER, applied=("energy.py",))
    both = replace(applied, fixes=(*FASTER.fixes, replace(FASTER.fixes[0], kernel=None)))
    assert ["needs no" in next_command(one) for one in (applied, both)] == [True, False]
