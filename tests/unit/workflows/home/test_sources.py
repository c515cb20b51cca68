"""Finding a kernel's own source, and patching it. Each host here prints what it would build."""

import subprocess
import sys
import textwrap

import pytest
from homes import apply_with, contents, note_ids, untraced_fix, write
from kernels import subject_of

from clwhy.frontend.tokens import code_tokens
from clwhy.records.errors import InputError
from clwhy.records.run import Frame
from clwhy.transforms.registry import transforms
from clwhy.workflows.home.patches import patches

T = transforms()
ARGS = {"x": "random:64", "y": "zeros:64"}
KERNEL = """\
kernel void k(global const float *x, global float *y) {
    int i = get_global_id(0);
    float sum = 0;
    for (int j = 0; j < STEPS; j++)
        sum += x[(i + j) % 64] / (i + 4.0f);
    y[i] = sum;
}
"""
DEFINE = "#define STEPS 8\n"
TEXT = DEFINE + KERNEL
COMMENTED = "// The mean.\n" + TEXT.replace("m = 0;", 'm = 0;  // "so far", \\ 100%')
LINES = TEXT.splitlines()
STEPS = {"beside": [T["Jam"]((2,))], "in place": [T["UseReciprocals"]()]}


def each(form, lines=LINES):
    return "\n".join(form.format(line) for line in lines)


def c_host(before, body="", source="source"):
    return f'#include <stdio.h>\n{before}\nint main() {{\n{body}\nprintf("%s", {source});\n}}\n'


def py_host(code):
    return {"host.py": f"import re, textwrap\n{code}\nprint(source)\n"}


QUOTED = each('    "{}\\n"')
DOUBLED = KERNEL.replace("{", "{{").replace("}", "}}")
PERCENT = KERNEL.replace("%", "%%")
HOSTS = {
    "file": {"k.cl": COMMENTED} | py_host("source = open('k.cl').read()"),
    "file with CRLF": {"k.cl": COMMENTED.replace("\n", "\r\n")}
    | py_host("source = open('k.cl').read()"),
    "file without its last line end": {"k.cl": TEXT.rstrip()}
    | py_host("source = open('k.cl').read()"),
    "file in Latin-1": {"k.cl": ("/* é */\n" + TEXT).encode("latin-1")}
    | py_host("source = open('k.cl', encoding='latin-1').read()"),
    "comments stripped": {"cl/k.ocl": COMMENTED}
    | py_host("source = re.sub('//.*', '', open('cl/k.ocl').read())"),
    "files joined": {"a.h": "#define STEPS (2 * N)\n", "k.cl": '#include "a.h"\n' + KERNEL}
    | py_host(
        "source = '#define N 4\\n' + open('a.h').read() + open('k.cl').read().split('\\n', 1)[1]"
    ),
    "file as a format": {"k.cl": "#define STEPS %(n)d\n" + PERCENT}
    | py_host("source = open('k.cl').read() % {'n': 8}"),
    "triple quotes": py_host(f'source = """\n{TEXT}"""'),
    "raw triple quotes": py_host(f"source = r'''{COMMENTED}'''"),
    "indented": py_host(
        f'if True:\n    source = textwrap.dedent("""\n{textwrap.indent(TEXT, " " * 8)}    """)'
    ),
    "f-string": py_host(f'n = len("12345678")\nsource = f"""\n#define STEPS {{n}}\n{DOUBLED}"""'),
    "format": py_host(f'source = """\n#define STEPS {{}}\n{DOUBLED}""".format(8)'),
    "percent": py_host(f'N = 8\nsource = """\n#define STEPS %d\n{PERCENT}""" % N'),
    "Python literals": py_host(f"source = (\n{QUOTED}\n)"),
    "joined list": py_host('source = "\\n".join([\n' + each('    "{}",') + "\n])"),
    "literals": {"host.c": c_host(f"const char *source =\n{QUOTED};")},
    "literals with CRLF": {
        "host.c": c_host(f"const char *source =\n{QUOTED};").replace("\n", "\r\n")
    },
    "literals without line ends": {
        "host.c": c_host(
            'const char *source = "#define STEPS 8\\n"\n' + each('"{}"', LINES[1:]) + ";"
        )
    },
    "one literal": {"host.c": c_host('const char *source = "\\\n' + each("{}\\n\\") + '\n";')},
    "macro": {
        "host.c": c_host("#define SOURCE \\\n" + each('  "{}\\n" \\') + '\n""', "", "SOURCE")
    },
    "array": {
        "host.c": c_host(
            "const char *lines[8] = {\n" + each('    "{}\\n",') + "\n};",
            'for (int i = 0; i < 8; i++) printf("%s", lines[i]);',
            '""',
        )
    },
    "sprintf": {
        "host.c": c_host(
            "char source[9000];",
            'sprintf(source, "#define STEPS %d\\n"\n'
            + each('    "{}\\n"', PERCENT.splitlines())
            + ", 8);",
        )
    },
    "stream": {
        "host.cpp": "#include <sstream>\n"
        + c_host(
            "std::ostringstream out;",
            'int n = 8;\nout << "#define STEPS " << n << "\\n";\n'
            + each('out << "{}" << std::endl;', LINES[1:]),
            "out.str().c_str()",
        )
    },
    "raw": {"host.c": c_host(f'const char *source = R"CL(\n{COMMENTED})CL";')},
    "included raw": {
        "k.cl": f'R"(\n{TEXT})"\n',
        "host.c": c_host('const char *source =\n#include "k.cl"\n;'),
    },
    "stringified": {
        "host.c": c_host(
            "#define CODE(...) #__VA_ARGS__\n"
            f'const char *source = "#define STEPS 8\\n" CODE(\n{KERNEL});'
        )
    },
}


