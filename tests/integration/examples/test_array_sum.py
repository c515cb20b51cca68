"""The walk-through of adding two arrays."""

import subprocess
import sys

from support import ROOT


def test_it_tries_every_guess_and_ends_in_the_verdict(tmp_path):
    script = ROOT / "examples" / "array_sum" / "walkthrough.py"
    command = [sys.executable, script, "--device", "cpu", "--quick"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    steps, _, answer = " ".join(done.stdout.split()).partition("== The answer")
    assert steps.count("x the speed") == 5
    assert "Flattening the loop" in answer
    assert "On the Raspberry Pi, by the model, the GPU cannot win." in answer
    assert not any(tmp_path.iterdir())
