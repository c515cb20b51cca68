"""Reads saved results as figures that can be compared."""

import math
import re
import shlex
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from clwhy.hardware.targets import identify
from clwhy.measure.microbenchmarks.ceilings import is_disturbed
from clwhy.records.base import Record
from clwhy.records.comparison import Figure, Side
from clwhy.records.device import DeviceInfo
from clwhy.records.errors import InputError
from clwhy.records.finding import Gain
from clwhy.records.launch import Launch, shape
from clwhy.records.note import Note
from clwhy.records.optimization import Optimization
from clwhy.records.peak import Measurement, PeakReport
from clwhy.records.run import RunReport
from clwhy.records.stored import as_record, read_document

_SETUP_FIELDS = (
    "name",
    "board_name",
    "platform",
    "platform_version",
    "driver_version",
    "device_version",
    "compute_units",
    "clock_mhz",
    "max_work_group_size",
    "local_memory_bytes",
    "global_memory_bytes",
)
_HOST_FIGURES = re.compile(r"(launch|buffer|transfer|power|energy)\b")
_SHORT_LAUNCH_S = 20e-6  # mostly the cost of starting it
_BUSY_SHARE = 1 / 3
_VOID_TIME = ("illegal-launch", "skipped-work-items", "out-of-bounds")


class _Time(Record, frozen=True):
    median_s: float
    low_s: float | None = None
    high_s: float | None = None


class _Finding(Record, frozen=True):
    id: str


class _Explained(Record, frozen=True):
    """The part of an explanation that is compared: the rest may come from another version."""

    device: DeviceInfo
    time: _Time | None = None
    kernel: str | None = None
    launch: Launch | None = None
    inferred_args: dict[str, str] | None = None
    findings: tuple[_Finding, ...] = ()


def read_sides(paths: Sequence[Path]) -> list[Side]:
    """Beside a result of `optimize`, its run/ stands for the plain runs that were timed in turn.

    The one that was traced there came first, with cold caches, and would flatter the fixes.
    """
    sides = [read_side(path) for path in paths]
    files = [Path(side.path).resolve() for side in sides]
    for at, file in enumerate(files):
        whole = file.parent.with_name(file.name) if file.parent.name == "run" else None
        if whole and whole in files and (document := read_document(whole))["kind"] == "optimize":
            result = as_record(whole, document, Optimization)
            for place, is_fixed in ((at, False), (files.index(whole), True)):
                sides[place] = _from_optimize(sides[place].path, result, is_fixed, share=0.5)
    return sides


def read_side(path: Path) -> Side:
    """A folder holds repeated runs of one setup."""
    if not path.is_dir():
        return _read(path)
    if any((path / own).is_dir() for own in ("trace", "exec")) and (path / "report.json").is_file():
        return _read(path / "report.json")
    files = sorted(path.glob("*.[jJ][sS][oO][nN]")) or sorted(path.glob("*/report.json"))
    runs = [_read(file) for file in files]
    if not runs:
        raise InputError(f"The folder {path} holds no .json file.")
    for run in runs:
        if _identity(run) != _identity(runs[0]):
            raise InputError(
                f"A folder stands for repeated runs of one setup, but {runs[0].path} and "
                f"{run.path} differ in command, kernel, device or driver. Name the files instead."
            )
    return _pooled(str(path), runs)


def _identity(run: Side) -> tuple[object, ...]:
    launch = [run.setup.get(name) for name in ("kernel", "global_size", "local_size")]
    return run.command, run.device.name, run.device.driver_version, launch


