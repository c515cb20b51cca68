"""The driver reported success, but not every work-item ran exactly once."""

from collections.abc import Iterator

from clwhy.records.finding import Finding
from clwhy.records.units import plural
from clwhy.rules.measured.observation import Observation
from clwhy.rules.registry import Rule
from clwhy.rules.wording import global_id


def findings(seen: Observation) -> Iterator[Finding]:
    coverage = seen.measured.coverage
    if coverage is None or coverage.complete:
        return
    sentences = []
    if coverage.missing:
        pattern = f": {coverage.pattern}" if coverage.pattern else ""
        ids = ", ".join(map(global_id, coverage.first_missing))
        more = ", ..." if coverage.missing > len(coverage.first_missing) else "."
        sentences += [
            f"The launch succeeded, yet {coverage.missing:,} of {coverage.expected:,} work-items "
            f"never ran{pattern}.",
            f"Missing global ids: {ids}{more}",
        ]
    if coverage.repeated:
        sentences.append(f"{plural(coverage.repeated, 'run')} repeated an id.")
    if coverage.stray:
        sentences.append(f"{plural(coverage.stray, 'work-item')} had an id outside the launch.")
    advice = " ".join(rule.remedy for rule in seen.measured.broken_here) or (
        "This is a fault of the driver. Try a smaller group; `clwhy devices --test` writes a "
        "report for the vendor."
    )
    yield seen.finding(RULE, None, message=" ".join(sentences), advice=advice)


RULE = Rule(
    id="skipped-work-items",
    title="The launch succeeded, and some work-items never ran",
    severity="error",
    order=10,
    observed=findings,
)
