"""What the plan says of a kernel."""

import pytest
from kernels import chain_of, kernel_of

from clwhy.substitution.kernel_fix import Binding, KernelFix, headers_of, why_unfit
from clwhy.transforms.packaging import package


def unchanged(text, **args):
    return package(chain_of(kernel_of(text, options=["-cl-std=CL2.0"], **args)))


@pytest.mark.parametrize(
    ("text", "is_fit"),
    [
        ("global int c; kernel void k(global int *a) { a[0] = c++; }", False),
        ("int c[2]; int f() { return c[1]; } kernel void k(global int *a) { a[0] = f(); }", False),
        ("kernel void k(global int *a) { static global int c; a[0] = c++; }", False),
        ("constant int c[] = {1}; int other; kernel void k(global int *a) { *a = *c; }", True),
    ],
)
def test_a_program_of_its_own_would_not_share_variables(text, is_fit):
    assert (why_unfit(unchanged(text, a="zeros:4")) is None) == is_fit


def test_a_header_of_an_absolute_folder_is_found_from_elsewhere(tmp_path):
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "own.h").write_text("#define A 1\n")
    (tmp_path / "k.cl").write_text('#include "own.h"\n')
    found = headers_of(tmp_path / "k.cl", f"-I {tmp_path}/kernels", tmp_path)
    needed = {path: content is not None for path, content in found.items()}
    assert needed == {f"{tmp_path}/kernels/own.h": True, "own.h": False}


def test_a_header_that_would_be_found_must_stay_missing(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "a.h").write_text('#include "b.h"\n')
    (tmp_path / "b.h").write_text("")
    (tmp_path / "k.cl").write_text('#include "sub/a.h"\n#if __has_include("mine.h")\n#endif\n')
    found = headers_of(tmp_path / "k.cl", "", tmp_path)
    assert {path for path, content in found.items() if content is None} == {"mine.h", "sub/b.h"}


def test_whatever_a_kernel_may_write_is_an_output():
    text = """kernel void k(global const int *a, global const int *b, global int *c, local int *d)
              { ((global int *)b)[0] = a[0]; }"""
    made = unchanged(text, a="zeros:4", b="zeros:4", c="zeros:4", d="local:4")
    fix = KernelFix("k", Binding((1,), {}, "", ""), made, made.chain.original.survey.parameters)
    assert ("parameters", "input", "output", "output", "local") in fix.entry.lines
