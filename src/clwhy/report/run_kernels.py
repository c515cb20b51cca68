"""How a run's hottest kernels stand: their floor, their limit and their lines, or why unknown."""

from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path
from typing import Literal

from rich.text import Text

from clwhy.records.explanation import Verdict
from clwhy.records.run import KernelSummary, RunReport
from clwhy.records.units import listed, seconds
from clwhy.report import profile
from clwhy.report.console import WIDTH, prose
from clwhy.report.verdict import LEFT_OUT, limit_words

Standing = Literal["unexplained", "unjudged", "far", "near", "at-ceiling", "launch-bound"]

_HOT = 0.05  # of the kernels' time
_MOST_LINES = 3
_INDENT = "    "


def hot(report: RunReport) -> list[KernelSummary]:
    """Where the time is spread thin, they take in the next until they hold half of it."""
    total_s = sum(kernel.total_s for kernel in report.kernels)
    before = accumulate((kernel.total_s for kernel in report.kernels), initial=0.0)
    return [
        one
        for one, before_s in zip(report.kernels, before, strict=False)
        if one.diagnosis or one.total_s >= _HOT * total_s or before_s < total_s / 2
    ]


def standing(kernel: KernelSummary) -> Standing:
    if not kernel.diagnosis:
        return "unexplained"
    verdict = kernel.diagnosis.verdict
    if verdict.at_ceiling:
        return "launch-bound" if verdict.limited_by == "launch" else "at-ceiling"
    if not (verdict.times_floor and kernel.diagnosis.profile):
        return "unjudged"
    return "far" if verdict.is_far_from_floor else "near"


def heading(report: RunReport) -> str:
    if report.target:
        return f"The hottest kernels on {report.target}, by the model: nothing ran there"
    return "The hottest kernels, each by one launch"


def floor_words(verdict: Verdict) -> str:
    times = verdict.times_floor or 0
    left_out = f" ({LEFT_OUT[verdict.left_out]} left out)" if verdict.left_out else ""
    return f"{times:,.{int(times < 20)}f}x its floor{left_out}"


def verdict_words(kernel: KernelSummary, report: RunReport) -> str:
    assert kernel.diagnosis
    verdict, file, parts = kernel.diagnosis.verdict, Path(kernel.diagnosis.file), []
    if kernel.capture and file.is_absolute() and file.parent != Path(kernel.capture.case).parent:
        parts.append(f"in {file.relative_to(Path.cwd()) if Path.cwd() in file.parents else file}")
    if report.target:
        time_s = verdict.modelled_s
        parts.append(f"about {seconds(time_s)} a launch" if time_s else "its time is unknown")
    if verdict.at_ceiling:
        parts.append("at its ceiling")
    elif standing(kernel) == "unjudged":
        parts.append("its floor is unknown")
    else:
        parts.append(floor_words(verdict))
    if verdict.limited_by:
        modelled = " (modelled)" * (verdict.basis == "model" and not report.target)
        parts.append(f"limited by {limit_words(verdict.limited_by)}{modelled}")
    return " · ".join(parts)


def unexplained_notes(report: RunReport) -> list[str]:
    kernels = [one for one in report.kernels if one.note and not one.diagnosis]
    return [
        f"{listed([one.name for one in kernels if one.note == note])}: {note}"
        for note in dict.fromkeys(one.note for one in kernels)
    ]


def kernel_lines(report: RunReport) -> Iterator[Text]:
    notes = unexplained_notes(report)
    if notes or any(kernel.diagnosis for kernel in report.kernels):
        yield prose(heading(report), style="bold")
    shown, said = [], dict[str, str]()
    for kernel in report.kernels:
        if not (found := kernel.diagnosis):
            continue
        yield prose(f"{kernel.name} · {verdict_words(kernel, report)}", _INDENT, "  ")
        if found.profile and not found.verdict.at_ceiling:
            shown.append(found)
            if not (report.target or profile.is_measured(found)):
                yield Text(f"{_INDENT}By the model:")
            yield from profile.hottest_rows(found, _MOST_LINES)
        if kernel.note:
            earlier = said.setdefault(kernel.note, kernel.name)
            is_repeat = earlier != kernel.name and len(kernel.note) > WIDTH
            yield prose(f"As for {earlier}." if is_repeat else kernel.note, _INDENT)
    yield from (prose(note, _INDENT, "  ") for note in notes)
    if any(map(profile.is_measured, shown)):
        marks = "Shares are timed, and divided by the model at ~. Limits of lines are modelled."
        yield prose(marks, "  ", style="dim")
