"""Where the time goes: the hottest lines, and the phases and loops."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from clwhy.records.explanation import Explanation
from clwhy.records.profile import LineShare, SpanShare
from clwhy.records.run import Diagnosis
from clwhy.records.units import plural
from clwhy.report.console import WIDTH, printable, prose
from clwhy.report.verdict import limit_words

_WORTH_A_ROW, _MOST_ROWS = 0.03, 6
_WORTH_A_SPAN = 0.1
_MOSTLY = 0.5
_OVERHEADS = {"launch": "the launch", "group-starts": "starting the groups"}

Profiled = Explanation | Diagnosis


def is_measured(result: Profiled) -> bool:
    return any(line.basis != "model" for line in result.profile)


def heading(result: Explanation) -> str:
    if not is_measured(result):
        return "Where the time goes, by the model: nothing of this was timed"
    noise = f", ±{max(result.profile_noise, 0.01):.0%}" if result.profile_noise else ""
    return f"Where the time goes, measured{noise}"


def legend(result: Explanation) -> str:
    """For the marks in the rows."""
    shown = [one for line in hottest(result.profile) for one in (line, *hottest(line.beneath))]
    spans = [*_large(result.phases), *_large(result.loops)]
    is_marked = any(one.basis == "apportioned" for group in (shown, spans) for one in group)
    waits = is_measured(result) and any(line.waits_for and line.line for line in shown)
    return " ".join(
        ["~ was timed with other code, and divided by the model."] * is_marked
        + ["What a line waits for is modelled."] * waits
    )


def share_words(one: LineShare | SpanShare) -> str:
    return f"{'~' * (one.basis == 'apportioned')}{one.share:.0%}"


def hottest(lines: Sequence[LineShare]) -> list[LineShare]:
    ranked = sorted(lines, key=lambda line: -line.share)
    return [line for line in ranked[:_MOST_ROWS] if line.share >= _WORTH_A_ROW]


def place_words(line: LineShare, result: Profiled) -> str:
    if line.line is None:
        return _OVERHEADS.get(line.waits_for or "", "pauses and light launches")
    where = f"line {line.line}" if line.file == result.file else f"{line.file}:{line.line}"
    return f"{where} in {line.function}" if line.function else where


def profile_lines(result: Explanation) -> Iterator[Text]:
    if not result.profile:
        return
    yield prose(heading(result), style="bold")
    shown = hottest(result.profile)
    for line in shown:
        yield from _rows(line, result, "")
        for inner in hottest(line.beneath):
            yield from _rows(inner, result, " " * 6)
    rest = [line for line in result.profile if line not in shown]
    if (share := sum(line.share for line in rest)) >= 0.005:
        others = plural(sum(line.line is not None for line in rest), "other line")
        overheads = (place_words(line, result) for line in rest if line.line is None)
        parts = [others] * any(line.line for line in rest) + [*dict.fromkeys(overheads)]
        yield prose(", ".join(parts), " " * 8, f"{share:>6.0%}  ")
    for label, text in span_rows(result):
        yield prose(text, " " * 10, f"  {label}".ljust(10))
    if marks := legend(result):
        yield prose(marks, "  ", style="dim")


def hottest_rows(result: Profiled, most: int) -> Iterator[Text]:
    """In brief: of a line's helpers, only a line that holds most of its time."""
    largest = max(result.profile, key=lambda line: line.share)
    for line in hottest(result.profile)[:most] or [largest]:
        yield from _rows(line, result, "  ")
        if inner := _innermost(line):
            yield from _rows(inner, result, " " * 8)


def span_rows(result: Explanation) -> Iterator[tuple[str, str]]:
    """Only where they say more than the lines do."""
    phases = _large(result.phases) if result.phases[1:] else []
    known = {(phase.first_line, phase.last_line) for phase in phases}
    loops = [one for one in _large(result.loops) if (one.first_line, one.last_line) not in known]
    for label, spans in (("phases", phases), ("loops", loops)):
        if spans:
            yield label, " · ".join(map(_span_words, spans))


def no_cause_words(result: Explanation) -> str:
    """A kernel far above its floor is never left with a bare "none"."""
    if result.time is None:
        return "It did not run, so no cause is known."
    if not (result.verdict.is_far_from_floor and result.profile):
        return "No cause was found."
    overhead = sum(line.share for line in result.profile if line.waits_for in _OVERHEADS)
    if overhead < _MOSTLY:
        return f"No known cause fits. {time_words(result)}"
    return (
        f"No known cause fits. {time_words(result)} The launch and the starting of its groups "
        f"take {overhead:.0%} together, so it has too little to do: fuse it with a neighbouring "
        "kernel, or give each work-item more to do."
    )


def time_words(result: Profiled) -> str:
    lines = [line for line in hottest(result.profile) if line.share >= _WORTH_A_SPAN][:2]
    if not lines:
        limit = result.verdict.limited_by
        waiting = f", and by the model it is limited by {limit_words(limit)}" if limit else ""
        return f"No line holds a tenth of its time{waiting}."
    parts = [f"{share_words(one)} to {_with_limit(_innermost(one), one, result)}" for one in lines]
    how = "Its time goes" if is_measured(result) else "By the model, its time goes"
    return f"{how} {', and '.join(parts)}."


def _innermost(line: LineShare) -> LineShare | None:
    return next((one for one in line.beneath if one.share > line.share / 2), None)


def _with_limit(inner: LineShare | None, line: LineShare, result: Profiled) -> str:
    details = [f"mostly {place_words(inner, result)}"] if inner else []
    if line.line and line.waits_for:
        details.append("by the model, " * is_measured(result) + limit_words(line.waits_for))
    return place_words(line, result) + (f" ({'; '.join(details)})" if details else "")


def _rows(line: LineShare, result: Profiled, indent: str) -> Iterator[Text]:
    waits = f" · {limit_words(line.waits_for)}" if line.line and line.waits_for else ""
    head = f"{indent}{share_words(line):>6}  "
    yield prose(f"{place_words(line, result)}{waits}", " " * len(head), head)
    if line.source:
        code = Text(printable(f"{' ' * len(head)}| {' '.join(line.source.split())}"), "dim")
        code.truncate(WIDTH, overflow="ellipsis")
        yield code


def _large(spans: Sequence[SpanShare]) -> list[SpanShare]:
    return [span for span in spans if span.share >= _WORTH_A_SPAN]


def _span_words(span: SpanShare) -> str:
    lines = f"{span.first_line}" + f"-{span.last_line}" * (span.last_line > span.first_line)
    where = f"{lines} in {span.function}" if span.function else lines
    saved = f" (cut out, it saves {span.saved:.0%})" if span.saved is not None else ""
    return f"{where}: {share_words(span)}{saved}"