def printed(folder):
    if (folder / "host.py").exists():
        command = [sys.executable, "-S", "host.py"]
    else:
        command = [folder.parent / "host"]
        build = ["gcc", "host.c"] if (folder / "host.c").exists() else ["g++", "host.cpp"]
        subprocess.run([*build, "-w", "-o", *command], cwd=folder, check=True)
    return subprocess.run(command, cwd=folder, check=True, capture_output=True).stdout.decode()


def words(text):
    text = text.replace('_Pragma("unroll")', "#pragma unroll")
    return [token.text for token in code_tokens(text)]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    return tmp_path / "project"


def patches_of(folder, files, text=TEXT, kind="beside"):
    write(folder, files)
    made = patches([untraced_fix(folder, text, *STEPS[kind], **ARGS)])
    return made, made.fixes[0]


@pytest.mark.parametrize("kind", STEPS)
@pytest.mark.parametrize("host", HOSTS)
def test_the_patched_host_builds_the_fixed_source(folder, host, kind):
    write(folder, HOSTS[host])
    fix = untraced_fix(folder, printed(folder), *STEPS[kind], **ARGS)
    before, made = contents(folder), patches([fix])
    assert contents(folder) == before
    (found,) = made.fixes
    assert found.patch == "fixes.patch", found.notes
    lines = before[folder / found.source.file].splitlines()
    assert b"kernel void k" in lines[found.source.line - 1]
    apply_with("git" if kind == "beside" else "patch", made)
    assert words(printed(folder)) == words(fix.package.source.files["k.cl"])
    for file, text in contents(folder).items():
        assert (text.count(b"\r\n") == text.count(b"\n")) == (b"\r\n" in before[file])
        assert text.isascii() == before[file].isascii()


@pytest.mark.parametrize(
    "text",
    [TEXT.replace("4.0f", "2.0f"), TEXT.replace(" 8", " 9"), TEXT + "void more(void) {}\n"],
    ids=["body", "macro", "more"],
)
def test_a_file_that_differs_is_not_claimed(folder, text):
    made, fix = patches_of(folder, {"k.cl": text})
    assert (fix.extent, fix.source, note_ids(fix)) == ("none", None, ["not-found"])
    assert not made.patches
    assert set(fix.by_hand) == set(made.files) == {"k.diff", "k.c"}


@pytest.mark.parametrize(
    ("files", "chosen", "notes"),
    [
        ({"a/k.cl": TEXT, "b/k.cl": TEXT}, "a/k.cl", ["twins"]),
        ({"a.cl": "// old\n" + TEXT, "b.cl": TEXT}, "b.cl", []),
        ({"build/k.cl": TEXT, "build/CMakeCache.txt": "", "src/k.cl": TEXT}, "src/k.cl", []),
        ({"out/.clwhy-written": "", "out/k.cl": TEXT, "src/k.cl": TEXT}, "src/k.cl", []),
    ],
    ids=["twins", "comments", "copied", "a run's folder"],
)
def test_of_several_files_the_likeliest_is_patched(folder, files, chosen, notes):
    made, fix = patches_of(folder, files, kind="in place")
    assert made.patches[0].files == (str(folder / chosen),)
    assert note_ids(fix) == notes


@pytest.mark.parametrize(
    ("code", "text"),
    [
        (f'source = f"""{DEFINE}{DOUBLED.replace("4.0f", "{scale}")}"""', TEXT),
        (f'source = f"""{DEFINE}{DOUBLED.replace("= sum", "= {sign}sum")}"""', TEXT),
        (
            f'source = f"typedef {{t}} real;" + """\n{TEXT.replace("float sum", "real sum")}"""',
            "typedef float real;\n" + TEXT.replace("float sum", "real sum"),
        ),
        (
            'source = "typedef double real;" if wide else "typedef float real;"\n'
            f'source += """\n{TEXT.replace("float sum", "real sum")}"""',
            "typedef float real;\n" + TEXT.replace("float sum", "real sum"),
        ),
        (f'source = """{TEXT}"""\nif wide:\n    source = source.replace("float", "double")', TEXT),
    ],
    ids=["a value", "an empty value", "a type", "a choice", "replaced for other inputs"],
)
def test_generated_code_is_found_but_not_patched(folder, code, text):
    write(folder, py_host(code))
    site = Frame(str(folder / "host.py"), 1)
    made = patches([untraced_fix(folder, text, *STEPS["beside"], site=site, **ARGS)])
    (fix,) = made.fixes
    assert (fix.extent, note_ids(fix), made.patches) == ("none", ["generated"], ())
    assert fix.source.file == str(folder / "host.py")


