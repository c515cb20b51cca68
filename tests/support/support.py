"""What many tests need."""

import json
import os
import subprocess
import sys
from pathlib import Path

import forking
import pytest

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parents[1]
DATA = ROOT / "tests" / "data"
PLANTED = ROOT / "benchmarks" / "planted"
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs ../shared")
_FAULTS = str(DATA / "faults")
_READ_AFTER_IMPORTS = ("CLWHY_", "POCL_", "PYOPENCL_HOME")
_INTEL = ROOT / os.environ.get("CLWHY_TEST_INTEL", ".venv/intel")
needs_intel = pytest.mark.skipif(
    not (_INTEL.is_dir() or "CLWHY_TEST_INTEL" in os.environ), reason="needs `make intel`"
)


def clwhy(*arguments, env=None, **options):
    """In a fork, which is quicker, unless something bears on how Python starts."""
    words, added = [*map(str, arguments)], env or {}
    environment = os.environ | added
    early = [value for name, value in added.items() if not name.startswith(_READ_AFTER_IMPORTS)]
    if options.keys() <= {"cwd"} and early in ([], [_FAULTS]):  # faults are the worker's
        return forking.run(words, environment, **options)
    command = [sys.executable, "-m", "clwhy", *words]
    return subprocess.run(command, capture_output=True, text=True, env=environment, **options)


def clwhy_json(*arguments, exit_code=0, **options):
    done = clwhy(*arguments, "--json", **options)
    assert done.returncode == exit_code, done.stderr
    return json.loads(done.stdout)


def with_fault(name):
    """The environment in which the real driver shows the fault in tests/data/faults/NAME.py."""
    return {"PYTHONPATH": _FAULTS, "CLWHY_TEST_FAULT": name}


def only_intel():
    """The environment in which a program finds Intel's runtime, and no other."""
    libraries = (_INTEL / "lib").resolve()
    return {"OCL_ICD_VENDORS": str(libraries / "libintelocl.so"), "LD_LIBRARY_PATH": str(libraries)}


def with_intel(fault=None):
    """The environment in which clwhy's `intel` extra is installed."""
    environment = with_fault(fault) if fault else {}
    folders = [*map(str, _INTEL.glob("lib*/python3*/site-packages")), environment.get("PYTHONPATH")]
    return environment | {"PYTHONPATH": os.pathsep.join(filter(None, folders))}
