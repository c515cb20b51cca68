"""What the verifier tried, in words."""

from collections.abc import Iterator, Sequence

from rich.text import Text

from clwhy.records.verification import Kind, StressTest
from clwhy.report.console import prose

_KINDS: dict[Kind, str] = {
    "size": "other sizes",
    "scale": "scaled sizes",
    "part": "a part of the launch",
    "group": "other groups",
    "offset": "an offset",
    "alias": "aliased buffers",
    "alignment": "misaligned buffers",
    "integer": "other integer arguments",
    "sign": "negated arguments",
    "float": "other float arguments",
    "fresh": "fresh data",
    "non-zero": "outputs that start non-zero",
    "edge": "edge values",
    "negative": "negative data",
    "tiny": "tiny data",
    "huge": "huge data",
    "wide": "mixed magnitudes",
    "non-finite": "NaNs and infinities",
}


def held_words(stress_tests: Sequence[StressTest]) -> str | None:
    """The kinds under which it always agreed."""
    agreed, differed = (_kinds(stress_tests, outcome) for outcome in ("agreed", "differed"))
    held = [words for kind, words in _KINDS.items() if kind in agreed - differed]
    return f"Also verified with: {', '.join(held)}." if held else None


def limit_words(stress_tests: Sequence[StressTest]) -> str | None:
    """Where an approximate change is further off than on the case's data."""
    differed = [words for kind, words in _KINDS.items() if kind in _kinds(stress_tests, "differed")]
    return f"Its error is larger with: {', '.join(differed)}." if differed else None


def stress_test_lines(stress_tests: Sequence[StressTest]) -> Iterator[Text]:
    if held := held_words(stress_tests):
        yield prose(held)
    differed = {one.kind: one for one in reversed(stress_tests) if one.outcome == "differed"}
    tried = _kinds(stress_tests, "agreed") | differed.keys()
    skipped = {one.kind: one for one in stress_tests if one.kind not in tried}
    if differed:
        yield prose("The outputs differed with", style="bold")
    for one in reversed(differed.values()):
        yield prose(f"{one.what}: {one.detail}", "    ", "  ")
    if skipped:
        yield prose("Not tried", style="bold")
    for detail in dict.fromkeys(one.detail for one in skipped.values()):
        kinds = ", ".join(_KINDS[one.kind] for one in skipped.values() if one.detail == detail)
        yield prose(f"{kinds}: {detail}", "    ", "  ")


def _kinds(stress_tests: Sequence[StressTest], outcome: str) -> set[Kind]:
    return {one.kind for one in stress_tests if one.outcome == outcome}
