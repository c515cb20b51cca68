"""The report of `clwhy optimize`."""

import os
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from rich.text import Text

from clwhy.records.optimization import Checked, Optimization, ProgramFix, TimePair
from clwhy.records.units import listed, plural, seconds, size
from clwhy.report import run_summary
from clwhy.report.console import joined, note_lines, prose
from clwhy.report.findings import factor_words, output_words
from clwhy.report.next_step import next_step
from clwhy.report.run_findings import brief, groups

_INDENT = "   "
_MOST_LEFT = 5
_WIDTHS = (26, 10, 10, 9, 20)
_OUTCOMES = {"no-gain": "no gain", "unproved": "not verified"}


def optimization_text(result: Optimization) -> Text:
    return joined(_sections(result))


def next_command(result: Optimization) -> str:
    if result.applied and (
        any(not fix.kernel for fix in result.kept)
        or any(fix.by_hand for fix in result.in_source)
        or any(patch.installed for patch in result.patches)
    ):
        return "Next: build the program again. The patch holds only some of the fixes."
    if result.applied:
        return "Next: build the program again. With the patch in, it needs no `clwhy exec`."
    if result.kept:
        return next_step("exec", result.folder, "--", *result.command)
    if not result.run.calls:
        return next_step("devices")
    return next_step("report", Path(result.folder, "run"), why="This draws the plain run's report.")


def _sections(result: Optimization) -> Iterator[Iterable[Text]]:
    yield [prose(title(result), style="bold"), prose(effort_words(result))]
    yield [prose(verdict_words(result), style="bold")]
    yield _table(result)
    for number, fix in enumerate(result.kept, 1):
        lines = (prose(paragraph, _INDENT) for paragraph in fix_paragraphs(fix))
        yield [prose(fix_heading(fix), _INDENT, f"{number}. ", "bold"), *lines]
    yield [prose(checked_words(result.checked))] if result.checked else []
    yield _listed("In your source", in_source(result))
    yield _listed("Dropped", dropped(result))
    yield _listed(left_heading(result), left_to_do(result))
    yield note_lines(notes(result))


def _listed(heading: str, rows: list[str]) -> Iterator[Text]:
    if rows:
        yield Text(heading, "bold")
    yield from (prose(row, "    ", "  ") for row in rows)


def _table(result: Optimization) -> Iterator[Text]:
    heading, *rows = table(result)
    for row in [heading, *rows] if rows else ():
        first = f"{'' if row is heading else '  '}{row[0]}".ljust(_WIDTHS[0])
        line = first + "".join(map(str.rjust, row[1:], _WIDTHS[1:]))
        yield Text(line, "bold" if row is heading else "")


def title(result: Optimization) -> str:
    command = shlex.join(result.command)
    return command if len(command) <= 160 else f"{command[:157]}..."


def effort_words(result: Optimization) -> str:
    devices = listed([*dict.fromkeys(one.name.strip() for one in result.run.devices)] or [""])
    facts = [devices, plural(result.runs, "run"), f"{seconds(result.took_s)} in all"]
    return " · ".join(filter(None, facts))


def verdict_words(result: Optimization) -> str:
    whole = result.whole_run
    if not result.run.calls:
        return "Nothing to gain: no OpenCL call was seen."
    if not whole:
        hint = " A fix that trades accuracy needs --tolerance." * _has_approximate_fix(result)
        return f"{_why_no_fix(result)}{hint} {run_summary.where_words(result.run)}"
    if whole.is_faster:
        return f"The whole run is {factor_words(whole.gain.factor)} as fast, measured."
    gained = (
        f"{words} {factor_words(times.gain.factor)} as fast"
        for words, times in (
            ("main loop is", result.main_loop),
            ("device's work is", result.device),
        )
        if times and times.is_faster
    )
    first = next(gained, "fixes gain on their own parts")
    return f"The {first}, measured. In the whole run, that is within noise."


def _why_no_fix(result: Optimization) -> str:
    timed = (fix.in_program for fix in result.fixes if fix.outcome == "no-gain")
    if any(times and times.is_open for times in timed):
        return "No gain could be shown: the runs varied too much."
    if result.cut_short:
        return f"No fix {'that holds up ' * bool(result.fixes)}was found within the budget."
    if result.fixes:
        return "Nothing to gain: no fix held up in the program."
    return f"Nothing to gain: no {'exact ' * (result.tolerance is None)}fix was found."


def _has_approximate_fix(result: Optimization) -> bool:
    return any(one.patch and not one.admitted for one in result.run.findings)


def table(result: Optimization) -> list[list[str]]:
    rows = {
        "the whole run": result.whole_run,
        "a round of the main loop": result.main_loop,
        "the device's time": result.device,
        "of that, kernels": result.kernels,
    }
    heading = [f"{result.timed_pairs} runs each, in turn", "plain", "fixed", "gain", "95% interval"]
    return [heading, *([name, *_cells(times)] for name, times in rows.items() if times)]


def _cells(times: TimePair) -> list[str]:
    return [
        seconds(times.plain_s),
        seconds(times.fixed_s),
        f"{times.gain.factor:.{2 if times.gain.factor < 20 else 0}f}x",
        _span(times),
    ]


