"""Findings and experiments, for the terminal."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from clwhy.records.finding import Combined, Finding, Gain, Trial
from clwhy.records.outputs import Agreement
from clwhy.report.console import WIDTH, printable, prose

_INDENT = "   "
_CONTINUED_CODE = " " * 14
_LONGEST_PATCH = 30
_MOST_ROUNDING = 1e-2
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_OUTCOMES = {
    "no-gain": "no gain",
    "different-output": "another output",
    "failed": "failed",
    "not-run": "not run",
}


def finding_lines(number: int, finding: Finding) -> Iterator[Text]:
    place = f"{finding.file}:{finding.line}" if finding.line else finding.file
    worth = "error" if finding.severity == "error" else gain_words(finding.gain, finding.output)
    heading = " · ".join(filter(None, [finding.id, place, worth]))
    style = "bold red" if finding.severity == "error" else "bold"
    yield prose(heading, _INDENT, f"{number}. ", style)
    if finding.source:
        code = Text(printable(f"{_INDENT}| {' '.join(finding.source.split())}"), "dim")
        code.truncate(WIDTH, overflow="ellipsis")
        yield code
    yield prose(finding.message, _INDENT)
    yield from _remedy(finding.advice, finding)


def combined_lines(combined: Combined) -> Iterator[Text]:
    yield Text(f"Together · {gain_words(combined.gain, combined.output)}", "bold")
    yield from _remedy(" Then: ".join(combined.steps), combined)


def remedy_paragraphs(advice: str | None, fix: Finding | Combined) -> list[str]:
    accuracy = "This trades accuracy for speed." if fix.trades_accuracy else None
    todo = " ".join(filter(None, [advice, fix.host_change, accuracy]))
    return list(filter(None, [todo, fix.assumption and f"Assumes: {fix.assumption}"]))


def _remedy(advice: str | None, fix: Finding | Combined) -> Iterator[Text]:
    yield from (prose(paragraph, _INDENT) for paragraph in remedy_paragraphs(advice, fix))
    if fix.patch:
        yield from patch_lines(fix.patch)


def patch_lines(patch: str) -> Iterator[Text]:
    """The changed lines alone; the whole patch is in the JSON."""
    lines = [line for line in patch.splitlines() if line[:1] in "+-" and line[:4] != "--- "]
    for line in lines[:_LONGEST_PATCH]:
        text = f"in {line[6:]}" if line.startswith("+++ b/") else line
        style = _DIFF_STYLES.get(text[0], "dim")
        yield prose(text.expandtabs(4), _CONTINUED_CODE, f"{_INDENT}  ", style)
    if len(lines) > _LONGEST_PATCH:
        yield Text(f"{_INDENT}  ... and {len(lines) - _LONGEST_PATCH} more lines", "dim")


def trial_lines(trials: Sequence[Trial]) -> Iterator[Text]:
    cured = {trial.cause for trial in trials if trial.outcome == "faster"}
    failures = [trial for trial in trials if trial.cause not in cured]
    ran = [trial for trial in failures if trial.outcome != "not-run"]
    unrun = [trial for trial in failures if trial.outcome == "not-run"]
    for heading, listed in (("Tried, to no avail", ran), ("Not tried", unrun)):
        if listed:
            yield Text(heading, "bold")
        yield from (prose(trial_words(trial), "    ", "  ") for trial in listed)


def trial_words(trial: Trial) -> str:
    factor = f" ({trial.factor:.2f}x)" if trial.factor else ""
    detail = f": {trial.detail}" if trial.detail else ""
    return f"{trial.change.rstrip('.')} · {_OUTCOMES[trial.outcome]}{factor}{detail}"


def factor_words(factor: float) -> str:
    return f"{factor:.{2 if factor < 2 else 1 if factor < 20 else 0}f}x"


def gain_words(gain: Gain | None, output: Agreement | None) -> str:
    if gain is None:
        return "gain unknown"
    factor = factor_words(gain.factor)
    if gain.basis == "model":
        return f"about {factor}, modelled, not tried"
    if gain.basis == "probe":
        return f"at most {factor}, by a probe"
    return f"{factor} faster, measured, {output_words(output)}"


def output_words(output: Agreement | None) -> str:
    if output is None or output.level == "identical":
        return "same output"
    if not output.same:
        return f"but {output.difference}"
    if output.largest_error > _MOST_ROUNDING and output.largest_absolute_error:
        error = f"{output.largest_absolute_error:.0e} absolute"
        return f"output within {error} ({output.largest_error:.0e} of a sum that cancels)"
    return f"output within {output.largest_error:.0e}"
