"""The preprocessor against C's rules, and against the system's own on random programs."""

import contextlib
import random
import shutil
import subprocess

import pytest

from clwhy.frontend.expand import UnreadableError, expand
from clwhy.frontend.files import read_source
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.frontend.tokens import code_tokens, directives, spliced_words, tokenize, words_in
from clwhy.records.errors import InputError
from clwhy.records.source import Source

needs_cpp = pytest.mark.skipif(not shutil.which("cpp"), reason="needs a C preprocessor")
SEEDS = range(150)


def words(text):
    return [token.text for token in code_tokens(text)]


def ours(text):
    return words(expand(flatten(Source("k.cl", {"k.cl": text})), {}).text)


def theirs(text, folder=None):
    """None if it refuses the text."""
    command = ["cpp", "-P", "-undef", "-w", "-I.", "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True, cwd=folder)
    return None if done.returncode else words(done.stdout)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#define A A + B\n#define B A\nA B", "A + A A + B"),
        ("#define f(x) x * g\n#define g(x) f(x)\nf(2)(9)", "2 * 9 * g"),
        ("#define F(x) [x]\n#define G F\nG(1) F + F\n(2)", "[1] F + [2]"),
        ("#define C(a, b, c) a ## b ## c\nC(1,,3) C(,,) C(x,y,)", "13 xy"),
        ('#define S(x) #x\n#define X(x) S(x)\n#define N 4\nX(a.N  "\\n")', r'"a.4 \"\\n\""'),
        ("#define P(f, ...) p(f, ## __VA_ARGS__)\nP(1) P(1, 2, 3)", "p(1) p(1, 2, 3)"),
        ("#define F(a, b) a - b\nF(1,\n#ifdef X\n2\n#else\n3\n#endif\n)", "1 - 3"),
        ("#define HAS defined(X)\n#define X 0\n#if HAS\nyes\n#endif", "yes"),
        ("#if 0\nit's off\n#else\n/*\n#error no\n*/ on\n#endif", "on"),
        ("#define L __LINE__\n\nL __COUNTER__ __COUNTER__", "3 0 1"),
        ("#if -7 / 2 == -3 && -1 > 0u && !(0 && 1 / 0) && 'a' == 97 && true\nc\n#endif", "c"),
        ("#if 1 << (1ul << 62)\nhuge\n#elif !__has_builtin(x)\nnone\n#endif", "none"),
        ('#define AB 7\nA\\\nB fl\\\r\noat +\\\n= "a\\\nb"', '7 float += "ab"'),
        ("#def\\\nine F\\\n(x) x#\\\n#2\n#if F(1) == 1\\\n2\nyes\n#endif", "yes"),
        ("#define S(x) #x\nS(mov; \\n '\\\\')", r""" "mov; \n '\\\\'" """),
        ("#if '\\377' < 0 && '\\xff' == -1 && '\\x7f' > 0\nsigned\n#endif", "signed"),
        ("#define X\n#if 0\n#elifndef X\na\n#elifdef X\nb\n#else\nc\n#endif", "b"),
        ('#define X 1\n#pragma push_macro("X")\n#undef X\nX\n#pragma pop_macro("X")\nX', "X 1"),
    ],
)
def test_the_corners_of_c(text, expected):
    assert ours(text) == words(expected)


def test_a_word_that_a_backslash_splits_keeps_its_place():
    text = "a \\\nfl\\\noat\\\n+b"
    found = spliced_words(text, 1, len(text))
    assert [text[word.start : word.end] for word in found] == ["fl\\\noat", "+", "b"]


