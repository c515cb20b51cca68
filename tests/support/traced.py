"""Builds and traces the programs in tests/programs."""

import atexit
import functools
import json
import os
import subprocess
import tempfile
from pathlib import Path

import pyopencl
from support import DATA, clwhy

from clwhy.runtime.device import Device
from clwhy.runtime.discovery import find_devices
from clwhy.runtime.worker import Worker
from clwhy.trace.loaders import loader_of

PROGRAMS = DATA / "programs"
WHEELS_LOADER = next(Path(pyopencl.__file__).parent.glob(".libs/libOpenCL*"), None)
LOADER = WHEELS_LOADER or loader_of()
# Tells the wheel's loader where the wheel's PoCL lies, as importing pyopencl does.
ENVIRONMENT = {"PYOPENCL_HOME": str(Path(pyopencl.__file__).parent)}
# An old-style run path also serves the loader's own search for that PoCL.
LINK_FLAGS = ["-pthread", f"-Wl,--disable-new-dtags,-rpath,{LOADER.parent}"]
_BUILT = tempfile.TemporaryDirectory()


@functools.cache
def compiled(name):
    program = Path(tempfile.mkdtemp(dir=_BUILT.name), name)
    command = ["gcc", "-g", "-w", PROGRAMS / f"{name}.c", "-o", program, LOADER, *LINK_FLAGS]
    subprocess.run(command, check=True)
    return program


def deaf_loader(folder):
    """The wheel's loader, with the name of the variable spoilt, stands in for an old one."""
    text = WHEELS_LOADER.read_bytes().replace(b"OPENCL_LAYERS", b"OPENCL_IGNORE")
    name, path = WHEELS_LOADER.name.encode(), folder / "libOpenCL.so.1"
    path.write_bytes(text.replace(name, path.name.encode().ljust(len(name), b"\0")))
    return path


@functools.cache
def first_cpu():
    """The one that the programs pick, in a worker and in this process."""
    info, handle = next(found for found in find_devices()[0] if found[0].kind == "cpu")
    worker = Worker(str(info.index)).__enter__()
    atexit.register(worker.__exit__)
    return worker, Device(info, handle, lambda step: None)


def run(folder, *command, flags=("--kernels", 0), env=None, **options):
    """The finished clwhy process, and its report."""
    environment = ENVIRONMENT | (env or {})
    flags = "--capture-timeout", 60, *flags  # a busy machine takes its time to compile
    done = clwhy("run", "-o", folder, *flags, "--", *command, env=environment, **options)
    assert (folder / "report.json").is_file(), done.stderr
    return done, json.loads((folder / "report.json").read_text())


def plain(*command):
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | ENVIRONMENT)


def found(report, id):
    return [finding for finding in report["findings"] if finding["id"] == id]


def marked_line(file, mark="HERE"):
    lines = (PROGRAMS / file).read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if f"/* {mark}" in line or f"# {mark}" in line)
