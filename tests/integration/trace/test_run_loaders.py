"""An OpenCL library that ignores layers is traced where it is, and keeps its devices."""

import subprocess
import sys

import pytest
from traced import PROGRAMS, WHEELS_LOADER, deaf_loader, plain, run

from clwhy.trace.read import read_trace

pytestmark = pytest.mark.skipif(WHEELS_LOADER is None, reason="needs pyopencl's wheel")
BY_NAME = """import ctypes, sys
cl, platform, device = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_void_p()
cl.clGetPlatformIDs(1, ctypes.byref(platform), None)
cl.clGetDeviceIDs(platform, ctypes.c_uint64(2), 1, ctypes.byref(device), None)
cl.clCreateContext(None, 1, ctypes.byref(device), None, None, None)
"""


def gcc(source, output, *flags):
    subprocess.run(["gcc", "-w", PROGRAMS / source, "-o", output, *flags, "-ldl"], check=True)
    return output


def linked_to(library):
    return library, f"-Wl,--disable-new-dtags,-rpath,{library.parent}:{WHEELS_LOADER.parent}"


@pytest.fixture
def deaf(tmp_path):
    return deaf_loader(tmp_path)


@pytest.mark.parametrize(
    "flags", [["-Wl,-z,lazy"], ["-fno-plt", "-Wl,-z,now,-z,relro"], ["-fno-pie", "-no-pie"]]
)
def test_a_loader_that_ignores_layers_is_traced_behind_a_script(deaf, flags, tmp_path):
    program = gcc("device_names.c", tmp_path / "program", *linked_to(deaf), *flags)
    done, report = run(tmp_path / "out", "sh", "-c", f"{program}; true")
    assert done.stdout == plain(program).stdout
    assert report["kernels"][0]["launches"] == 2
    assert report["kernels"][0]["capture"]
    assert not read_trace(tmp_path / "out" / "trace").untraced, "a loader's drivers are its own"


@pytest.fixture
def driver(deaf, tmp_path):
    behind = tmp_path / "behind.so"
    behind.write_bytes(deaf.read_bytes().replace(b"libOpenCL.so.1\0", b"libBehind.so.1\0"))
    flags = "-shared", "-fPIC", f'-DBEHIND="{behind}"', f"-Wl,-soname,{deaf.name}"
    return gcc("direct_driver.c", deaf, *flags)


def test_a_queue_and_a_launch_from_pointers_are_timed(driver, tmp_path):
    program = gcc("extensions.c", tmp_path / "program", *linked_to(driver))
    _, report = run(tmp_path / "out", program, "queue", flags=["--trace-only"])
    assert [(one["name"], one["timed_launches"]) for one in report["kernels"]] == [("advance", 1)]


def test_a_driver_in_the_loaders_place_keeps_the_program(driver, tmp_path):
    program = gcc("device_names.c", tmp_path / "program", *linked_to(driver))
    done, report = run(tmp_path / "out", program)
    assert done.stdout == plain(program).stdout
    assert [(k["device"], k["launches"]) for k in report["kernels"]] == [("Board GPU", 2)]


def test_functions_that_are_looked_up_by_name_are_traced(deaf, tmp_path):
    env = {"LD_LIBRARY_PATH": str(WHEELS_LOADER.parent)}
    _, report = run(tmp_path / "out", sys.executable, "-c", BY_NAME, deaf, env=env)
    assert report["calls"] == 1


def test_a_module_that_is_opened_later_is_traced(deaf, tmp_path):
    module = gcc("locked_calls.c", tmp_path / "module.so", "-shared", "-fPIC", *linked_to(deaf))
    script = "import ctypes, sys; own = ctypes.CDLL(sys.argv[1]); own.prepare(); own.finish()"
    _, report = run(tmp_path / "out", sys.executable, "-c", script, module)
    assert report["calls"] == 3
