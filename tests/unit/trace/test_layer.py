"""The layer's header and its build."""

import re
import runpy
import subprocess
from pathlib import Path

import pytest

from clwhy.trace import compiler
from clwhy.trace.format import ApiCall

HEADERS = Path("/usr/include/CL")
OUR_HEADER = (compiler.SOURCES / "opencl.h").read_text()
SLOTS = {name: int(slot) for slot, name in re.findall(r"X\((\d+), [^,]+, (\w+),", OUR_HEADER)}


def test_the_reader_and_the_layer_number_calls_alike():
    extensions = (compiler.SOURCES / "extensions.h").read_text()
    numbers = SLOTS | {name: int(n) for n, name in re.findall(r"X\((\d+), \w+, (\w+),", extensions)}
    assert all(numbers[f"cl{call.name}"] == call for call in ApiCall if call < ApiCall.DeviceTimes)


@pytest.mark.skipif(not HEADERS.is_dir(), reason="needs the Khronos headers")
def test_slots_and_constants_are_those_of_khronos():
    constants = re.findall(r"(CL_\w+) = (-?\w+),", OUR_HEADER)
    claims = [f"{name} == {value}" for name, value in constants] + [
        f"offsetof(cl_icd_dispatch, {name}) == {slot} * sizeof(void *)"
        for name, slot in SLOTS.items()
    ]
    source = "#include <stddef.h>\n#include <CL/cl_layer.h>\n"
    source += "".join(f'_Static_assert({claim}, "");\n' for claim in claims)
    subprocess.run(["gcc", "-fsyntax-only", "-xc", "-"], input=source, text=True, check=True)


def test_without_a_compiler_there_is_a_reason_and_no_library(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    as_the_hook_does = runpy.run_path(compiler.__file__)
    with pytest.raises(OSError, match="no-such-compiler"):
        as_the_hook_does["compile_layer"](tmp_path / "layer.so")
    assert not list(tmp_path.iterdir())