def _span(times: TimePair) -> str:
    ends = (times.gain.low or 0, times.gain.high or 0)
    return " to ".join(f"{end:.{2 if end < 20 else 0}f}" for end in ends)


def fix_heading(fix: ProgramFix) -> str:
    gain = f"{factor_words(fix.in_program.gain.factor)} in the program" if fix.in_program else ""
    return " · ".join(filter(None, [fix.kernel or fix.name, ", ".join(fix.causes), gain]))


def fix_paragraphs(fix: ProgramFix) -> list[str]:
    accuracy = " This trades accuracy for speed." * fix.trades_accuracy
    measured = []
    if times := fix.in_program:
        what = "Its launches take" if fix.kernel else "Those calls take"
        measured.append(
            f"{what} {seconds(times.fixed_s)} in place of {seconds(times.plain_s)}, a gain of "
            f"{_span(times)} (95%)."
        )
    if fix.turned_away:
        total = (fix.uses or 0) + fix.turned_away
        measured.append(f"{fix.turned_away:,} of the {total:,} keep the original.")
    if fix.checked_launches:
        ran = f"Run both ways, {fix.checked_launches:,} of them gave"
        measured.append(f"{ran} {output_words(fix.output).replace('same', 'the same', 1)}.")
    return [*filter(None, [" Then: ".join(fix.changes) + accuracy, " ".join(measured)])]


def checked_words(checked: Checked) -> str:
    """A sentence for each thing that was compared, and for each that could not be."""
    compared = checked.readbacks - checked.varying
    said = ["The exit code is as in a plain run."]
    if compared:
        amount = f" ({size(checked.bytes)})" * (not checked.varying)
        how = "are the same, bit for bit" if compared > 1 else "is the same, bit for bit"
        if checked.close:
            how = f"agree{'s' * (compared == 1)} within {checked.largest_error:.1e} of each value"
        said.append(f"The host's {plural(compared, 'readback')}{amount} {how}.")
    if checked.in_part:
        said.append(f"Of {checked.in_part:,} that differ, only the beginning was compared.")
    if checked.files:
        said.append(f"{listed(checked.files)} {'are' if checked.files[1:] else 'is'} the same.")
    reads = (
        "how much they read back" if checked.amounts_vary else plural(checked.varying, "readback")
    )
    varying = [reads] * bool(checked.varying or checked.amounts_vary)
    if varying := [*varying, *checked.varying_files]:
        said.append(
            f"Plain runs differ from each other in {listed(varying)}, so that shows nothing."
        )
    elif not checked.readbacks:
        said.append("The host reads nothing back that the layer can see.")
    return " ".join(said)


def in_source(result: Optimization) -> list[str]:
    folder, rows = Path(result.folder, "patches"), []
    for patch in result.patches:
        did = "was applied to" if result.applied and not patch.installed else "changes"
        files = [os.path.relpath(name, patch.folder) for name in patch.files]
        rows.append(f"{folder / patch.name} {did} {listed(files)}, in {patch.folder}.")
    for fix in result.in_source:
        at = f" ({fix.source.file}:{fix.source.line})" if fix.source else ""
        by_hand = [str(folder / name) for name in fix.by_hand]
        said = [*fix.notes, *([f"The rest is in {listed(by_hand)}."] if by_hand else [])]
        rows += [f"{fix.kernel}{at}: {' '.join(said)}"] * bool(said)
    return rows


def dropped(result: Optimization) -> list[str]:
    rows = []
    for fix in (one for one in result.fixes if one.outcome != "kept"):
        outcome = _OUTCOMES.get(fix.outcome, fix.outcome)
        rows.append(f"{fix.kernel or fix.name} · {outcome} · {fix.reason}")
        if fix.outcome == "wrong" and fix.output and fix.output.level == "close":
            rows[-1] += f" Its sampled launches gave {output_words(fix.output)}."
    return rows


def left_heading(result: Optimization) -> str:
    return "Left to do" + ", by the plain run's times" * bool(result.kept)


def left_to_do(result: Optimization) -> list[str]:
    """The plain run's findings that no kept fix answers, and hot kernels that got no search."""
    tried = {fix.kernel for fix in result.fixes if fix.kernel}
    cured = {cause for fix in result.kept if not fix.kernel for cause in fix.causes}
    rows = [
        " · ".join(filter(None, [group.name, brief(group)]))
        for group in groups(result.run, "main")
        if group.first.severity == "error"
        or (
            group.first.kernel not in tried
            if group.first.kernel_share
            else group.first.id not in cured
        )
    ][:_MOST_LEFT]
    silent = (one for one in result.run.kernels if one.note and not one.findings)
    rows += [f"{one.name}: {one.note}" for one in silent if one.name not in result.cut_short]
    if result.cut_short:
        rows.append(f"{listed(result.cut_short)}: the search needs a larger --budget to finish.")
    return rows


def notes(result: Optimization) -> list[str]:
    code = result.run.exit_code
    failed = [f"The program ends with exit code {code}, also without fixes."] * bool(code)
    rougher = ["A fix that trades accuracy was left out: see --tolerance."]
    rougher *= bool(result.kept) and _has_approximate_fix(result)
    return [*failed, *rougher, *result.notes, *(() if result.run.calls else result.run.notes)]
