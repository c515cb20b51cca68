"""The fixes that `exec` makes, and their folder."""

import re
import zlib
from dataclasses import dataclass
from pathlib import Path

from clwhy.records.files import as_input_error, write_whole
from clwhy.substitution.entries import Entry, Stored, plan_text
from clwhy.substitution.kernel_fix import Binding, KernelFix
from clwhy.substitution.plan_file import FOLDER, LIBRARY, PLAN
from clwhy.trace.loaders import layer_library
from clwhy.trace.manifest import Manifest

__all__ = ["Binding", "ExecPlan", "HostFix", "KernelFix", "write_plan"]

HostFix = Entry


@dataclass(frozen=True)
class ExecPlan:
    kernels: tuple[KernelFix, ...] = ()  # those of one kernel are tried in this order
    host: tuple[HostFix, ...] = ()


def write_plan(folder: Path, plan: ExecPlan, manifest: Manifest) -> None:
    """To `folder`/exec. The plan comes last, so a kill leaves the one before it whole."""
    entries = [*(fix.entry for fix in plan.kernels), *plan.host]
    names = [entry.name for entry in entries]
    if len({*names}) < len(names) or not all(
        re.fullmatch(r"[\w.+-]{1,100}", n, re.A) for n in names
    ):
        raise ValueError(f"fixes need short, plain and distinct names: {names}")
    library = layer_library("substitution").read_bytes()
    words = (word for entry in entries for line in entry.lines for word in line)
    files = {word.name: word.content for word in words if isinstance(word, Stored)}
    files[LIBRARY] = library
    files[PLAN] = plan_text([Entry("library", str(zlib.crc32(library))), *entries])
    own = folder / FOLDER
    with as_input_error("write", own):
        own.mkdir(mode=0o700, parents=True, exist_ok=True)
    for name, content in files.items():
        with manifest.writing(own / name):
            write_whole(own / name, content, private=True)
    manifest.delete(*(path for path in own.iterdir() if path.name not in files))
