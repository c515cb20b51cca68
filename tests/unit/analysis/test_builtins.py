"""The table of builtins: exact names come before patterns, and patterns keep their order."""

import pytest

from clwhy.analysis.builtins import builtin


@pytest.mark.parametrize(
    ("name", "has", "lacks"),
    [
        ("work_group_barrier", "barrier", "collective"),
        ("atomic_work_item_fence", "fence", "atomic"),
        ("atomic_compare_exchange_weak_explicit", "signal", "compare-exchange"),
        ("atomic_fetch_add_explicit", "atomic", "signal"),
        ("get_sub_group_size", "sub-group", "collective"),
        ("intel_sub_group_shuffle", "collective", "query"),
        ("async_work_group_copy", "collective", "varying"),
        ("work_group_reserve_read_pipe", "external", "sub-group"),
        ("get_image_width", "query", "image"),
        ("write_imagef", "image", "read-only"),
        ("get_group_id", "of-groups", "varying"),
    ],
)
def test_effects(name, has, lacks):
    assert builtin(name).effects & {has, lacks} == {has}


def test_a_helper_is_not_taken_for_a_query():
    assert not builtin("get_index").effects
