"""The report of `clwhy verify`, for the terminal."""

from collections.abc import Iterator

from rich.text import Text

from clwhy.records.rewrite import Verification, Version
from clwhy.records.units import seconds
from clwhy.report.console import joined, note_lines, prose
from clwhy.report.findings import factor_words
from clwhy.report.stress_tests import stress_test_lines

_VERDICTS = {
    "different-output": "The outputs differ",
    "out-of-bounds": "The rewrite accesses memory out of bounds",
    "race": "The rewrite has a data race",
    "unproved": "Nothing was verified",
}


def verification_text(result: Verification) -> Text:
    tried = stress_test_lines(result.stress_tests) if result.agrees else ()
    return joined([_versions(result), _verdict(result), tried, note_lines(result.notes)])


def _versions(result: Verification) -> Iterator[Text]:
    def words(version: Version) -> str:
        time = seconds(version.time_s) if version.time_s else None
        return " · ".join(filter(None, [version.file, ", ".join(version.kernels), time]))

    yield prose(f"verify · {result.device.name}", style="bold")
    yield prose(words(result.old), "     ", "Old: ")
    yield prose(words(result.new), "     ", "New: ")


def _verdict(result: Verification) -> Iterator[Text]:
    output = result.output
    if not result.agrees:
        yield prose(_VERDICTS.get(result.outcome, "The rewrite failed"), style="bold red")
        yield prose(f"{result.detail}.", "   ")
    elif output is None or output.level == "identical":
        yield prose("The outputs agree exactly", style="bold")
    else:
        how = "within what was allowed" if result.approximate else "up to rounding"
        yield prose(f"The outputs agree {how}", style="bold")
        yield prose(f"At worst, {output.difference}.", "   ")
    if (gain := result.gain) and gain.low and gain.high:
        interval = f"{gain.low:.2f}x to {gain.high:.2f}x"
        if result.faster:
            speed = f"{factor_words(gain.factor)} faster"
        else:
            slower = f"{factor_words(1 / gain.factor)} slower"
            speed = slower if gain.high < 1 else "Not faster beyond noise"
        void = "" if result.agrees else ", for another result"
        yield prose(f"{speed}{void}. In interleaved runs, the speed-up is {interval}.", "   ")
