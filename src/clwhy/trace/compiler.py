"""Compiles the layers. The build hook runs this file too, so it imports nothing of clwhy."""

import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCES = Path(__file__).parent / "layer"
# Each of these packages has a library, made from its folder layer/ and these files of the tracer's.
LAYERS = {
    "trace": (),
    "substitution": (
        "digest",
        "entry.h",
        "loader",
        "modules",
        "now",
        "opencl",
        "pyopencl",
        "rebinding",
        "state",
    ),
}
# nodelete: a loader may unload its layers while exit handlers and callbacks still point into them.
_FLAGS = (
    "-std=gnu11 -D_GNU_SOURCE -Werror=implicit-function-declaration -O2 -fPIC -shared "
    "-fvisibility=hidden -pthread -Wl,-z,defs,-z,nodelete"
)


def library_name(package: str = "trace") -> str:
    """It changes with the sources, so that a stale library is never loaded."""
    text = b"".join(path.read_bytes() for path in _files(package))
    return f"layer-{hashlib.sha256(text).hexdigest()[:12]}.so"


def compile_layer(library: Path, package: str = "trace") -> None:
    """Raises OSError with the reason."""
    if sys.platform != "linux":
        raise OSError("the layer works on Linux only")
    compiler = shlex.split(os.environ.get("CC") or "gcc")
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        draft = Path(scratch, library.name)
        sources = [str(path) for path in _files(package) if path.suffix == ".c"]
        folders = ["-iquote", str(_folder(package)), "-iquote", str(SOURCES)]
        command = [*compiler, *_FLAGS.split(), *folders, *sources, "-o", str(draft), "-ldl"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise OSError(f"{compiler[0]} failed: {done.stderr.strip()[-500:]}")
        draft.replace(library)


def _folder(package: str) -> Path:
    return SOURCES.parents[1] / package / SOURCES.name


def _files(package: str) -> list[Path]:
    shared = (path for path in SOURCES.iterdir() if {path.stem, path.name} & {*LAYERS[package]})
    return sorted([*_folder(package).rglob("*.[ch]"), *shared])
