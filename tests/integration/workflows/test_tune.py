"""`clwhy tune` on a real runtime."""

import signal
import subprocess
import sys
import threading

import msgspec
import pytest
from support import clwhy, clwhy_json

from clwhy.records.tuning import Tuning
from clwhy.report.tuning import tuning_text
from clwhy.workflows.tune import pool

# `mode` is an argument, so one build serves every fate. As written, it wastes its time.
MOODY = """
kernel void moody(global const int *in, global volatile int *out, int mode, int shift)
{
    int i = get_global_id(0);
    for (int n = 0; n < (mode == 0 ? 4000 : mode == 1 ? 40 : 0); n++)
        out[i] = n;
    while (mode == 3 && i == 0)
        out[i] = 0;
    if (mode == 4)
        __builtin_trap();
    out[i] = in[i] + (mode == 2);
    if (shift)
        out[i + shift] = in[i];
}
"""
WASTEFUL = """
#if WASTE == 7
#error seven is out
#endif
kernel void wasteful(global const int *in, global volatile int *out)
{
    int i = get_global_id(0);
    for (int n = 0; n < WASTE; n++)
        out[i] = n;
    out[i] = in[i];
}
"""
BUFFERS = '[args]\nin = "random:4096"\nout = "zeros:4096"\n'


def write_case(folder, source, rest):
    (folder / "k.cl").write_text(source)
    (folder / "k.toml").write_text(f'source = "k.cl"\nglobal = [4096]\nlocal = [64]\n{rest}')
    return folder / "k.toml"


def tune(case, *flags, **options):
    return clwhy_json("tune", case, "--device", "cpu", "--budget", 600, *flags, **options)


def fates(result, name):
    return {c["settings"][name]: c["outcome"] for c in result["candidates"]}


def moody(folder, argument, values):
    table = f"[tune.args]\n{argument} = {values}\n"
    return write_case(folder, MOODY, f"{BUFFERS}mode = 0\nshift = 0\n{table}")


def test_the_winner_comes_with_a_patch_that_applies(tmp_path):
    rest = f'options = "-DWASTE=4000"\n{BUFFERS}[tune.defines]\nWASTE = [4000, 7, 1]\n'
    case = write_case(tmp_path, WASTEFUL, rest)
    result = tune("k.toml", "--jobs", 2, "--patch", "k.patch", cwd=tmp_path)
    winner = result["winner"]
    assert (result["exhaustive"], winner["settings"]) == (True, {"WASTE": 1})
    assert winner["gain"]["basis"] == "fix"
    assert winner["time_s"] == pytest.approx(result["time_s"] / winner["gain"]["factor"])
    assert winner["output"]["level"] == "identical"
    assert fates(result, "WASTE")[7] == "build-failure"
    times = [candidate["time_s"] for candidate in result["candidates"] if candidate["time_s"]]
    assert result["parameters"][0]["matters"] == pytest.approx(max(times) / min(times))

    again = tune("k.toml", cwd=tmp_path)
    assert [candidate["at_s"] for candidate in again["candidates"]] == [None] * 3
    report = tuning_text(msgspec.convert(again, Tuning)).plain
    assert "seven is out" in report  # the kernel's own #error
    assert max(map(len, report.splitlines())) <= 80

    written = case.read_text()
    subprocess.run(["git", "apply", "k.patch"], cwd=tmp_path, check=True)
    assert case.read_text() == written.replace("-DWASTE=4000", "-DWASTE=1")


def test_a_wrong_hanging_or_crashing_candidate_costs_only_itself(tmp_path):
    result = tune(moody(tmp_path, "mode", [1, 2, 3, 4]), "--jobs", 1)
    assert fates(result, "mode") == {1: "timed", 2: "different-output", 3: "hang", 4: "crash"}
    assert result["winner"]["settings"] == {"mode": 1}


def test_a_candidate_that_would_leave_its_buffer_is_not_run(tmp_path):
    result = tune(moody(tmp_path, "shift", [0, 100_000_000]), "--jobs", 1)
    assert fates(result, "shift") == {0: "timed", 100_000_000: "out-of-bounds"}
    assert result["winner"] is None


def test_a_stray_read_that_analysis_misses_cannot_win(tmp_path):
    source = WASTEFUL.replace("out[i] = in[i];", "out[i] = in[i - (WASTE == 1)];\nout[i] = in[i];")
    rest = f'options = "-DWASTE=40000"\n{BUFFERS}[tune.defines]\nWASTE = [1, 4000]\n'
    result = tune(write_case(tmp_path, source, rest), "--jobs", 1)
    assert fates(result, "WASTE")[1] == "out-of-bounds"
    assert result["winner"]["settings"] == {"WASTE": 4000}


