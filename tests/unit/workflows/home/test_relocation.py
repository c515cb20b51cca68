"""A finding's lines in the user's own files."""

from homes import untraced_fix, write

from clwhy.records.finding import Finding
from clwhy.records.source import Location
from clwhy.transforms.registry import transforms
from clwhy.workflows.home.origins import Origins
from clwhy.workflows.home.project import Project
from clwhy.workflows.home.relocation import _Mover

HELPER = "float twice(float value) {\n    return value * 2;\n}\n"
KERNEL = "kernel void k(global float *y) {\n    y[get_global_id(0)] = twice(y[64]);\n}\n"


def moved(folder, files, message):
    write(folder, files)
    fix = untraced_fix(folder, HELPER + KERNEL, transforms()["SetGroup"]((32,)), y="zeros:128")
    source = fix.original.source
    mover = _Mover(Origins(Project(fix.saved), source), Location(source.path, 4))
    return mover.record(Finding(id="any", file=source.path, line=5, message=message))


def test_a_sentence_names_the_file_of_a_line_that_lies_elsewhere(tmp_path):
    files = {"a.cl": "\n" * 6 + HELPER, "k.cl": KERNEL}
    found = moved(tmp_path, files, "On line 5, 4 loads wait for line 2.")
    assert (found.file, found.line) == (str(tmp_path / "k.cl"), 2)
    assert found.message == "On line 2, 4 loads wait for line 8 of a.cl."


def test_a_finding_names_neither_of_two_files_that_match_alike(tmp_path):
    found = moved(tmp_path, dict.fromkeys(["a/k.cl", "b/k.cl"], "\n" + HELPER + KERNEL), "")
    assert (found.line, found.file.startswith(str(tmp_path))) == (5, False)
