"""Times a case of the SGEMM tutorial beside CLBlast and cuBLAS, on the same data in one run.

    python benchmarks/sgemm_vs_blas.py CASE.toml --device H100 [--clblast libclblast.so.1]
    python benchmarks/sgemm_vs_blas.py examples/sgemm/1_naive.toml --n 4096 --explain --device H100

With --explain, `clwhy explain --apply` first fixes a copy of the case. The timing uses plain
pyopencl. Each time is the median of 20 products on the host's clock, so a library's helper kernels
count. cuBLAS is called through CuPy, in full fp32: the error shows that.
"""

import argparse
import ctypes
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
import pyopencl as cl
import tomlkit

from clwhy.runtime.icd import register_hidden_nvidia

ROW_MAJOR, NO_TRANSPOSE = 101, 111
CHECKED_ROWS = 64


def median_s(launch, wait):
    times = []
    for _ in range(25):
        start = time.perf_counter()
        launch()
        wait()
        times.append(time.perf_counter() - start)
    return statistics.median(times[5:])


def resized(path, n, folder):
    """A copy of the case and its source."""
    case = tomllib.loads(path.read_text())
    old = case["args"]["n"]
    n = n or old
    case["global"] = [side * n // old for side in case["global"]]
    case["args"] = {"a": f"random:{n * n}", "b": f"random:{n * n}", "c": f"zeros:{n * n}", "n": n}
    shutil.copy(path.parent / case["source"], folder)
    (folder / path.name).write_text(tomlkit.dumps(case))
    return folder / path.name


def fix(path, device):
    command = [sys.executable, "-m", "clwhy", "explain", path, "--apply", "--cpu", "none"]
    start = time.perf_counter()
    subprocess.run([*command, *(["--device", device] if device else [])], check=True)
    print(f"\nclwhy explain took {time.perf_counter() - start:.0f} s.")


def own(path, case, queue, buffers, n):
    source = (path.parent / case["source"]).read_text()
    program = cl.Program(queue.context, source).build(case.get("options", ""))
    kernel = cl.Kernel(program, case.get("kernel", "sgemm"))
    return lambda: kernel(queue, case["global"], case["local"], *buffers, np.int32(n))


def clblast(library, queue, buffers, n):
    size, handle = ctypes.c_size_t, ctypes.c_void_p(queue.int_ptr)
    a, b, c = ((ctypes.c_void_p(buffer.int_ptr), size(0), size(n)) for buffer in buffers)
    shape = (ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, size(n), size(n), size(n))
    sgemm = ctypes.CDLL(library).CLBlastSgemm

    def launch():
        one, zero = ctypes.c_float(1), ctypes.c_float(0)
        if status := sgemm(*shape, one, *a, *b, zero, *c, ctypes.byref(handle), None):
            raise SystemExit(f"CLBlast failed with {status}.")

    return launch


def on_opencl(queue, buffers, n, launch):
    cl.enqueue_fill_buffer(queue, buffers[2], np.float32(-1), 0, 4 * n * n)
    seconds = median_s(launch, queue.finish)
    product = np.empty((n, n), np.float32)
    cl.enqueue_copy(queue, product, buffers[2])
    return seconds, product


def on_cublas(a, b):
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    import cupy

    a, b, c = cupy.asarray(a), cupy.asarray(b), cupy.empty(a.shape, a.dtype)
    return median_s(lambda: cupy.dot(a, b, out=c), cupy.cuda.Device().synchronize), c.get()


def compare(path, flags):
    case = tomllib.loads(path.read_text())
    n = case["args"]["n"]
    devices = (device for platform in cl.get_platforms() for device in platform.get_devices())
    device = next(device for device in devices if flags.device in device.name)
    queue = cl.CommandQueue(cl.Context([device]))
    a, b = np.random.default_rng(0).standard_normal((2, n, n), np.float32)
    copied = cl.mem_flags.COPY_HOST_PTR
    buffers = [cl.Buffer(queue.context, copied, hostbuf=matrix) for matrix in (a, b, a)]

    launches = {"the case": own(path, case, queue, buffers, n)}
    if flags.clblast:
        launches["CLBlast"] = clblast(flags.clblast, queue, buffers, n)
    results = {name: on_opencl(queue, buffers, n, launch) for name, launch in launches.items()}
    if "NVIDIA" in device.vendor:
        results["cuBLAS"] = on_cublas(a, b)

    rows = slice(None, None, max(n // CHECKED_ROWS - 1, 1))
    exact = a[rows].astype(np.float64) @ b.astype(np.float64)
    print(f"{device.name}, n = {n}, {case.get('options', '')}")
    for name, (seconds, product) in results.items():
        error = np.linalg.norm(product[rows] - exact) / np.linalg.norm(exact)
        print(
            f"{name:9} {seconds * 1e3:9.3f} ms {2 * n**3 / seconds / 1e9:9,.0f} GFLOPS  "
            f"error {error:.0e}  the case has {seconds / results['the case'][0]:.0%} of it"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("case", type=Path)
    parser.add_argument("--n", type=int, help="in place of the case's")
    parser.add_argument("--explain", action="store_true", help="time what clwhy makes of it")
    parser.add_argument("--device", default="", help="part of its name")
    parser.add_argument("--clblast", help="its library, to time that too")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        register_hidden_nvidia(Path(folder))
        path = resized(flags.case, flags.n, Path(folder))
        if flags.explain:
            fix(path, flags.device)
        compare(path, flags)


if __name__ == "__main__":
    main()
