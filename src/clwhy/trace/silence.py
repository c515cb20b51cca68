"""Says why a trace is empty."""

import shutil
import stat
from pathlib import Path

from clwhy.trace.loaders import loader_of
from clwhy.trace.read import Trace

_HEAD_BYTES = 4096


def why_silent(trace: Trace) -> str:
    program, status = trace.recording.command[0], trace.recording.status
    if trace.untraced:
        return f"{trace.untraced[0]} lacks functions that the layer needs, so it was left alone."
    if trace.layer_loaded:
        return (
            "The program loaded OpenCL but created no context. It may have found no device that "
            "it wanted; `clwhy devices` lists them."
        )
    if path := shutil.which(program):
        if Path(path).stat().st_mode & (stat.S_ISUID | stat.S_ISGID):
            return f"{program} is setuid or setgid, so the system keeps layers out of it."
        if _is_static(Path(path)):
            return f"{program} is linked statically, so no layer can get into it."
    if status:
        return "The program failed before its first OpenCL call, or found no OpenCL driver."
    if loader_of(program) is None:
        return f"{program} is not linked to an OpenCL loader, and the system has none."
    return (
        "The layer met no OpenCL library. The program never called OpenCL, found no driver, "
        "clears its environment, or has its loader linked in statically."
    )


def _is_static(path: Path) -> bool:
    """A dynamic program names its interpreter right after its headers."""
    try:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError:
        return False
    return head.startswith(b"\x7fELF") and b"/ld" not in head
