"""The run's folder: nothing of the user's is lost, and no two runs mix."""

import errno
import json
import os
import shutil
import subprocess
import sys

import pytest
from support import clwhy
from traced import ENVIRONMENT, compiled, run

from clwhy.records.errors import InputError
from clwhy.records.files import write_whole
from clwhy.trace.manifest import Manifest

CASE = "cases/advance"


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    run(folder, compiled("behaviours"), "plain")
    return folder


@pytest.fixture
def folder(earlier, tmp_path):
    return shutil.copytree(earlier, tmp_path / "out")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def edit(path):
    """With the same size and times."""
    before, data = path.stat(), path.read_bytes()
    path.write_bytes(bytes([data[0] ^ 1]) + data[1:])
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def link_away(path):
    path.symlink_to(path.rename(path.parent.parent / "moved"))


CHANGES = {
    "case": lambda out: edit(out / CASE / "case.toml"),
    "data": lambda out: edit(out / CASE / "memory0.bin"),
    "report": lambda out: edit(out / "report.json"),
    "calls": lambda out: edit(next(out.glob("trace/*.calls"))),
    "added to a case": lambda out: (out / CASE / "notes.txt").write_text("mine"),
    "added to the trace": lambda out: (out / "trace" / "notes.txt").write_text("mine"),
    "copied case": lambda out: shutil.copytree(out / CASE, out / "cases" / "mine"),
    "link": lambda out: link_away(out / "cases"),
    "no ledger": lambda out: Manifest(out).file.unlink(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_run_is_not_replaced(change, folder, tmp_path):
    CHANGES[change](folder)
    before = contents(tmp_path)
    done = clwhy("run", "-o", folder, "--", "touch", tmp_path / "ran")
    assert done.returncode == 2
    assert contents(tmp_path) == before


def test_an_unchanged_run_is_replaced_whatever_its_times(folder):
    (folder / CASE / "case.toml").touch()
    (folder / CASE / "memory0.bin").unlink()
    (folder / "mine.txt").write_text("mine")
    _, report = run(folder, "true")
    assert (report["calls"], (folder / "cases").exists()) == (0, False)
    assert (folder / "mine.txt").read_text() == "mine"


def test_a_file_that_changes_during_the_run_is_not_overwritten(tmp_path):
    ledger, path = Manifest(tmp_path), tmp_path / "case.toml"
    with ledger.writing(path):
        write_whole(path, "ours")
    path.write_text("mine")
    with pytest.raises(InputError), ledger.writing(path):
        write_whole(path, "ours")
    assert (path.read_text(), ledger.foreign(path)) == ("mine", path)


def test_the_programs_own_report_is_not_overwritten(tmp_path):
    done = clwhy("run", "-o", tmp_path, "--", "sh", "-c", f"echo mine > {tmp_path}/report.json")
    assert (done.returncode, (tmp_path / "report.json").read_text()) == (2, "mine\n")


def test_a_second_run_at_the_same_time_is_refused(tmp_path):
    second = f"{sys.executable} -m clwhy run -o {tmp_path} -- {compiled('leak')}; echo $?"
    done, report = run(tmp_path, "sh", "-c", second)
    assert (done.stdout, report["calls"]) == ("2\n", 0)


def test_a_process_left_from_an_earlier_run_does_not_join_the_next(tmp_path):
    out, go, gone = tmp_path / "out", tmp_path / "go", tmp_path / "gone"
    os.mkfifo(go)
    os.mkfifo(gone)
    late = f"(cat {go}; {compiled('behaviours')} plain; echo > {gone}) > /dev/null 2>&1 &"
    run(out, "sh", "-c", late)
    _, report = run(out, "sh", "-c", f"echo > {go}; cat {gone}")
    assert report["processes"] == 0


def test_a_trace_that_cannot_be_written_is_named_as_the_cause(tmp_path):
    """The program makes only a context, and may write no byte."""
    done, report = run(
        tmp_path, "sh", "-c", f"ulimit -f 0; trap '' XFSZ; {compiled('failures')} stop"
    )
    assert report["calls"] == 0
    assert os.strerror(errno.EFBIG) in report["notes"][0]
    assert "no context" not in done.stderr


@pytest.mark.parametrize("size", ["100k", "4m"])
def test_a_full_disk_is_named_and_the_program_is_unharmed(size, tmp_path):
    private = ["unshare", "-Urm", "sh", "-c"]
    mount = f"mount -t tmpfs -o size={size} none {tmp_path}"
    if not shutil.which("unshare") or subprocess.run([*private, mount]).returncode:
        pytest.skip("needs a mount of its own")
    command = f"{sys.executable} -m clwhy run --json -o {tmp_path} {compiled('behaviours')} plain"
    done = subprocess.run(
        [*private, f"{mount} && {command}"], capture_output=True, env=os.environ | ENVIRONMENT
    )
    report = json.loads(done.stdout)
    assert report["exit_code"] == 0
    if report["calls"]:
        assert "room on the disk" in report["kernels"][0]["note"]
    else:
        assert os.strerror(errno.ENOSPC) in report["notes"][0]
