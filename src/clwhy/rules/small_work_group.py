"""Groups so small that they leave lanes empty, or that starting them is the work."""

import math
from collections.abc import Iterator

from clwhy.records.launch import shape
from clwhy.rules.measured.evidence import Attempt, Evidence, Suspect
from clwhy.rules.registry import Rule
from clwhy.rules.static.kernel import Diagnostic, KernelContext

_LARGEST_GROUP = 1024
_MANY_WAVES = 64
_BRIEF = 150  # instructions; a work-item with fewer spends a good part of its life starting
_MOSTLY_FULL = 0.8
_STARTING = 0.1  # of the time
_DRIVER_PICKS = "With no local size, the driver must pick a divisor of {}."
_ROUND_UP = "Round the global size up to a multiple of {}, and guard the extra work-items."


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    launch, wave, at = kernel.launch, kernel.wave_size, kernel.function.name_start
    limit = kernel.target.device.max_work_group_size or _LARGEST_GROUP
    # One work-item alone is a task: a larger group would have nothing to do.
    if (launch.items < 2 * wave if launch else not kernel.dimensions) or limit < wave:
        return
    if kernel.launches_kernels:
        return
    if group := (launch and launch.local_size) or kernel.required_group:
        if 2 * math.prod(group) < wave:
            message = _fills(group, wave)
            yield Diagnostic(at, message, f"Use a multiple of {wave} work-items.")
    elif launch and launch.items > _MANY_WAVES * wave:
        sides = (
            max(n for n in range(1, limit + 1) if size % n == 0) for size in launch.global_size
        )
        if 2 * (largest := math.prod(sides)) < wave:
            message = (
                f"{_DRIVER_PICKS.format(shape(launch.global_size))} "
                f"The largest that fits is a group of {largest}."
            )
            advice = _ROUND_UP.format(wave)
            yield Diagnostic(at, message, advice)


def suspect(evidence: Evidence) -> Suspect | None:
    from clwhy.rules.measured.shapes import legal_shapes, usual_group

    launch, wave = evidence.launch, evidence.wave_size
    assert launch.local_size
    usual = usual_group(evidence)
    if launch.groups == 1 or (launch.group_items > 2 * usual and not _is_brief(evidence)):
        return None
    fill = launch.group_items / (evidence.work.waves_per_group * wave)
    sentences = []
    is_small = launch.group_items < usual
    if is_small and evidence.measured.local_chosen_by in ("driver", "clwhy"):
        sentences.append(_DRIVER_PICKS.format(shape(launch.global_size)))
    if fill < _MOSTLY_FULL and evidence.model.is_gpu:
        sentences.append(_fills(launch.local_size, wave))
    sentences.append(f"{launch.groups:,} groups of {launch.group_items} must each be scheduled.")
    if (busy := _busy_simds(evidence, launch.group_items)) < 1:
        sentences.append(f"So few run at once that they keep {busy:.0%} of a unit's SIMDs busy.")
    if not is_small and _is_brief(evidence):
        sentences.append("Each work-item has little to do, and few bytes in flight.")
    divides = any(math.prod(group) >= usual / 4 for group in legal_shapes(evidence))
    advice = f"Use groups of about {usual}."
    if not divides and launch.items > usual:
        advice = _ROUND_UP.format(usual)
    # Half the usual size is common, and whether it costs anything is too close to call.
    is_common = launch.group_items >= usual / 2 or evidence.target.architecture is None
    return Suspect(
        RULE.id,
        None,
        " ".join(sentences),
        advice,
        _gain(evidence, usual, fill) if is_small else None,
        needs_proof=not is_small or (is_common and fill >= _MOSTLY_FULL),
        experiments=lambda: _experiments(evidence, usual),
        catch_all=not is_small,
    )


