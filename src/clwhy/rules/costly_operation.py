"""Divisions and math functions that take many instructions, where few would do."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass

from clwhy.analysis import costly
from clwhy.analysis.costly import POWERS, exponential_for, powers_of_constants, small_powers
from clwhy.analysis.survey import Survey
from clwhy.analysis.values.facts import Facts
from clwhy.analysis.values.loops import loops_around
from clwhy.frontend.tree import Node, Variable
from clwhy.model.issued import Issued
from clwhy.records.units import amount, listed
from clwhy.rules.measured.evidence import Attempt, Evidence, Suspect
from clwhy.rules.measured.savings import Runs, hottest, is_profiled
from clwhy.rules.registry import Rule
from clwhy.rules.runtime_constant import named_divisions
from clwhy.rules.static.kernel import Diagnostic, KernelContext
from clwhy.rules.wording import other_lines

_FORMS = {1: "x", 2: "x * x", 3: "x * x * x", -1: "1 / x", 0.5: "sqrt(x)", -0.5: "rsqrt(x)"}
_NOTABLE = 0.1  # of the instructions, for an experiment to be worth its build
_HEAVY = 0.25  # of the measured time
_REPEATED = 4  # divisions for each work-item. Fewer are the usual way to unpack an id.
# In a loop, compilers prepare a steady divisor once. Instructions that are left, on an H200:
_STEADY_DIVISION, _STEADY_INTEGER_DIVISION = 2.5, 12
# Rough clocks for each lane, which only decide what is worth timing. With PoCL, a rounding or
# native_exp takes some 20, and native_powr over 500. A CPU divides in hardware.
_LIBRARY_CLOCKS, _POWER_CLOCKS, _DIVISION_CLOCKS = 20, 500, 5
_WORTH_TIMING = 0.03  # of the time
_IN_HARDWARE = ("sqrt", "length", "distance", "normalize", "smoothstep")
_RELAXED = "-cl-fast-relaxed-math"


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    if not any(node.op in POWERS for node in kernel.nodes):
        return
    forms = {call: f"{exponential_for(call)}(y)" for call in powers_of_constants(kernel.survey)}
    forms |= {power.call: _form(power.exponent) for power in small_powers(kernel.survey)}
    for call, form in forms.items():
        if kernel.frequency.is_hot(call):
            yield Diagnostic(
                call.start,
                f"{kernel.quoted(call)} is a general power: tens of instructions, unless the "
                "compiler happens to know this case.",
                f"Write this {call.op}(x, y) as {form}. The last bits may change.",
                kernel.frequency.runs(call),
            )


def _form(exponent: float) -> str:
    parts = "multiplications" if exponent % 1 == 0 else "multiplications and a square root"
    return _FORMS.get(exponent, parts if exponent > 0 else f"the reciprocal of {parts}")


@dataclass(frozen=True)
class _Avoidable:
    price: float  # instructions for each lane, in its cheaper form
    advice: str
    is_certain: bool = True  # no compiler is likely to find that form by itself
    price_now: float | None = None  # where the counts' rough figure is known to be too high


def suspect(evidence: Evidence) -> Suspect | None:
    survey, operations = evidence.subject.survey, evidence.counts.operations
    if survey is None:
        return None
    if not any(one.kind in ("divide", "math") for one in operations):
        return _heavy_math(evidence, survey, {})
    facts, issued = Facts(survey), Issued(survey, operations)
    everything = sum(one.modelled_instructions for one in operations)
    nodes = [o.node for r in survey.regions for o in r.operations if o.kind in ("divide", "math")]
    repeated = {one.call for one in costly.repeated_calls(survey)}
    is_divided = any(one.kind == "divide" and one.type == "int" for one in operations)
    taken = named_divisions(evidence) if is_divided else set()
    shares = {
        node: issued.instructions(node) / everything
        for node in nodes
        if node not in taken
        if node in repeated or not costly.is_hoisted(facts, node)
    }
    if sum(shares.values()) < _NOTABLE:
        return _heavy_math(evidence, survey, shares)
    avoidable = _avoidable(evidence, survey, issued)
    certain = [node for node in shares if node in avoidable and avoidable[node].is_certain]
    has_case = sum(shares[node] for node in certain) >= _NOTABLE
    if not has_case and (heavy := _heavy_math(evidence, survey, shares)):
        return heavy
    named = sorted(certain if has_case else shares, key=lambda node: -shares[node])
    worst, unit = named[0], survey.unit
    places = [unit.location(node) for node in named if shares[node]]
    share = sum(shares[node] for node in named)
    takes = "It takes" if len(named) == 1 else "It and similar operations take"
    message = (
        f"{unit.spelling(worst)} is computed {amount(issued.executions(worst))} times. "
        f"{takes} about {share:.0%} of the modelled instructions.{other_lines(places)}"
    )
    return Suspect(
        RULE.id,
        places[0],
        message,
        avoidable[worst].advice if worst in avoidable else "Use a faster, rougher form.",
        _gain(evidence, issued, {node: avoidable[node] for node in certain}) if has_case else None,
        needs_proof=not has_case,
        experiments=lambda: _experiments(evidence, survey, shares),
        saves_flops=True,
    )


def _heavy_math(evidence: Evidence, survey: Survey, shares: dict[Node, float]) -> Suspect | None:
    """No exact form is cheaper. Only a timed variant can show that precision is what costs."""
    if not (is_profiled(evidence) and evidence.is_live):
        return None
    runs, unit = Runs(evidence), survey.unit
    timed = [
        (node, share)
        for (_, node), share in runs.shares.items()
        if node in shares and node.type.kind == "float"
    ]
    total = sum(share for _, share in timed)
    if total < _HEAVY or not evidence.shares.is_measured:
        return _library_calls(evidence, runs, shares)
    named = hottest(timed, evidence)
    worst, nodes = named[0], {node for node, _ in timed}
    others = " and other math" * (len(nodes) > 1)
    message = (
        f"{unit.spelling(worst)} is computed {amount(runs.counts[worst].count)} times. It{others} "
        f"take{'' if others else 's'} {evidence.share_in_words(total)}."
        f"{other_lines(map(unit.location, named))}"
    )
    return Suspect(
        RULE.id,
        unit.location(worst),
        message,
        _rougher(evidence, worst),
        experiments=lambda: _cheapening(evidence, survey, shares, nodes),
        is_evident=_holds_the_doubles(evidence, nodes),
        share=total,
    )


def _holds_the_doubles(evidence: Evidence, nodes: Container[Node]) -> bool:
    """A GPU builds each from a dozen or more operations on doubles, whatever the options."""
    charges = [one for one in evidence.shares.charges if one.part == "double-precision"]
    theirs = sum(one.share for one in charges if one.node in nodes)
    whole = sum(one.share for one in charges)
    return evidence.model.is_gpu and whole >= _HEAVY and 2 * theirs >= whole


def _library_calls(evidence: Evidence, runs: Runs, shares: dict[Node, float]) -> Suspect | None:
    """The model prices them as a GPU runs them, so on a CPU their share of a line says little."""
    model, survey = evidence.model, runs.survey
    if evidence.target.device.kind != "cpu" or not (evidence.time_s and model.hertz):
        return None
    facts, clocks = Facts(survey), evidence.time_s * model.hertz * (model.units or 1)

    def weight(node: Node, each: float) -> float:
        return runs.counts[node].count * runs.operations[node].lanes * each / clocks

    weights = {
        node: weight(node, _POWER_CLOCKS if "pow" in node.op else _LIBRARY_CLOCKS)
        for node, one in runs.operations.items()
        if costly.rounding_of(node) or (one.kind == "math" and not node.op.endswith(_IN_HARDWARE))
        if not costly.is_hoisted(facts, node)
    }
    divisions = (node for node in shares if node.kind != "call" and node in runs.operations)
    rival = sum(weight(node, _DIVISION_CLOCKS) for node in divisions)
    if sum(weights.values()) < max(_WORTH_TIMING, rival):
        return None
    own = {node: share for node, share in shares.items() if node in weights}
    named, unit = hottest(weights.items(), evidence), survey.unit
    calls = sum(runs.counts[node].count for node in weights) / evidence.launch.items
    names = listed(list(dict.fromkeys(node.op for node in named))[:3])
    message = (
        f"A CPU's runtime computes {names} in software, where a GPU has instructions to help. "
        f"Such calls for each work-item: {calls:.3g}.{other_lines(map(unit.location, named))}"
    )
    return Suspect(
        RULE.id,
        unit.location(named[0]),
        message,
        " ".join(dict.fromkeys(_rougher(evidence, node) for node in named[:3])),
        experiments=lambda: _cheapening(evidence, survey, own, weights),
        share=min(sum(weights.values()), 1),
    )


def _cheapening(
    evidence: Evidence, survey: Survey, shares: dict[Node, float], nodes: Container[Node]
) -> Iterator[Attempt]:
    from clwhy.transforms.ablations.cheapen_math import CheapenMath

    yield from _experiments(evidence, survey, shares)
    ranks = tuple(rank for rank, node in enumerate(survey.nodes) if node in nodes)
    cheap = CheapenMath(ranks, has_native=evidence.target.device.kind != "cpu")
    yield evidence.attempt("Make that math cheap.", cheap, decisive=True)


def _rougher(evidence: Evidence, node: Node) -> str:
    if node.type.scalar == "double" and (node.kind != "call" or node.op in ("sqrt", "rsqrt")):
        return (
            "Let divisions by one value share a reciprocal, put quotients over a common "
            "denominator, and store the reciprocals of values that many work-items divide by. "
            "Divide by a root with rsqrt. The last bits may change."
        )
    if node.kind != "call":
        return "Multiply by a reciprocal that several divisions share, or use native_divide."
    if costly.rounding_of(node):
        return (
            "Where the range is known, round with a cast: (int)x rounds a positive x down, and "
            "(int)(x + 0.5f) to the nearest, with ties upwards."
        )
    if node.op == "hypot":
        return "Write sqrt(a * a + b * b), if the squares cannot overflow."
    if evidence.model.is_gpu and node.type.scalar == "double":
        return "Doubles have no native_ forms: call it less often, or on floats where they will do."
    if evidence.model.is_gpu and not node.op.startswith(("native_", "half_", "fast_")):
        return "Use the native_ or fast_ form where there is one, if the result can bear it."
    return (
        "Call it less often: on the lanes that are used, or through a table where its argument "
        "takes few values. Else use a short polynomial, if the result can bear it."
    )


def _gain(evidence: Evidence, issued: Issued, cheaper: dict[Node, _Avoidable]) -> float | None:
    def gain_at(prices: dict[Node, float]) -> float | None:
        chains = evidence.chains.items()
        chained = sum(chain.repriced(prices).depth * turns for chain, turns in chains)
        return evidence.gain_with(operations=issued.repriced(prices), chained=chained)

    now = gain_at({node: one.price_now for node, one in cheaper.items() if one.price_now})
    then = gain_at({node: one.price for node, one in cheaper.items()})
    return then / now if then and now else None


def _avoidable(evidence: Evidence, survey: Survey, issued: Issued) -> dict[Node, _Avoidable]:
    def is_repeated(node: Node) -> bool:
        return issued.executions(node) >= _REPEATED * evidence.launch.items

    found = {}
    for power in costly.small_powers(survey, _numbers(evidence)):
        whole, half = divmod(abs(power.exponent), 1)
        price = max(whole - 1, 0) + 8 * (bool(half) + (power.exponent < 0))
        advice = "Use sqrt in place of the power." if half else "Multiply in place of the power."
        found[power.call] = _Avoidable(price, advice)
    for call in costly.powers_of_constants(survey):
        found[call] = _Avoidable(8, f"Call {costly.exponential_for(call)} instead.")
    for division in costly.repeated_divisions(survey):
        advice = "Take the reciprocal once, and multiply by it."
        is_certain = division.loop is not None and is_repeated(division.node)
        found[division.node] = _Avoidable(1, advice, is_certain, _STEADY_DIVISION)
    for node in costly.divisions_by_arguments(survey):
        advice = "Make the divisor a constant; for a power of two, use a shift or a mask."
        found[node] = _Avoidable(3, advice, is_repeated(node), _STEADY_INTEGER_DIVISION)
    for repeated in costly.repeated_calls(survey):
        if repeated.call not in found:
            advice = "Compute it once, ahead of the loop."
            found[repeated.call] = _Avoidable(
                0, advice, repeated.stays and is_repeated(repeated.call)
            )
    return found


def _numbers(evidence: Evidence) -> dict[Variable, float]:
    from clwhy.cases.arguments import ValueArgument

    pairs = zip(evidence.subject.parameters, evidence.subject.runnable.arguments, strict=True)
    return {p: a.number for p, a in pairs if isinstance(a, ValueArgument) and a.number is not None}


def _experiments(
    evidence: Evidence, survey: Survey, shares: dict[Node, float]
) -> Iterator[Attempt]:
    from clwhy.rules.measured.specialising import specialisations
    from clwhy.transforms.arithmetic.cheapen_remainders import CheapenRemainders
    from clwhy.transforms.arithmetic.expand_powers import ExpandPowers, cheap_powers
    from clwhy.transforms.arithmetic.pair_sines import PairSines, pairs
    from clwhy.transforms.arithmetic.use_native_math import UseNativeMath, calls_with_native_twins
    from clwhy.transforms.arithmetic.use_reciprocals import UseReciprocals
    from clwhy.transforms.arithmetic.use_shifts import UseShifts
    from clwhy.transforms.loops.hoist_calls import HoistCalls
    from clwhy.transforms.program.add_option import AddOption
    from clwhy.transforms.program.specialise import Specialise

    setting = evidence.setting()

    def matter(nodes: Iterable[Node]) -> list[Node]:
        """Those that ran, if together they are worth a build."""
        found = [node for node in nodes if shares.get(node)]
        return found if sum(shares[node] for node in found) >= _NOTABLE else []

    def lines(nodes: list[Node]) -> tuple[int, ...]:
        return tuple(sorted({survey.unit.location(node).line for node in nodes}))

    def names(calls: list[Node]) -> str:
        return ", ".join(dict.fromkeys(call.op for call in calls))

    if matter(powers := cheap_powers(setting)):
        is_plain = all(
            isinstance(p, costly.SmallPower) and not p.exponent % 1 for p in powers.values()
        )
        change = (
            "Write the powers as products."
            if is_plain
            else "Use products, sqrt and exp for the powers."
        )
        yield evidence.attempt(change, ExpandPowers())
    if calls := matter(one.call for one in costly.repeated_calls(survey)):
        yield evidence.attempt(
            f"Compute {names(calls)} ahead of the loop.", HoistCalls(lines(calls))
        )
    divisors = costly.divisions_by_arguments(survey)
    if needed := {parameter for node in matter(divisors) for parameter in divisors[node]}:
        values = {p.name: value for p, value in evidence.constants.items() if p in needed}
        if values and not any(isinstance(step, Specialise) for step in evidence.chain.steps):
            yield from list(specialisations(evidence, values))[-1:]
    if matter(costly.wide_divisions(survey)):
        change = "Divide in 32 bits where the values fit, and take remainders by multiplying."
        yield evidence.attempt(change, CheapenRemainders(by_inverse=True))
    if matter(call for pair in pairs(setting) for call in pair.calls):
        yield evidence.attempt("Call sincos for the sine and cosine of one angle.", PairSines())
    if divisions := matter(one.node for one in costly.repeated_divisions(survey)):
        yield evidence.attempt("Multiply by the reciprocal.", UseReciprocals(lines(divisions)))
    if matter(node for node in costly.signed_powers_of_two(survey) if loops_around(node)):
        yield evidence.attempt("Shift and mask where the value is never negative.", UseShifts())
    if calls := matter(calls_with_native_twins(survey)):
        yield evidence.attempt(
            f"Use the device's native {names(calls)}.", UseNativeMath(lines(calls))
        )
    if matter(node for node in shares if node.type.kind == "float"):
        # It implies -cl-mad-enable, -cl-no-signed-zeros and the other relaxations.
        yield evidence.attempt(f"Build with {_RELAXED}.", AddOption(_RELAXED, "approximate"))


RULE = Rule(
    id="costly-operation",
    title="A power, a division or a math function has a cheaper form",
    order=210,
    static=diagnostics,
    measured=suspect,
)
