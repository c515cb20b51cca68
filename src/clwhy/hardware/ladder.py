"""From the advertised peak down to the measured one, a reason for each step."""

import math
from typing import Literal

from clwhy.records.hardware import Architecture, Target
from clwhy.records.ladder import Rung
from clwhy.records.units import plural

Mix = Literal["multiply-add", "scalar", "add"]

_ONE_DEVICE_MARGIN = 1.1  # a figure within this of one device's peak may be a boosted clock
_NOISE = 1.02
_NEAR_PEAK = 0.85
_MOST_BOOST = 2


def ladder(
    target: Target,
    *,
    clock_mhz: float | None = None,
    working_units: int | None = None,
    measured_gflops: float | None = None,
    threads: int | None = None,
    mix: Mix = "multiply-add",
) -> tuple[Rung, ...]:
    """Single precision. Each option is what was measured or done; a step of no loss is left out.

    `threads` are work-items that each run one chain of dependent multiply-adds.
    """
    model = target.architecture
    top_clock = max(target.clock_mhz or 0, clock_mhz or 0)
    if not (model and target.rates.fp32 and target.exact_units and top_clock):
        return _without_model(target, working_units, measured_gflops)

    steps = _LadderBuilder(target, model, top_clock)
    if clock_mhz:
        steps.slow_clock(clock_mhz)
    if working_units or not steps.needs_whole_card(measured_gflops):
        steps.keep_one_device()
    if working_units:
        steps.keep_working(working_units)
    steps.use_mix(mix)
    if threads:
        steps.use_threads(threads)
    if measured_gflops:
        steps.end_at(measured_gflops, firm_clock=clock_mhz is not None)
    return tuple(steps.rungs)


def saturating_threads(target: Target, units: float | None = None) -> int | None:
    """Work-items that keep every unit busy when each runs one chain of dependent multiply-adds."""
    model, rate, units = target.architecture, target.rates.fp32, units or target.exact_units
    if not (model and units):
        return None
    if model.saturating_waves_per_simd and model.simds_per_unit and model.wave_size:
        waves = model.saturating_waves_per_simd * model.simds_per_unit
        return math.ceil(units * waves * model.wave_size)
    if model.fma_latency_cycles and rate:
        return math.ceil(units * rate / model.vector_lanes * model.fma_latency_cycles)
    return None


