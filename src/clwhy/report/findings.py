"""Findings and experiments, for the terminal."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from clwhy.records.finding import Combined, Dispatch, Finding, Gain, Trial
from clwhy.records.outputs import Agreement
from clwhy.records.units import listed
from clwhy.report.console import WIDTH, printable, prose
from clwhy.report.stress_tests import held_words, limit_words

_INDENT = "   "
_CONTINUED_CODE = " " * 14
_LONGEST_PATCH = 30
_MOST_ROUNDING = 1e-2
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_OUTCOMES = {
    "no-gain": "no gain",
    "different-output": "another output",
    "out-of-bounds": "out of bounds",
    "race": "a data race",
    "unproved": "not verified",
    "refused": "illegal here",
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
    accuracy = None
    if fix.trades_accuracy:
        accuracy = "This trades accuracy for speed"
        accuracy += "." if fix.admitted else ", so it is applied only within a --tolerance."
    paragraphs = [
        " ".join(filter(None, [advice, None if fix.dispatch else fix.host_change, accuracy]))
    ]
    paragraphs += map(dispatch_words, fix.dispatch)
    if fix.macros:
        paragraphs.append(f"The patch keeps the original code unless {listed(fix.macros)}.")
    paragraphs.append(f"Assumes: {fix.assumption}" if fix.assumption else "")
    return list(
        filter(None, [*paragraphs, held_words(fix.stress_tests), limit_words(fix.stress_tests)])
    )


def dispatch_words(dispatch: Dispatch) -> str:
    old, new = dispatch.kernel, dispatch.fixed_kernel
    said = f"The host launches {old}"
    if new != old:
        said = f"The patch keeps {old} and adds {new}, which the host launches"
    said += " in their place" if dispatch.fused_launches else f" with {dispatch.launch_map}"
    if dispatch.earlier:
        ahead = ", then ".join(f"{one.kernel} with {one.launch_map}" for one in dispatch.earlier)
        shared = listed([f"{one.formula} bytes for {one.name}" for one in dispatch.scratch])
        said += f", after {ahead}. They share {shared}. That is right"
        return f"{said} if {listed([*dispatch.guard, *dispatch.macros])}."
    conditions = [*dispatch.guard, *dispatch.macros]
    return f"{said}, if {listed(conditions)}." if conditions else f"{said}."


def host_code_lines(dispatches: Sequence[Dispatch]) -> Iterator[Text]:
    """Unwrapped and unindented, to be pasted."""
    for dispatch in dispatches:
        for language, code in (("C", dispatch.c), ("Python", dispatch.python)):
            yield Text(f"Host code for {dispatch.kernel}, in {language}", "bold")
            yield from (Text(printable(line)) for line in code.strip().splitlines())
            yield Text()


def _remedy(advice: str | None, fix: Finding | Combined) -> Iterator[Text]:
    yield from (prose(paragraph, _INDENT) for paragraph in remedy_paragraphs(advice, fix))
    if shown := fix.changes or fix.patch:  # of a copy, only what differs is news
        yield from patch_lines(shown)


def patch_lines(patch: str) -> Iterator[Text]:
    """The changed lines alone; the whole patch is in the JSON."""
    lines = [line for line in patch.splitlines() if line[:1] in "+-" and line[:4] != "--- "]
    for line in lines[:_LONGEST_PATCH]:
        text = f"in {line[6:]}" if line.startswith("+++ b/") else line
        style = _DIFF_STYLES.get(text[0], "dim")
        yield prose(text.expandtabs(4), _CONTINUED_CODE, f"{_INDENT}  ", style)
    if len(lines) > _LONGEST_PATCH:
        yield Text(f"{_INDENT}  ... and {len(lines) - _LONGEST_PATCH} more lines", "dim")


def trial_lines(trials: Sequence[Trial], findings: Sequence[Finding]) -> Iterator[Text]:
    for heading, listed_trials in trial_groups(trials, findings):
        yield Text(heading, "bold")
        yield from (prose(trial_words(trial), "    ", "  ") for trial in listed_trials)


def trial_groups(
    trials: Sequence[Trial], findings: Sequence[Finding]
) -> list[tuple[str, list[Trial]]]:
    """Of causes that nothing cured. A refusal is news only where its cause is reported."""
    trials = [trial for trial in trials if not trial.after]
    cured = {t.cause for t in trials if t.outcome == "faster" and t.basis != "probe"}
    bounded = {trial.cause for trial in trials if trial.outcome == "faster"}
    named = {finding.id for finding in findings} - cured
    ran = [t for t in trials if t.cause not in bounded and t.outcome not in ("not-run", "refused")]
    unrun = [t for t in trials if t.cause not in bounded and t.outcome == "not-run"]
    unrun += [t for t in trials if t.cause in named and t.outcome == "refused"]
    groups = [("Tried without success", ran), ("Not tried", unrun)]
    return [group for group in groups if group[1]]


def trial_words(trial: Trial) -> str:
    modelled = ", modelled" * (trial.basis == "model")
    factor = f" ({trial.factor:.2f}x{modelled})" if trial.factor else ""
    detail = f": {trial.detail}" if trial.detail else ""
    detail += f" (line {trial.at.line})" if trial.at else ""
    return f"{trial.change.rstrip('.')} · {_OUTCOMES[trial.outcome]}{factor}{detail}"


def factor_words(factor: float) -> str:
    return f"{factor:.{2 if factor < 2 else 1 if factor < 20 else 0}f}x"


def gain_words(gain: Gain | None, output: Agreement | None) -> str:
    if gain is None:
        return f"gain unknown; run here, {output_words(output)}" if output else "gain unknown"
    factor = factor_words(gain.factor)
    if gain.basis == "model" and output:
        return f"about {factor}, modelled; run here, {output_words(output)}"
    if gain.basis == "model":
        return f"about {factor}, modelled, not tried"
    if gain.basis == "probe" and gain.at_floor:
        return f"at most {factor}, which would reach the floor"
    if gain.by_cutting:
        return f"at most {factor}, if that code cost nothing"
    if gain.basis == "probe":
        return f"at most {factor}, by an ablation"
    return f"{factor} faster, measured, {output_words(output)}"


def output_words(output: Agreement | None) -> str:
    lists = " and ".join(output.any_order) if output and output.same else ""
    return _closeness(output) + f", but for the order in {lists}" * bool(lists)


def _closeness(output: Agreement | None) -> str:
    if output is None or output.level == "identical":
        return "same output"
    if not output.same:
        return f"but {output.difference}"
    if output.largest_error > _MOST_ROUNDING and output.largest_absolute_error:
        error = f"{output.largest_absolute_error:.0e} absolute"
        return f"output within {error} ({output.largest_error:.0e} of a sum that cancels)"
    return f"output within {output.largest_error:.0e}"
