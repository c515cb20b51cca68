"""Asks whether the device is worth it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

from msgspec.structs import replace
from numpy.typing import NDArray

from clwhy.cases.arguments import Runnable
from clwhy.measure.microbenchmarks import store
from clwhy.records.device import DeviceInfo
from clwhy.records.errors import DeviceError
from clwhy.records.explanation import Verdict
from clwhy.records.note import Note
from clwhy.records.offload import Offload, Route, Version
from clwhy.records.outputs import Agreement
from clwhy.rules.measured.evidence import Evidence
from clwhy.runtime.bounded_timing import output_samples
from clwhy.runtime.choice import cpu_runtime_advice
from clwhy.runtime.worker import Worker
from clwhy.workflows.explain.offloading import judging
from clwhy.workflows.explain.offloading.choice import Cpu
from clwhy.workflows.explain.offloading.cpu_model import modelled_term, profiled_host, this_host
from clwhy.workflows.explain.offloading.cpu_shapes import cpu_launches
from clwhy.workflows.explain.offloading.cpu_trial import CpuTrial
from clwhy.workflows.explain.offloading.growth import work_may_grow
from clwhy.workflows.explain.offloading.judging import CostTerm, OffloadTraffic, SizeRange
from clwhy.workflows.explain.offloading.on_device import device_terms
from clwhy.workflows.explain.offloading.traffic import listed_routes, measured_routes, traffic_of
from clwhy.workflows.explain.remedies import Fix

_SPARE_S = 2.5  # what the experiments leave of it goes to more groups on the CPU
_LARGEST_SCALE = 1 << 20


class Offloading:
    """Make it right after the kernel was measured; call `answer` after the experiments."""

    def __init__(self, worker: Worker, evidence: Evidence, verdict: Verdict, cpu: Cpu | None):
        self._worker, self._evidence, self._verdict = worker, evidence, verdict
        measured = evidence.measured
        # Children are neither counted nor supported by most CPU runtimes.
        can_ask = measured.timing and not (measured.has_errors or measured.runnable.queue)
        self._cpu = cpu if can_ask else None
        self._notes: list[str] = []
        self._shapes_tried = 0
        self._cpu_output: Agreement | None = None
        self._start = time.monotonic()
        self._samples: dict[str, NDArray[Any]] = {}  # of the output, before experiments replace it
        varies = measured.output_varies or any(b.unordered for b in measured.runnable.buffers)
        if self._cpu and self._cpu.device and not varies:
            with suppress(DeviceError):
                self._samples = worker.call(output_samples, measured.runnable)

    def answer(self, fix: Fix | None) -> Offload | None:
        if self._cpu is None:
            return None
        evidence, traffic = self._evidence, traffic_of(self._evidence)
        on_device = device_terms(evidence, self._verdict, fix)
        if not on_device:
            return Offload("unknown", notes=(Note("offload.no-device-time"),))
        fix = fix if "fixed" in on_device else None
        routes, sizes = self._routes(traffic), self._sizes()
        here = self._cpu.device
        if here and (emulation := evidence.measured.runnable.emulation) and emulation.stands_in:
            self._notes.append(Note("offload.emulated", cpu=here.name))
            here = None
        on_cpu = self._measure_cpu(here, fix, traffic) if here else {}
        name = here.name if here else None
        if not on_cpu:
            name, on_cpu = self._model_cpu(self._cpu, fix)
        contests = tuple(
            judging.compare_with_cpu(version, term, _fastest(on_cpu, version), routes, sizes)
            for version, term in on_device.items()
        )
        if traffic.whole_bytes > 2 * traffic.bytes:
            self._notes.append(Note("offload.only-touched", whole_bytes=traffic.whole_bytes))
        answer = judging.offload_of(name, traffic, contests, self._notes)
        return replace(answer, shapes_tried=self._shapes_tried, cpu_output=self._cpu_output)

    def _measure_cpu(
        self, cpu: DeviceInfo, fix: Fix | None, traffic: OffloadTraffic
    ) -> dict[Version, CostTerm]:
        evidence, terms = self._evidence, dict[Version, CostTerm]()
        launches = cpu_launches(evidence, cpu)
        up_to_own = [runnable.launch for runnable in launches].index(evidence.launch) + 1
        spare_s = self._start + _SPARE_S - time.monotonic()
        device_s = evidence.time_s or self._verdict.modelled_s or 0
        after = fix.steps[-1].after if fix else None
        versions: dict[Version, list[Runnable]] = {"as-written": launches}
        if after and _work_of(after) != _work_of(evidence):
            versions["fixed"] = cpu_launches(after, cpu)
        try:
            with ExitStack() as stack:
                limits = self._worker.timeout_s, device_s, traffic.bytes
                trials = {one: stack.enter_context(CpuTrial(cpu, *limits)) for one in versions}
                with ThreadPoolExecutor() as pool:  # a build that fails here fails again below
                    for version, trial in trials.items():
                        pool.submit(trial.build, versions[version][0])
                    self._worker.stop()
                with trials["as-written"] as trial:
                    terms["as-written"] = trial.best(trial.search(launches, up_to_own, spare_s))
                    self._shapes_tried = trial.shapes_tried
                    self._cpu_output = trial.output_against(self._samples)
                if fixed := trials.get("fixed"):
                    terms["fixed"] = fixed.best(fixed.search(versions["fixed"]))
        except DeviceError as error:
            if terms:
                self._notes.append(Note("offload.fix-not-run", cpu=cpu.name, error=error.summary))
            else:
                self._notes.append(Note("offload.not-run", cpu=cpu.name, error=error.summary))
        return terms

    def _model_cpu(self, cpu: Cpu, fix: Fix | None) -> tuple[str | None, dict[Version, CostTerm]]:
        host, basis = cpu.host, cpu.basis
        if cpu.device and (saved := profiled_host(cpu.device, store.load(cpu.device))):
            host, basis = saved, "profile"
        if host is None and not (self._evidence.is_live or cpu.device):
            self._notes.append(Note("offload.no-cpu"))
            return None, {}
        if host is None and cpu.device is None:
            self._notes.append(Note("offload.no-driver", advice=cpu_runtime_advice()))
        host = host or this_host()
        versions: dict[Version, Evidence] = {"as-written": self._evidence}
        if fix:
            versions["fixed"] = fix.steps[-1].after
        terms = {version: modelled_term(one, host, basis) for version, one in versions.items()}
        if terms["as-written"] is None:
            self._notes.append(Note("offload.not-modelled"))
        return host.name, {version: term for version, term in terms.items() if term}

    def _routes(self, traffic: OffloadTraffic) -> dict[Route, CostTerm]:
        if not self._evidence.is_live:
            return listed_routes(self._evidence.target, traffic)
        try:
            return measured_routes(self._worker, traffic)
        except DeviceError as error:
            self._notes.append(Note("offload.not-transferred", error=error.summary))
            return {}

    def _sizes(self) -> SizeRange | None:
        """None where the cost of another size cannot be told from this one's."""
        evidence, survey = self._evidence, self._evidence.subject.survey
        if survey is None or work_may_grow(survey):
            return None
        held = evidence.measured.runnable.nbytes
        memory = evidence.target.device.global_memory_bytes
        room = memory / held if memory and held else _LARGEST_SCALE
        return SizeRange(evidence.launch.items, min(max(room, 1), _LARGEST_SCALE))


def _work_of(evidence: Evidence) -> object:
    """All but the group, which the CPU picks for itself."""
    runnable = evidence.measured.runnable
    return runnable.text, runnable.options, runnable.launch.global_size, runnable.arguments


def _fastest(on_cpu: dict[Version, CostTerm], version: Version) -> CostTerm | None:
    """A fix for a GPU can slow a CPU down, and the CPU is then free to do without it."""
    allowed = [term for own, term in on_cpu.items() if own in ("as-written", version)]
    return min(allowed, key=lambda term: term.cost.time_s, default=None)
