"""Runs commands in forks of a process that has imported clwhy: most of a short one is imports.

Each still has a process, a worker and a driver of its own. Run as a script, this is that process.
"""

import atexit
import functools
import gc
import importlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from clwhy.verifier import verifier
from clwhy.workflows.explain import examine, explain
from clwhy.workflows.tune import finals

_IMPORTED_AHEAD = ("clwhy.cli.app", "clwhy.workflows.run.run", "clwhy.frontend.parser.parse")


def run(arguments, environment, cwd=None):
    """As subprocess.run, with the output captured as text."""
    server = _server()
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, name) for name in ("stdout", "stderr")]
        request = [arguments, environment, str(Path(cwd or ".").resolve()), [*map(str, outputs)]]
        print(json.dumps(request), file=server.stdin, flush=True)
        status = int(server.stdout.readline())
        return subprocess.CompletedProcess(arguments, status, *map(Path.read_text, outputs))


def shorten_budgets():
    """A shared CPU never meets the noise target, so each timing would take its whole second.

    A fix gets only the checks that no budget cuts short, so load cannot change its verdict. The
    tests of the verifier and of `clwhy verify` run all the others. Those of the profile measure it.
    Those of fixes for a target give a budget.
    """
    for module, name, seconds in (
        (examine, "_TIMING_S", 0.2),
        (examine, "_FOR_THE_PROFILE", 0),
        (explain, "_TARGET_BUDGET_S", 0),
        (verifier, "_CPU_BUDGET_S", 0),
        (finals, "_STRESS_TESTS_S", 0),
    ):
        assert getattr(module, name)
        setattr(module, name, seconds)


@functools.cache
def _server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # threads do not survive a fork
    server = subprocess.Popen([sys.executable, "-P", __file__], text=True, env=environment, **pipes)
    atexit.register(server.communicate)
    return server


def _serve():
    for name in _IMPORTED_AHEAD:
        importlib.import_module(name)
    shorten_budgets()
    gc.freeze()  # or each fork would copy every page to collect it
    for line in sys.stdin:
        if not (child := os.fork()):
            _become_command(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become_command(arguments, environment, cwd, outputs):
    for descriptor, path in enumerate([os.devnull, *outputs]):
        with Path(path).open("a" if descriptor else "r") as file:
            os.dup2(file.fileno(), descriptor)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    importlib.import_module("clwhy.__main__")  # it exits


if __name__ == "__main__":
    _serve()
