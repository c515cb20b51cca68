"""Runs a walk-through as its reader would, from a folder of their own."""

import os
import subprocess
import sys

from support import ROOT


def walk(name, folder, *flags, env=None):
    """The steps and the answer, each as one line."""
    command = [sys.executable, ROOT / "examples" / name / "walkthrough.py", "--device", "cpu"]
    environment = {**os.environ, **(env or {})}
    done = subprocess.run(
        [*command, "--quick", *flags], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert all(len(line) <= 80 or str(ROOT) in line for line in done.stdout.splitlines())
    assert not list(folder.iterdir())
    steps, answer = " ".join(done.stdout.split()).split("== The answer ")
    return steps, answer
