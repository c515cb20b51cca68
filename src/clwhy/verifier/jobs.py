"""The original's side of a comparison, and the comparison. These run in the worker."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from clwhy.records.outputs import Agreement
from clwhy.runtime.agreement import Limits, measured
from clwhy.runtime.bench import Bench
from clwhy.runtime.device import Device
from clwhy.verifier.evidence import Content, content
from clwhy.verifier.runs import Findings, Run, perform
from clwhy.verifier.sensitivity import MOST_ROUNDS, Sensitivity, has_floats

_SMALL_BYTES, _KEPT_BYTES = 16 << 20, 128 << 20
_PATIENT_ROUNDS = 2


@dataclass(frozen=True)
class Scene:
    """The original, on one launch and one set of data."""

    original: Run
    seed: int = 0  # 0: the case's own data
    nudged: frozenset[str] = frozenset()  # the inputs on which its sensitivity is measured
    nudging: Run | None = None  # how it runs then, if not as above
    saved: tuple[Path, ...] = ()  # its output, where another worker has made it

    @property
    def nbytes(self) -> int:
        return sum(buffer.nbytes + 2 * buffer.margin for buffer in self.original.runnable.buffers)


def observe(device: Device, scene: Scene) -> tuple[Findings, list[Content]]:
    bench = _bench(device, scene)
    findings = perform(bench, scene.original)
    if bench.reference_of != scene.original.runnable:
        bench.keep_output()
    return findings, [content(b.name, bench.changes(b)) for b in bench.outputs if b.compared]


def save(device: Device, scene: Scene, folder: Path) -> tuple[Path, ...]:
    """As files, which all workers map and which outlive a crash."""
    paths = []
    for number, piece in enumerate(_stocked(device, scene).reference or ()):
        paths.append(folder / f"{number}.npy")
        np.save(paths[-1], piece)
    return tuple(paths)


def run(device: Device, scene: Scene, variant: Run) -> Findings:
    return perform(_stocked(device, scene), variant)


def check(device: Device, scene: Scene, variant: Run) -> Findings:
    """With no comparison to follow."""
    return perform(_bench(device, scene), variant)


def compare(device: Device, scene: Scene, limits: Limits, thorough: bool) -> list[Agreement]:
    """What the last run left, for each output. `thorough` asks whether sums cancel."""
    bench = _stocked(device, scene)
    known: Sensitivity | None = bench.kept.get("sensitivity")
    found = _compared(bench, limits, known)
    floats = {buffer.name for buffer in bench.outputs if has_floats(buffer)}
    off = [one for one in found if one.buffer in floats and not one.same]
    if not (thorough and off) or any(one.non_finite for one in off):
        return found
    if known is None:
        known = Sensitivity(bench, scene.nudging or scene.original, scene.seed, scene.nudged)
        bench.kept["sensitivity"] = known
    while known.most and known.rounds < MOST_ROUNDS and (before := _unexplained(found)):
        known.refine()
        found = _compared(bench, limits, known)
        if known.rounds >= _PATIENT_ROUNDS and 2 * _unexplained(found) > before:
            break
    return found


def settle(device: Device, scene: Scene, limits: Limits) -> list[Agreement]:
    """Sets the original, as it is, against its earlier output, which this one then replaces."""
    bench = _stocked(device, scene)
    perform(bench, dataclasses.replace(scene.original, copies=None))
    found = compare(device, scene, limits, thorough=True)
    if any(one.differing for one in found):
        bench.keep_output()
    return found


def _unexplained(found: Sequence[Agreement]) -> int:
    return sum(one.beyond_rounding or 0 for one in found)


def _compared(bench: Bench, limits: Limits, known: Sensitivity | None) -> list[Agreement]:
    slack = iter(known.slack if known and known.slack else ())
    return bench.compare_each(
        lambda name, was, now: measured(name, was, now, limits, next(slack, None))
    )


def _stocked(device: Device, scene: Scene) -> Bench:
    """With the original's output, which is lost whenever the worker is."""
    bench, original = _bench(device, scene), scene.original.runnable
    if bench.reference_of != original and scene.saved:
        bench.reference = [np.load(path, mmap_mode="r") for path in scene.saved]
        bench.reference_of, bench.kept = original, {}
    elif bench.reference_of != original:
        perform(bench, scene.original)
        bench.keep_output()
    return bench


def _bench(device: Device, scene: Scene) -> Bench:
    """Small ones are kept beside the case's, for the next candidate."""
    runnable = scene.original.runnable
    if not scene.seed or scene.nbytes > _SMALL_BYTES:
        return Bench.of(device, runnable, scene.seed)
    kept: dict[object, tuple[Bench, int]] = device.kept.setdefault("temptations", {})
    key = runnable, scene.seed
    if key not in kept:
        while kept and sum(nbytes for _, nbytes in kept.values()) > _KEPT_BYTES:
            del kept[next(iter(kept))]
        kept[key] = Bench(device, runnable.buffers, scene.seed), scene.nbytes
    return kept[key][0]
