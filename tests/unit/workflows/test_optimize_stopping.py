"""A run on trial may hang, so it ends with clwhy."""

import signal
import subprocess
import sys

import pytest

RUNNER = """
import os, sys
from clwhy.trace import process
process._GRACE_S = 0.1
process.run_program(["sh", "-c", sys.argv[1]], dict(os.environ), limit_s=600)
"""
DEAF = "trap '' INT TERM; sleep 100 & sleep 0.3; echo; wait"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_running(number):
    with subprocess.Popen([sys.executable, "-c", RUNNER, DEAF], stdout=subprocess.PIPE) as runner:
        runner.stdout.readline()
        runner.send_signal(number)
        assert runner.communicate(timeout=50)[0] == b""  # all that held the pipe have ended
