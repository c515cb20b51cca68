"""The one judge of a change. Each wrong change here agrees on its case."""

import dataclasses

import pytest
from support import DATA

from clwhy.cases.load import Flags, load_case
from clwhy.measure.subject import prepare
from clwhy.records.verification import Policy
from clwhy.verifier.candidate import LAUNCH_KINDS, RejectedError, Rewrite
from clwhy.verifier.verifier import Verifier

SOURCE = DATA / "kernels" / "tempted.cl"
ARGS = ["x=random:2048", "y=zeros:2048", "n=2048"]


@pytest.fixture(scope="module")
def verified(worker):
    def subject(kernel, more):
        return prepare(worker, load_case(SOURCE, Flags(kernel, (2048,), (64,), args=ARGS + more)))

    def run(old, new, exactness="reordered", kinds=("size",), guard=None, more=(), **policy):
        before, after = subject(old, [*more]), subject(new, [*more])

        def dispatch(other):
            return dataclasses.replace(other, kernel=new) if not guard or guard(other) else None

        # Both take the same buffers, whichever of them reads its output.
        original = before.runnable
        changed = dataclasses.replace(original, kernel=new)
        candidate = Rewrite(changed, {new: after.survey}, exactness, dispatch, frozenset(kinds))
        verifier = Verifier(worker, original, {old: before.survey}, Policy(**policy))
        try:
            return verifier.verify(candidate, budget_s=600)
        except RejectedError as error:
            return error.rejection

    return run


def outcomes(result, kind):
    return {one.outcome for one in result.stress_tests if one.kind == kind}


def test_a_right_change_meets_every_kind_of_stress_test(verified):
    result = verified("relu", "relu_doubled", kinds=LAUNCH_KINDS)
    assert (result.admitted, result.approximate, result.output.level) == (True, False, "identical")
    assert {one.kind for one in result.stress_tests if one.outcome == "agreed"} == {
        *("size", "part", "group", "offset", "alias", "alignment"),
        *("fresh", "non-zero", "edge", "negative", "tiny", "huge", "wide", "non-finite"),
    }


@pytest.mark.parametrize(
    ("new", "kind", "outcome"),
    [
        ("no_negatives", "negative", "different-output"),
        ("no_tiny", "tiny", "different-output"),
        ("no_huge", "huge", "different-output"),
        ("no_nans", "non-finite", "different-output"),
        ("no_ones", "edge", "different-output"),
        ("adds", "non-zero", "different-output"),
        ("unguarded", "size", "out-of-bounds"),
        ("no_offset", "offset", "different-output"),
        ("own_group", "group", "out-of-bounds"),
        ("stores_early", "alias", "different-output"),
        ("wide_load", "alignment", "failed"),
        ("steps_by_two", "size", "failed"),
    ],
)
def test_a_wrong_change_is_broken_by_its_stress_test(verified, new, kind, outcome):
    rejection = verified("relu", new, kinds={"size", kind} & LAUNCH_KINDS)
    assert (rejection.stress_test.kind, rejection.outcome) == (kind, outcome)


def test_a_guard_keeps_launches_away_and_others_are_found(verified):
    def is_whole(other):
        return other.arguments[2].number == other.launch.global_size[0]

    result = verified("relu", "unguarded", guard=is_whole)
    assert outcomes(result, "size") == {"agreed"}


def test_a_missing_barrier_is_a_race_though_the_output_agrees(verified):
    assert verified("fenced", "unfenced").outcome == "race"


def test_nothing_is_asked_where_the_original_races_or_never_ends(verified):
    result = verified("smooth", "smooth_turned", kinds=("size", "alias"))
    assert outcomes(result, "alias") == {"skipped"}
    result = verified("halve", "halve_again")
    assert (outcomes(result, "non-finite"), outcomes(result, "huge")) == ({"skipped"}, {"agreed"})


def test_indexes_keep_their_range_at_other_sizes(verified):
    result = verified("gather", "gather", more=["at=random:2048:2048"])
    assert {one.outcome for one in result.stress_tests} == {"agreed"}


def test_a_sum_that_cancels_passes_with_its_true_error(verified):
    result = verified("forward", "backward")
    assert (result.approximate, result.output.level) == (False, "close")
    assert result.output.largest_error > 1e-4 > result.output.largest_absolute_error


@pytest.mark.parametrize(
    ("old", "new"),
    [("forward", "biased"), ("chaotic", "chaotic_otherwise"), ("softplus", "softplus_single")],
)
def test_sensitivity_excuses_no_real_error(verified, old, new):
    rejection = verified(old, new)
    assert (rejection.outcome, rejection.stress_test) == ("different-output", None)


def test_values_flushed_to_zero_are_off_by_all_of_their_size(verified):
    result = verified("softplus", "softplus_single", "approximate", tolerance=1e-3)
    assert (result.admitted, result.output.largest_error >= 1) == (False, True)
    allowed = {"tolerance": 1e-3, "absolute_error": 1e-6}
    assert verified("softplus", "softplus_single", "approximate", **allowed).admitted


def test_an_approximation_is_judged_at_the_edges_of_the_data(verified):
    result = verified("clamped", "clamped_single", "approximate", tolerance=1, absolute_error=1)
    assert (result.admitted, result.output.non_finite > 0) == (False, True)


@pytest.mark.parametrize(("tolerance", "admitted"), [(None, False), (1e-9, False), (1e-5, True)])
def test_an_approximation_needs_a_tolerance(verified, tolerance, admitted):
    result = verified("scaled", "scaled_single", "approximate", tolerance=tolerance)
    assert (result.approximate, result.admitted) == (True, admitted)
    assert 1e-9 < result.output.largest_error < 1e-6


@pytest.mark.parametrize(("old", "new"), [("all_nan", "all_nan_too"), ("saturated", "ones")])
def test_nans_and_constants_prove_nothing(verified, old, new):
    assert verified(old, new).outcome == "unproved"


@pytest.mark.parametrize(("old", "new"), [("ones", "ones_too"), ("total", "total")])
def test_a_fill_and_a_reduction_can_be_proved(verified, old, new):
    assert verified(old, new).admitted
