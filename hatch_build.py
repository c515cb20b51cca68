"""Puts the examples, the layers and the helper of the `cpu` extra's PoCL into the wheel.

Where a library cannot be built, the rest installs without it.
"""

import importlib.util
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

COMPILER = shlex.split(os.environ.get("CC") or "gcc")
HAS_POCL_WHEEL = sysconfig.get_platform() == "linux-x86_64"
POCL_TARGET = "libclwhy-pocl-target.so"
# nodelete: a loader unloads a library that offers no platform, and PoCL jumps into this one.
POCL_TARGET_FLAGS = "-std=gnu11 -O2 -fPIC -shared -Wl,-z,nodelete -Wl,-rpath,$ORIGIN"


class PackageHook(BuildHookInterface):
    def dependencies(self):
        """The `cpu` extra must work without a compiler too."""
        return ["ziglang>=0.17"] if HAS_POCL_WHEEL and not shutil.which(COMPILER[0]) else []

    def initialize(self, version, build_data):
        self.scratch = tempfile.TemporaryDirectory()
        root = Path(self.root, "src", "clwhy")
        builder = runpy.run_path(str(root / "trace" / "compiler.py"))
        compiled = self.pocl_target(Path(self.scratch.name)) if HAS_POCL_WHEEL else {}
        if version == "editable":
            build_data["force_include_editable"] |= compiled
            for package in builder["LAYERS"]:
                library = self.built_layer(builder, package, root / package)
                for older in set((root / package).glob("*.so")) - {library}:
                    older.unlink()
            return
        for package in builder["LAYERS"]:
            if library := self.built_layer(builder, package, Path(self.scratch.name)):
                compiled[str(library)] = f"clwhy/{package}/{library.name}"
        build_data["force_include"] |= self.examples() | compiled
        if compiled:
            # Not manylinux: they need the C library of the machine that built them.
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()

    def built_layer(self, builder, package, folder):
        library = folder / builder["library_name"](package)
        try:
            builder["compile_layer"](library, package)
        except OSError as error:
            self.app.display_warning(f"`clwhy run` and `optimize` are left out: {error}")
            return None
        return library

    def pocl_target(self, folder):
        """It goes where that PoCL does: pyopencl's loader reads the ICD files in its own folder."""
        compiler = COMPILER
        if not shutil.which(COMPILER[0]) and importlib.util.find_spec("ziglang"):
            compiler = [sys.executable, "-m", "ziglang", "cc", "-target", "x86_64-linux-gnu.2.17"]
        source = Path(self.root, "src", "clwhy", "runtime", "pocl_target.c")
        library, icd = folder / POCL_TARGET, folder / "clwhy-pocl-target.icd"
        command = [*compiler, *POCL_TARGET_FLAGS.split(), source, "-o", library, "-ldl"]
        try:
            subprocess.run(command, check=True, env=os.environ | {"ZIG_GLOBAL_CACHE_DIR": folder})
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"The `cpu` extra will fail on new processors: {error}")
            return {}
        icd.write_text(POCL_TARGET)
        return {str(path): f"pyopencl/.libs/{path.name}" for path in (library, icd)}

    def examples(self):
        """Without what git ignores, which a forced folder would bring along."""
        root, config = Path(self.root), self.build_config
        names = [path.relative_to(root) for path in root.glob("examples/**/*") if path.is_file()]
        return {
            str(root / name): f"clwhy/{name.as_posix()}"
            for name in names
            if not config.path_is_excluded(str(name))
        }
