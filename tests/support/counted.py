"""Counts a kernel for the H100's warps, sectors and banks, on the worker's device."""

from dataclasses import dataclass

from clwhy.measure.counting.count import count
from clwhy.measure.subject import prepare
from clwhy.records.case import Case
from clwhy.records.counts import Counts, Geometry, Overrun
from clwhy.records.launch import Launch
from clwhy.records.source import Source
from clwhy.runtime.timing import rerun

H100 = Geometry(wave_size=32, sector_bytes=32, line_bytes=128, banks=32, bank_bytes=4)


@dataclass
class Counted:
    """A line of the kernel is found by the tag in its comment: `// tag`."""

    text: str
    counts: Counts
    overruns: tuple[Overrun, ...]
    output: str | None  # against the plain kernel's, if it was safe to run

    def number(self, tag):
        (number,) = [n for n, s in enumerate(self.text.split("\n"), 1) if s.endswith(f"// {tag}")]
        return number

    def on(self, tag, records):
        return [record for record in records if record.at.line == self.number(tag)]

    def line(self, tag):
        (line,) = self.on(tag, self.counts.lines)
        return line

    def flops(self, tag):
        return sum(line.fp32_flops for line in self.on(tag, self.counts.lines))

    def traffic(self, tag, space="global"):
        """Bytes loaded, stored and distinct."""
        moved = self.line(tag).memory[space]
        return moved.loaded_bytes, moved.stored_bytes, moved.distinct_bytes

    def access(self, tag, buffer):
        (access,) = [a for a in self.on(tag, self.counts.accesses) if buffer in a.buffers]
        return access


def counted(worker, text, launch, *, options=(), geometry=H100, compare=True, **args):
    """The kernel is the one named k."""
    launch = launch if isinstance(launch, Launch) else Launch(*((size,) for size in launch))
    subject = prepare(worker, Case(Source("k.cl", {"k.cl": text}, options), "k", launch, args))
    assert subject.survey, subject.program.problem
    counts, overruns = count(worker, subject.survey, subject.runnable, geometry)
    output = worker.call(rerun, subject.runnable).level if compare and not overruns else None
    return Counted(text, counts, overruns, output)
