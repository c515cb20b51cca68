"""Installs clwhy outside the checkout, and uses it there.

    python scripts/check_install.py python3.11 python3.12 python3.13
    python scripts/check_install.py --quick

For each Python, the last commit is installed from a wheel, an sdist and a git URL, each into a
fresh environment; then once more without a compiler. --quick needs no network: it builds a wheel
from the working tree's sdist, and borrows this environment's libraries.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
JUNK = re.compile(r"__pycache__|\.(py[co]|so|whl|log|orig|rej)$|/\.(?!gitignore$)")
POCL_TARGET = {"pyopencl/.libs/libclwhy-pocl-target.so", "pyopencl/.libs/clwhy-pocl-target.icd"}
NO_COMPILER = {"CC": "/nonexistent/cc"}
KERNEL = "kernel void twice(global float *x) { x[get_global_id(0)] *= 2; }"
PROGRAM = f"""
import numpy as np, pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
x = cl.Buffer(context, flags, hostbuf=np.ones(4096, np.float32))
cl.Program(context, "{KERNEL}").build().twice(queue, (4096,), None, x).wait()
"""
LIBRARY_USE = f"""
import sys, clwhy, numpy as np
assert clwhy.__file__.startswith(sys.prefix), clwhy.__file__
x = np.ones(4096, np.float32)
result = clwhy.explain("{KERNEL}", global_size=4096, args=[x], target="h100-sxm")
assert result.counts.fp32_flops == 4096, result
assert "twice" in result.to_html()
"""


def run(*command, cwd, env=None, exit_code=0):
    own = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, env=own | (env or {}), capture_output=True, text=True)
    check(done.returncode == exit_code, f"{' '.join(words)}\n{done.stdout}\n{done.stderr}")
    return done


def check(holds, problem):
    if not holds:
        print(f"FAILED: {problem}", file=sys.stderr, flush=True)
        sys.exit(1)


def build(tree, out, *flags):
    """The wheel is made from the sdist, which proves the sdist whole."""
    run(sys.executable, "-m", "build", *flags, "--outdir", out, tree, cwd=out.parent)
    wheel, sdist = next(out.glob("*.whl")), next(out.glob("*.tar.gz"))
    with tarfile.open(sdist) as archive:
        junk = list(filter(JUNK.search, archive.getnames()))
    check(not junk, f"the sdist holds {junk[:10]}")
    check_wheel(wheel, tree)
    return wheel, sdist


def check_wheel(wheel, tree):
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    layers = {name for name in names if re.fullmatch(r"clwhy/\w+/layer-\w+\.so", name)}
    junk = list(filter(JUNK.search, names - layers - POCL_TARGET))
    check(
        len(layers) == 2 and not junk,
        f"the wheel holds the layers {layers} and the junk {junk[:10]}",
    )
    platform = re.sub(r"[-.]", "_", sysconfig.get_platform())
    check(names >= POCL_TARGET or platform != "linux_x86_64", f"the wheel lacks {POCL_TARGET}")
    check(wheel.name.endswith(f"-py3-none-{platform}.whl"), f"the tag of {wheel.name}")
    files = [path for path in (tree / "src").glob("clwhy/**/*") if path.is_file()]
    wanted = {path.relative_to(tree / "src").as_posix() for path in files}
    missing = [name for name in wanted - names if not JUNK.search(name)]
    check(not missing, f"the wheel lacks {missing[:10]}")


def install(python, requirement, folder, *flags, env=None):
    run(python, "-m", "venv", "--without-pip", "env", cwd=folder)
    pip = [sys.executable, "-m", "pip", "--python", "env/bin/python", "install", "--no-compile"]
    run(*pip, *flags, requirement, cwd=folder, env=env)


def use(folder, cache, *, has_compiler=True, quick=False):
    """No compiler is at hand now: the layer must have come with the installation."""
    python, clwhy = folder / "env/bin/python", folder / "env/bin/clwhy"
    here = {"cwd": folder, "env": {"CLWHY_CACHE_DIR": str(cache), **NO_COMPILER}}
    if not quick:  # the extra must do without the system's drivers
        here["env"]["OCL_ICD_VENDORS"] = tempfile.mkdtemp(dir=folder)
    run(clwhy, "examples", **here)
    run(python, "-c", LIBRARY_USE, **here)
    how = ["--target", "h100-sxm"] if quick else ["--budget", 0]
    case = ["examples/smooth/smooth.toml", "--global", "4096,64"]
    explained = json.loads(run(clwhy, "explain", *case, *how, "--json", **here).stdout)
    check(explained["counts"]["fp32_flops"] > 0, explained)
    traced = [clwhy, "run", "--kernels", int(not quick), "--budget", 0, "--", python, "-c", PROGRAM]
    if not has_compiler:
        check("without its layers" in run(*traced, **here, exit_code=3).stderr, "no reason")
        return
    run(*traced, **here)
    kernels = json.loads((folder / "clwhy-run/report.json").read_text())["kernels"]
    check([(one["name"], one["launches"]) for one in kernels] == [("twice", 1)], kernels)


def quick(scratch):
    wheel, _ = build(ROOT, scratch / "dist", "--no-isolation")
    install(sys.executable, wheel, scratch, "--no-deps", "--no-index")
    packages = next(scratch.glob("env/lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    use(scratch, scratch / "cache", quick=True)
    print(f"ok  {wheel.name}")


def matrix(scratch, pythons, jobs):
    tree = scratch / "clone"
    run("git", "clone", "--quiet", ROOT, tree, cwd=scratch)
    wheel, sdist = build(tree, scratch / "dist")
    # Older versions of pip take no URL without a host beside a name.
    ways = {"wheel": wheel.as_uri(), "sdist": sdist.as_uri(), "git": f"git+file://localhost{tree}"}
    cells = [(python, way, True) for python in pythons for way in ways]
    cells.append((pythons[0], "git", False))

    def try_cell(python, way, has_compiler):
        with tempfile.TemporaryDirectory(prefix="clwhy ", dir=scratch) as folder:
            # A cache would hand out the wheel that an earlier installation built.
            env = {"PIP_NO_CACHE_DIR": "1"} | ({} if has_compiler else NO_COMPILER)
            install(python, f"clwhy[cpu] @ {ways[way]}", Path(folder), env=env)
            use(Path(folder), scratch / "cache", has_compiler=has_compiler)
        version = run(python, "--version", cwd=scratch).stdout.strip()
        print(f"ok  {version}  {way}{'' if has_compiler else ', no compiler'}", flush=True)

    with ThreadPoolExecutor(jobs) as pool:
        for future in [pool.submit(try_cell, *cell) for cell in cells]:
            future.result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("pythons", nargs="*", default=[sys.executable], metavar="PYTHON")
    parser.add_argument("--quick", action="store_true", help="one wheel, with no network")
    parser.add_argument("--jobs", type=int, default=1, help="installations at once")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if asked.quick:
            quick(Path(scratch))
        else:
            matrix(Path(scratch), asked.pythons, asked.jobs)


if __name__ == "__main__":
    main()
