"""The bytes that a launch touches, inside its buffers and outside them."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from clwhy.analysis.accesses import Access, element_bytes, memory_type
from clwhy.frontend.tree import Variable
from clwhy.measure.counting.layout import CounterLayout, MapKey
from clwhy.measure.counting.raw_counts import RawCounts, Union
from clwhy.records.counts import BufferFootprint, Overrun
from clwhy.records.source import Location


class Footprints:
    """Says which unions of bitmaps the counting run must measure, then reads them."""

    def __init__(self, layout: CounterLayout):
        self._layout = layout
        keys: defaultdict[Variable, list[MapKey]] = defaultdict(list)
        on_lines: defaultdict[tuple[Location, Variable], list[MapKey]] = defaultdict(list)
        for key in layout.maps:
            keys[key.variable].append(key)
            if key.line:
                on_lines[key.line, key.variable].append(key)
        self._read = {v: self._union(v, (k for k in ks if not k.stores)) for v, ks in keys.items()}
        self._written = {v: self._union(v, (k for k in ks if k.stores)) for v, ks in keys.items()}
        self._all = {variable: self._union(variable, ks) for variable, ks in keys.items()}
        self._lines = {place: self._union(place[1], ks) for place, ks in on_lines.items()}

    @property
    def unions(self) -> list[Union]:
        tables = (self._read, self._written, self._all, self._lines)
        return list({union for table in tables for union in table.values()})

    def of_objects(self, raw_counts: RawCounts) -> tuple[BufferFootprint, ...]:
        found = []
        for variable in self._all if raw_counts.touched else ():
            read, written, both = (
                raw_counts.touched[table[variable]]
                for table in (self._read, self._written, self._all)
            )
            found.append(
                BufferFootprint(
                    name=variable.name,
                    space=memory_type(variable).space,
                    size_bytes=self._layout.sizes[variable],
                    read_bytes=read.bytes,
                    written_bytes=written.bytes,
                    distinct_bytes=both.bytes,
                    read_sector_bytes=read.sector_bytes,
                    written_sector_bytes=written.sector_bytes,
                    end_bytes=both.end,
                )
            )
        return tuple(found)

    def of_lines(self, raw_counts: RawCounts) -> dict[Location, dict[str, int]]:
        lines: defaultdict[Location, dict[str, int]] = defaultdict(dict)
        for (at, variable), union in self._lines.items() if raw_counts.touched else ():
            space = memory_type(variable).space
            lines[at][space] = lines[at].get(space, 0) + raw_counts.touched[union].bytes
        return lines

    def _union(self, variable: Variable, keys: Iterable[MapKey]) -> Union:
        starts = tuple(self._layout.maps[key] for key in keys)
        return Union(starts, self._layout.words_of(variable))


def overruns(layout: CounterLayout, raw_counts: RawCounts) -> tuple[Overrun, ...]:
    """An access that may reach several buffers is put down to the one that it came nearest."""
    nearest: dict[Access, Overrun] = {}
    unit = layout.survey.unit
    for place in np.flatnonzero(raw_counts.faults[:, 0]):
        access, variable = layout.places[place]
        count, before, past, is_before, distance, *item = raw_counts.faults[place].tolist()
        size = layout.sizes[variable]
        overrun = Overrun(
            at=unit.location(access.node),
            text=unit.spelling(access.node),
            space=access.space,
            buffer=variable.name,
            size_bytes=size,
            element_bytes=element_bytes(variable),
            writes=access.stores,
            count=count,
            bytes_before=before,
            bytes_past=past,
            example_id=tuple(item[: len(layout.launch.global_size)]),
            example_offset_bytes=-distance if is_before else size + distance - access.size,
        )
        rivals = [overrun, nearest.get(access, overrun)]
        nearest[access] = min(rivals, key=lambda o: max(o.bytes_before, o.bytes_past))
    return tuple(sorted(nearest.values(), key=lambda overrun: (not overrun.writes, overrun.at)))
