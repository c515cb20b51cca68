"""Opens stored results. Every reader of them comes here."""

import json
import os
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from clwhy.records.base import SCHEMA, Document, Record
from clwhy.records.check import CheckReport
from clwhy.records.comparison import Comparison
from clwhy.records.errors import InputError
from clwhy.records.explanation import Explanation, Failure
from clwhy.records.files import read_limited
from clwhy.records.occupancy import OccupancyReport
from clwhy.records.optimization import Optimization
from clwhy.records.peak import PeakReport
from clwhy.records.rewrite import Verification
from clwhy.records.run import RunReport
from clwhy.records.split import Split
from clwhy.records.survey import DevicesReport
from clwhy.records.tuning import Tuning

MAX_BYTES = 20_000_000

# A file without a `kind` is known by the first of these keys that it has.
_MARKS: dict[str, type[Document]] = {
    "error": Failure,
    "whole_run": Optimization,
    "agrees": Verification,
    "parts": Split,
    "ladder": PeakReport,
    "kernels": RunReport,
    "candidates": Tuning,
    "time": Explanation,
    "files": CheckReport,
    "targets": OccupancyReport,
    "figures": Comparison,
    "devices": DevicesReport,
}
DOCUMENTS = {document.kind(): document for document in _MARKS.values()}

R = TypeVar("R", bound=Record)


def read_result(path: Path) -> Document:
    """Any command's result, as its record. The folder of a run stands for its report."""
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        path /= "report.json"
    document = read_document(path)
    return as_record(path, document, DOCUMENTS[document["kind"]])


def read_document(path: Path) -> dict[str, Any]:
    """A result's JSON, with a `kind` that is known here and is not a failure."""
    document = _parsed(path, read_limited(path, MAX_BYTES))
    if not isinstance(document, dict) or type(document.get("schema")) is not int:
        raise InputError(f"{path} is not a result of clwhy.")
    if document["schema"] != SCHEMA:
        remedy = " Upgrade clwhy." if document["schema"] > SCHEMA else ""
        raise InputError(
            f"{path} has schema {document['schema']}; this clwhy reads schema {SCHEMA}.{remedy}"
        )
    marked = (record.kind() for key, record in _MARKS.items() if key in document)
    kind = document.get("kind") or next(marked, None)
    if not isinstance(kind, str):
        raise InputError(f"{path} is not a result of clwhy.")
    if kind not in DOCUMENTS:
        raise InputError(f"{path} is of the kind '{kind:.40}', which this clwhy does not know.")
    if kind == Failure.kind():
        raise InputError(f"{path} holds no result: that run failed. {document.get('message')}")
    return document | {"kind": kind}


def as_record(path: Path, document: dict[str, Any], record: type[R]) -> R:
    """Keys that the record lacks are passed over: a later version may have added them."""
    try:
        return msgspec.convert(document, record)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise InputError(f"{path} is not as clwhy saved it: {error}.") from None


def _parsed(path: Path, data: bytes) -> object:
    """Given bytes, `json` takes a byte-order mark and PowerShell's UTF-16 by itself."""
    if not data.strip():
        raise InputError(f"{path} is empty: the command that wrote it may have failed.")
    try:
        return json.loads(data, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        text = error.doc.strip() if isinstance(error, json.JSONDecodeError) else ""
        if text.startswith("{") and text.count("{") > text.count("}"):
            raise InputError(f"{path} is not JSON: it is cut short or damaged. {error}.") from None
        raise InputError(
            f"{path} is not JSON: {error}. Save a result with: clwhy COMMAND --json > FILE"
        ) from None


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not a number")
