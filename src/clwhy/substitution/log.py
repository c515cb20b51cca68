"""What the library did with each fix. layer/counters.c is the other side."""

import signal
import struct
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

_COUNTER = struct.Struct("q248s")
_CRASHES = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)


@dataclass(frozen=True)
class SampledOutput:
    """A buffer or an image that the fix left otherwise than the original did."""

    position: int  # of the argument
    expected: Path
    got: Path
    again: Path | None  # from a second run of the original, if that could be made


@dataclass(frozen=True)
class FixUse:
    """Over all processes."""

    substituted: int = 0
    turned_away: dict[str, int] = field(default_factory=dict)  # by what did not hold
    # None if it was loaded, or its kernel never came. Else what changed: "source", "options",
    # "binary", "parts", "header", "device", "driver"; or "damaged", "build", "extension".
    left_out: str | None = None
    detail: str = ""  # the header, or the new options, device or driver
    loads: int = 0
    loading_s: float = 0  # that the program waited
    checked: int = 0  # launches that ran both ways
    same: int = 0  # of those, bit for bit
    samples: tuple[SampledOutput, ...] = ()
    faults: int = 0  # waits that failed as they do after a crash on the device
    counts: dict[str, int] = field(default_factory=dict)  # all, with those of other stages


@dataclass(frozen=True)
class Execution:
    status: int  # negative: the signal that ended it
    uses: dict[str, FixUse]  # of each fix that was asked for; empty ones if no log fits the disk

    @property
    def suspects(self) -> list[str]:
        """The fixes that were in use, if the program or the device crashed."""
        signals = {self.status - 128, -self.status}  # as a shell script passes it on, too
        has_crashed = signals & {*_CRASHES} or any(use.faults for use in self.uses.values())
        return [name for name, use in self.uses.items() if use.substituted and has_crashed]


def read_log(folder: Path) -> dict[str, FixUse]:
    """A fix of which nothing is known has no entry."""
    path = folder / "counters"
    data = path.read_bytes() if path.is_file() else b""
    fixes: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for value, name in _COUNTER.iter_unpack(data[: len(data) - len(data) % _COUNTER.size]):
        if value and name.count(b"\t") >= 2:
            fix, what, detail = name.rstrip(b"\0").decode(errors="replace").split("\t", 2)
            fixes[fix][what][detail] += value
    return {fix: _use(counted, folder) for fix, counted in fixes.items()}


def _use(counted: dict[str, Counter[str]], folder: Path) -> FixUse:
    counts = Counter({what: details.total() for what, details in counted.items()})
    # The kernel's name may come in several builds: the one that got furthest says most.
    reasons = sorted(
        counted["left-out"], key=lambda r: r.startswith(("source", "options", "binary", "parts"))
    )
    reason, _, detail = reasons[0].partition(" ") if reasons and not counts["loads"] else ("",) * 3
    return FixUse(
        substituted=counts["substituted"],
        turned_away=dict(counted["turned-away"]),
        left_out=reason or None,
        detail=detail,
        loads=counts["loads"],
        loading_s=counts["loading-ns"] * 1e-9,
        checked=counts["checked"],
        same=counts["same"],
        samples=tuple(_sample(folder, stem) for stem in counted["sample"]),
        faults=counts["faults"],
        counts=dict(counts),
    )


def _sample(folder: Path, stem: str) -> SampledOutput:
    expected, got, again = (folder / f"{stem}.{end}" for end in ("expected", "got", "again"))
    return SampledOutput(
        int(stem.rpartition("-")[2]), expected, got, again if again.exists() else None
    )
