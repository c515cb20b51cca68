"""Each rewrite of a group's reductions and scans is packaged and run beside the original."""

import dataclasses
import tomllib
from pathlib import Path

import pytest
from barrier_trees import ROWS, SCANS, SEEN_TREES, TREES, tree_kernel
from kernels import agreement, chain_of, subject_of, transformable
from serial_sections import FRAME, SHARED
from support import needs_intel

from clwhy.rules.measured.collectives import with_shared_sections, with_trees_shown
from clwhy.transforms.collectives.batch_scans import BatchScans
from clwhy.transforms.collectives.fold_group import FoldGroup
from clwhy.transforms.collectives.shorten_scan import ShortenScan
from clwhy.transforms.collectives.use_sub_groups import UseSubGroups

BUFFERS = {"a": "random:4096:40", "x": "random:4096", "out": "zeros:2048", "y": "zeros:2048"}


def assert_agrees(worker, subject, chain):
    allowed = ("identical", "close") if chain.exactness != "identical" else ("identical",)
    assert agreement(worker, subject, chain).level in allowed


@pytest.mark.parametrize("name", SHARED)
def test_a_shared_section_gives_what_one_work_item_did(worker, name):
    side, is_odd = [(16, False), (24, True)][len(name) % 2]
    subject = subject_of(
        FRAME.replace("SECTION", SHARED[name]), (4 * side,), (side,), n=150, **BUFFERS
    )
    assert_agrees(worker, subject, with_shared_sections(chain_of(subject), is_odd))


@pytest.mark.parametrize("name", [*TREES, *SEEN_TREES])
def test_a_folded_group_gives_what_the_whole_did(worker, name):
    launch = ((32, 16), (8, 8)) if name.startswith("2D") else ((512,), (64,))
    text = tree_kernel((TREES | SEEN_TREES)[name])
    subject = subject_of(text, *launch, n=450, scratch="local:128", **BUFFERS)
    assert_agrees(worker, subject, chain_of(subject, FoldGroup(int("tile" in name), 4)))


@pytest.mark.parametrize("name", SCANS)
def test_a_shorter_scan_leaves_the_same_sums(worker, name):
    subject = subject_of(
        tree_kernel(SCANS[name]), (512,), (64,), n=0, scratch="local:128", **BUFFERS
    )
    assert_agrees(worker, subject, chain_of(subject, ShortenScan(4 << len(name) % 2)))


def test_a_batch_of_scans_gives_each_its_sums(worker):
    golden = Path(__file__).parents[2] / "golden" / "transforms" / "batch_scans.toml"
    text = tomllib.loads(golden.read_text())["text"]
    subject = subject_of(text, (256,), (64,), keys="random:256:99", ranks="zeros:256")
    assert_agrees(worker, subject, chain_of(subject, BatchScans()))


@pytest.mark.parametrize("runtime", ["worker", pytest.param("intel", marks=needs_intel)])
def test_a_tree_by_sub_groups_is_right_with_them_and_without(request, runtime):
    text = tree_kernel(TREES["halving, several arrays"])
    subject = subject_of(text, (512,), (64,), n=450, scratch="local:128", **BUFFERS)
    kernel = dataclasses.replace(transformable(subject), predefined={"cl_intel_subgroups": "1"})
    assert_agrees(request.getfixturevalue(runtime), subject, chain_of(kernel, UseSubGroups()))


@pytest.mark.parametrize("name", ROWS)
def test_a_tree_over_rows_is_folded_once_they_are_written_out(worker, name):
    subject = subject_of(tree_kernel(ROWS[name]), (512,), (64,), n=0, scratch="local:1", **BUFFERS)
    chain, plan = with_trees_shown(chain_of(subject))
    assert len(plan.rows) == 3
    assert_agrees(worker, subject, chain.then(FoldGroup(0, 4)))
