"""Programs that are traced, patched, built again and run on other inputs."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from homes import apply_with, contents, note_ids, traced, traced_fixes, untraced_fix
from traced import ENVIRONMENT, LINK_FLAGS, LOADER, PROGRAMS, run

from clwhy.records.errors import InputError
from clwhy.records.run import Frame
from clwhy.trace.read import read_trace
from clwhy.transforms.registry import transforms
from clwhy.transforms.setting import Site
from clwhy.workflows.home.patches import patches

T = transforms()
STEPS = {
    "smooth": [T["Jam"]((2,))],
    "total": [T["SplitFold"](Site(14, 0), width=4, lanes=4, parts=2)],
}
BUILDS = {
    "C": ["gcc", "main.c", "util/launch.c", "util/rare.c"],
    "C++": ["g++", "bindings.cpp"],
    "Python": None,
}
HEADERS = {"C": "cl.h", "C++": "opencl.hpp"}


def built(folder, language, *flags):
    if language in HEADERS and not Path("/usr/include/CL", HEADERS[language]).exists():
        pytest.skip("OpenCL's headers are not installed")
    if BUILDS[language] is None:
        return [sys.executable, "host.py"]
    strict = ["-Wall", "-Wextra", "-Werror", *flags]
    command = [*BUILDS[language], *strict, "-o", "app", LOADER, *LINK_FLAGS]
    subprocess.run(command, cwd=folder, check=True)
    return ["./app"]


def output(folder, *command):
    environment = os.environ | ENVIRONMENT
    return subprocess.run(
        command, cwd=folder, env=environment, check=True, capture_output=True
    ).stdout


def launched(out, folder, *command):
    trace, text = traced(out, folder, command)
    (process,) = trace.processes
    return text, {process.kernel_name(code) for code in process.launches["code"]}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(PROGRAMS / "home", tmp_path / "project")


@pytest.mark.parametrize(
    ("language", "flags"),
    [("C", "-g -O2"), ("C++", "-g"), ("Python", "")],
)
def test_a_patched_program_gives_the_same_output_with_its_fixes(folder, tmp_path, language, flags):
    command = built(folder, language, *flags.split())
    inputs = [["1000", "short"], ["333"]][: 1 + (language == "C")]  # an odd size fails a guard
    expected = [output(folder, *command, *one) for one in inputs]
    made = patches(traced_fixes(tmp_path / "out", folder, [*command, "512"], **STEPS))
    assert [(fix.extent, fix.notes) for fix in made.fixes] == [("whole", ())] * 2
    apply_with("git", made)
    built(folder, language)
    text, names = launched(tmp_path / "fixed", folder, *command, *inputs[0])
    assert text == expected[0]
    assert {"smooth_fast", "total_fast"} <= names
    assert not names & {"smooth", "total"}
    assert [output(folder, *command, *one) for one in inputs[1:]] == expected[1:]
    if language == "C":
        old = ["-std=c89", "-pedantic", "-Wall", "-Werror", "-DCL_TARGET_OPENCL_VERSION=110"]
        header = ["-include", "util/fast_kernels.h", "-fsyntax-only", "-xc", os.devnull]
        subprocess.run(["gcc", *old, *header], cwd=folder, check=True)


def test_a_plain_call_in_python_gets_a_function_that_keeps_no_kernel(folder, tmp_path):
    lines = (folder / "plain.py").read_text().splitlines()
    (site,) = (Frame(str(folder / "plain.py"), n) for n, x in enumerate(lines, 1) if "(n,)" in x)
    text = (folder / "kernels.cl").read_text().replace("smooth", "k").replace("if (i < n)", "")
    (folder / "kernels.cl").write_text(text)
    args = {"x": "zeros:64", "y": "zeros:64", "n": 64}
    fix = untraced_fix(folder, text, *STEPS["smooth"], site=site, **args)
    assert [Path(file).name for file in patches([fix]).apply()] == ["kernels.cl", "plain.py"]
    text, names = launched(tmp_path / "fixed", folder, sys.executable, "plain.py")
    assert (text.split(), names) == ([b"True"] * 2, {"k_fast", "k"})


def test_apply_is_all_or_nothing_and_a_new_group_needs_no_arguments(folder, tmp_path):
    kernels = folder / "kernels.cl"
    kernels.write_text(kernels.read_text().replace("if (i < n)", ""))  # or it would be rounded up
    command = [*built(folder, "C"), "512"]  # without -g
    expected = output(folder, *command)
    (fix,) = traced_fixes(tmp_path / "out", folder, command, smooth=[T["SetGroup"]((32,))])
    made, before = patches([fix]), contents(folder)
    (folder / "util/launch.c").chmod(0o444)
    with pytest.raises(InputError, match="read-only"):
        made.apply()
    assert contents(folder) == before
    (folder / "util/launch.c").chmod(0o644)
    assert [Path(file).name for file in made.apply()] == ["fast_kernels.h", "launch.c"]
    built(folder, "C")
    assert launched(tmp_path / "fixed", folder, *command)[0] == expected
    (process,) = read_trace(tmp_path / "fixed" / "trace").processes
    assert 32 in process.geometries["local"]


def test_a_stripped_program_gets_its_kernel_patched_and_the_host_code(folder, tmp_path):
    command = [*built(folder, "C", "-s"), "512"]
    made = patches(traced_fixes(tmp_path / "out", folder, command, smooth=STEPS["smooth"]))
    (fix,) = made.fixes
    assert (fix.extent, note_ids(fix), fix.by_hand) == ("kernel", ["no-lines"], ("smooth.c",))
    assert made.patches[0].files == (str(folder / "kernels.cl"),)
    assert b"try_smooth_fast" in made.files["smooth.c"]


def test_run_names_the_lines_of_the_users_string(folder, tmp_path):
    host, kernels = (folder / "host.py").read_text(), (folder / "kernels.cl").read_text()
    (folder / "kernels.cl").unlink()
    host = host.replace('Path("kernels.cl").read_text()', '" ".join(SOURCE.split())')
    host = host.replace("\n\ndef main", f'SOURCE = """\n{kernels}"""\n\n\ndef main')
    (folder / "host.py").write_text(host)
    page, flags = tmp_path / "page.html", ["--kernels", 1, "--budget", 0]
    command = [*built(folder, "Python"), "20000"]
    done, report = run(tmp_path / "out", *command, flags=[*flags, "--html", page], cwd=folder)
    (kernel,) = (one for one in report["kernels"] if one["diagnosis"])
    shares = [one for one in kernel["diagnosis"]["profile"] if one["line"]]
    assert {one["file"] for one in shares} == {str(folder / "host.py")}
    for share in shares:
        assert host.splitlines()[share["line"] - 1].strip() in share["source"]
    assert str(folder / "host.py") in page.read_text()
    assert f"{kernel['name']} · in host.py" in done.stderr
    own = json.loads(Path(kernel["capture"]["explanation"]).read_text())
    assert own["file"].endswith("program.cl")