def _fills(group: tuple[int, ...], wave: int) -> str:
    items = math.prod(group)
    fill = items / (-(-items // wave) * wave)
    return f"A group of {shape(group)} fills {fill:.0%} of its {wave}-lane waves."


def _gain(evidence: Evidence, usual: int, fill: float) -> float | None:
    """Larger groups must not leave units without one."""
    launch, units = evidence.launch, evidence.model.units or 1
    size = max(min(usual, launch.items // units), launch.group_items)
    waves = -(-size // evidence.wave_size)
    scale = min(fill * waves * evidence.wave_size / size, 1)
    scale *= _busy_simds(evidence, launch.group_items) / _busy_simds(evidence, size)
    return evidence.gain_with(
        groups=-(-launch.items // size),
        waves_per_group=waves,
        groups_per_unit=evidence.occupancy_with(size).groups_per_unit,
        issue_scale=scale,
        request_scale=scale,
    )


def _busy_simds(evidence: Evidence, group_items: int) -> float:
    """Under 1 where a unit holds so few groups that some of its SIMDs get no wave."""
    occupancy = evidence.occupancy_with(group_items)
    is_limit = occupancy.limited_by == "group-slots"
    return min(occupancy.waves_per_simd or 1, 1) if is_limit else 1


def _is_brief(evidence: Evidence) -> bool:
    """Many more work-items than the device holds, each with little to do."""
    from clwhy.rules.measured.spreading import items_held

    counts, items = evidence.counts, evidence.launch.items
    done = sum(one.count for one in counts.operations) + sum(a.count for a in counts.accesses)
    return counts.sample is not None and done < _BRIEF * items and items > 4 * items_held(evidence)


def _starts_count(evidence: Evidence) -> bool:
    is_read = evidence.subject.survey is not None and evidence.counts.sample is not None
    return is_read and evidence.shares.group_starts >= _STARTING


def _experiments(evidence: Evidence, usual: int) -> Iterator[Attempt]:
    """The width stays, unless it is too narrow: another width is another cause."""
    from clwhy.rules.measured.jamming import jammed_items
    from clwhy.rules.measured.shapes import any_group_will_do, legal_shapes, nearest, reshaped
    from clwhy.rules.measured.shrinking import packed_groups
    from clwhy.rules.measured.spreading import vector_loads

    launch = evidence.launch
    assert launch.local_size
    larger = [group for group in legal_shapes(evidence) if math.prod(group) > launch.group_items]
    if launch.group_items % evidence.wave_size == 0:
        larger = [group for group in larger if math.prod(group) % evidence.wave_size == 0]
    width = max(launch.local_size[0], evidence.wave_size)
    is_small = launch.group_items < usual
    if is_small:
        yield from _rounded(evidence, usual)
        yield from packed_groups(evidence)
    for size in (usual, 2 * usual, 4 * usual) if is_small else (2 * launch.group_items,):
        for group in nearest(larger, size, width):
            yield from reshaped(evidence, [group], decisive=usual / 2 <= math.prod(group) <= usual)
    # With small groups these would win too, for the wrong reason. They get their turn afterwards.
    is_settled = launch.group_items >= usual / 2 or not any_group_will_do(evidence)
    if _is_brief(evidence) and is_settled:
        yield from vector_loads(evidence)
    if is_settled and (_is_brief(evidence) or _starts_count(evidence)):
        yield from jammed_items(evidence)


def _rounded(evidence: Evidence, usual: int) -> Iterator[Attempt]:
    """Only where no group that divides the launch is large enough, and made of full waves."""
    from clwhy.rules.measured.shapes import fitted, remapping
    from clwhy.transforms.base import Applied
    from clwhy.transforms.ndrange.round_up import RoundUp

    launch, wave = evidence.launch, evidence.wave_size
    dividing = fitted(evidence, launch).group_items
    if (
        usual / 2 <= dividing <= 2 * usual
        and dividing / (-(-dividing // wave) * wave) >= _MOSTLY_FULL
    ):
        return
    sizes = launch.global_size
    wanted = fitted(evidence, launch, range(len(sizes))).global_size
    if grown := tuple(d for d, size in enumerate(sizes) if wanted[d] != size):
        applied = RoundUp(grown).apply(evidence.chain.kernel)
        is_guarded = isinstance(applied, Applied) and applied.source == evidence.subject.case.source
        guard = "the kernel's guard stops" if is_guarded else "add a guard for"
        change = f"Round the global size up; {guard} the extra work-items"
        yield from remapping(evidence, change, RoundUp(grown))


RULE = Rule(
    id="small-work-group",
    title="Small groups leave lanes empty, or scheduling them is the work",
    order=110,
    static=diagnostics,
    measured=suspect,
)