@pytest.mark.parametrize(("steps", "notes"), [("beside", ["no-lines"]), ("powers", ["generated"])])
@pytest.mark.parametrize("value", ["2.0f", "2"])
def test_a_generated_macro_may_vary_unless_the_fix_rests_on_its_value(folder, steps, notes, value):
    kernel = KERNEL.replace("STEPS", "8").replace("= sum", "= pow(sum, POWER)")
    write(folder, {"k.cl": kernel})
    steps = STEPS.get(steps, [T["ExpandPowers"]()])
    made = patches([untraced_fix(folder, f"#define POWER {value}\n{kernel}", *steps, **ARGS)])
    assert note_ids(made.fixes[0]) == notes


def test_a_helper_that_another_file_has_too_may_be_chosen(folder):
    helpers = [f"float part(float a) {{ return a * {n}.0f; }}\n" for n in (2, 3)]
    text = TEXT.replace("= sum", "= part(sum)")
    files = {"k.cl": text, "twice.cl": helpers[0]}
    assert patches_of(folder, files, helpers[0] + text)[1].patch
    _, fix = patches_of(folder, files | {"thrice.cl": helpers[1]}, helpers[0] + text)
    assert note_ids(fix) == ["generated"]


def test_a_host_that_joins_lines_gets_no_line_comment(folder):
    plain = KERNEL.replace("STEPS", "8")
    made, _ = patches_of(folder, {"k.cl": plain}, plain.replace("\n", ""))
    made.apply()
    assert "k_fast" in words((folder / "k.cl").read_text().replace("\n", ""))


def test_two_fixes_that_copy_one_helper_make_one_patch(folder):
    helper = "float scaled(float a, float b, int n) {\n" + (
        "    for (int j = 0; j < n; j++)\n        a += a / b;\n    return a;\n}\n"
    )
    kernel = "kernel void {}(global const float *x, global float *y) {{\n{}}}\n"
    body = "    y[get_global_id(0)] = scaled(x[0], x[1], 8);\n"
    text = helper + kernel.format("k", body) + kernel.format("other", body)
    write(folder, {"k.cl": text})
    fixes = [untraced_fix(folder, text, *STEPS["in place"], name=n, **ARGS) for n in ("k", "other")]
    made = patches(fixes)
    assert [fix.extent for fix in made.fixes] == ["whole"] * 2
    apply_with("git", made)
    functions = subject_of((folder / "k.cl").read_text(), **ARGS).program.unit.functions
    assert len(functions) == 5


def test_a_source_that_would_outgrow_its_buffer_is_left(folder):
    host = HOSTS["sprintf"]["host.c"].replace("source[9000];", "source[2 * 150];")
    write(folder, {"host.c": host + "// clCreateProgramWithSource(context, 1, &source)"})
    site = Frame(str(folder / "host.c"), 1)
    made = patches([untraced_fix(folder, TEXT, *STEPS["beside"], site=site, **ARGS)])
    assert (note_ids(made.fixes[0]), made.patches) == (["no-room"], ())


def test_the_file_that_the_host_names_wins(folder):
    write(folder, {"a/k.cl": TEXT, "b/k.cl": TEXT} | py_host("source = open('b/k.cl').read()"))
    site = Frame(str(folder / "host.py"), 1)
    (fix,) = patches([untraced_fix(folder, TEXT, *STEPS["in place"], site=site, **ARGS)]).fixes
    assert (fix.source.file, fix.notes) == (str(folder / "b/k.cl"), ())


def test_apply_changes_nothing_after_a_file_has_changed(folder):
    made, _ = patches_of(folder, {"k.cl": TEXT})
    write(folder, {"k.cl": TEXT + "\n"})
    with pytest.raises(InputError, match="has changed"):
        made.apply()
    assert (folder / "k.cl").read_text() == TEXT + "\n"


def test_an_installed_file_is_left(folder):
    package = folder / "venv" / "site-packages" / "library"
    write(package, {"k.cl": TEXT})
    fix = untraced_fix(folder, TEXT, *STEPS["in place"], options=[f"-I{package}"], **ARGS)
    made = patches([fix])
    assert [(one.installed, one.folder) for one in made.patches] == [(True, str(package))]
    assert made.apply() == []
    assert (package / "k.cl").read_text() == TEXT
    assert patches([untraced_fix(package, TEXT, *STEPS["in place"], **ARGS)]).apply()
