"""Captures replay what the program ran, and `explain` runs on them."""

import stat
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from support import clwhy
from traced import PROGRAMS, compiled, first_cpu, marked_line, run

from clwhy.cases.load import Flags, load_case
from clwhy.measure.launch import measure
from clwhy.measure.subject import prepare
from clwhy.runtime.harness import Harness


@pytest.mark.parametrize("how", ["source", "binary"])
def test_every_kind_of_argument_is_replayed_exactly(how, tmp_path):
    worker, device = first_cpu()
    result = tmp_path / "result.npy"
    _, report = run(tmp_path / "out", sys.executable, PROGRAMS / "arguments.py", result, how)
    [kernel] = report["kernels"]
    assert kernel["stack"][0]["line"] == marked_line("arguments.py")
    case = Path(kernel["capture"]["case"])
    assert not any(
        stat.S_IMODE(p.stat().st_mode) & 0o77 for p in [case.parent, *case.parent.iterdir()]
    )

    subject = prepare(worker, load_case(case, Flags()))
    runnable = subject.runnable
    assert (len(runnable.aliased), runnable.launch.offset) == (3, (128,))
    harness = Harness.of(device, runnable)
    for _ in range(2):
        harness.run(runnable)
        assert (device.read(harness.arguments(runnable)[3], np.float32) == np.load(result)).all()

    measured = measure(worker, subject, None, 0)
    assert measured.timing.median_s > 0
    assert not measured.has_errors
    assert (measured.counts.sample is None) == (how == "binary")


def test_with_a_target_kernels_are_modelled_and_the_run_stays_measured(tmp_path):
    command = sys.executable, PROGRAMS / "costly_kernel.py"
    done, report = run(tmp_path, *command, flags=("--target", "adreno-650"))
    [kernel] = report["kernels"]
    assert "Adreno" in report["target"]
    assert {line["basis"] for line in kernel["diagnosis"]["profile"]} == {"model"}
    assert kernel["diagnosis"]["verdict"]["modelled_s"] > 0
    assert (kernel["device"], kernel["capture"]["steady_s"]) == (report["devices"][0]["name"], None)
    assert not [f for f in report["findings"] if f["target"] and f["cost_s"]]
    assert "--target adreno-650" in done.stderr
    unknown = clwhy("run", "-o", tmp_path, "--target", "nonesuch", "--", "true")
    assert (unknown.returncode, Path(kernel["capture"]["case"]).exists()) == (2, True)


def test_a_kernels_fix_is_ranked_by_its_share_of_the_run(tmp_path):
    command = sys.executable, PROGRAMS / "costly_kernel.py"
    done, report = run(tmp_path, *command, flags=("--kernels", 1, "--budget", 60))
    kernel = report["kernels"][0]
    assert kernel["capture"]["replayed_s"] > 0
    case = Path(kernel["capture"]["case"])
    assert tomllib.loads(case.read_text())["args"] == {"data": "memory0.bin", "shift": 0.25}
    finding = next(f for f in report["findings"] if f["kernel_gain"])
    assert (finding["id"], finding["kernel_gain"]["basis"]) == ("costly-operation", "fix")
    factor, capture = finding["kernel_gain"]["factor"], kernel["capture"]
    if capture["fixed_s"]:  # the fix was replayed under the program's conditions too
        factor = min(factor, capture["replayed_s"] / capture["fixed_s"])
    saved_s = kernel["total_s"] * capture["like_share"] * (1 - 1 / factor)
    assert finding["cost_s"] == pytest.approx(saved_s)
    assert finding["gain"]["factor"] == pytest.approx(1 / (1 - saved_s / report["wall_s"]))
    assert f"{finding['kernel_share']:.1%}" in done.stderr
    assert "a copy of its source" in kernel["note"]

    again = clwhy("run", "-o", tmp_path, "--", "true")
    assert (again.returncode, case.exists()) == (0, False), "all that it wrote is known as its own"


def test_a_case_has_its_own_copy_of_each_header(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "step.h").write_text("#define STEP 3\n")
    (tmp_path / "include" / "all.h").write_text('#include "../step.h"\n')
    script = (
        f"import sys; sys.path.append({str(PROGRAMS)!r}); import generator as g, pyopencl as cl\n"
        "text = '#include <all.h>\\n' + g.SOURCE\n"
        "built = cl.Program(g.context, text).build('-I include')\n"
        "g.evaluate([(built.fill, cl.Buffer(g.context, 1, 4 << 16))])"
    )
    _, report = run(tmp_path / "out", sys.executable, "-c", script, cwd=tmp_path)
    case = Path(report["kernels"][0]["capture"]["case"])
    files = [Path(name).resolve() for name in load_case(case, Flags()).source.files]
    assert sorted(file.name for file in files) == ["all.h", "program.cl", "step.h"]
    assert all(file.is_relative_to(case.parent) for file in files)
    assert clwhy("run", "-o", tmp_path / "out", "--", "true").returncode == 0


def test_a_capture_over_the_limit_is_refused_with_its_size(tmp_path):
    flags = "--capture-limit", 1
    _, report = run(tmp_path, compiled("redundant_transfer"), flags=flags)
    assert "needs 2.1 MB" in report["kernels"][0]["note"]
    assert not list(tmp_path.rglob("memory*.bin"))


def test_the_program_runs_twice_only_with_rerun(tmp_path):
    script = f"echo >> {tmp_path}/runs; {compiled('repeated_launch')}"
    run(tmp_path / "out", "sh", "-c", script)
    assert (tmp_path / "runs").read_text() == "\n"
    done, report = run(tmp_path / "out", "sh", "-c", script, flags=("--rerun", "--kernels", 0))
    assert (tmp_path / "runs").read_text() == "\n" * 3
    assert len(done.stdout.splitlines()) == 1
    assert Path(report["kernels"][0]["capture"]["case"]).is_file()


def test_the_hottest_kernel_takes_the_room_of_an_earlier_one(tmp_path):
    flags = "--capture-limit", 1, "--kernels", 0
    _, report = run(tmp_path, compiled("behaviours"), "crowded", flags=flags)
    hot, cold = report["kernels"]
    assert (hot["name"], hot["capture"]["launch_number"], cold["capture"]) == ("derive", 2, None)


def test_sizes_chosen_for_this_device_are_no_fault_of_the_targets_branch(tmp_path):
    program = tmp_path / "branches.py"
    program.write_text('''import pyopencl as cl
queue = cl.CommandQueue(cl.Context(cl.get_platforms()[0].get_devices()[:1]))
text = """kernel void k(global int *o) {
#ifdef cl_qcom_reqd_sub_group_size
    o[2 * get_global_id(0)] = 1;
#else
    o[get_global_id(0)] = 1;
#endif
}"""
out = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4 << 20)
cl.Program(queue.context, text).build().k(queue, (1 << 20,), (64,), out).wait()
''')
    flags = "--target", "adreno-650", "--kernels", 1
    _, report = run(tmp_path / "out", sys.executable, program, flags=flags)
    assert "Adreno" in report["kernels"][0]["note"]
    assert "out-of-bounds" not in [finding["id"] for finding in report["findings"]]
