"""Input past a stated limit is refused. benchmarks/limits.py shows how fast."""

import re

import pytest
from oversized import KERNEL, OTHERS, SOURCES
from support import ROOT

from clwhy.cases.load import Flags, load_case
from clwhy.frontend import limits
from clwhy.frontend.expand import expand
from clwhy.frontend.files import read_source
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.records.errors import InputError


@pytest.mark.parametrize("name", SOURCES)
def test_a_source_past_a_limit_is_refused_before_any_driver_is_loaded(tmp_path, name):
    SOURCES[name].write(tmp_path)
    with pytest.raises(InputError, match=re.escape(SOURCES[name].message)):
        load_case(tmp_path / "c.toml", Flags())


@pytest.mark.parametrize("name", [n for n in OTHERS if OTHERS[n].command == "explain c.toml"])
def test_a_case_past_a_limit_is_refused_before_any_driver_is_loaded(tmp_path, name):
    OTHERS[name].write(tmp_path)
    with pytest.raises(InputError, match=re.escape(OTHERS[name].message)):
        load_case(tmp_path / "c.toml", Flags())


@pytest.mark.parametrize(
    "body",
    [
        "a = " + "(" * 250 + "1" + ")" * 250 + ";",
        "a = " + "(int)" * 250 + "1;",
        "if (a) ; else " * (limits.MAX_CHAIN - 10) + ";",
        "a = a" + "+a" * (limits.MAX_OPERATORS - 100) + ";",
    ],
    ids=["brackets", "casts", "else if", "sum"],
)
def test_code_just_within_the_limits_does_not_crash_the_parser(tmp_path, body):
    (tmp_path / "k.cl").write_text(KERNEL.format(body))
    program = read_program(flatten(read_source(tmp_path / "k.cl")), {})
    assert program.problem in (None, "its code nests too deeply")


def test_long_tables_and_switches_are_not_deep(tmp_path):
    table = "constant int t[] = {" + "-1, " * (limits.MAX_OPERATORS + 1) + "(1)};\n"
    cases = "".join(f"case {n}: " for n in range(limits.MAX_CHAIN + 1))
    (tmp_path / "k.cl").write_text(table + KERNEL.format(f"switch (a) {{ {cases} p[0] = 1; }}"))
    assert expand(flatten(read_source(tmp_path / "k.cl")), {}).text.count("case") > limits.MAX_CHAIN


def test_the_manual_states_the_limits_in_force():
    page = (ROOT / "docs" / "limits.md").read_text()
    for name, value in vars(limits).items():
        if name.startswith("MAX_"):
            assert (f"{value >> 20} MiB" if name.endswith("BYTES") else f"{value:,}") in page