def _pooled(path: str, runs: list[Side]) -> Side:
    """The median run stands for all, and its interval reaches over those of the others."""
    by_name: dict[tuple[str, str], list[Figure]] = {}
    for figure in (figure for run in runs for figure in run.figures):
        own = figure
        if runs[0].command == "run" and runs[1:] and figure.low is None:
            own = replace(figure, low=figure.value, high=figure.value)
        by_name.setdefault((figure.name, figure.unit), []).append(own)
    figures = [
        replace(
            same[0],
            busy=all(figure.busy for figure in same),
            value=statistics.median(figure.value for figure in same),
            low=min((figure.low for figure in same if figure.low is not None), default=None),
            high=max((figure.high for figure in same if figure.high is not None), default=None),
            watts=statistics.median([one.watts for one in same if one.watts] or [0]) or None,
        )
        for same in by_name.values()
    ]
    return replace(
        runs[0],
        path=path,
        figures=tuple(figures),
        failures={name: why for run in runs for name, why in run.failures.items()},
        notes=tuple(note for run in runs for note in run.notes),
        runs=len(runs),
    )


def _read(path: Path) -> Side:
    document = read_document(path)
    if document["kind"] == "peak":
        side = _from_peak(str(path), as_record(path, document, PeakReport))
    elif document["kind"] == "explain":
        side = _from_explain(str(path), as_record(path, document, _Explained))
    elif document["kind"] == "run":
        side = _from_run(str(path), as_record(path, document, RunReport))
    elif document["kind"] == "optimize":
        side = _from_optimize(str(path), as_record(path, document, Optimization))
    else:
        raise InputError(f"{path} is not a result of clwhy peak, explain, run or optimize.")
    for figure in side.figures:
        bounds = [x for x in (figure.low, figure.value, figure.high) if x is not None]
        if bounds != sorted(bounds) or not all(x == 0 or 1e-30 < x < 1e30 for x in bounds):
            raise InputError(
                f"{path} is not as clwhy saved it: {figure.name} is {figure.value}, with an "
                f"interval from {figure.low} to {figure.high}."
            )
    return side


def _device_setup(device: DeviceInfo) -> dict[str, str]:
    values = {name: getattr(device, name) for name in _SETUP_FIELDS}
    return {name: str(value) for name, value in values.items() if value is not None}


def _from_explain(path: str, result: _Explained) -> Side:
    launch, time = result.launch, result.time
    about = {
        "kernel": result.kernel,
        "global_size": shape(launch.global_size) if launch else None,
        "local_size": shape(launch.local_size) if launch and launch.local_size else None,
        "inferred_args": " ".join(f"{k}={v}" for k, v in (result.inferred_args or {}).items()),
        "findings": ", ".join(sorted({finding.id for finding in result.findings})) or "none",
    }
    errors = [finding.id for finding in result.findings if finding.id in _VOID_TIME]
    if time is None and not errors:
        raise InputError(f"{path} holds no time: with --target, explain times nothing.")
    figures = []
    if time and not errors:
        low, high = time.low_s, time.high_s
        figure = Figure(name="time", unit="s", value=time.median_s, low=low, high=high)
        on_host = result.device.kind == "cpu" or time.median_s < _SHORT_LAUNCH_S
        figures.append(replace(figure, higher_is_better=False, on_host=on_host))
    return Side(
        path=path,
        command="explain",
        device=result.device,
        setup=_device_setup(result.device) | {k: v for k, v in about.items() if v},
        figures=tuple(figures),
        failures={"time": f"the launch is wrong ({errors[0]})."} if errors else {},
    )


def _from_run(path: str, result: RunReport) -> Side:
    ids = {one.id for one in result.findings if one.section == "main"}
    device = DeviceInfo(name=", ".join(one.name for one in result.devices) or None)
    about = {
        "command": shlex.join(result.command),
        "findings": ", ".join(sorted(ids)) or "none",
    }
    side = Side(
        path=path,
        command="run",
        device=device,
        setup=about | _device_setup(device),
        figures=tuple(_run_figures(result)),
        failures={},
    )
    if result.exit_code:
        why = f"the program ended with exit code {result.exit_code}."
        return replace(side, figures=(), failures={"run": why})
    return side


