"""Carries counts, which are summed by line, back to the single operations of the source."""

from collections import defaultdict
from collections.abc import Mapping

from msgspec.structs import replace

from clwhy.analysis.operations import Operation
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import Node
from clwhy.records.counts import OperationCount
from clwhy.records.source import Location

_Key = tuple[Location, str, str, str, int]


class Issued:
    """Operations of one kind on one line are taken to run equally often."""

    def __init__(self, survey: Survey, counts: tuple[OperationCount, ...]):
        self._unit = survey.unit
        self._counts: dict[_Key, OperationCount] = {
            (c.at, c.type, c.kind, c.name, c.lanes): c for c in counts
        }
        self._alike: defaultdict[_Key, list[Operation]] = defaultdict(list)
        self._of_node: dict[Node, Operation] = {}
        for operation in (one for region in survey.regions for one in region.operations):
            self._alike[self._key(operation)].append(operation)
            self._of_node.setdefault(operation.node, operation)

    def times(self, operation: Operation) -> float:
        """How often a wave issues it, over the whole launch."""
        key = self._key(operation)
        weight = sum(one.instructions for one in self._alike[key])
        return (
            self._counts[key].modelled_instructions / weight
            if weight and key in self._counts
            else 0
        )

    def instructions(self, node: Node) -> float:
        operation = self._of_node.get(node)
        return self.times(operation) * operation.instructions if operation else 0

    def executions(self, node: Node) -> float:
        """By all work-items; each lane of a vector is one."""
        operation = self._of_node.get(node)
        count = self._counts.get(self._key(operation)) if operation else None
        return count.count / len(self._alike[self._key(operation)]) if operation and count else 0

    def repriced(self, prices: Mapping[Node, float]) -> tuple[OperationCount, ...]:
        """The counts if these nodes took so many plain instructions for each lane."""
        counts = []
        for key, count in self._counts.items():
            cheaper = [one for one in self._alike[key] if one.node in prices]
            if not cheaper:
                counts.append(count)
                continue
            times, share = self.times(cheaper[0]), len(cheaper) / len(self._alike[key])
            before = times * sum(one.instructions for one in cheaper)
            after = times * sum(prices[one.node] * one.lanes for one in cheaper)
            moved = round(count.count * share)
            left = max(count.modelled_instructions - before, 0)
            counts.append(replace(count, count=count.count - moved, modelled_instructions=left))
            counts.append(replace(count, kind="other", count=moved, modelled_instructions=after))
        return tuple(counts)

    def _key(self, one: Operation) -> _Key:
        return self._unit.location(one.node), one.type, one.kind, one.name, one.lanes
