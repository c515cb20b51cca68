"""`clwhy.check`, on text and on files."""

import pytest
from support import clwhy as command

import clwhy

STRIDED = "kernel void k(global float *x) {\n x[get_global_id(0) * STEP] = 1;\n}"


def test_text_is_checked_with_its_options_and_target():
    result = clwhy.check(STRIDED, options=["-DSTEP=64"], target="rx-580")
    assert isinstance(result, clwhy.CheckResult)
    assert "580" in result.target
    found = [(finding.id, finding.file, finding.line) for finding in result.findings]
    assert found == [("uncoalesced-access", "<source>", 2)]


def test_paths_give_what_the_command_gives(tmp_path):
    (tmp_path / "a.cl").write_text(STRIDED.replace("STEP", "64"))
    (tmp_path / "b.cl").write_text("kernel void broken( {")
    result = clwhy.check(path for path in sorted(tmp_path.iterdir()))
    assert [file.parsed for file in result.files] == [True, False]
    assert result.to_json() + "\n" == command("check", tmp_path, "--json").stdout


@pytest.mark.parametrize(
    ("source", "cause"),
    [([], "source:"), (3, "source:"), ([STRIDED, "a.cl"], "source:"), ("absent.cl", "absent.cl")],
)
def test_a_bad_source_is_named(source, cause):
    with pytest.raises(clwhy.InputError, match=cause):
        clwhy.check(source)
