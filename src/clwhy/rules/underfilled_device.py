"""Too few work-items or groups to keep the device busy."""

import dataclasses
import math
from collections.abc import Iterator

from clwhy.analysis.dependent_loads import load_chain
from clwhy.analysis.effects import accesses_in, read_before_set, set_variables, with_callees
from clwhy.analysis.frequency import LONG_LOOP
from clwhy.analysis.jumps import exits
from clwhy.analysis.origins import choosing_tests, origins
from clwhy.analysis.reductions import recurrences
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import Node
from clwhy.hardware.ladder import saturating_threads
from clwhy.records.units import plural
from clwhy.rules.measured.activity import Activity
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment, Suspect
from clwhy.rules.registry import Rule
from clwhy.rules.static.kernel import Diagnostic, KernelContext

_FEW_FOR_ANY_GPU = 2048
_THIN = 0.25  # of the waves that the device can hold
_ADVICE = "Give each work-item less to do and launch more of them."
_MORE_GROUPS = "Launch more groups, and enlarge any buffer that has an entry for each."
_BATCH = (
    "Put more independent problems into one launch. A search can also be cut into ranges, of which "
    "the first hit counts."
)
_PLAINLY = 2  # times the work would fit in the same time


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    launch, target = kernel.launch, kernel.target
    if launch is None or kernel.frequency.most_runs < LONG_LOOP or kernel.launches_kernels:
        return
    units = target.compute_units
    enough = saturating_threads(target) if units else _FEW_FOR_ANY_GPU
    if units and launch.local_size and launch.groups < units:
        reason = f"{plural(launch.groups, 'group')} cannot occupy {units} compute units"
    elif target.device.kind == "gpu" and enough and launch.items < enough / (2 if units else 1):
        reason = f"{plural(launch.items, 'work-item')} cannot keep {target.name} busy"
    else:
        return
    yield Diagnostic(
        kernel.function.name_start,
        f"{reason}, and each work-item runs a loop.",
        _ADVICE,
    )


def suspect(evidence: Evidence) -> Suspect | None:
    from clwhy.rules.measured.spreading import waves_held
    from clwhy.rules.measured.stages import can_be_staged

    launch, units = evidence.launch, evidence.model.units
    if units is None:
        return None
    held, waves = waves_held(evidence), evidence.work.waves
    needed = saturating_threads(evidence.target) if evidence.model.is_gpu else None
    is_thin = bool(held and (waves < _THIN * held or (needed and launch.items < needed / 2)))
    if launch.groups < (units / 2 if is_thin else units):
        message = (
            f"{plural(launch.groups, 'group')} for {units} compute units: a group stays on one "
            f"unit, so {units - launch.groups} of them have nothing to do."
        )
    elif held and (is_thin or waves <= held / 2):
        message = (
            f"{plural(launch.items, 'work-item')}, where the device holds "
            f"{held * evidence.wave_size:,} at once. Too few are in flight to hide latency."
        )
    else:
        return None
    gain = _gain(evidence, held, units)
    advice, is_evident = _ADVICE, False
    if held and (activity := evidence.activity) and (hot := _hot_loops(evidence)):
        line = activity.survey.unit.location(hot[0]).line
        if _shrinks_with_the_launch(activity.survey, hot[0]):
            message += f" The loop on line {line} gets shorter as the launch grows."
            advice = _MORE_GROUPS
        elif _are_indivisible(activity, hot) and not can_be_staged(evidence):
            # The model's gain is for the same work in smaller pieces.
            message += f" Each trip of the loop on line {line} needs the one before."
            advice, is_evident, gain = _BATCH, (gain or 0) >= _PLAINLY, None
    return Suspect(
        RULE.id,
        None,
        message,
        advice,
        gain,
        is_evident=is_evident,
        symptoms=("tail-effect",),
        needs_proof=launch.groups >= units and not is_thin,
        experiments=lambda: _experiments(evidence, units),
    )


def _hot_loops(evidence: Evidence) -> list[Node]:
    """Those that hold the time, the outermost first."""
    if (activity := evidence.activity) is None:
        return []
    hot = [loop for loop in activity.loops if evidence.shares.of([loop]) > 0.5]
    return sorted(hot, key=lambda loop: len(activity.path(activity.loops[loop])))


