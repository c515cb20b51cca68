"""Writes the JSON Schemas from the records, and makes any stored sample that is missing.

    python scripts/formats.py

A sample that exists is never made again: it stands for the files that users have kept.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import msgspec

from clwhy.cases.load import _CaseFile, _Stage
from clwhy.records.base import SCHEMA
from clwhy.records.stored import DOCUMENTS
from clwhy.workflows.tune.table import _Written, _WrittenStage

ROOT = Path(__file__).resolve().parent.parent
SCHEMAS, SAMPLES = ROOT / "src" / "clwhy" / "schemas", ROOT / "tests" / "data" / "stored"
DIALECT = "https://json-schema.org/draft/2020-12/schema"
CASE = "case.toml --device cpu"
COMMANDS = {  # in this order: compare reads a sample
    "explain": f"explain {CASE} --budget 10",
    "tune": f"tune {CASE} --budget 20",
    "verify": "verify case.toml case.toml --device cpu",
    "split": "split case.toml",
    "peak": "peak --device cpu --only fp32,saturation",
    "compare": "compare explain.json explain.json",
    "check": "check case.toml --target h100-sxm",
    "occupancy": "occupancy --target rx-580 --local 256 --registers 33 --local-memory 21504",
    "devices": "devices --device cpu",
    "run": "run -o out --budget 0 -- python program.py",
    "failure": f"explain {CASE} -D STEP=;",
}


def schemas():
    """The text of each, by its file's name."""
    made = {kind: result_schema(record) for kind, record in DOCUMENTS.items()}
    made["case"] = case_schema()
    return {f"{name}.schema.json": laid_out(schema) + "\n" for name, schema in made.items()}


def result_schema(record):
    (root,), parts = msgspec.json.schema_components([record])
    name = root["$ref"].rpartition("/")[2]
    schema = parts[name]
    schema["title"] = f"clwhy result: {record.kind()}"
    schema["properties"]["schema"] = {"const": SCHEMA}
    schema["required"].append("schema")
    # By reference, since a result may hold others of its kind.
    return {"$schema": DIALECT, **root, "$defs": parts}


def case_schema():
    """The tables of `tune` are read apart from the rest, and are put in their places here."""
    titles = {
        _CaseFile: "clwhy case file",
        _Stage: "One of [[launches]]",
        _Written: "[tune]",
        _WrittenStage: "A launch's own tune",
    }
    _, parts = msgspec.json.schema_components(titles)
    case, stage, tune, stage_tune = (
        parts[table.__name__] | {"title": title} for table, title in titles.items()
    )
    case["properties"]["tune"] = {"$ref": "#/$defs/Tune"}
    case["properties"]["launches"]["items"] = {"$ref": "#/$defs/Launch"}
    stage["properties"]["tune"] = {"$ref": "#/$defs/LaunchTune"}
    tables = {"Launch": stage, "Tune": tune, "LaunchTune": stage_tune}
    return {"$schema": DIALECT, **case, "$defs": tables}


def laid_out(value, indent="", whole=False):
    """JSON with one line for each field, so that a change reads well as a diff."""
    if whole or not (isinstance(value, dict) and value):
        return json.dumps(value)
    inner = indent + "  "
    lines = []
    for key, item in value.items():
        is_field = isinstance(item, dict) and key != "properties" and "properties" not in item
        lines.append(
            f"{inner}{json.dumps(key)}: {laid_out(item, inner, is_field and key != '$defs')}"
        )
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def make_sample(kind):
    with tempfile.TemporaryDirectory() as folder:
        for path in SAMPLES.glob("*.*"):
            Path(folder, path.name).write_bytes(path.read_bytes())
        command, *rest = COMMANDS[kind].split()
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            [sys.executable, "-m", "clwhy", command, "--json", *rest],
            cwd=folder,
            env=os.environ | {"PATH": path, "CLWHY_CACHE_DIR": folder},
            stdout=subprocess.PIPE,
            text=True,
        )
    assert json.loads(done.stdout)["kind"] == kind, done.stdout
    return re.sub(r"(?<![\w./])/(?:[\w.+-]+/)+", "", done.stdout)  # no folder of this machine


def main():
    SCHEMAS.mkdir(exist_ok=True)
    for name, text in schemas().items():
        (SCHEMAS / name).write_text(text)
    for kind in COMMANDS:
        if not (sample := SAMPLES / f"{kind}.json").exists():
            sample.write_text(make_sample(kind))
            print(f"made {sample.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