class _LadderBuilder:
    """The peak is units x FLOPs a clock x clock. Each step lowers one of the three."""

    def __init__(self, target: Target, model: Architecture, clock_mhz: float):
        assert target.rates.fp32
        assert target.exact_units
        chip = target.chip
        self.target, self.model, self.clock_mhz = target, model, clock_mhz
        self.device_units = target.exact_units
        self.units = chip.compute_units * chip.chips if chip else self.device_units
        self.multiply_add_flops = 2 * target.rates.fp32
        self.flops = model.advertised_flops_per_clock or self.multiply_add_flops
        self.rungs: list[Rung] = []
        reported = "" if chip else ", as the driver counts them,"
        self._add(
            "Advertised" if chip else "As reported",
            f"{self._count(self.units)}{reported} x {self.flops:g} FLOPs a clock x "
            f"{clock_mhz:,.0f} MHz.",
        )

    def slow_clock(self, clock_mhz: float) -> None:
        if clock_mhz < self.clock_mhz:
            reason = f"It runs at {clock_mhz:,.0f} MHz, not {self.clock_mhz:,.0f}."
            self.clock_mhz = clock_mhz
            self._add("Clock", reason)

    def needs_whole_card(self, measured_gflops: float | None) -> bool:
        one_device = self.device_units * self.multiply_add_flops * self.clock_mhz / 1000
        return (measured_gflops or 0) > one_device * _ONE_DEVICE_MARGIN

    def keep_one_device(self) -> None:
        chip = self.target.chip
        if chip is None or self.units == self.device_units:
            return
        self.units = self.device_units
        if chip.core_groups:
            groups = " + ".join(map(str, chip.core_groups))
            self._add(
                "One core group",
                f"The {self._count(chip.compute_units)} form groups of {groups}, and one OpenCL "
                "device is one group.",
            )
        else:
            self._add(
                "One chip",
                f"Each of the {chip.chips} chips is an OpenCL device of its own. Using all takes "
                "a queue each, flushed so that they overlap.",
            )

    def keep_working(self, working_units: int) -> None:
        if working_units < self.units:
            reason = _working_reason(working_units, self.units, self.model)
            self.units = working_units
            self._add("Working units", reason)

    def use_mix(self, mix: Mix) -> None:
        if self.flops > self.multiply_add_flops:
            self.flops = self.multiply_add_flops
            self._add("Instruction mix", self.model.advertised_mix or "Only multiply-adds run.")
        if mix == "add":
            self.flops /= 2
            self._add("No multiply-adds", "A lone add or multiply is one FLOP where two would fit.")
        elif mix == "scalar" and self.model.vector_lanes > 1:
            self.flops /= self.model.vector_lanes
            self._add(
                "Scalar code",
                f"One chain of scalars fills 1 of a work-item's {self.model.vector_lanes} lanes.",
            )

    def use_threads(self, threads: int) -> None:
        needed = saturating_threads(self.target, self.units)
        if needed and threads < needed:
            self.flops *= threads / needed
            self._add(
                "Parallelism",
                f"Dependent multiply-adds need {needed:,} work-items to keep the units busy; "
                f"{threads:,} ran.",
            )

    def end_at(self, measured_gflops: float, *, firm_clock: bool) -> None:
        share = measured_gflops / self.rungs[-1].gflops
        reason = [f"{share:.1%} of what this kernel can reach."]
        if share > _NOISE:
            reason = [f"{share:.1%} of the line above.", self._excess(share, firm_clock)]
        elif share < _NEAR_PEAK:
            reason += self._shortfalls()
        if self.units > self.device_units:
            reason.append("That is more than one OpenCL device gives, so all of them count.")
        self.rungs.append(Rung("Measured", measured_gflops, " ".join(reason), "measured"))

    def _excess(self, share: float, firm_clock: bool) -> str:
        if firm_clock:
            return "That cannot be: the clock is wrong, or the compiler removed some of the work."
        if share > _MOST_BOOST:
            return "No boost goes that far: the FLOPs are miscounted, or the compiler removed some."
        return (
            f"It takes a clock of at least {self.clock_mhz * share:,.0f} MHz: the device boosts "
            "that far, or the compiler removed some of the work."
        )

    def _shortfalls(self) -> list[str]:
        """What the peak takes. The figure alone cannot tell which of these was lacking."""
        model, needs = self.model, []
        if model.vector_lanes > 1:
            needs.append(f"{model.vector_lanes} independent lanes of work in each work-item")
        if model.style != "cpu" and (threads := saturating_threads(self.target, self.units)):
            needs.append(f"at least {threads:,} work-items")
        said = [f"The peak takes {' and '.join(needs)}."] if needs else []
        return said + ([model.peak_needs] if model.peak_needs else [])

    def _count(self, units: float) -> str:
        return f"{units:g} {self.model.unit_name}{'' if units == 1 else 's'}"

    def _add(self, label: str, reason: str) -> None:
        gflops = round(self.units * self.flops * self.clock_mhz / 1000, 6)
        self.rungs.append(Rung(label, gflops, reason, "model"))


def _working_reason(working: int, reported: float, model: Architecture | None) -> str:
    reason = f"Of {reported:g} units, {working} were measured to work at the same time."
    if model and model.kind == "cpu":
        reason += " The driver counts threads, and these share fewer cores."
    return reason


def _without_model(
    target: Target, working_units: int | None, measured_gflops: float | None
) -> tuple[Rung, ...]:
    """With no peak on paper, only the count of working units can explain anything."""
    if not measured_gflops:
        return ()
    lacking = "clock" if target.rates.fp32 and target.exact_units else "arithmetic rate"
    no_model = f"No model: the {lacking} of this device is unknown."
    measured = Rung("Measured", measured_gflops, no_model, "measured")
    reported = target.exact_units
    if not (working_units and reported and working_units < reported):
        return (measured,)
    scaled = f"If all {plural(math.ceil(reported), 'unit')} ran at the measured rate of one."
    working = _working_reason(working_units, reported, target.architecture)
    return (
        Rung("As reported", measured_gflops * reported / working_units, scaled, "model"),
        Rung("Working units", measured_gflops, working, "model"),
        measured,
    )
