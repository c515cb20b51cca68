"""Cases of programs that link, load their own binaries, or use shared virtual memory."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from traced import ENVIRONMENT, compiled, first_cpu, run

from clwhy.cases.load import Flags, load_case
from clwhy.measure.launch import measure
from clwhy.measure.subject import prepare
from clwhy.runtime.harness import Harness
from clwhy.trace.notes import RefusalNote
from clwhy.trace.read import read_trace

DERIVE = """\
kernel void derive(global float *in, global float *out, int turns) {
    size_t i = get_global_id(0);
    if (turns == 77) out[i] = %s;
    else out[i] = in[i] * FACTOR;
}
"""


def captured(folder, *command, **options):
    """The case, once it has given the program's own output, which goes to `result`."""
    worker, device = first_cpu()
    _, report = run(folder / "out", *command, **options)
    [kernel] = report["kernels"]
    assert kernel["capture"], kernel["note"]
    subject = prepare(worker, load_case(Path(kernel["capture"]["case"]), Flags()))
    harness = Harness.of(device, subject.runnable)
    harness.run(subject.runnable)
    replayed = device.read(harness.arguments(subject.runnable)[1], np.float32)
    assert (folder / "result").read_bytes() in replayed.tobytes()
    return subject


def test_a_linked_unit_keeps_its_text_and_the_options_of_both_steps(tmp_path):
    source = captured(tmp_path, compiled("linked"), "one", tmp_path / "result").case.source
    assert source.files[source.path].startswith("float work(")
    assert source.options == ("-DN=3", "-cl-finite-math-only")


def test_units_and_a_library_with_clashing_names_become_one_source(tmp_path):
    subject = captured(tmp_path, compiled("linked"), "units", tmp_path / "result")
    assert subject.survey
    lines = Path(subject.location.file).read_text().splitlines()
    assert lines[subject.location.line - 1].startswith("kernel void apply(")


def test_units_with_unlike_math_options_stay_a_binary(tmp_path):
    assert captured(tmp_path, compiled("linked"), "mixed", tmp_path / "result").case.source.binary


@pytest.mark.parametrize("how", [(), ("embeds",)], ids=["for the driver", "for clwhy"])
def test_a_linked_program_whose_header_is_gone_stays_a_binary(how, tmp_path):
    command = compiled("linked"), "gone", tmp_path / "result", tmp_path / "made.h", *how
    assert captured(tmp_path, *command).case.source.binary
    files = {file.name for file in (tmp_path / "out").glob("cases/*/program.*")}
    assert files == {"program.bin"}


def with_warm_cache(folder, *source, env=None):
    command = compiled("cached"), folder / "cache", folder / "result", *source
    subprocess.run(command, check=True, env=os.environ | ENVIRONMENT | (env or {}))
    return command


@pytest.mark.parametrize(
    ("source", "env", "mark"),
    [((), {}, "float work("), (("generated",), {"TEST_LINKS": "1"}, "+ 4;")],
    ids=["embedded", "generated and linked"],
)
def test_the_source_of_a_cached_binary_is_found_and_nothing_else_is_kept(
    source, env, mark, tmp_path
):
    command = with_warm_cache(tmp_path, *source, env=env)
    cache = tmp_path / "cache"
    before = cache.read_bytes(), cache.stat().st_mtime_ns
    found = captured(tmp_path, *command).case.source
    stored = (file for file in (tmp_path / "out").rglob("*") if file.is_file())
    assert not [file for file in stored if b"hunter2" in file.read_bytes()]
    assert mark in found.files[found.path]
    assert found.options == ("-DFACTOR=3",)
    assert (cache.read_bytes(), cache.stat().st_mtime_ns) == before


def test_zeros_in_the_heap_do_not_hide_a_source(tmp_path):
    command = with_warm_cache(tmp_path, "generated", env={"TEST_LINKS": "1"})
    assert not captured(tmp_path, *command, env={"TEST_ZEROS": "1"}).case.source.binary


def test_a_source_counts_only_if_it_compiles_to_the_binary(tmp_path):
    """The two give the same output in this run."""
    file = tmp_path / "kernel.cl"
    file.write_text(DERIVE % 1)
    command = with_warm_cache(tmp_path, file)
    file.write_text(DERIVE % 2)
    assert captured(tmp_path, *command, cwd=tmp_path).case.source.binary

    (tmp_path / "older").mkdir()
    (tmp_path / "older" / "kernel.cl").write_text(DERIVE % 1)
    found = captured(tmp_path, *command, cwd=tmp_path).case.source
    assert found.files[found.path] == DERIVE % 1


@pytest.mark.parametrize("how", ["fine", "halo", "pool"])
def test_shared_virtual_memory_is_captured_as_buffers(how, tmp_path):
    subject = captured(tmp_path, compiled("shared_memory"), how, tmp_path / "result")
    assert not measure(first_cpu()[0], subject, None, 0).has_errors
    source = subject.case.source
    assert ("program's pointer" in source.files[source.path]) == (how != "fine")


@pytest.mark.parametrize("how", ["pointers", "indirect"])
def test_memory_that_is_reached_by_pointers_is_not_captured(how, tmp_path):
    _, report = run(tmp_path / "out", compiled("shared_memory"), how, tmp_path / "result")
    assert report["kernels"][0]["capture"] is None
    [process] = read_trace(tmp_path / "out" / "trace", None).processes
    assert [note.reason for note in process.noted(RefusalNote)] == [how]
