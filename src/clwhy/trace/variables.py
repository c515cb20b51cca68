"""Names a layer in the environment."""

import os
from pathlib import Path


def loading_variables(layer: Path) -> dict[str, str]:
    return {
        "OPENCL_LAYERS": _before("OPENCL_LAYERS", layer),
        # To see the program read its clocks, and to get in where layers are ignored.
        "LD_PRELOAD": _after("LD_PRELOAD", layer),
        "ASAN_OPTIONS": _after("ASAN_OPTIONS", "verify_asan_link_order=0"),
    }


def _before(variable: str, entry: Path | str) -> str:
    return ":".join(filter(None, [str(entry), os.environ.get(variable)]))


def _after(variable: str, entry: Path | str) -> str:
    return ":".join(filter(None, [os.environ.get(variable), str(entry)]))
