"""The Tab key, in real shells, after `clwhy --install-completion`."""

import itertools
import os
import shutil
import sys
from pathlib import Path

import pytest
from terminals import Terminal

TYPED_AND_COMPLETED = [
    ("expl", "explain"),
    ("explain --keep", "explain --keep-accuracy"),
    ("explain my", "explain my kernel.cl"),
    ("explain k.cl --patch my", "explain k.cl --patch my kernel.cl"),
    ("peak --target mali-t62", "peak --target mali-t628-mp6"),
    ("peak --target clin", "peak --target clinfo.txt"),
    ("peak --mix sc", "peak --mix scalar"),
    ("peak --only fp32,satu", "peak --only fp32,saturation"),
    ("occupancy --target rx-580 --target vid", "occupancy --target rx-580 --target videocore-iv"),
]


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_commands_flags_files_and_targets_are_completed(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    for name in ("my kernel.cl", "clinfo.txt", ".zshrc"):
        (tmp_path / name).touch()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = {"HOME": str(tmp_path), "ZDOTDIR": str(tmp_path), "PATH": path}
    with Terminal([shell, "-c", "clwhy --install-completion; exit $?"], env) as installing:
        assert installing.finish() == 0, installing.screen

    turns = itertools.count()
    with Terminal([shell, "-i"], env, cwd=tmp_path) as terminal:

        def enter(keys):
            """Ctrl-A puts `echo` before the line, so the shell prints what it has become."""
            turn = next(turns)
            terminal.type(f"{keys}\x01echo got$(({turn})): \r")
            return terminal.wait_for(rf"got{turn}: ?(.*)\r\n")[1]

        terminal.type("set -o emacs\r")
        enter("")
        for typed, completed in TYPED_AND_COMPLETED:
            assert enter(f"clwhy {typed}\t") == f"clwhy {completed}"