def test_an_interrupted_search_resumes(tmp_path):
    case = moody(tmp_path, "mode", list(range(5, 45)))
    command = [sys.executable, "-m", "clwhy", "tune", case, "--device", "cpu", "--jobs", "2"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("tried"))
        process.send_signal(signal.SIGINT)
        assert "--fresh" in process.stderr.read()
    assert process.returncode == 130
    result = tune(case, "--jobs", 1)
    assert sorted(fates(result, "mode")) == list(range(5, 45))
    assert 0 < sum(candidate["at_s"] is None for candidate in result["candidates"]) < 40

    case.write_text(case.read_text() + 'shift = "-mode"\n')
    assert tune(case, "--jobs", 1, "--budget", 0)["candidates"] == []


def test_local_memory_and_the_launch_follow_the_group(tmp_path):
    source = """
    kernel void k(global const int *in, global int *out, local int *staged, int n)
    {
        int i = get_global_id(0);
        staged[get_local_id(0)] = i < n ? in[i] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (i < n)
            out[i] = staged[get_local_id(0)];
    }"""
    table = (
        '[tune]\nlocal = ["side"]\nglobal = ["round_up(n, side)"]\n'
        'variables.side = [100]\nargs.staged = "local:side"\n'
    )
    case = write_case(tmp_path, source, f'{BUFFERS}staged = "local:64"\nn = 4096\n{table}')
    assert fates(tune(case), "side") == {100: "timed"}


def test_without_a_table_group_shapes_are_tried(tmp_path):
    (tmp_path / "k.cl").write_text("kernel void k(global int *out) { out[get_global_id(0)] = 1; }")
    (tmp_path / "k.toml").write_text('source = "k.cl"\nglobal = [4]\n')
    assert sorted(fates(tune(tmp_path / "k.toml"), "local_x")) == [1, 2, 4]


@pytest.mark.parametrize(
    ("body", "rest", "message"),
    [
        ("barrier(CLK_LOCAL_MEM_FENCE); out[0] = 1;", "", "in a [tune] table"),
        ("out[get_global_id(0) + 1] = 1;", "", "writes outside out"),
        ("out[0] = 1;", '[tune]\nvariables.v = [1]\nargs.out = "v"', "tune.args.out"),
    ],
)
def test_a_case_that_cannot_be_tuned_is_refused(tmp_path, body, rest, message):
    source = f"kernel void k(global int *in, global int *out) {{ {body} }}"
    done = clwhy("tune", write_case(tmp_path, source, BUFFERS + rest), "--device", "cpu")
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_outputs_that_are_all_nan_give_no_winner(tmp_path):
    source = """
    kernel void k(global const float *x, global float *y)
    {
        int i = get_global_id(0);
        float t = sqrt(x[i] * x[i] - 1.0f), v = x[i];
        for (int k = 0; k < STEPS; k++)
            v = 0.5f * (v + t / v);
        y[i] = v;
    }"""
    case = write_case(tmp_path, source, 'options = "-DSTEPS=40"\n[tune.defines]\nSTEPS = [1, 40]')
    result = tune(case, "--jobs", 1)
    assert (result["winner"], result["candidates"], bool(result["unproved"])) == (None, [], True)


def test_fast_math_wins_only_under_a_tolerance(tmp_path):
    source = """
    kernel void k(global const float *in, global volatile float *out)
    {
        int i = get_global_id(0);
    #ifndef __FAST_RELAXED_MATH__
        for (int n = 0; n < 4000; n++)
            out[i] = n;
    #endif
        out[i] = 2 * in[i];
    }"""
    table = '[tune.options]\nmath = ["-cl-fast-relaxed-math"]'
    case = write_case(tmp_path, source, BUFFERS + table)
    result = tune(case, "--jobs", 1)
    assert (result["winner"], result["candidates"][0]["outcome"]) == (None, "approximate")
    assert tune(case, "--jobs", 1, "--tolerance", 1e-4)["winner"]["approximate"]


def test_the_second_wave_of_workers_joins_a_search_that_is_under_way(monkeypatch):
    monkeypatch.setattr(pool, "_FIRST_WAVE", 1)
    both = threading.Barrier(2, timeout=120)
    with pool.WorkerPool("cpu", 60, jobs=2) as workers, workers.first:
        workers.resize(2)
        workers.choose_device()
        workers.brief(lambda worker: both.wait())
        workers.run(lambda: False)
    assert workers.joined == 2