def _from_optimize(
    path: str, result: Optimization, is_fixed: bool = True, share: float = 1
) -> Side:
    """It stands for the program with its fixes, and can be set beside any run.

    Only the gain has an interval. `share` is how much of that this side bears.
    """
    side, loop = _from_run(path, result.run), result.run.main_loop
    if not (result.whole_run and side.figures):
        return side
    rounds = f"one of {loop.rounds + loop.warm_up_rounds:,} rounds" if loop else ""
    timed = {"run": result.whole_run, rounds: result.main_loop, "kernels": result.kernels}
    figures = (
        _time_figure(name, one.fixed_s if is_fixed else one.plain_s, _noise(one.gain, share))
        for name, one in timed.items()
        if name and one
    )
    fixes = {"fixes": ", ".join(fix.name for fix in result.kept) if is_fixed else "none"}
    return replace(side, figures=tuple(figures), setup=side.setup | fixes)


def _noise(gain: Gain, share: float) -> float:
    return math.pow((gain.high or gain.factor) / gain.factor, share) - 1


def _time_figure(name: str, time_s: float, noise: float | None = None) -> Figure:
    one = Figure(
        name=name, unit="s", value=time_s, higher_is_better=False, on_host=True, probe="run"
    )
    if noise is None:
        return one
    return replace(one, low=time_s * max(1 - noise, 0.01), high=time_s * (1 + noise))


def _run_figures(result: RunReport) -> Iterator[Figure]:
    """One run is one sample of all but its rounds."""
    yield _time_figure("run", result.wall_s)
    yield _time_figure("building and first use", result.host.building_s + result.host.first_use_s)
    if (loop := result.main_loop) and loop.rounds:
        yield _time_figure("main loop", loop.time_s)
        # Rounds of another count may hold other work, so they get a row of their own.
        name = f"one of {loop.rounds + loop.warm_up_rounds:,} rounds"
        yield _time_figure(name, loop.time_s / loop.rounds, loop.noise)
    if result.kernels:
        yield _time_figure("kernels", sum(device.kernels_s for device in result.devices))


def _from_peak(path: str, result: PeakReport) -> Side:
    disturbed = [m.name for m in result.measurements if is_disturbed(m)]
    note = Note("compare.disturbed", path=path, count=len(disturbed))
    return Side(
        path=path,
        command="peak",
        device=result.device,
        setup=_device_setup(result.device),
        figures=(*_on_paper(result), *_measured(result)),
        failures={failure.name: failure.message for failure in result.failures},
        notes=(note,) if disturbed else (),
    )


def _measured(result: PeakReport) -> Iterator[Figure]:
    def on_host(one: Measurement) -> bool:
        return result.device.kind == "cpu" or bool(_HOST_FIGURES.match(one.name))

    busy = {
        host: _was_busy([one for one in result.measurements if on_host(one) == host])
        for host in (False, True)
    }
    for one in result.measurements:
        watts = one.watts or result.watts
        yield Figure(
            name=one.name,
            unit=one.unit,
            value=one.value,
            low=one.low,
            # A busy machine is no proof of a slow device: the best launch stays possible.
            high=max(one.high, one.best or 0) if is_disturbed(one) else one.high,
            higher_is_better=one.higher_is_better,
            probe=one.probe,
            on_host=on_host(one),
            busy=busy[on_host(one)],
            watts=watts,
            watts_basis=("given" if watts == result.watts else "measured") if watts else None,
        )


def _was_busy(measurements: list[Measurement]) -> bool:
    rates = [one for one in measurements if one.higher_is_better and one.best]
    return sum(map(is_disturbed, rates)) >= max(2, _BUSY_SHARE * len(rates))


def _on_paper(result: PeakReport) -> Iterator[Figure]:
    """The top of the ladder: all there is of hardware that is not at hand."""
    target = identify(result.device)
    if result.ladder and result.ladder[0].basis == "model" and target.rates.fp32:
        watts = result.watts or (target.chip.watts if target.chip else None)
        yield Figure(
            name="fp32.paper",
            unit="GFLOPS",
            value=result.ladder[0].gflops,
            basis="model",
            watts=watts,
            watts_basis=("given" if result.watts else "rated") if watts else None,
        )
