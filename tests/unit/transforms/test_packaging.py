"""Where a fix is written, and for which macro values it is compiled."""

import pytest
from kernels import kernel_of
from msgspec.structs import replace

from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.records.launch import Launch
from clwhy.transforms.chain import Chain
from clwhy.transforms.formulas import Invocation
from clwhy.transforms.ndrange.set_group import SetGroup
from clwhy.transforms.packaging import package, package_for_exec
from clwhy.transforms.registry import transforms
from clwhy.transforms.setting import Site
from clwhy.transforms.wide.widen import Widen

T = transforms()
JAM, VECTORISE = T["Jam"]((2,)), T["Vectorise"](4)
RENUMBER = T["InterleaveIds"](4, 4)
PLAIN = "kernel void k(global float *y)\n{\n    y[get_global_id(0)] += 1;\n}\n"


def fix_of(text, *steps, options=(), **args):
    kernel = kernel_of(text, (64,), (16,), None, options, y="zeros:4096", **args)
    return package(Chain.start(kernel).then(*steps))


def built(fix, *options):
    """Each function of another build, as the compiler sees it."""
    source = fix.source
    program = read_program(flatten(type(source)(source.path, source.files, options)), {})
    assert program.problem is None, program.problem
    unit = program.unit
    return {name: unit.text[f.start : f.end] for name, f in unit.functions.items()}


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.rstrip(),
        PLAIN.replace("\n", "\r\n"),
        "\ufeff" + PLAIN,
        PLAIN.rstrip() + " // adds\nkernel void other(global float *y) {}\n",
        "kernel void k(global float *y);\n" + PLAIN,
        "__attribute__((vec_type_hint(float)))\n" + PLAIN,
        PLAIN.replace("kernel void k", "#define KERNEL(name) kernel void name\nKERNEL(k)"),
        "#ifndef OMIT\n" + PLAIN + "#endif\n",
        "typedef struct { float k; } S;\n" + PLAIN.replace("y[", "S s = {1};\n    s.k += y["),
    ],
)
def test_the_original_stays_beside_the_new_kernel(text):
    fix = fix_of(text, JAM)
    patched = fix.source.files["k.cl"]
    assert fix.kernel == "k_fast"
    assert set(text.splitlines()) <= set(patched.splitlines())
    assert patched.count("\r\n") == patched.count("\n") * ("\r\n" in text)
    assert {"k", "k_fast"} <= built(fix).keys()


def test_a_second_fix_has_names_of_its_own():
    text = PLAIN.replace("float", "T")
    first = fix_of(text, VECTORISE, options=["-DT=float"])
    second = fix_of(first.source.files["k.cl"], T["Vectorise"](2), options=["-DT=int"])
    assert built(second, "-DT=float").keys() == {"k", "k_fast"}
    assert built(second, "-DT=int").keys() == {"k", second.kernel}
    assert built(second, "-DT=long int").keys() == built(second, "-DT=signed char").keys() == {"k"}


def test_a_kernel_of_another_build_keeps_its_helper():
    text = """float wave(float x) { return sin(x); }
kernel void k(global float *y) { y[get_global_id(0)] = wave(y[get_global_id(0)]); }
#ifdef EXACT
kernel void exact(global float *y) { y[0] = wave(y[0]); }
#endif
"""
    functions = built(fix_of(text, T["UseNativeMath"]()), "-DEXACT")
    assert "native_sin" not in functions["wave"]
    assert "wave_fast" in functions["k"]


def test_a_copied_helper_is_not_used_for_its_other_branch():
    text = """size_t own(void) { return get_global_id(0); }
#ifdef TWICE
size_t place(void) { return own() * 2; }
#else
size_t place(void) { return own(); }
#endif
kernel void k(global float *y) { y[place()] += 1; }
"""
    fix = fix_of(text, T["InterleaveIds"](2, 4))
    assert "k_fast" in built(fix)
    assert "k_fast" not in built(fix, "-DTWICE")


def test_the_host_code_is_not_used_for_another_signature():
    text = PLAIN.replace("*y)", "*y\n#ifdef SCALED\n, float scale\n#endif\n)")
    assert "k_fast" not in built(fix_of(text, T["InterleaveIds"](2, 4)), "-DSCALED")


def test_an_argument_that_the_guard_reads_keeps_its_type():
    text = (
        "kernel void k(global float *y, I n) { if (get_global_id(0) < n) y[get_global_id(0)] = 1; }"
    )
    fix = fix_of(text, VECTORISE, options=["-DI=int"], n=64)
    assert ["k_fast" in built(fix, f"-DI={name}") for name in ("int", "uint", "long")] == [1, 0, 0]


SUM = """kernel void k(global float *y, global const float *x, int n) {
    float v = START;
    for (int j = 0; j < n; j++) v = OP(v, x[j]);
    y[get_global_id(0)] = v;
}"""


@pytest.mark.parametrize(
    ("text", "options", "step"),
    [
        ("#define OP(a, b) a + b\n" + SUM, ["-DSTART=(0.0f)"], T["ShareLoops"](8)),
        (SUM, ["-DSTART=1.0f", "-DOP(a,b)=a+b"], T["SplitAccumulator"](Site(3), 2)),
    ],
)
def test_a_value_that_no_conditional_can_test_is_not_relied_on(text, options, step):
    kernel = kernel_of(text, (64,), (16,), None, options, y="zeros:64", x="zeros:64", n=64)
    chain = Chain.start(kernel).then(step)
    with pytest.raises(CannotRewriteError, match=r"START|OP"):
        package(chain)


