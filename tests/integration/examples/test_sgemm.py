import re

import numpy as np
import pyopencl as cl
import pytest
from support import ROOT, clwhy_json
from walkthroughs import walk

EXAMPLE = ROOT / "examples" / "sgemm"
BLOCKS = "-DGROUP_M=8 -DGROUP_N=8 -DWORK_M=4 -DWORK_N=8 -DTILE_K=8 -DVECTOR=4 -DPAD=4"


@pytest.mark.parametrize(
    ("step", "block", "group"),
    [
        ("1_naive", (1, 1), 16),
        ("2_coalesced", (1, 1), 16),
        ("3_tiled", (1, 1), 16),
        ("4_blocked", (8, 4), 8),
        ("5_prefetched", (8, 4), 8),
    ],
)
def test_each_step_multiplies(step, block, group):
    n = 128
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    a, b, c = np.random.default_rng(0).standard_normal((3, n, n), np.float32)
    buffers = [cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=one) for one in (a, b, c)]
    program = cl.Program(context, (EXAMPLE / f"{step}.cl").read_text()).build(
        f"{BLOCKS} -cl-opt-disable"
    )
    program.sgemm(queue, [n // side for side in block], (group, group), *buffers, np.int32(n))
    cl.enqueue_copy(queue, c, buffers[2])
    np.testing.assert_allclose(c, a @ b, atol=1e-3)


@pytest.mark.parametrize(
    ("step", "finding", "words"),
    [
        ("1_naive", "uncoalesced-access", "16 sectors a request"),
        ("2_coalesced", "repeated-access", "Tile the loop"),
        ("3_tiled", "repeated-access", "2.0 such loads"),
    ],
)
def test_a_finding_leads_to_the_next_step(step, finding, words):
    result = clwhy_json("explain", EXAMPLE / f"{step}.toml", "--target", "h100-sxm")
    said = {one["id"]: f"{one['message']} {one['advice']}" for one in result["findings"]}
    assert words in said[finding]


def test_the_walkthrough_times_every_step(tmp_path):
    _, answer = walk("sgemm", tmp_path)
    rates = re.findall(r"([\d.,]+) GFLOPS", answer)
    assert len(rates) == 6
    assert all(float(rate.replace(",", "")) > 0 for rate in rates)
