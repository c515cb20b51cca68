"""Every command, in a real pseudo-terminal."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from commands import CLWHY as COMMAND_LINE
from commands import commands_in, parse
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len
from support import DATA, clwhy
from terminals import CLWHY, Terminal, on_terminal

from clwhy.report.next_step import next_step

KERNEL = "a_kernel_" + "with_a_very_long_name_" * 4
FOLDER = "it's a folder/" + "with_a_very_long_name_" * 4
SOURCE = f"""kernel void {KERNEL}(global const float *in, global float *out) {{
    out[get_global_id(0)] = in[get_global_id(0) * 32] * 0.1{" + 1.0f" * 20};
}}
"""
CASE = """source = "k.cl"
global = 4096
local = 64
tune.options.math = ["", "-cl-mad-enable"]
"""
ESCAPE, STYLE = "\x1b", re.compile(r"\x1b\[[0-9;]*m")
COMMANDS = {
    "explain": ["{}/k.toml", "--budget", 0, "--lines", "--device", "cpu"],
    "run": ["-o", "{}/run", "--", "true"],
    "tune": ["{}/k.toml", "--device", "cpu", "--jobs", 1],
    "verify": ["{}/k.toml", "{}/k.toml", "--device", "cpu"],
    "split": ["{}/k.toml", "--device", "cpu"],
    "check": ["{}/k.cl"],
    "devices": ["--from", "{}/clinfo.txt"],
    "peak": ["--target", "{}/clinfo.txt", "-o", "{}/other.json"],
    "occupancy": ["{}/k.cl", "--target", "{}/clinfo.txt", "--local", 64],
    "optimize": ["-o", "{}/fast", "--", "true"],
    "compare": ["{}/peak.json"] * 5,
    "report": ["{}/peak.json"],
    "examples": ["{}/examples"],
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """All that can be long in it is longer than a line."""
    folder = tmp_path_factory.mktemp("terminal") / FOLDER
    folder.mkdir(parents=True)
    (folder / "k.cl").write_text(SOURCE)
    (folder / "k.toml").write_text(CASE)
    listing = (DATA / "clinfo" / "nvidia_h100.txt").read_text()
    (folder / "clinfo.txt").write_text(listing.replace("HBM3", "HBM3 " + "Founders-Edition-" * 6))
    paper = ["--target", folder / "clinfo.txt", "--measured", 60000, "--watts", 700]
    assert clwhy("peak", *paper, "-o", folder / "peak.json").returncode == 0
    return folder


def too_wide(text):
    return [line for line in text.splitlines() if cell_len(line) > 80]


def as_a_shell_reads(command):
    script = f"words() {{ printf '%s\\0' \"$@\"; }}; words {command}"
    return subprocess.check_output(["bash", "-c", script], text=True).split("\0")[:-1]


@pytest.mark.parametrize("name", [name for name in COMMAND_LINE.commands if name != "exec"])
def test_long_names_fit_and_the_last_line_can_be_pasted(name, folder):
    """`exec` has no report: its output is the program's."""
    arguments = [str(word).format(folder) for word in COMMANDS[name]]
    screen = on_terminal(name, *arguments, cwd=folder).screen
    assert too_wide(screen) == []
    program, *words = as_a_shell_reads(screen.rpartition("Next: ")[2])
    assert not [word for word in words if re.fullmatch(r"[A-Z]+(\.\w+)?", word)]  # placeholders
    assert all(Path(word).exists() for word in words if word.startswith("/"))
    if program == "clwhy":
        parse(words)


@pytest.mark.parametrize("name", ["", *COMMAND_LINE.commands])
def test_each_help_fits_and_has_an_example_that_is_valid(name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    COMMAND_LINE.main([*name.split(), "--help"], "clwhy", standalone_mode=False)
    text = capsys.readouterr().out
    assert too_wide(text) == []
    assert not re.search(r"<[a-z ]+>|[a-z]\.\.\.$", text.partition("Options:")[2], re.MULTILINE)
    examples = list(commands_in(text.partition("Examples:")[2].partition("\n\n")[0]))
    assert any(words[0] == name or not name for words in examples)
    for words in examples:
        parse(words)


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "clwhy", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = set(re.findall(r"\| +(\w+)", imports))
    assert "typer" in loaded
    heavy = {"numpy", "pyopencl", "clang", "matplotlib", "jinja2", "msgspec", "rich", "tomlkit"}
    assert loaded & heavy == set()


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.text("ab -'\"\\$*漢", max_size=200), min_size=1, max_size=6))
def test_any_words_survive_the_next_line(words):
    line = next_step(*words)
    assert too_wide(line) == []
    assert as_a_shell_reads(line.removeprefix("Next: clwhy")) == words


@pytest.mark.parametrize("words", [["check", "{}/missing.cl"], ["peak", "--mix", "{}"]])
def test_an_error_fits_a_terminal_and_stays_whole_in_a_log(words, folder):
    arguments = [word.format(folder) for word in words]
    assert too_wide(on_terminal(*arguments, exit_code=2).screen) == []
    assert str(folder) in clwhy(*arguments).stderr


def test_only_a_terminal_gets_styles_and_no_color_turns_them_off(folder):
    command = ["check", folder / "k.cl"]
    styled, plain = on_terminal(*command), on_terminal(*command, env={"NO_COLOR": "1"})
    assert STYLE.search(styled.written)
    assert not STYLE.search(plain.written)
    assert styled.screen == plain.screen
    piped = clwhy(*command, env={"FORCE_COLOR": ""})
    assert ESCAPE not in piped.stdout + piped.stderr


def test_progress_goes_to_the_terminal_and_leaves_no_trace(tmp_path):
    command = ["peak", "--only", "launch", "--device", "cpu", "--json"]
    with (tmp_path / "out.json").open("w") as stdout:
        terminal = on_terminal(*command, stdout=stdout, env={"NO_COLOR": "1"})
    assert re.search(r"\[ +\d+ s\] (building|running|measuring)", terminal.written)
    assert not STYLE.search(terminal.written)
    assert terminal.screen == ""
    assert json.loads((tmp_path / "out.json").read_text())["measurements"]


def test_ctrl_c_ends_a_hung_kernel_and_leaves_nothing(tmp_path):
    spin = "kernel void spin(global volatile int *a) { while (a[0] == 0); }"
    (tmp_path / "spin.cl").write_text(spin)
    (scratch := tmp_path / "scratch").mkdir()
    command = [*CLWHY, "explain", "spin.cl", "--global", 1, "--arg", "a=zeros:1", "--device", "cpu"]
    with Terminal(command, {"TMPDIR": str(scratch)}, cwd=tmp_path) as terminal:
        terminal.wait_for(r"s\] (counting|running|checking)[^\r]* spin")
        assert workers_in(scratch)
        terminal.type("\x03")
        assert terminal.finish() == 130
    assert terminal.screen.replace("^C", "").strip() == "Interrupted."
    assert list(scratch.glob("clwhy-*")) == []
    assert not workers_in(scratch)


def workers_in(scratch):
    """A worker's command line names its scratch folder."""
    command_lines = subprocess.run("cat /proc/[0-9]*/cmdline", shell=True, capture_output=True)
    return bytes(scratch) in command_lines.stdout
