"""The report of `clwhy tune`, for the terminal."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator

from rich.text import Text

from clwhy.records.launch import Launch
from clwhy.records.tuning import Candidate, Level, Planned, Settings, Tuning, Value, Winner
from clwhy.records.units import plural, seconds
from clwhy.report.console import joined, note_lines, prose
from clwhy.report.findings import output_words, patch_lines
from clwhy.report.sequence import launch_count, launch_words
from clwhy.report.stress_tests import held_words

_MOST_VALUES = 12
_FAILURES = {
    "approximate": "gave up more accuracy than --tolerance allows",
    "different-output": "gave another output",
    "out-of-bounds": "accessed memory out of bounds",
    "illegal-launch": "could not be launched",
    "build-failure": "did not build",
    "crash": "crashed",
    "hang": "hung",
}


def tuning_text(result: Tuning) -> Text:
    sections: list[Iterable[Text]] = [
        summary_lines(result),
        [*winner_lines(result), *patch_lines((result.winner and result.winner.patch) or "")],
        _parameters(result),
        failure_lines(result),
        note_lines(result.notes),
    ]
    return joined(sections)


def summary_lines(result: Tuning) -> Iterator[Text]:
    yield prose(f"{result.kernel} · {result.device.name}", style="bold")
    tried = "all" if result.exhaustive else f"{len(result.candidates):,} of"
    earlier = sum(candidate.at_s is None for candidate in result.candidates)
    total = plural(result.configurations, "configuration")
    runs = f": {earlier:,} in earlier runs, {len(result.candidates) - earlier:,}" if earlier else ""
    yield prose(f"Tried {tried} {total}{runs} in {result.search_s:.1f} s.")
    yield prose(
        f"As written: {seconds(result.time_s)}, {_launches(result.launch, result.launches)}."
    )


def winner_lines(result: Tuning) -> Iterator[Text]:
    winner = result.winner
    if result.unproved:
        yield prose(f"There is no winner: {result.unproved}.", style="bold")
        return
    if winner is None:
        worked = any(candidate.time_s is not None for candidate in result.candidates)
        verdict = (
            "None of those tried is faster beyond noise." if worked else "None of them worked."
        )
        yield prose(verdict if result.candidates else "The budget was too short.", style="bold")
        return
    gain, same = winner.gain, _output(result, winner)
    yield prose(f"{gain.factor:.2f}x faster, measured, {same}", style="bold")
    for line in (
        settings_words(winner.settings),
        f"{seconds(winner.time_s)}, {_launches(winner.launch, winner.launches)}.",
        f"In runs interleaved with the case as written: {gain.low:.2f}x to {gain.high:.2f}x.",
        held_words(winner.stress_tests),
        winner.host_change,
    ):
        yield from [prose(line, "   ")] if line else []


def _parameters(result: Tuning) -> Iterator[Text]:
    best_s = min((c.time_s for c in result.candidates if c.time_s), default=None)
    if best_s is None:
        return
    yield prose("Parameter importance: each value's best time, over the best of all", style="bold")
    width = min(max(len(parameter.name) for parameter in result.parameters), 24)
    for parameter in (one for one in result.parameters if len(one.values) > 1):
        matters = f"{parameter.matters:.2f}x" if parameter.matters else "unknown"
        head = f"  {parameter.name:<{width}} {matters:>7}   "
        levels = [_level(level, best_s) for level in shown_levels(parameter.values)]
        is_early = parameter.matters is None and not result.exhaustive
        yield prose("too few tried" if is_early else "  ".join(levels), " " * (width + 13), head)
    if not result.exhaustive:
        yield prose(
            "Among those tried. A value may do better in one that was not.", "  ", style="dim"
        )


def shown_levels(levels: tuple[Level, ...]) -> list[Level]:
    """Of a long list, the fastest few and the slowest."""
    tried = [level for level in levels if level.tried]
    ranked = sorted((level for level in tried if level.best_s), key=lambda one: one.best_s or 0)
    kept = ranked[: _MOST_VALUES - 1] + ranked[-1:]
    return [level for level in tried if len(tried) <= _MOST_VALUES or level in kept]


def _level(level: Level, best_s: float) -> str:
    worth = f"{level.best_s / best_s:.2f}" if level.best_s else "failed"
    return f"{_value(level.value)}:{worth}"


def failure_lines(result: Tuning) -> Iterator[Text]:
    failed: defaultdict[str, list[Candidate]] = defaultdict(list)
    for candidate in result.candidates:
        if candidate.outcome in _FAILURES:
            failed[_FAILURES[candidate.outcome]].append(candidate)
    if failed:
        yield prose("Rejected", style="bold")
    for what, (first, *others) in failed.items():
        example = f"{', such as' if others else ':'} {settings_words(first.settings)}"
        yield prose(f"{1 + len(others):,} {what}{example}", "    ", "  ")
        yield prose(first.detail or "", "    ", style="dim")


def _launches(launch: Launch, sequence: tuple[Planned, ...]) -> str:
    return f"in {launch_count(sequence)}" if sequence else launch_words(launch)


def _output(result: Tuning, winner: Winner) -> str:
    if winner.differences:
        return f"but {winner.differences} (may_differ = {result.may_differ:g})"
    return output_words(winner.output)


def settings_words(settings: Settings) -> str:
    return " ".join(f"{name}={_value(value)}" for name, value in settings.items())


def _value(value: Value) -> str:
    return shlex.quote(str(value))
