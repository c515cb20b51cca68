"""Compiles the layer. The build hook runs this file too, so it imports nothing of clwhy."""

import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCES = Path(__file__).parent / "layer"
# nodelete: a loader may unload its layers while exit handlers and callbacks still point into them.
_FLAGS = (
    "-std=gnu11 -D_GNU_SOURCE -Werror=implicit-function-declaration -O2 -fPIC -shared "
    "-fvisibility=hidden -pthread -Wl,-z,defs,-z,nodelete"
)


def library_name() -> str:
    """It changes with the sources, so that a stale library is never loaded."""
    text = b"".join(path.read_bytes() for path in sorted(SOURCES.glob("*.[ch]")))
    return f"layer-{hashlib.sha256(text).hexdigest()[:12]}.so"


def compile_layer(library: Path) -> None:
    """Raises OSError with the reason."""
    if sys.platform != "linux":
        raise OSError("the layer works on Linux only")
    compiler = shlex.split(os.environ.get("CC") or "gcc")
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        draft = Path(scratch, library.name)
        sources = sorted(map(str, SOURCES.glob("*.c")))
        command = [*compiler, *_FLAGS.split(), *sources, "-o", str(draft), "-ldl"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise OSError(f"{compiler[0]} failed: {done.stderr.strip()[-500:]}")
        draft.replace(library)
