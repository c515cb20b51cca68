"""Whatever a host does, it sees under the exec library what it saw without."""

import dataclasses
import functools
import os
import re
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from kernels import chain_of, kernel_of
from substituted import OWN, bindings, first_device, fix_of, planned, spied, trace_of
from traced import LINK_FLAGS, PROGRAMS, WHEELS_LOADER, compiled, deaf_loader
from traced import run as run_traced

from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import Program
from clwhy.records.source import Source
from clwhy.substitution.kernel_fix import headers_of
from clwhy.substitution.loading import environment
from clwhy.substitution.log import Execution, read_log
from clwhy.substitution.plan_file import LIBRARY
from clwhy.transforms.packaging import package
from clwhy.transforms.registry import restored

FOLD = """kernel void k(global const int *x, global int *total, int n)
{
    int sum = 0;
    const int side = get_local_size(0);
    for (int i = get_local_id(0); i < n; i += side)
        sum += x[i];
    atomic_add(total, sum);
}
"""
SPLIT = {"name": "SplitFold", "loop": [5, 0], "width": 4, "lanes": 4, "parts": 2}


def package_of(step):
    kernel = kernel_of(FOLD, [8], [8], x="random:4096", total="zeros:1", n=4096)
    return package(chain_of(kernel, restored(step)))


def with_text(made, text):
    return dataclasses.replace(made, program=Program(flatten(Source("k.cl", {"k.cl": text}))))


@functools.cache
def output_of(*command):
    return spied(command).stdout


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    """`split` makes two launches, with scratch; `plain` holds for every launch."""
    folder = tmp_path_factory.mktemp("a host")
    (folder / "k.cl").write_text(FOLD)

    def command(way, *options):
        return [compiled("substituted"), way, folder / "k.cl", *options]

    (binding,) = bindings(command("once"))
    split = fix_of(package_of(SPLIT), binding, "split")
    plain = fix_of(
        package_of({"name": "AddOption", "option": "-cl-mad-enable", "exactness": "identical"}),
        binding,
        "plain",
    )
    return SimpleNamespace(
        command=command, split=split, plain=plain, folder=planned(folder, split, plain)
    )


@pytest.mark.parametrize(
    ("way", "launches", "checks"),
    [
        ("anew", 21, False),
        ("binary", 1, False),
        ("callback", 2, True),
        ("clone", 2, True),
        ("fork", 1, False),
        ("late", 1, False),
        ("queues", 25, False),
        ("rebuilt", 1, True),
        ("shared", 1, False),
        ("task", 2, False),
        ("threads", 151, False),
        ("threads", 151, True),
        ("unordered", 25, True),
    ],
)
def test_a_host_gets_the_same_and_nothing_leaks(host, way, launches, checks):
    run = spied(host.command(way), host.folder, checks)
    assert run.stdout == output_of(*host.command(way))
    used = sum(use.substituted for use in run.uses.values())
    assert used == launches or (way == "threads" and used), "a kernel that is busy runs as it is"
    assert run.uses["split"].substituted
    assert [(use.loads, use.left_out) for use in run.uses.values()] == [(1, None)] * 2
    assert all(use.checked == use.same for use in run.uses.values())
    assert bool(run.uses["split"].checked) == checks
    assert run.totals["held"] == 0


@pytest.mark.parametrize("name", ["split", "plain"])
def test_no_fix_hides_an_error(host, name):
    run = spied(host.command("errors"), host.folder, only=[name])
    assert run.stdout == output_of(*host.command("errors"))
    assert sum(int(status) < 0 for status in run.stdout.split()) >= 6  # PoCL lets some pass
    assert (list(run.uses), run.totals["held"]) == ([name], 0)


def test_each_device_of_a_context_gets_its_own_build(host):
    run = spied(host.command("devices"), host.folder, only=["split"])
    assert run.stdout == output_of(*host.command("once"))
    assert (run.uses["split"].substituted, run.totals["held"]) == (1, 0)


def test_an_argument_that_stays_is_not_set_again(host):
    run = spied(host.command("same"), host.folder, only=["plain"])
    assert run.totals["settings"] == 2 * 3


def test_a_new_argument_goes_only_to_the_fix_that_is_in_use(host):
    run = spied(host.command("counting"), host.folder, only=["plain"])
    assert run.stdout == output_of(*host.command("counting"))
    is_closed = not re.search("command_buffer|unified_s", first_device().extensions)
    assert run.totals["settings"] == 2 * 4 + 49 * (1 if is_closed else 2)


@pytest.mark.parametrize("checks", [False, True])
def test_the_original_has_its_arguments_when_its_turn_comes(host, checks, tmp_path):
    planned(tmp_path, dataclasses.replace(host.plain, least_items=16))
    run = spied(host.command("turns"), tmp_path, checks)
    assert run.stdout == output_of(*host.command("turns"))
    assert (run.uses["plain"].substituted, run.totals["held"]) == (16, 0)


def test_scratch_is_allocated_once_for_a_queue(host):
    run = spied(host.command("wrapped"), host.folder, only=["split"])
    assert run.stdout == output_of(*host.command("wrapped"))
    assert (run.uses["split"].substituted, run.totals["buffers"]) == (21, 2 + 1)


