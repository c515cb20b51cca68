"""`clwhy.run` treats the program as `subprocess.run` would, and leaves none of it behind."""

import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from traced import ENVIRONMENT, compiled

import clwhy

SURROUNDINGS = """
import json, os, sys
descriptors = [n for n in range(256) if os.path.exists(f"/proc/self/fd/{n}")]
print(json.dumps([sys.stdin.read(), sys.argv[1:], dict(os.environ), descriptors]))
print("to stderr", file=sys.stderr)
sys.exit(7)
"""
CALLER = """
import signal, sys, clwhy
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    clwhy.run(["sh", "-c", sys.argv[1]], out=sys.argv[2])
except KeyboardInterrupt:
    print("interrupted")
"""


def test_a_program_is_traced_and_its_folder_opens_again(tmp_path, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    steps, program = [], [compiled("repeated_build"), "fault"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
    result = clwhy.run(program, out=tmp_path, trace_only=True, progress=steps.append, **quiet)
    assert isinstance(result, clwhy.RunResult)
    assert result.exit_code == 0
    assert "repeated-build" in {finding.id for finding in result.findings}
    assert steps
    assert clwhy.load(tmp_path) == result


def test_the_program_has_the_callers_streams_and_environment(tmp_path, capfd):
    (tmp_path / "input").write_text("typed")
    before = os.listdir("/dev/fd")  # noqa: PTH208
    with (tmp_path / "input").open() as stdin:
        command = [sys.executable, "-c", SURROUNDINGS, "a b", 3, "$HOME"]
        result = clwhy.run(command, out=tmp_path / "out", stdin=stdin)
    stdout, stderr = capfd.readouterr()
    read, arguments, environment, descriptors = json.loads(stdout)
    assert (result.exit_code, stderr) == (7, "to stderr\n")
    assert (read, arguments, descriptors) == ("typed", ["a b", "3", "$HOME"], [0, 1, 2])
    for name in ("TMPDIR", "PYTHONPATH", "PYTHONWARNINGS", "OPENBLAS_NUM_THREADS"):
        assert environment.get(name) == os.environ.get(name)
    assert os.listdir("/dev/fd") == before  # noqa: PTH208


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"command": []}, "command:"),
        ({"command": ["true", None]}, "command:"),
        ({"command": ["true", "\0"]}, "command:"),
        ({"command": "no-such-program --flag"}, "no-such-program --flag"),
        ({"out": None}, "out:"),
        ({"kernels": -1}, "kernels:"),
        ({"rerun": True, "trace_only": True}, "trace_only"),
        ({"stdout": subprocess.PIPE}, "stdout:"),
        ({"stdin": io.StringIO()}, "stdin:"),
    ],
)
def test_bad_keywords_are_named_and_nothing_is_written(tmp_path, keywords, cause):
    with pytest.raises(clwhy.InputError, match=cause):
        clwhy.run(**{"command": "true", "out": tmp_path / "out", **keywords})
    assert not any(tmp_path.iterdir())


def test_a_file_of_the_users_stays(tmp_path):
    (tmp_path / "report.json").write_text("mine")
    with pytest.raises(clwhy.InputError, match="out="):
        clwhy.run("true", out=tmp_path)
    assert (tmp_path / "report.json").read_text() == "mine"


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


@pytest.mark.parametrize(
    ("sent", "trap"),
    [(signal.SIGINT, ""), (signal.SIGKILL, "trap '' TERM;")],
)
def test_a_caller_that_is_stopped_takes_the_program_and_its_children_along(tmp_path, sent, trap):
    command = [sys.executable, "-c", CALLER, f"{trap} sleep 120 & echo $$ $!; wait", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as caller:
        pids = caller.stdout.readline().split()
        caller.send_signal(sent)
        stdout, _ = caller.communicate(timeout=60)
        assert stdout == ("interrupted\n" if sent == signal.SIGINT else "")
    deadline = time.monotonic() + 20
    while not all(map(has_ended, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert [has_ended(pid) for pid in pids] == [True, True]
