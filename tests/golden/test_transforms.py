"""Each transform's patch, against the stored one. CLWHY_UPDATE_GOLDEN=1 stores them anew."""

import difflib
import re

import pytest
from golden_cases import CASES, golden
from snapshots import assert_stored

from clwhy.transforms.chain import Chain
from clwhy.transforms.packaging import launch_words, launches_words
from clwhy.transforms.registry import restored, stored, transforms


def described(chain):
    """What a host must do comes first; `git apply` skips it."""
    before, after = (one.source.files["k.cl"] for one in (chain.original, chain.kernel))
    lines = [f"exactness: {chain.exactness}\n"]
    words = launches_words(chain, "k") if chain.launch_map.earlier else launch_words(chain)
    lines += [f"launch: {words}\n"] if chain.changes_launch else []
    lines += [f"only if: {one}\n" for one in chain.guard]
    diff = difflib.unified_diff(before.splitlines(True), after.splitlines(True), "a/k.cl", "b/k.cl")
    return "".join([*lines, *diff])


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_patch(path):
    kernel, steps = golden(path)
    chain = Chain.start(kernel).then(*steps)
    assert_stored(path.with_suffix(".patch"), described(chain))
    assert tuple(restored(stored(step)) for step in chain.steps) == chain.steps


@pytest.mark.parametrize("name", ["min", "max"])
def test_new_code_never_calls_what_the_program_has_defined_anew(name):
    call = re.compile(rf"\b{name}\(")
    calling = [path for path in CASES if call.search(path.with_suffix(".patch").read_text())]
    added = [path for path in calling if not call.search(path.read_text())]
    assert added
    for path in added:
        kernel, steps = golden(path, f"#define {name} other\n")
        chain = Chain.start(kernel).then(*steps)
        if chain.exactness != "ablation":  # which has no macros left
            assert not call.search(chain.kernel.source.files["k.cl"]), path.stem


def test_every_transform_has_a_golden_patch():
    used = {type(step).__name__ for path in CASES for step in golden(path)[1]}
    assert used == set(transforms())