def test_an_event_covers_all_launches_of_its_fix(host):
    run = spied(host.command("timed"), host.folder, SPY_TIMES="1")
    first, last, again, _ = run.rows("times")
    assert run.rows("event") == [[first[0], last[1]], [again[0], "0"]]


@pytest.mark.parametrize("refused", ["k_fast_parts", "k_fast"])
def test_the_original_follows_a_refusal(host, refused):
    run = spied(host.command("unordered"), host.folder, only=["split"], SPY_REFUSE=refused)
    assert run.stdout == output_of(*host.command("unordered"))
    assert (run.uses["split"].substituted, run.totals["held"]) == (0, 0)
    assert [*run.uses["split"].turned_away.values()] == [25]


def test_a_small_launch_keeps_the_original(host, tmp_path):
    planned(tmp_path, dataclasses.replace(host.split, least_items=9))
    assert [launch[0] for launch in spied(host.command("once"), tmp_path).launches] == ["k"]


def test_a_linked_program_is_known_by_the_tracers_digest(host, tmp_path):
    (binding,) = bindings(host.command("linked"))
    planned(tmp_path, dataclasses.replace(host.split, binding=binding))
    assert spied(host.command("linked"), tmp_path).uses["split"].substituted == 1
    assert spied(host.command("linked", "-DPART"), tmp_path).uses["split"].left_out == "parts"


def test_a_binary_that_does_not_load_gives_way_to_the_source(host, tmp_path):
    planned(tmp_path, dataclasses.replace(host.split, binary=b"no binary"))
    assert spied(host.command("once"), tmp_path).uses["split"].substituted == 1
    next(tmp_path.glob("exec/*.cl")).write_text(FOLD)
    assert spied(host.command("once"), tmp_path).uses["split"].left_out == "damaged"


@pytest.mark.parametrize("change", ["device", "driver", "options", "source", "build"])
def test_a_fix_is_left_out_with_the_reason(host, change, tmp_path):
    fix, command = host.split, host.command("once", *["-DA"] * (change == "options"))
    if change in ("device", "driver"):
        fix = dataclasses.replace(fix, binding=dataclasses.replace(fix.binding, **{change: "old"}))
    elif change == "build":
        fix = dataclasses.replace(fix, package=with_text(fix.package, "kernel void"))
    elif change == "source":
        command[2] = tmp_path / "k.cl"
        command[2].write_text(FOLD + "\n")
    run = spied(command, planned(tmp_path, fix))
    assert (run.uses["split"].left_out, run.uses["split"].substituted) == (change, 0)
    assert run.totals["held"] == 0


def test_a_header_counts_where_the_driver_would_find_it(host, tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
    (tmp_path / "second" / "own.h").write_text("#define A 1\n")
    (tmp_path / "k.cl").write_text('#include "own.h"\n' + FOLD)
    options = "-I first -I second"
    command = [compiled("substituted"), "once", "k.cl", options]
    (binding,) = bindings(command, headers_of(tmp_path / "k.cl", options, tmp_path), cwd=tmp_path)
    planned(tmp_path, dataclasses.replace(host.split, binding=binding))
    assert spied(command, tmp_path, cwd=tmp_path).uses["split"].substituted == 1
    for changed in ("second/own.h", "first/own.h"):
        (tmp_path / changed).write_text("#define A 2\n")
        use = spied(command, tmp_path, cwd=tmp_path).uses["split"]
        assert (use.left_out, use.detail) == ("header", changed)


def test_checks_keep_what_differs_and_grow_rare(host, tmp_path):
    wrong = with_text(host.plain.package, FOLD.replace("sum = 0", "sum = 1"))
    planned(tmp_path, dataclasses.replace(host.plain, package=wrong))
    run = spied(host.command("same"), tmp_path, checks=True)
    use, right = run.uses["plain"], int(output_of(*host.command("once")))
    assert int(run.stdout) == 100 * (right + 8), "the program goes on with the fix's result"
    assert (use.checked, use.same, len(use.samples)) == (4, 0, 4)
    first = use.samples[0]
    files = first.expected, first.got, first.again
    assert [np.fromfile(path, np.int32)[0] for path in files] == [right, right + 8, right]
    assert first.position == 1


def test_the_tracer_above_sees_the_programs_own_calls(host, tmp_path):
    beneath = environment(host.folder, tmp_path, log=tmp_path, under_tracer=True)
    (process,) = trace_of(host.command("anew"), **beneath).processes
    assert [note.digest for note in process.kernels.values()] == [*host.split.binding.digests]
    assert read_log(tmp_path)["split"].substituted == 21


@pytest.mark.skipif(WHEELS_LOADER is None, reason="needs pyopencl's wheel")
@pytest.mark.parametrize("is_traced", [False, True])
def test_a_loader_that_ignores_layers_gets_the_fixes(host, is_traced, tmp_path):
    deaf = deaf_loader(tmp_path)
    flags = [deaf, *LINK_FLAGS, f"-Wl,-rpath,{tmp_path}"]
    subprocess.run(["gcc", "-w", PROGRAMS / "substituted.c", "-o", tmp_path / "a", *flags])
    command = [tmp_path / "a", *host.command("anew")[1:]]
    if is_traced:
        trace_of(command, **environment(host.folder, tmp_path, log=tmp_path, under_tracer=True))
    uses = read_log(tmp_path) if is_traced else spied(command, host.folder).uses
    assert uses["split"].substituted == 21


def execute(*words, **options):
    command = [sys.executable, "-m", "clwhy", "exec", *words]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | OWN, **options)


