"""What is asked of `peak`, by its command or from Python: checked, then measured or modelled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import msgspec

from clwhy.hardware.ladder import Mix
from clwhy.hardware.targets import identify, resolve_target
from clwhy.records.errors import InputError
from clwhy.records.peak import PeakReport
from clwhy.workflows.peak.paper import on_paper, with_watts
from clwhy.workflows.session import OpenWorker, Timeout


@dataclass(frozen=True, kw_only=True)
class PeakRequest:
    only: Sequence[str]
    everything: bool
    watts: float | None
    clock_mhz: float | None
    measured_gflops: float | None
    mix: Mix | None
    threads: Annotated[int, msgspec.Meta(ge=1)] | None
    latency_ns: float | None
    device: str | None
    target: str | None
    timeout_s: Timeout
    for_page: bool  # its roofline needs the bandwidth of each cache level

    def __post_init__(self) -> None:
        _check_figure("--watts", self.watts, 1e-3, 1e6)
        _check_figure("--clock-mhz", self.clock_mhz, 10, 20_000)
        _check_figure("--measured", self.measured_gflops, 1e-6, 1e8)
        _check_figure("--latency-ns", self.latency_ns, 1e-3, 1e6)
        if self.is_on_paper and (self.only or self.everything):
            raise InputError(
                "--target, --measured, --mix, --threads and --latency-ns work on paper: "
                "no probe runs."
            )
        if self.only and self.everything:
            raise InputError("Give --only or --all, not both.")
        if self.target is not None and self.device is not None:
            raise InputError("Give --device for hardware that is here, or --target, not both.")

    @property
    def is_on_paper(self) -> bool:
        given = self.target, self.measured_gflops, self.mix, self.threads, self.latency_ns
        return any(value is not None for value in given)


def peak(request: PeakRequest, open_worker: OpenWorker) -> PeakReport:
    result = (_modelled if request.is_on_paper else _measured)(request, open_worker)
    return with_watts(result, request.watts) if request.watts else result


def _modelled(request: PeakRequest, open_worker: OpenWorker) -> PeakReport:
    if request.target is not None:
        target = resolve_target(request.target)
    else:
        with open_worker(request.device, request.timeout_s) as worker:
            target = identify(worker.device)
    return on_paper(
        target,
        clock_mhz=request.clock_mhz,
        measured_gflops=request.measured_gflops,
        threads=request.threads,
        latency_ns=request.latency_ns,
        mix=request.mix or "multiply-add",
    )


def _measured(request: PeakRequest, open_worker: OpenWorker) -> PeakReport:
    # They load the drivers' library, which an answer on paper does not need.
    from clwhy.measure.microbenchmarks.registry import DEFAULT, MICROBENCHMARKS, chosen
    from clwhy.workflows.peak.measured import measure_peak

    usual = [*DEFAULT, "cache-bandwidth"] if request.for_page else DEFAULT
    names = chosen(request.only or list(MICROBENCHMARKS if request.everything else usual))
    with open_worker(request.device, request.timeout_s) as worker:
        return measure_peak(worker, names, request.clock_mhz)


def _check_figure(flag: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not (math.isfinite(value) and least <= value <= most):
        raise InputError(f"{flag} takes a number from {least:g} to {most:,.0f}; got {value:g}.")
