"""What the rewrites of trees, scans and serial sections recognise, and what they refuse."""

import dataclasses

import pytest
from barrier_trees import SCANS, SEEN_TREES, TREES, tree_kernel
from kernels import admits, chain_of, experiments, is_refused, subject_of, transformable, uncounted
from serial_sections import FRAME, REFUSED, SHARED

from clwhy.frontend.editor import CannotRewriteError
from clwhy.records.launch import Launch
from clwhy.rules.measured.collectives import folded_groups, sub_group_trees, with_shared_sections
from clwhy.transforms.collectives.batch_scans import BatchScans
from clwhy.transforms.collectives.fold_group import FoldGroup
from clwhy.transforms.collectives.fold_plan import FoldPlan
from clwhy.transforms.collectives.shorten_scan import ShortenScan
from clwhy.transforms.collectives.use_sub_groups import UseSubGroups
from clwhy.transforms.setting import Setting

BUFFERS = {"a": "zeros:4096", "x": "zeros:4096", "out": "zeros:2048", "y": "zeros:2048"}
_STALE = "int v = t;\n    s[t] = v;\n    v += 5;\n    mine = v;\n    SYNC;\n    for"
HALVING = TREES["halving, several arrays"]


def tree_subject(body, launch=((512,), (64,))):
    return subject_of(tree_kernel(body), *launch, n=450, scratch="local:128", **BUFFERS)


def section_chain(section):
    subject = subject_of(FRAME.replace("SECTION", section), (64,), (16,), n=150, **BUFFERS)
    return with_shared_sections(chain_of(subject))


@pytest.mark.parametrize("name", [*TREES, *SEEN_TREES])
def test_cells_move_to_registers_only_if_no_other_code_needs_them(name):
    launch = ((32, 16), (8, 8)) if name.startswith("2D") else ((512,), (64,))
    kernel = transformable(tree_subject((TREES | SEEN_TREES)[name], launch))
    assert bool(FoldPlan.of(Setting(kernel), int("tile" in name), 4).trees) == (name in TREES)


@pytest.mark.parametrize(
    ("name", "exactness"),
    [("softmax", "identical"), ("modulo, two rows of an argument", "reordered")],
)
def test_only_a_regrouped_tree_of_floats_rounds_otherwise(name, exactness):
    assert chain_of(tree_subject(TREES[name]), FoldGroup(0, 4)).exactness == exactness


def test_a_fold_across_the_order_of_a_tile_rounds_otherwise():
    tile = TREES["2D, a tile"].replace("local int", "local float").replace("-=", "+=")
    subject = tree_subject(tile.partition("if (lx == 0")[0], ((32, 16), (8, 8)))
    found = [chain_of(subject, FoldGroup(d, 4)).exactness for d in (0, 1)]
    assert found == ["reordered", "identical"]


def test_sub_groups_are_used_only_where_their_branch_is_compiled_and_run():
    subject = tree_subject(HALVING)
    assert is_refused(UseSubGroups(), transformable(subject))
    on_paper = uncounted(dataclasses.replace(subject, predefined={"cl_intel_subgroups": "1"}))
    assert not experiments(sub_group_trees(on_paper))
    assert experiments(sub_group_trees(dataclasses.replace(on_paper, time_s=1e-3)))


def test_a_fold_holds_only_for_its_group():
    chain = chain_of(tree_subject(HALVING), FoldGroup(0, 4))
    assert admits(chain, Launch((1024,), (64,)), n=7)
    assert not admits(chain, Launch((1024,), (32,)))
    assert not admits(chain, Launch((1024,), (64,), (64,)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("= lo[0];", "= lo[0] / (sizeof(lo) / sizeof(lo[0]));"),
        ("local int lo", "volatile local int lo"),
        ("    lo[t] = code ?", "    if (t > n) return;\n    lo[t] = code ?"),
        ("= code;", "= code;\n    for (int k = lo[t], r = 0; r < 2; r++) { out[t] += k; SYNC; }"),
    ],
)
def test_a_fold_refuses_what_its_turns_cannot_play(old, new):
    assert is_refused(FoldGroup(0, 4), transformable(tree_subject(HALVING.replace(old, new))))


def test_teams_are_packed_where_the_launch_is_large():
    large = uncounted(tree_subject(HALVING, ((1 << 22,), (64,))))
    (fold,) = experiments(folded_groups(large))
    assert [type(step).__name__ for step in fold.chain.steps] == ["FoldGroup", "PackGroups"]
    assert not experiments(folded_groups(uncounted(tree_subject(HALVING))))


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("one buffer", "d < 64", "d < 32"),
        ("one buffer", "        SYNC;\n        s[t] += v;", "        s[t] += v;"),
        ("one buffer", "s[t] += v", "s[t] -= v"),
        ("zeros ahead", "= 0.0f", "= 1.0f"),
        ("a copy in a register", "s[t] = mine;\n    SYNC;\n    for", _STALE),
        ("two buffers", "d < 128; d *= 2", "d < 128; d *= 3"),
    ],
)
def test_code_that_is_nearly_a_scan_is_left(name, old, new):
    changed = SCANS[name].replace(old, new)
    assert changed != SCANS[name]
    assert is_refused(ShortenScan(), transformable(tree_subject(changed)))


@pytest.mark.parametrize(("inner", "is_left"), [("twice", False), ("row", True)])
def test_a_batch_needs_its_counter_where_the_sums_are_read(inner, is_left):
    body = f"""local int s[64]; const int t = get_local_id(0); int rank = 0;
    for (int row = 0; row < 4; row++) {{
        s[t] = t % 4 == row; SYNC;
        for (int d = 1; d < 64; d *= 2) {{ int v = t >= d ? s[t - d] : 0; SYNC; s[t] += v; SYNC; }}
        for (int {inner} = 0; {inner} < 2; {inner}++) rank += s[t];
        SYNC;
    }}
    out[get_global_id(0)] = rank;"""
    assert is_refused(BatchScans(), transformable(tree_subject(body))) == is_left


@pytest.mark.parametrize("name", REFUSED)
def test_steps_that_need_their_order_stay_with_one_work_item(name):
    with pytest.raises(CannotRewriteError):
        section_chain(f"if (lid == 0) {{ {REFUSED[name]} }}")


def test_a_section_that_some_work_items_miss_is_not_shared():
    assert section_chain("if (lid > 9) return;" + SHARED["histogram"]) is None


def test_a_shared_search_needs_a_buffer_that_holds_every_trip():
    chain = section_chain(SHARED["first match"])
    assert admits(chain, n=1024)
    assert not admits(chain, n=1025)


def test_a_section_whose_stores_its_leader_publishes_is_left():
    section = "if (lid == 0) { for (int i = 0; i < N; i++) y[g * N + i] = tile[i]; }"
    assert section_chain(section)
    with pytest.raises(CannotRewriteError, match="fence"):
        section_chain(section + "\nmem_fence(CLK_GLOBAL_MEM_FENCE); if (!lid) atomic_inc(out);")
