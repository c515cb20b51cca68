"""A fix reaches no other kernel and no other build, and the host hears of all it must change."""

import re

import pytest
from kernels import case_of, chain_of, first, is_offered, is_refused, kernel_of, outcome, text_of
from msgspec.structs import replace

from clwhy.frontend.editor import Editor
from clwhy.records.launch import Launch
from clwhy.transforms.arithmetic.use_native_math import UseNativeMath
from clwhy.transforms.packaging import package
from clwhy.transforms.program.add_option import AddOption
from clwhy.transforms.program.inline_helper import InlineHelper
from clwhy.transforms.setting import Setting
from clwhy.workflows.host_change import host_change

THREE_KERNELS = """float wave(float v) { return sin(v); }
kernel void k(global float *y) { y[get_global_id(0)] = wave(y[0]) + cos(y[1]); }
kernel void user(global float *y) { y[0] = wave(y[1]); }
kernel void stranger(global float *y) { y[0] = 1; }
"""


def test_a_helper_that_other_kernels_share_is_copied_before_it_changes():
    packaged = package(chain_of(kernel_of(THREE_KERNELS), UseNativeMath()))
    wave, _, *others = THREE_KERNELS.splitlines()
    assert {wave, *others} <= set(text_of(packaged).splitlines())
    assert "float wave_fast(float v) { return native_sin(v); }" in text_of(packaged)
    assert not packaged.needs_host


def test_a_change_to_the_kernels_own_code_is_made_in_place():
    packaged = package(chain_of(kernel_of(THREE_KERNELS), UseNativeMath(lines=(2,))))
    assert text_of(packaged) == THREE_KERNELS.replace("cos", "native_cos")


def test_an_option_that_would_change_other_kernels_is_refused():
    option = AddOption("-cl-mad-enable", "approximate")
    assert is_offered(option, kernel_of(THREE_KERNELS.partition("kernel void user")[0]))
    assert outcome(option, kernel_of(THREE_KERNELS)).location.line == 3


@pytest.mark.parametrize(("directive", "macros"), [("#ifdef DEBUG", ["DEBUG"]), ("#if 0", [])])
def test_a_build_with_code_that_this_one_leaves_out_keeps_the_original(directive, macros):
    text = f"""kernel void k(global float *y) {{
{directive}
    y[1] = cos(y[1]);
#endif
    y[0] = sin(y[0]);
}}"""
    packaged = package(chain_of(kernel_of(text), UseNativeMath()))
    assert [macro.name for macro in packaged.macros] == macros
    assert (text in text_of(packaged)) == bool(macros)


def test_an_inlined_helper_still_sees_its_constant():
    text = """constant float scale = 2;
float first(global const float *x) { return x[0] * scale; }
kernel void k(global const float *x, global float *y, float @) { y[0] = first(x); }"""
    assert is_offered(InlineHelper(), kernel_of(text.replace("@", "other"), other=1.0))
    assert is_refused(InlineHelper(), kernel_of(text.replace("@", "scale"), scale=1.0))


def test_the_host_hears_of_a_new_dimension_and_of_bytes():
    before = case_of("", (64,), (16,), tile="local:32")
    after = replace(before, launch=Launch((8, 64), (8, 1)), args={"tile": "local:33"})
    assert re.search(r"work_dim\D+2\b", host_change(before, after))
    assert "33 * sizeof(*tile)" in host_change(before, after)


def test_an_added_brace_ends_the_line_of_its_parent():
    text = "kernel void k(global int *y)\n{\n    if (y[0]) // why\n        y[1] = 2;\n}\n"
    setting = Setting(kernel_of(text))
    editor = Editor(setting.unit)
    editor.surround(first(setting, "assign"), ["y[2] = 0;"], ["y[3] = 0;"])
    expected = (
        "if (y[0]) { // why\n        y[2] = 0;\n        y[1] = 2;\n        y[3] = 0;\n    }\n}"
    )
    assert expected in editor.source().files["k.cl"]
