"""Any result as plain text: its command's report, without the next step."""

from collections.abc import Callable
from functools import partial
from typing import Any

from clwhy.records.base import Document
from clwhy.report.compare import comparison_text
from clwhy.report.devices import survey_text
from clwhy.report.diagnostics import diagnostics_text
from clwhy.report.explanation import explanation_text
from clwhy.report.occupancy import occupancy_text
from clwhy.report.optimization import optimization_text
from clwhy.report.peak import peak_text
from clwhy.report.rewrite import verification_text
from clwhy.report.run import run_text
from clwhy.report.split import split_text
from clwhy.report.tuning import tuning_text

_REPORTS: dict[str, Callable[[Any], object]] = {
    "explain": partial(explanation_text, with_lines=False),
    "run": run_text,
    "optimize": optimization_text,
    "peak": peak_text,
    "tune": tuning_text,
    "verify": verification_text,
    "split": split_text,
    "compare": comparison_text,
    "check": diagnostics_text,
    "occupancy": occupancy_text,
    "devices": survey_text,
}


def result_text(result: Document) -> str:
    return str(_REPORTS[result.kind()](result))
