"""Any result as plain text: its command's report, without the next step."""

from clwhy.records.base import Document
from clwhy.records.check import CheckReport
from clwhy.records.comparison import Comparison
from clwhy.records.explanation import Explanation
from clwhy.records.occupancy import OccupancyReport
from clwhy.records.peak import PeakReport
from clwhy.records.rewrite import Verification
from clwhy.records.run import RunReport
from clwhy.records.split import Split
from clwhy.records.survey import DevicesReport
from clwhy.records.tuning import Tuning
from clwhy.report.compare import comparison_text
from clwhy.report.devices import survey_text
from clwhy.report.diagnostics import diagnostics_text
from clwhy.report.explanation import explanation_text
from clwhy.report.occupancy import occupancy_text
from clwhy.report.peak import peak_text
from clwhy.report.rewrite import verification_text
from clwhy.report.run import run_text
from clwhy.report.split import split_text
from clwhy.report.tuning import tuning_text


def result_text(result: Document) -> str:
    match result:
        case Explanation():
            return str(explanation_text(result, with_lines=False))
        case RunReport():
            return str(run_text(result))
        case PeakReport():
            return peak_text(result)
        case Tuning():
            return str(tuning_text(result))
        case Verification():
            return str(verification_text(result))
        case Split():
            return str(split_text(result))
        case Comparison():
            return comparison_text(result)
        case CheckReport():
            return str(diagnostics_text(result))
        case OccupancyReport():
            return occupancy_text(result)
        case DevicesReport():
            return survey_text(result)
    raise TypeError(f"{type(result).__name__} has no report")