def with_headers(folder, text, *options):
    (folder / "lib").mkdir()
    (folder / "lib" / "a.h").write_text('a\n#define NEXT "b.h"\n')
    (folder / "lib" / "b.h").write_text("b\n")
    flat = flatten(read_source(folder / "k.cl", [f"-I{folder}/lib", *options], text))
    return expand(flat, {}).text.split()


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("#include H\n#include NEXT", ["-DH=<a.h>"], "a b"),
        ('#include "a.h"\n#include NEXT', [], "a b"),
        ("#define Q(x) #x\n#define S(x) Q(x)\n#include S(DIR/b.h)", ["-DDIR=lib"], "b"),
        ('#ifndef H\n#define H "a.h"\n#endif\n#include H', [], "a"),
        ('#ifndef H\n#define H "a.h"\n#endif\n#include H', ['-DH="b.h"'], "b"),
        ("#ifdef H\n#include H\n#endif\nk", [], "k"),
        ('#if __has_include("a.h") && !__has_include(<c.h>)\n#include "a.h"\n#endif', [], "a"),
        ("#ifdef __has_include\n#if __has_include(<b.h>)\nyes\n#endif\n#endif", [], "yes"),
        ('#if 0\n#include "b.h"\n#elifndef X\n#include "b.h"\n#endif', [], "b"),
    ],
)
def test_headers_that_macros_and_conditions_name(tmp_path, text, options, expected):
    assert with_headers(tmp_path, text, *options) == expected.split()


@pytest.mark.parametrize(
    "definitions",
    ['#ifdef X\n#define H "a.h"\n#else\n#define H "b.h"\n#endif', "#define H(\n", "#define H a.h"],
)
def test_a_header_whose_name_is_in_doubt_is_never_guessed(tmp_path, definitions):
    with pytest.raises(UnreadableError, match=r"one definition|malformed"):
        with_headers(tmp_path, f"{definitions}\n#include H")


def test_a_condition_is_never_run_as_python(tmp_path):
    with contextlib.suppress(UnreadableError):
        ours(f'#if __import__("os").mkdir("{tmp_path}/ran")\n#endif')
    assert not list(tmp_path.iterdir())


def test_unrolled_rounds_are_well_within_the_limits():
    text = """
        #define ROT(x, n) (((x) >> (n)) | ((x) << (64 - (n))))
        #define MIX(x) (ROT(x, 28) ^ ROT(x, 34) ^ ROT(x, 39))
        #define STEP(a, b, c, i) { a += MIX(b) + (MIX(c) & w[(i) & 15]); c ^= a; }
        #define FOUR(F, i) F(i) F(i + 1) F(i + 2) F(i + 3)
        #define ROUND(i) STEP(x, y, z, i) STEP(y, z, x, i) STEP(z, x, y, i)
        """
    assert len(ours(text + "FOUR(ROUND, 0)\n" * 50)) > 100_000


def test_names_in_other_scripts_and_wide_spaces_are_read():
    text = "kernel void k(global int *größe) {\u3000int Δt = 2;\u200b größe[0] = Δt; }\x1a"
    program = read_program(flatten(Source("k.cl", {"k.cl": text})), {})
    assert program.problem is None
    assert program.unit.functions["k"].parameters[0].name == "größe"


def random_macros(rng):
    arities = {name: rng.choice([None, None, 0, 1, 2]) for name in "ABCDE"}

    def code(depth, atoms):
        name = rng.choice([*arities, *arities, *atoms])
        if arities.get(name) is None or not depth or rng.random() < 0.15:
            return name
        return f"{name}({', '.join(several(depth - 1, atoms) for _ in range(arities[name]))})"

    def several(depth, atoms):
        return " ".join(code(depth, atoms) for _ in range(rng.randrange(4)))

    lines = []
    for name, arity in arities.items():
        parameters = ["x", "y"][: arity or 0]
        atoms = ["1", "+", "v", "(v)", *parameters * 3]
        atoms += [form.format(p) for p in parameters for form in ("v ## {}", "{0} ## x")]
        head = name if arity is None else f"{name}({', '.join(parameters)})"
        lines.append(f"#define {head} {several(1, atoms)}")
    return "\n".join([*lines, *(several(2, ["2", "w"]) + " ;" for _ in range(3))])


