"""What a launch costs on the device, from enqueue to finish, in each version of the kernel."""

from clwhy.hardware.ladder import saturating_threads
from clwhy.records.explanation import Verdict
from clwhy.records.offload import Cost, Version
from clwhy.rules.measured.evidence import Evidence
from clwhy.workflows.explain.offloading.judging import CostTerm
from clwhy.workflows.explain.offloading.traffic import link_of
from clwhy.workflows.explain.remedies import Fix

_MODEL_ERROR = 2.5


def device_terms(evidence: Evidence, verdict: Verdict, fix: Fix | None) -> dict[Version, CostTerm]:
    """Empty for a target that the model does not cover."""
    return _measured(evidence, fix) if evidence.is_live else _modelled(evidence, verdict)


def _measured(evidence: Evidence, fix: Fix | None) -> dict[Version, CostTerm]:
    timing = evidence.measured.timing
    assert timing
    overhead_s = max(timing.host_s - timing.median_s, 0)
    empty_s = evidence.model.ceilings.launch_host_s or overhead_s
    # A long kernel's two clocks differ by more than a launch costs, through noise alone.
    overhead_s = min(overhead_s, 2 * empty_s)

    def term(version: Evidence, factor: float) -> CostTerm:
        times = (timing.median_s, timing.low_s, timing.high_s)
        time_s, low_s, high_s = (overhead_s + seconds / factor for seconds in times)
        return CostTerm(Cost(time_s, low_s, high_s, "measured"), empty_s, _full_at(version))

    terms: dict[Version, CostTerm] = {"as-written": term(evidence, 1)}
    if fix:
        terms["fixed"] = term(fix.steps[-1].after, fix.gain.factor)
    return terms


def _modelled(evidence: Evidence, verdict: Verdict) -> dict[Version, CostTerm]:
    if verdict.modelled_s is None:
        return {}
    model = evidence.model
    overhead_s = model.ceilings.launch_host_s or link_of(evidence.target)[0].launch_host_s or 0
    fixed_s = overhead_s + model.launch_s
    time_s = overhead_s + verdict.modelled_s
    floor_s = overhead_s + (verdict.floor.time_s if verdict.floor else model.launch_s)
    low_s = min(max(floor_s, time_s / _MODEL_ERROR), time_s)
    cost = Cost(time_s, low_s, time_s * _MODEL_ERROR, "model")
    terms: dict[Version, CostTerm] = {"as-written": CostTerm(cost, fixed_s, _full_at(evidence))}
    if verdict.floor and verdict.floor.set_by != "launch" and not verdict.at_ceiling:
        terms["at-floor"] = CostTerm(Cost(floor_s, floor_s, floor_s, "model"), fixed_s)
    return terms


def _full_at(evidence: Evidence) -> float:
    """A launch that leaves the device part empty can grow for a while at no cost."""
    launch, wave = evidence.launch, evidence.wave_size
    lanes = launch.groups * -(-launch.group_items // wave) * wave
    by_lanes = (saturating_threads(evidence.target) or 0) / lanes
    return max(by_lanes, (evidence.model.units or 1) / launch.groups)
