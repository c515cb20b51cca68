"""Makes plans for the programs in tests/data/programs, and runs those with a spy beneath."""

import functools
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from support import SUPPORT
from traced import ENVIRONMENT, PROGRAMS

from clwhy.runtime.discovery import find_devices
from clwhy.substitution.loading import environment
from clwhy.substitution.log import read_log
from clwhy.substitution.plan import Binding, ExecPlan, KernelFix, write_plan
from clwhy.trace.manifest import Manifest
from clwhy.trace.read import read_trace
from clwhy.trace.recording import Inherited, TraceOptions, record

KIND = "gpu" if "TEST_ON_GPU" in os.environ else "cpu"
OWN = ENVIRONMENT | {
    "PYTHONPATH": os.pathsep.join(filter(None, [str(SUPPORT), os.environ.get("PYTHONPATH")])),
    "PYTHONHASHSEED": "0",
}
_BUILT = tempfile.TemporaryDirectory()


class Spied(NamedTuple):
    stdout: str
    stderr: str
    uses: dict

    def rows(self, kind):
        return [row.split(" ")[1:] for row in self.stderr.split("\n") if row.startswith(kind)]

    @property
    def launches(self):
        """Each is a name, and the global size, local size and offset."""
        return [
            (name, *(tuple(map(int, part.split(",")[:-1])) or None for part in parts))
            for name, *parts in self.rows("launch")
        ]

    @property
    def totals(self):
        numbers = map(int, self.rows("totals")[0])
        return dict(zip(["held", "builds", "settings", "buffers"], numbers, strict=True))


@functools.cache
def spy(name="spy"):
    path = f"{_BUILT.name}/{name}.so"
    flags = ["-w", "-shared", "-fPIC", "-Wl,-z,nodelete,-Bsymbolic"]
    subprocess.run(["gcc", *flags, PROGRAMS / f"{name}_layer.c", "-o", path], check=True)
    return path


def launcher(folder, given):
    (folder / "given").write_bytes(pickle.dumps((KIND, given)))
    return [sys.executable, PROGRAMS / "launcher.py", folder / "given"]


def trace_of(command, cwd=None, **added):
    with tempfile.TemporaryDirectory() as scratch:
        inherited = Inherited(stdout=subprocess.DEVNULL, environment=os.environ | OWN | added)
        words = [*map(str, ["env", "-C", cwd or ".", *command])]
        folder = Path(scratch, "trace")
        record(words, folder, TraceOptions(inherited=inherited), Manifest(Path(scratch)))
        return read_trace(folder)


def first_device():
    return next(handle for info, handle in find_devices()[0] if info.kind == KIND)


def bindings(command, headers=None, name="k", **options):
    """For each build of the kernel, as the tracer knows it."""
    info = next(info for info, _ in find_devices()[0] if info.kind == KIND)
    notes = (
        note for one in trace_of(command, **options).processes for note in one.kernels.values()
    )
    return [
        Binding((note.digest,), headers or {}, info.name, info.driver_version, note.options)
        for note in notes
        if note.name == name
    ]


def fix_of(package, binding, name="fix", **others):
    original = package.chain.original
    parameters = original.program.unit.functions[original.name].parameters
    return KernelFix(name, binding, package, parameters, **others)


def planned(folder, *fixes):
    write_plan(folder, ExecPlan(fixes), Manifest(folder))
    return folder


def spied(
    command, folder=None, checks=False, only=None, cwd=None, as_card=False, exit_code=0, **added
):
    """Without a folder, it is a plain run."""
    log = Path(tempfile.mkdtemp(dir=_BUILT.name))
    own = environment(folder, log, only, log, checks) if folder else {}
    card = as_card and KIND == "cpu" and spy("card")
    own["OPENCL_LAYERS"] = ":".join(filter(None, [card, spy(), own.get("OPENCL_LAYERS")]))
    variables = os.environ | OWN | own | added
    done = subprocess.run(
        command, capture_output=True, text=True, env=variables, cwd=cwd, timeout=300
    )
    assert done.returncode == exit_code, done.stderr[-2000:]
    return Spied(done.stdout, done.stderr, read_log(log))
