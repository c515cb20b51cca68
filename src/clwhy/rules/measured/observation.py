"""What a launch showed outright, and how that becomes a finding."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from clwhy.frontend.files import line_text
from clwhy.records.finding import Finding
from clwhy.records.source import Location
from clwhy.rules.registry import Rule, rules

if TYPE_CHECKING:
    from clwhy.measure.launch import Measurements
    from clwhy.measure.subject import Subject
    from clwhy.records.offload import Offload


@dataclass(frozen=True)
class Observation:
    subject: Subject
    measured: Measurements
    time_s: float | None = None  # None: the target is not the device that ran it
    offload: Offload | None = None

    def findings(self) -> list[Finding]:
        return [finding for rule in rules("observed") for finding in rule.observed(self)]

    def finding(self, rule: Rule, at: Location | None, **fields: Any) -> Finding:
        return finding_at(self.subject, at, id=rule.id, severity=rule.severity, **fields)


def finding_at(subject: Subject, at: Location | None, **fields: Any) -> Finding:
    """With no place of its own, it lies at the kernel's name."""
    at = at or subject.location
    if at is None:
        return Finding(file=subject.case.source.path, **fields)
    return Finding(file=at.file, line=at.line, source=line_text(subject.case.source, at), **fields)
