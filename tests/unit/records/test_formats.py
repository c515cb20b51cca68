import json
import re
import runpy
import tomllib

import jsonschema
import pytest
from support import DATA, ROOT, clwhy_json

import clwhy as api
from clwhy.cases.load import Flags, load_case
from clwhy.hardware.targets import resolve_target
from clwhy.records.check import CheckReport, FileCheck
from clwhy.records.json import to_json
from clwhy.records.stored import DOCUMENTS, MAX_BYTES, read_result
from clwhy.workflows.tune.table import read_table

STORED = DATA / "stored"
SCHEMAS = ROOT / "src" / "clwhy" / "schemas"
RESULTS = sorted(DOCUMENTS.keys() - {"failure"})


def validate(document, name):
    jsonschema.validate(document, json.loads((SCHEMAS / f"{name}.schema.json").read_text()))


def sample(kind):
    return json.loads((STORED / f"{kind}.json").read_text())


def assert_within(old, new, place="$"):
    if isinstance(old, dict):
        for key in old:
            assert key in new, f"{place}.{key} is lost"
            assert_within(old[key], new[key], f"{place}.{key}")
    elif isinstance(old, list):
        for one, other in zip(old, new, strict=True):
            assert_within(one, other, f"{place}[]")
    else:
        assert old == new, place


def test_the_schemas_are_current():
    made = runpy.run_path(str(ROOT / "scripts" / "formats.py"))["schemas"]()
    published = {path.name: path.read_text() for path in SCHEMAS.iterdir()}
    stale = [name for name in made | published if made.get(name) != published.get(name)]
    assert not stale, "run: python scripts/formats.py"


@pytest.mark.parametrize("kind", DOCUMENTS)
def test_a_stored_sample_fits_its_schema(kind):
    validate(sample(kind), kind)
    assert not re.search(r'[" ]/\w+/', json.dumps(sample(kind))), "it names a folder"


@pytest.mark.parametrize("kind", RESULTS)
def test_a_stored_sample_still_opens_whole(kind):
    result = api.load(STORED / f"{kind}.json")
    assert_within(sample(kind), json.loads(result.to_json()))
    assert type(result).__name__ in api.__all__
    assert str(result).strip()
    assert "Next:" not in str(result)


def test_the_stored_case_and_profile_still_serve():
    case = load_case(STORED / "case.toml", Flags())
    assert (case.launch.local_size, case.args["n"]) == ((64, 1), 1024)
    assert read_table(case).values == {"ROWS": [1, 8, 64]}
    profile = resolve_target(str(STORED / "peak.json"))
    assert profile.ceilings.fp32_gflops == sample("peak")["ceilings"]["fp32_gflops"]


@pytest.mark.parametrize(
    "command",
    [
        "check case.toml",
        "devices",
        "occupancy --target h100-sxm --local 128",
        "peak --target mali-t628-mp6",
        "compare peak.json peak.json",
    ],
)
def test_fresh_output_fits_its_schema(command):
    validate(clwhy_json(*command.split(), cwd=STORED), command.split()[0])


def test_a_schema_refuses_what_is_wrong():
    for change in ({"schema": 2}, {"kind": "peak"}, {"time": {"median_s": "fast"}}):
        with pytest.raises(jsonschema.ValidationError):
            validate(sample("explain") | change, "explain")
    with pytest.raises(jsonschema.ValidationError):
        validate({"source": "k.cl", "tune": {"lokal": "auto"}}, "case")


def test_every_case_file_fits_the_schema():
    for path in [STORED / "case.toml", *ROOT.glob("examples/*/*.toml")]:
        validate(tomllib.loads(path.read_text()), "case")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_result_opens_as_powershell_redirects_it(tmp_path, encoding):
    path = tmp_path / "result.json"
    path.write_text((STORED / "tune.json").read_text(), encoding, newline="\r\n")
    assert read_result(path) == read_result(STORED / "tune.json")


def test_keys_of_a_later_version_are_passed_over(tmp_path):
    (tmp_path / "report.json").write_text(json.dumps(sample("run") | {"later": [1]}))
    assert read_result(tmp_path) == read_result(STORED / "run.json")


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("", "is empty"),
        ('{"kind": "explain", "schema": 1, "device": {"na', "cut short"),
        ("smooth · 361 µs", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ('{"traceEvents": []}', "not a result of clwhy"),
        ('{"schema": 1, "kind": ["explain"]}', "not a result of clwhy"),
        ('{"schema": 2, "kind": "explain"}', "Upgrade clwhy"),
        ('{"schema": 1, "kind": "later"}', "does not know"),
        ('{"schema": 1, "kind": "peak"}', "missing required field `device`"),
        ('{"schema": 1, "kind": "failure", "message": "No answer."}', "failed. No answer"),
        (" " * (MAX_BYTES + 1), "too large"),
    ],
    ids=lambda value: value[:20],
)
def test_what_is_no_result_is_refused_with_the_cause(tmp_path, text, complaint):
    (tmp_path / "result.json").write_text(text, "utf-8")
    with pytest.raises(api.InputError, match=complaint):
        api.load(tmp_path / "result.json")


def test_a_path_that_is_not_utf8_survives(tmp_path):
    report = CheckReport(target="t", files=(FileCheck(path="caf\udce9.cl", parsed=True),))
    (tmp_path / "result.json").write_text(to_json(report), "ascii")
    assert read_result(tmp_path / "result.json") == report
