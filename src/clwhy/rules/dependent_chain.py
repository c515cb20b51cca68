"""A loop-carried dependence: each iteration waits for the last, and too few waves hide that."""

from collections.abc import Iterator

from clwhy.analysis.chains import DependencyChain
from clwhy.analysis.reductions import reductions
from clwhy.hardware.ladder import saturating_threads
from clwhy.records.units import plural
from clwhy.rules.measured.evidence import Attempt, Evidence, Suspect
from clwhy.rules.registry import Rule
from clwhy.transforms.loops.split_accumulator import SplitAccumulator

_ACCUMULATORS = 4
_INDEPENDENT_ENOUGH = 3.0  # instructions under way at once
_MOSTLY_CHAIN = 2.0  # from there on, one wave's other instructions may fill the wait
_LONG = 16  # iterations for each wave
_WORTH_A_BUILD = 1.1


def suspect(evidence: Evidence) -> Suspect | None:
    survey, work = evidence.subject.survey, evidence.work
    chains = {
        chain: turns
        for chain, turns in evidence.chains.items()
        if chain.parallelism < _INDEPENDENT_ENOUGH and turns >= _LONG * work.waves
    }
    if survey is None or not chains:
        return None
    worst = max(chains, key=lambda chain: chain.depth * chains[chain])
    shorter = work.chained - worst.depth * chains[worst] * (1 - 1 / _ACCUMULATORS)
    gain = _gain(evidence, shorter)
    name, is_sum = worst.variable.name, worst.variable in reductions(worst.loop)
    if (gain is None and not is_sum) or (gain is not None and gain < _WORTH_A_BUILD):
        return None
    message = (
        f"Loop-carried dependence: each of about {chains[worst] / work.waves:,.0f} iterations "
        f"needs the {name} of the one before, through {plural(len(worst.path), 'operation')}."
        f"{_hiding(evidence)}"
    )
    advice = "Launch more work-items, or give each several independent values to work on."
    if is_sum:
        advice = f"Spread {name} over several accumulators, and join them after the loop."
    return Suspect(
        RULE.id,
        survey.unit.location(worst.path[-1].node),
        message,
        advice,
        gain,
        needs_proof=gain is None or worst.parallelism >= _MOSTLY_CHAIN,
        experiments=lambda: _experiments(evidence, worst),
    )


def _gain(evidence: Evidence, chained: float) -> float | None:
    """With enough waves, all that a chain costs a VLIW is empty slots: that is another cause."""
    model = evidence.target.architecture
    if model and model.style == "vliw":
        needed = saturating_threads(evidence.target) or 0
        if evidence.work.waves * evidence.wave_size >= needed:
            return 1.0
    return evidence.gain_with(chained=chained, in_flight=_ACCUMULATORS)


def _hiding(evidence: Evidence) -> str:
    model, units, work = evidence.target.architecture, evidence.model.units, evidence.work
    if not (model and model.fma_latency_cycles):
        return ""
    wait = f" The latency is {model.fma_latency_cycles:g} cycles"
    if not (evidence.model.is_gpu and units):
        return f"{wait}."
    groups = min(-(-work.groups // units), work.groups_per_unit or work.groups)
    waves = -(-groups * work.waves_per_group // (model.simds_per_unit or 1))
    return f"{wait}, and each SIMD has {plural(waves, 'wave')} to hide it."


def _experiments(evidence: Evidence, chain: DependencyChain) -> Iterator[Attempt]:
    split = SplitAccumulator(evidence.setting().site_of(chain.loop), _ACCUMULATORS)
    change = f"Spread {chain.variable.name} over {_ACCUMULATORS} accumulators."
    yield evidence.attempt(change, split, decisive=True)


RULE = Rule(
    id="dependent-chain",
    title="A loop-carried dependence makes a loop latency-bound",
    order=220,
    measured=suspect,
)