def test_options_that_a_fix_does_not_rest_on_stay_free():
    text = """constant float taps[] = {COEFF};
kernel void k(global T *y) { y[get_global_id(0) * STEP] = taps[SIZE - 1]; }
"""
    options = ["-DDIG(a)=a,", "-DCOEFF=DIG(0.5f)DIG(0.5f)", "-DSIZE=2", "-DSTEP=3", "-DT=float"]
    assert fix_of(text, RENUMBER, options=[*options, "-DUNUSED=a+b"]).macros == ()
    assert fix_of(text, RENUMBER, options=[*options[:-1], "-DT=unsigned char"]).macros == ()


LANE = "int lane(void) { return get_local_id(0); }\n"
OPTIONAL = PLAIN.replace("}", "#ifdef S\n    y[0] += lane();\n#endif\n}")
CHOSEN = "#ifndef N\n#define N 1\n#define F 1\n#else\n#define F(x) get_local_id(x)\n#endif\n"


@pytest.mark.parametrize(
    ("text", "options", "others"),
    [
        (LANE + OPTIONAL, [], ["-DS"]),
        (f"#ifdef S\n{LANE}#endif\n{OPTIONAL}", [], ["-DS"]),
        (
            LANE + "int one(void) { return 1; }\n" + PLAIN.replace("1", "F()"),
            ["-DF=one"],
            ["-DF=lane"],
        ),
        (
            CHOSEN.replace("F 1", "F(x) 1") + PLAIN.replace("1", "F(0)"),
            [],
            ["-DN=1"],
        ),
    ],
)
def test_a_new_group_is_kept_from_a_build_that_reads_it(text, options, others):
    fix = fix_of(text, T["SetGroup"]((8,)), options=options)
    assert fix.is_beside
    assert fix.kernel in built(fix, *options)
    assert fix.kernel not in built(fix, *others)


def test_a_default_that_is_code_may_be_given_another_value():
    text = "#ifndef OP\n#define OP(a, b) a + b\n#endif\n" + SUM.replace("START", "0")
    fix = fix_of(text, T["SplitAccumulator"](Site(6), 2), x="zeros:64", n=64)
    assert "v_1" in built(fix)["k"]
    assert "v_1" not in built(fix, "-DOP=max")["k"]


def test_a_macro_whose_name_is_pasted_is_seen():
    text = """#define OF(axis) SIZE_##axis
kernel void k(global float *y) {
    float t[64];
    for (int j = 0; j < OF(X); j++) t[j] = j;
    y[get_global_id(0)] = t[get_global_id(0) % OF(X)];
}"""
    fix = fix_of(text, T["ShrinkPrivate"]("t", 4), options=["-DSIZE_X=4"])
    assert "t [ 4 ]" in built(fix, "-DSIZE_X=4")["k"]
    assert "t [ 64 ]" in built(fix, "-DSIZE_X=8")["k"]


def test_a_variable_in_a_pinned_macro_does_not_pass_for_zero():
    text = """kernel void k(global float *y, int n) {
    float t[64];
    for (int j = 0; j < 4 + EXTRA; j++) t[j] = j;
    y[get_global_id(0)] = t[3 + EXTRA];
}"""
    fix = fix_of(text, T["ShrinkPrivate"]("t", 4), options=["-DEXTRA=0"], n=3)
    assert "t [ 4 ]" in built(fix, "-DEXTRA=(0)")["k"]
    source = replace(fix.source, options=("-DEXTRA=n",))
    assert read_program(flatten(source), {}).unit.skipped  # the build fails at the guard


@pytest.mark.parametrize("options", [(), ("-DHINT",)])
def test_a_head_that_the_preprocessor_chooses_is_copied_whole(options):
    text = """#ifdef HINT
    kernel __attribute__((vec_type_hint(float)))
    #else
    kernel
    #endif
    void k(global float *y, global float *x) { for (int j = 0; j < 9; j++) *y += x[j]; }"""
    fix = fix_of(text, T["AddRestrict"](), options=options, x="zeros:9")
    assert "restrict" in built(fix, *options)["k_fast"]
    for other in [(), ("-DHINT",)]:
        assert "restrict" not in built(fix, *other)["k"]


def test_a_bound_that_shrinks_with_an_argument_still_lets_any_size_in():
    text = """kernel void k(global float *a, int n, int t) {
        int i = get_global_id(0);
        if (i < n - 1 - t) a[i + t] += 1;
    }"""
    kernel = kernel_of(text, (1024,), a="zeros:1024", n=1024, t=5)
    made = package(Chain.start(kernel).then(SetGroup((64,))))
    odd = Invocation(Launch((1000,)), {"n": 1000, "t": 0})
    assert made.dispatch(odd).launch.global_size == (1024,)
    assert made.dispatch(Invocation(odd.launch, {"n": 1010, "t": 0})) is None


def test_exec_can_take_a_fix_that_no_guard_on_macros_could_hold():
    text = """kernel void k(global float *a, global const float *b) {
        int i = get_global_id(0);
        float x = b[i];
        a[i] = MIXED;
    }"""
    kernel = kernel_of(text, (1024,), options=["-DMIXED=x*x+1"], a="zeros:1024", b="zeros:1024")
    chain = Chain.start(kernel).then(SetGroup((64,)), Widen(lanes=4))
    with pytest.raises(CannotRewriteError, match="cannot test"):
        package(chain)
    assert package_for_exec(chain).is_for_one_build


def test_no_if_tests_an_option_that_may_as_well_be_a_float():
    text = PLAIN.replace("+= 1", "= pow(y[0], POWER)")
    with pytest.raises(CannotRewriteError, match="POWER"):
        fix_of(text, T["ExpandPowers"](), options=["-DPOWER=2"])
    assert fix_of(f"#define POWER 2\n{text}", T["ExpandPowers"]()).macros