def test_exec_is_silent_and_names_what_is_left_out(host):
    done = execute(host.folder, "--", *host.command("once"))
    assert (done.returncode, done.stdout, done.stderr) == (0, output_of(*host.command("once")), "")
    done = execute("--without", "plain", host.folder, "--", *host.command("once", "-DOTHER"))
    (line,) = done.stderr.splitlines()
    assert all(word in line for word in ("split", "-DOTHER"))


def test_run_traces_exec(host, tmp_path):
    inner = [sys.executable, "-m", "clwhy", "exec", "-v", host.folder, "--", *host.command("anew")]
    done, report = run_traced(tmp_path / "out", *inner, flags=["--trace-only"])
    assert [(kernel["name"], kernel["launches"]) for kernel in report["kernels"]] == [("k", 21)]
    assert "split was used 21 times" in done.stderr


def test_the_program_keeps_its_input_and_exit_code(host):
    done = execute(host.folder, "--", "sh", "-c", 'cat; echo "$1"; exit 7', "", "--", input="in")
    assert (done.returncode, done.stdout, done.stderr) == (7, "in--\n", "")


def test_the_program_does_not_outlive_a_kill(host, tmp_path):
    command = [sys.executable, "-m", "clwhy", "exec", host.folder, "--", "sh", "-c"]
    with subprocess.Popen(
        [*command, "echo; exec sleep 60"],
        stdout=subprocess.PIPE,
        env=os.environ | {"TMPDIR": tmp_path},
    ) as process:
        process.stdout.readline()
        process.kill()
        assert process.communicate(timeout=30)[0] == b""


def test_the_program_starts_ahead_of_the_slow_imports():
    script = "import sys, clwhy.cli.entry, clwhy.cli.executing; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"dataclasses", "subprocess", "tempfile", "typer"} & {*loaded}


def test_a_program_that_is_missing_is_named(host):
    done = execute(host.folder, "--", "no-such-program")
    assert (done.returncode, done.stderr.count("no-such-program")) == (2, 1)


def test_a_folder_of_any_version_opens(tmp_path):
    """Stored folders depend on these bytes, and on the variables' names and the log's layout."""
    (tmp_path / "exec").mkdir()
    (tmp_path / "exec" / "libclwhy-exec.so").write_text("its own")
    (tmp_path / "exec" / "plan").write_text(
        "clwhy-plan 7 e7886cbe211abe31\nlibrary 2219738061\nnovel first\n  unknown words\n"
    )
    counter = r"\3\0\0\0\0\0\0\0%s\tsubstituted\t"
    script = f'cd "$CLWHY_EXEC_LOG"; printf "{counter}" $CLWHY_EXEC_ONLY >counters'
    done = execute("-v", tmp_path, "--", "sh", "-c", script + "; truncate -s 256 counters")
    assert "first was used 3 times" in done.stderr


def test_a_crash_names_the_fixes_in_use(host):
    done = execute(host.folder, "--", *host.command("crash"))
    assert done.returncode == -signal.SIGABRT
    assert "--without split" in done.stderr
    assert "plain" not in done.stderr


def test_a_crash_on_the_device_names_them_too(host):
    run = spied(host.command("queues"), host.folder, exit_code=99, SPY_FAULT="1")
    assert Execution(99, run.uses).suspects == ["split"]
    assert not Execution(99, spied(host.command("once"), host.folder).uses).suspects


def test_a_difference_that_finds_no_room_is_no_check(host, tmp_path):
    wrong = with_text(host.plain.package, FOLD.replace("sum = 0", "sum = 1"))
    planned(tmp_path, dataclasses.replace(host.plain, package=wrong))
    block = 'mkdir "$CLWHY_EXEC_LOG/plain-$$-1-1.got"; exec "$@"'
    use = spied(["sh", "-c", block, "", *host.command("once")], tmp_path, checks=True).uses["plain"]
    assert (use.substituted, use.checked, use.samples, use.counts["unsaved"]) == (1, 0, (), 1)


@pytest.mark.parametrize("name", ["plan", LIBRARY])
def test_a_damaged_folder_is_named(host, name, tmp_path):
    path = planned(tmp_path, host.split) / "exec" / name
    path.write_bytes(path.read_bytes()[:-2])
    done = execute(tmp_path, "--", *host.command("once"))
    assert (done.returncode, done.stdout) == (2, "")
    assert str(path) in done.stderr
    if name == "plan":  # the library alone goes on without fixes
        run = spied(host.command("once"), tmp_path)
        assert [launch[0] for launch in run.launches] == ["k"]
        assert run.stderr.count(str(path)) == 1
