"""Gets the layer into a program: finds the library, and names it in the environment."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from clwhy.records.errors import ClwhyError
from clwhy.runtime.cache import cache_folder
from clwhy.trace.compiler import SOURCES, compile_layer, library_name
from clwhy.trace.variables import loading_variables

_LOADER = "libOpenCL.so.1"
_MOST_WORDS = 16


def layer_library(package: str = "trace") -> Path:
    """The one from the install. Failing that, one built now."""
    installed = SOURCES.parents[1] / package / library_name(package)
    library = installed if installed.is_file() else (cache_folder() / installed.name).absolute()
    if not library.is_file():
        try:
            compile_layer(library, package)
        except OSError as error:
            raise ClwhyError(
                f"clwhy was installed without its layers, and cannot build it now ({error}). "
                "`run` and `optimize` need Linux and, once, gcc. The other commands do not."
            ) from None
    return library


def layered_environment(links: Path) -> dict[str, str]:
    """What to add to the environment. None of it bears on which drivers the program finds.

    The layer goes in by a link, since these variables cannot hold a path with a space in it.
    """
    layer = links / "libclwhy.so"
    layer.symlink_to(layer_library())
    return loading_variables(layer)


def loader_of(*command: str) -> Path | None:
    """The one that the program is linked to, behind mpirun or env too; else the system's."""
    if not shutil.which("ldd"):
        return None
    named = [*command[:1], *(word for word in command[1:_MOST_WORDS] if "/" in word)]
    targets = [(path, dict[str, str]()) for path in map(shutil.which, named) if path]
    for target, preload in (*targets, ("/bin/sh", {"LD_PRELOAD": _LOADER})):
        listed = subprocess.run(
            ["ldd", target], capture_output=True, env={**os.environ, **preload}
        ).stdout
        if found := re.search(rb"libOpenCL\.so\S* => (/.*) \(0x", listed):
            return Path(os.fsdecode(found[1]))
    return None
