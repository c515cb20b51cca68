"""What a host in Python gets at its launch."""

import ast

import pytest
from homes import note_ids, untraced_fix, write

from clwhy.records.run import Frame
from clwhy.transforms.registry import transforms
from clwhy.workflows.home.patches import patches

KERNEL = "kernel void k(global float *y, int n) {\n    y[get_global_id(0)] += n;\n}\n"
IMPORT = "import pyopencl as cl\n"


def patched(folder, host, path="host.py", kernel=KERNEL, options=()):
    """The launch is on the last line."""
    write(folder, {"k.cl": kernel, path: f"{host}\n"})
    site, jam = Frame(str(folder / path), host.count("\n") + 1), transforms()["Jam"]((2,))
    fix = untraced_fix(folder, kernel, jam, options=options, site=site, y="zeros:64", n=1)
    made = patches([fix])
    made.apply()
    return made.fixes[0], (folder / path).read_text()


@pytest.mark.parametrize(
    ("call", "changed"),
    [
        ("k(q, g, None, y, np.int32(n))", "launch_k(k, q, g, None, y, np.int32(n))"),
        ("prg.k(q, g, l, y, n, wait_for=e)", "launch_k(prg, q, g, l, y, n, wait_for=e)"),
        ("k(q, g, None, *args)", "fastest(k)(q, g, None, *args)"),
        ("k(q, g, l, y, n, global_offset=o)", "fastest(k)(q, g, l, y, n, global_offset=o)"),
    ],
)
def test_only_a_call_that_needs_it_gets_the_general_module(tmp_path, call, changed):
    fix, text = patched(tmp_path, IMPORT + call)
    assert (fix.extent, text.splitlines()[-1]) == ("whole", changed)
    functions = [one.name for one in ast.parse(text).body if isinstance(one, ast.FunctionDef)]
    is_general = (tmp_path / "fast_kernels.py").exists()
    assert (functions, is_general) == (
        ([], True) if "fastest" in changed else (["launch_k"], False)
    )


@pytest.mark.parametrize("arguments", ["y, n", "*args"])
def test_a_late_import_of_pyopencl_stays_late(tmp_path, arguments):
    host = f"def run():\n    {IMPORT}    k(q, g, None, {arguments})"
    fix, text = patched(tmp_path, host, "library/host.py")
    assert fix.extent == "whole"
    assert {type(one) for one in ast.parse(text).body} == {ast.FunctionDef}


def test_the_general_module_is_kept_from_a_program_that_is_built_again(tmp_path):
    host = f"{IMPORT}for one in options:\n    prg.build(one)\n    prg.k(q, g, None, *args)"
    fix, text = patched(tmp_path, host)
    assert (note_ids(fix), text) == (["rebuilds"], f"{host}\n")


@pytest.mark.parametrize(("value", "extent"), [("%d", "whole"), ("%g", "none")])
def test_a_macro_that_may_be_a_float_is_not_tested_with_if(tmp_path, value, extent):
    kernel = KERNEL.replace("y[", "if (get_global_id(0) < N)\n        y[")
    host = f'{IMPORT}options = "-DN={value}" % n\nk(q, g, None, y, n)'
    assert patched(tmp_path, host, kernel=kernel, options=["-DN=64"])[0].extent == extent
