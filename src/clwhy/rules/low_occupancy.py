"""A compute unit holds too few waves at once: local memory, registers or the group's size."""

import math
from collections.abc import Iterator

from clwhy.hardware.occupancy import occupancy
from clwhy.measure.geometry import USUAL_GROUP
from clwhy.records.launch import shape
from clwhy.records.occupancy import Occupancy
from clwhy.records.units import plural, size
from clwhy.rules.evidence import Attempt, Evidence, Experiment, Suspect
from clwhy.rules.shapes import legal_shapes, nearest, reshaped
from clwhy.transforms.memory.shrink_local import Fit, ShrinkLocal, fits
from clwhy.transforms.program.add_option import AddOption

_ID = "low-occupancy"
_ENOUGH = 0.8
_LOW = 0.4  # so low that it is worth saying even if the kernel needs all that it takes
_REGISTER_LIMIT = "-cl-nv-maxrregcount"


def suspect(evidence: Evidence) -> Suspect | None:
    held, units = evidence.occupancy, evidence.model.units or 1
    if not evidence.model.is_gpu or held.fraction is None or not held.groups_per_unit:
        return _unmodelled(evidence)
    # A launch with no more groups than fit at once would not use more room.
    if held.fraction >= _ENOUGH or evidence.launch.groups <= held.groups_per_unit * units:
        return None
    state = (
        f"a unit holds {plural(held.groups_per_unit, 'group')}, {held.fraction:.0%} of the waves "
        "that it could. Few are left to run while others wait."
    )
    if held.limited_by == "local-memory":
        return _by_local_memory(evidence, state)
    if held.limited_by == "registers":
        return _by_registers(evidence, state)
    return _by_group_size(evidence, state) if held.limited_by == "group-size" else None


def _occupancy(evidence: Evidence, registers: int | None, local_bytes: int) -> Occupancy:
    return occupancy(evidence.target, (evidence.launch.group_items,), registers, local_bytes)


def _spare_room(evidence: Evidence) -> list[Fit]:
    sample = evidence.counts.sample
    if evidence.subject.survey is None or not evidence.measured.resources.local_memory_bytes:
        return []
    local = [f for f in evidence.counts.footprints if f.space == "local"]
    ends = {f.name: f.end_bytes for f in local} if sample and sample.counted_all else {}
    return fits(evidence.setting(), ends)


def _waste(fit: Fit) -> str:
    array, used = fit.array, size(fit.array.nbytes - fit.saved_bytes)
    return f"{array.name} has {size(array.nbytes)}, and the launch uses {used}."


def _suspect(
    evidence: Evidence, spare: list[Fit], message: str, gain: float | None, needs_proof: bool
) -> Suspect:
    assert evidence.subject.survey
    first = spare[0].array
    caveat = "" if spare[0].is_proved else ", if no other data needs more"
    return Suspect(
        _ID,
        evidence.subject.survey.unit.expanded.location(first.variable.start),
        f"{message} {_waste(spare[0])}",
        f"Cut {first.name} down to {shape(spare[0].lengths)} elements{caveat}.",
        gain,
        needs_proof,
        lambda: _fitting(evidence, spare),
    )


def _unmodelled(evidence: Evidence) -> Suspect | None:
    spare = _spare_room(evidence) if evidence.model.is_gpu else []
    message = "Local memory that a group takes keeps other groups off its unit."
    return _suspect(evidence, spare, message, None, needs_proof=True) if spare else None


def _by_local_memory(evidence: Evidence, state: str) -> Suspect:
    resources, spare = evidence.measured.resources, _spare_room(evidence)
    taken = resources.local_memory_bytes or 0
    message = f"With {size(taken)} of local memory for each group, {state}"
    needed = taken - sum(fit.saved_bytes for fit in spare) if spare else 0
    freed = _occupancy(evidence, resources.registers, max(needed, 0))
    gain = evidence.gain_with(groups_per_unit=freed.groups_per_unit)
    if spare:
        return _suspect(evidence, spare, message, gain, needs_proof=False)
    advice = "Take less local memory for each work-item: smaller tiles, or larger groups."
    is_low = (evidence.occupancy.fraction or 0) <= _LOW
    return Suspect(_ID, None, message, advice, gain, needs_proof=not is_low)


def _fitting(evidence: Evidence, spare: list[Fit]) -> Iterator[Attempt]:
    """What is not proved for all data gives only a bound."""
    proved = [fit for fit in spare if fit.is_proved]
    for chosen, is_proved in ((proved, True), (spare, False)):
        lengths = {fit.array.name: fit.lengths for fit in chosen}
        cuts = ", and ".join(f"{name} down to {shape(to)} elements" for name, to in lengths.items())
        if chosen:
            shrunk = ShrinkLocal(lengths, is_proved)
            attempt = evidence.attempt(f"Cut {cuts}.", shrunk, decisive=chosen == spare)
            yield attempt
            if chosen == spare and isinstance(attempt, Experiment):
                return  # an ablation would only repeat it


def _by_registers(evidence: Evidence, state: str) -> Suspect:
    resources = evidence.measured.resources
    message = f"With {resources.registers} registers for each work-item, {state}"
    advice = "Keep fewer values alive at once: unroll less, or split the kernel."
    # Fewer registers mean spills or more instructions, which the model cannot price.
    return Suspect(
        _ID,
        None,
        message,
        advice,
        needs_proof=True,
        experiments=lambda: _easing_registers(evidence),
    )


def _easing_registers(evidence: Evidence) -> Iterator[Attempt]:
    yield from _regrouping(evidence)
    case, resources = evidence.subject.case, evidence.measured.resources
    is_capped = any(option.startswith(_REGISTER_LIMIT) for option in case.source.options)
    if "cl_nv_compiler_options" not in evidence.target.device.extensions or is_capped:
        return
    used, local_bytes = resources.registers or 0, resources.local_memory_bytes or 0
    # For each number of groups that could fit, the most registers that allow it.
    limits = {
        _occupancy(evidence, n, local_bytes).groups_per_unit: n for n in range(used // 2, used)
    }
    limits.pop(evidence.occupancy.groups_per_unit, None)
    for limit in sorted(limits.values(), reverse=True)[:1]:
        option = AddOption(f"{_REGISTER_LIMIT}={limit}", "identical")
        yield evidence.attempt(f"Limit the kernel to {limit} registers.", option)


def _by_group_size(evidence: Evidence, state: str) -> Suspect:
    items = evidence.launch.group_items
    usual = evidence.occupancy_with(USUAL_GROUP)
    gain = evidence.gain_with(
        groups=-(-evidence.launch.items // USUAL_GROUP),
        waves_per_group=-(-USUAL_GROUP // evidence.wave_size),
        groups_per_unit=usual.groups_per_unit,
    )
    message = f"Groups of {items} do not divide a unit's room evenly: {state}"
    advice = f"Use groups of about {USUAL_GROUP}."
    return Suspect(_ID, None, message, advice, gain, experiments=lambda: _regrouping(evidence))


def _regrouping(evidence: Evidence) -> Iterator[Attempt]:
    """Smaller groups pack the room more tightly."""
    launch, now = evidence.launch, evidence.occupancy.fraction or 0
    assert launch.local_size
    shapes = legal_shapes(evidence)
    fraction = {n: evidence.occupancy_with(n).fraction or 0 for n in set(map(math.prod, shapes))}
    better = [group for group in shapes if fraction[math.prod(group)] > 1.1 * now]
    yield from reshaped(evidence, nearest(better, USUAL_GROUP, launch.local_size[0]))