def random_arithmetic(rng, depth):
    if not depth or rng.random() < 0.1:
        return rng.choice(["0", "1", "7", "3u", "010", "0xffffffffffffffff", "'0'", "defined U"])
    a, b, c = (random_arithmetic(rng, depth - 1) for _ in range(3))
    sign = rng.choice(["+", "-", "*", "/", "%", "&", "|", "^", "&&", "||", "<", ">=", "==", "!="])
    forms = [f"{a} {sign} {b}", f"({a} {sign} {b})", f"{rng.choice('-~!')} {a}"]
    return rng.choice([*forms, f"({a} ? {b} : {c})", f"({a} {rng.choice(['<<', '>>'])} 3)"])


@needs_cpp
def test_random_macros_expand_as_in_c():
    texts = [random_macros(random.Random(seed)) for seed in SEEDS]
    valid = {text: expected for text in texts if (expected := theirs(text)) is not None}
    assert len(valid) > len(texts) / 2
    for text, expected in valid.items():
        assert ours(text) == expected, text


@needs_cpp
def test_random_conditions_hold_as_in_c():
    for seed in SEEDS:
        value = random_arithmetic(random.Random(seed), 3)
        tests = ("< 0", "& 1", "& 2", "& 4", "> 9")
        text = "".join(f"#if ({value}) {test}\n{n}\n#endif\n" for n, test in enumerate(tests))
        try:
            result = ours(text)
        except UnreadableError:
            result = None
        assert result == theirs(text), value


@needs_cpp
def test_random_headers_are_included_as_in_c(tmp_path):
    for seed in SEEDS[::2]:
        rng = random.Random(seed)
        for n in range(6):
            lines = [f'#include "{rng.randint(n + 1, 5)}.h"\n' for _ in range(3 * (n < 5))]
            forms = ["{}", "{}", "#if 0\n{}#endif\n", "#if 1\n#else\n{}#endif\n", "#undef G4\n{}"]
            body = "".join(rng.choice(forms).format(line) for line in lines) + f"h{n}\n"
            guard = f"#ifndef G{n}\n#define G{n}\n{body}"
            files = [body, f"{guard}#endif", f"{guard}#endif\nz", f"{guard}#else\ne\n#endif"]
            files += [f"#pragma once\n{body}", guard.replace(f"G{n}", "SHARED", 2) + "#endif"]
            (tmp_path / f"{n}.h").write_text(rng.choice(files))
        text = expand(flatten(read_source(tmp_path / "0.h")), {}).text
        assert words(text) == theirs('#include "0.h"', tmp_path), seed


@pytest.mark.parametrize("form", ["#pragma once\n{1}", "#ifndef G{0}\n#define G{0}\n{1}#endif"])
def test_a_library_of_guarded_headers_does_not_multiply(tmp_path, form):
    for n in range(40):
        body = "".join(f'#include "{m}.h"\n' for m in range(n)) + f"h{n}\n"
        (tmp_path / f"{n}.h").write_text(form.format(n, body))
    text = expand(flatten(read_source(tmp_path / "39.h")), {}).text
    assert text.split() == [f"h{n}" for n in range(40)]


SCRAPS = [
    *"\n\n\n\r ()(),,\"'\\#/*xF1?:é\t",
    *("\n#define F(x, ...) ", "\n#define x ", "\n#if ", "\n#endif", "\n#else", "\n#undef "),
    *("\n#pragma ", "unroll ", "\n#include ", "defined ", "##", "__VA_ARGS__", "/*", "*/", "//"),
]


def test_any_text_is_expanded_or_refused_and_split_alike_by_both_scanners():
    for seed in range(20 * len(SEEDS)):
        rng = random.Random(seed)
        text = "".join(rng.choices(SCRAPS, k=rng.randrange(40)))
        with contextlib.suppress(UnreadableError, InputError):
            ours(text)
        code = [(token.text, token.start) for token in code_tokens(text)]
        assert [word[:2] for word in words_in(text, 0, len(text))] == code, repr(text)
        kept = [t.text for t in tokenize(text) if t.is_code or t.kind == "newline"]
        after = zip(["\n", *kept], kept, strict=False)
        marks = sum(word == "#" and before in ("\n", "\r", "\r\n") for before, word in after)
        assert len(list(directives(text))) == marks, repr(text)