def _are_indivisible(activity: Activity, hot: list[Node]) -> bool:
    """Their loads steer them or feed a recurrence, or they iterate until a state ends them."""
    survey, counts = activity.survey, activity.counts
    for loop in hot:
        trips = counts[activity.loops[loop]].count / activity.entries(loop).count
        loads = (a for a in accesses_in(survey, loop) if a.loads and a.space == "global")
        is_fed = load_chain(survey, loop) or (recurrences(loop) and any(loads))
        is_ordered = is_fed or _iterates_to_its_end(survey, loop)
        is_outermost = loop is hot[0]
        if not is_ordered and (is_outermost or trips >= LONG_LOOP):
            return False
    return True


def _iterates_to_its_end(survey: Survey, loop: Node) -> bool:
    """As a solver or an escape-time fractal does: only the last state says whether it goes on."""
    parts = loop.children[1:] if loop.kind == "for" else loop.children
    inside = {node for part in parts for node in with_callees(survey, part)}
    tests = [loop.test, *(test for jump in exits(loop) for test in choosing_tests(jump, inside))]
    deciding = origins(survey, tests, inside)
    changed = set_variables(loop) | survey.escaped
    state = {
        node.variable for node in deciding if node.type.kind == "float" and node.variable in changed
    }
    for held in state.intersection(set().union(*map(read_before_set, parts))):
        uses = [node for node in deciding if node.variable is held]
        # A mere sum, or a coordinate that steps evenly, can be cut into ranges.
        changes = survey.definitions.changes.get(held, []) if held else []
        updates = [change.children[-1] for change in changes if change in inside]
        is_sum = held not in survey.escaped and not any(
            node.op in ("*", "/") and not origins(survey, [node], inside).isdisjoint(uses)
            for node in origins(survey, updates, inside)
        )
        if not is_sum:
            return True
    return False


def _shrinks_with_the_launch(survey: Survey, loop: Node) -> bool:
    """Its range is divided by the launch's size, or it steps by that. No data cuts it short."""
    sources = origins(survey, [loop.test])
    if exits(loop) or any(a.node in sources and a.space == "global" for a in survey.accesses):
        return False
    steps = (node for node in sources if node.op in ("/", "+=") and node.type.kind == "int")
    scales = origins(survey, [node.children[1] for node in steps])
    return any(n.kind == "call" and n.op in ("get_num_groups", "get_global_size") for n in scales)


def _gain(evidence: Evidence, held: int | None, units: int) -> float | None:
    work = evidence.work
    if held:
        groups = max(held // work.waves_per_group // units, 1) * units
        modelled = evidence.gain_with(groups=max(groups, work.groups), groups_per_unit=None)
        # Time that the model does not explain is spread over the idle units too.
        spread = evidence.gain_if_all_busy(work.groups / units) if 2 * work.groups <= units else 0
        return modelled and max(modelled, spread or 0)
    # Without a model of the waves, idle units are all that can be priced.
    return evidence.gain_if_all_busy(work.groups / units)


def _experiments(evidence: Evidence, units: int) -> Iterator[Attempt]:
    """More work-items if a loop can be shared. Otherwise smaller groups reach more units."""
    from clwhy.rules.measured.shapes import legal_shapes, nearest, reshaped
    from clwhy.rules.measured.spreading import items_held, shared_sums, spread_loops
    from clwhy.rules.measured.stages import more_launches
    from clwhy.rules.measured.tiles import tiled_nests, tiled_rows

    yield from tiled_nests(evidence)
    for attempt in spread_loops(evidence):
        if isinstance(attempt, Experiment):
            fills = attempt.chain.kernel.call.launch.items >= items_held(evidence)
            attempt = dataclasses.replace(attempt, decisive=fills)
        yield attempt
    yield from more_launches(evidence)
    yield from shared_sums(evidence)
    yield from tiled_rows(evidence)
    launch = evidence.launch
    smaller = [group for group in legal_shapes(evidence) if math.prod(group) < launch.group_items]
    sizes = (max(launch.items // units, 1), max(launch.items // (4 * units), 1), evidence.wave_size)
    if launch.groups < units:
        yield from reshaped(evidence, [g for size in sizes for g in nearest(smaller, size, size)])


RULE = Rule(
    id="underfilled-device",
    title="Too few work-items or groups to keep the device busy",
    order=100,
    static=diagnostics,
    measured=suspect,
)
