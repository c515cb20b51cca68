"""Arguments that, as constants, would let a compiler unroll, divide cheaply or drop a branch."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from clwhy.analysis.accesses import Access
from clwhy.analysis.costly import divisions_by_arguments
from clwhy.analysis.effects import accesses_in, with_callees
from clwhy.analysis.operations import Operation
from clwhy.analysis.paths import Guard, conjuncts
from clwhy.analysis.values.loops import loops_around
from clwhy.analysis.values.unrolling import Unrolling
from clwhy.analysis.variation import GEOMETRY, MEMORY, Sources, arguments_in
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.records.units import amount, listed
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment, Suspect
from clwhy.rules.measured.savings import Runs, is_profiled
from clwhy.rules.registry import Rule

_NOTABLE = 0.25  # of the time, for a loop or a branch
_NOTABLE_DIVISIONS = 0.1
_MODEST = 1.3  # a modelled gain below which the strides are made constants too
_SHORT = 64  # iterations; a longer loop stays one
_MOST_COPIES = 256  # of the innermost body, in a nest that is unrolled
_OVERHEAD = 0.15  # of a loop's instructions
# Compilers unroll a loop of unknown length by this much, which takes most of its overhead away.
_PARTLY_UNROLLED = 4
# Instructions: for each turn of such a loop, ahead of it, and for a 64-bit address. On an H200.
_JUMP, _ENTRY, _ADDRESS = 2, 12, 2
_CHEAPER_DIVISION = 0.75  # what a multiplication and a shift save of a division
_REPEATED = 4  # for each work-item
# By its name, such an argument differs from launch to launch.
_MOVING = re.compile(r"seed|time|tick|frame|offset|start|first", re.IGNORECASE)


@dataclass(frozen=True)
class _Use:
    node: Node
    arguments: frozenset[Variable]
    words: str  # what the arguments do
    share: float  # of the time, in the code that they rule
    saved: dict[Node, float] = field(default_factory=dict)  # by the model
    is_division: bool = False


def named_divisions(evidence: Evidence) -> set[Node]:
    """Those that this finding takes in, so that costly-operation does not repeat its fix."""
    return {use.node for use in _uses(evidence) if use.is_division}


def _uses(evidence: Evidence) -> list[_Use]:
    if not is_profiled(evidence) or not evidence.constants or _paths(evidence):
        return []
    runs = Runs(evidence)
    divisions = list(_divisions(evidence, runs))
    loops = list(_loops(evidence, runs, {use.node for use in divisions}))
    branches = list(_branches(evidence, runs))
    if not (loops or branches) and _are_named_as_costly(evidence, runs, divisions):
        return []
    return [*sorted(divisions, key=lambda use: -use.share), *loops, *branches]


def _paths(evidence: Evidence) -> list[int]:
    """The earlier steps that have added a path for some arguments."""
    from clwhy.transforms.program.specialise import Specialise

    steps = evidence.made_by.steps if evidence.made_by else ()
    return [at for at, step in enumerate(steps) if isinstance(step, Specialise)]


def suspect(evidence: Evidence) -> Suspect | None:
    if not (uses := _uses(evidence)):
        return _weak_suspect(evidence)
    runs = Runs(evidence)
    unit = runs.survey.unit
    values = {
        p.name: n for p, n in evidence.constants.items() if any(p in u.arguments for u in uses)
    }
    share = evidence.shares.of(use.node for use in uses)
    said = {use.arguments: use for use in reversed(uses)}
    sentences = [
        f"{listed([f'{p.name} = {values[p.name]:,}' for p in evidence.constants if p in names])} "
        f"{use.words}."
        for names, use in sorted(said.items(), key=lambda pair: uses.index(pair[1]))[:3]
    ]
    is_one = len(values) == 1
    message = (
        f"{' '.join(sentences)} The compiler cannot know {'that value' if is_one else 'these'}. "
        f"That code takes {evidence.share_in_words(share)}. One launch cannot show that "
        f"{'the argument never changes' if is_one else 'the arguments never change'}."
    )
    flags = " ".join(f"-D{name.upper()}={value}" for name, value in values.items())
    advice = (
        f"If few values occur, build the kernel for each ({flags}), or add a path for the usual."
    )
    return Suspect(
        RULE.id,
        unit.location(uses[0].node),
        message,
        advice,
        gain := _gain(evidence, runs, uses, values),
        experiments=lambda: _experiments(evidence, values, uses, gain),
    )


def _gain(evidence: Evidence, runs: Runs, uses: list[_Use], values: dict[str, int]) -> float | None:
    """The counts leave out a loop's jumps, its addresses, and its code for a remainder."""
    loops, unit = [use.node for use in uses if use.node.kind in LOOPS], runs.survey.unit
    jumping = {
        loop.test: -_hidden_instructions(runs, loop) / test.instructions
        for loop in loops
        if (test := runs.operations.get(loop.test))
    }
    lines = frozenset(unit.location(a.node) for one in loops for a in _free_loads(evidence, one))
    tests = {unit.location(use.node.test) for use in uses if use.node.kind in (*LOOPS, "if")}
    path = evidence.work.path
    stops = tuple(stop for stop in path.stops if stop.kind != "branch" or stop.at not in tests)
    then = runs.gain_without(
        {node: part for use in uses for node, part in use.saved.items()},
        arrays_in_memory=_arrays_left(evidence, values),
        path=dataclasses.replace(path, stops=stops),
        overlapped=lines,
    )
    now = runs.gain_without(jumping)
    return then / now if then and now else None


def _free_loads(evidence: Evidence, loop: Node) -> list[Access]:
    """Those that can all start at once when it is unrolled."""
    survey = evidence.setting().survey
    accesses = [access for access in accesses_in(survey, loop) if access.space != "private"]
    places = (evidence.variation.of(part) for access in accesses for part in access.node.children)
    is_chained = any(MEMORY in sources and loop in sources for sources in places)
    return [] if is_chained or any(access.stores for access in accesses) else accesses


def _hidden_instructions(runs: Runs, loop: Node) -> float:
    """For each iteration."""
    trips = runs.trips(loop)
    own = (a for a in runs.survey.accesses if loops_around(a.node)[:1] == [loop])
    addresses = sum(access.space == "global" for access in own)
    return _JUMP / min(trips, _PARTLY_UNROLLED) + _ENTRY / trips + _ADDRESS * addresses


def _settled_by(evidence: Evidence, sources: Sources) -> frozenset[Variable]:
    """The integer arguments that fix it, once the loops around it are unrolled."""
    arguments = frozenset(arguments_in(sources))
    is_fixed = all(isinstance(source, Node) for source in sources - arguments)
    return arguments if is_fixed and arguments <= evidence.constants.keys() else frozenset()


def _loops(evidence: Evidence, runs: Runs, divisions: set[Node]) -> Iterator[_Use]:
    """Those that could be unrolled whole, where that would leave less to do. Inner ones first."""
    variation, in_memory = evidence.variation, {a.variable for a in evidence.arrays_in_memory}
    helped = set(divisions)  # a loop around these is unrolled with them
    for loop in (node for node in reversed(runs.survey.nodes) if node.kind in LOOPS):
        arguments, trips = _settled_by(evidence, variation.of(loop.test)), runs.trips(loop)
        if not (arguments and 1 <= trips <= _SHORT):
            continue
        inside = [node for node in with_callees(runs.survey, loop) if node in runs.counts]
        copies = max(runs.counts[node].count for node in inside) / runs.entries(loop)
        share, overhead = evidence.shares.of([loop]), _overhead(evidence, runs, loop, inside)
        spent = sum(map(runs.instructions, overhead)) / sum(map(runs.instructions, inside))
        overhead |= _hoistable(evidence, runs, loop)
        arrays = (a for a in accesses_in(runs.survey, loop) if in_memory.intersection(a.objects))
        array = next((access.objects[0].name for access in arrays), None)
        pays = array or spent >= _OVERHEAD or helped.intersection([*inside, *loop.walk()])
        if share >= _NOTABLE and copies <= _MOST_COPIES and pays:
            line = runs.survey.unit.location(loop).line
            words = f"ends the loop on line {line} after {trips:.3g} iterations"
            words += f", so that {array} is indexed at run time" if array else ""
            helped.add(loop)
            yield _Use(loop, arguments, words, share, overhead)


def _overhead(evidence: Evidence, runs: Runs, loop: Node, inside: list[Node]) -> dict[Node, float]:
    """What is made of the counter and constants goes, and offsets move into the instructions."""
    variation, known = evidence.variation, evidence.variation.of(loop.test)
    left = min(_PARTLY_UNROLLED / runs.trips(loop), 1)
    saved = {}
    for node in inside:
        sources, operation = variation.of(node), runs.operations.get(node)
        if operation is None or loop not in sources or operation.kind == "barrier":
            continue
        is_known = all(isinstance(source, Node) for source in sources - known)
        if operation.type != "int" and is_known:
            saved[node] = 1.0
        elif is_known or (_is_offset(operation) and MEMORY not in sources):
            saved[node] = left
    return saved


def _hoistable(evidence: Evidence, runs: Runs, loop: Node) -> dict[Node, float]:
    """Once it is unrolled, loads that hold still in the loop around it can leave that."""
    outer = next(iter(loops_around(loop)), None)
    accesses = accesses_in(runs.survey, outer) if outer else []
    if outer is None or any(a.stores and a.space != "private" for a in accesses):
        return {}
    steady = (a.node for a in accesses if outer not in evidence.variation.of(a.node))
    return dict.fromkeys(steady, 1 - 1 / max(runs.trips(outer), 1))


def _is_offset(operation: Operation) -> bool:
    return operation.type == "int" and operation.kind in ("add", "multiply", "multiply-add")


def _divisions(evidence: Evidence, runs: Runs) -> Iterator[_Use]:
    found = []
    for node, operation in runs.operations.items():
        if operation.kind == "divide" and operation.type == "int" and node.children[1:]:
            sources = evidence.variation.of(node.children[1])
            arguments = _settled_by(evidence, sources)
            if arguments and arguments == sources:
                bits, times = 8 * node.type.scalar_size, amount(runs.counts[node].count)
                text = runs.survey.unit.spelling(node)
                words = f"is the divisor in {text}, a {bits}-bit division made {times} times"
                share = evidence.shares.of([node]) - evidence.shares.of(node.children)
                found.append(_Use(node, arguments, words, share, {node: _CHEAPER_DIVISION}, True))
    if sum(use.share for use in found) >= _NOTABLE_DIVISIONS:
        yield from found


def _are_named_as_costly(evidence: Evidence, runs: Runs, divisions: list[_Use]) -> bool:
    """Where repeated divisions are all there is, costly-operation has the finding and its fix."""
    named, often = divisions_by_arguments(runs.survey), _REPEATED * evidence.launch.items
    return any(use.node in named and runs.counts[use.node].count >= often for use in divisions)


def _branches(evidence: Evidence, runs: Runs) -> Iterator[_Use]:
    """Those that a work-item meets again and again. Compilers move some out of their loop."""
    survey, often = runs.survey, _REPEATED * evidence.launch.items
    counts = {survey.regions[count.number]: count for count in evidence.counts.regions}
    busy = {region for region, count in counts.items() if count.count >= often}
    met = {region.cause for region in survey.regions if region.parent in busy}
    for node in survey.nodes:
        if node in met and node.kind in ("if", "switch", "conditional"):
            sources = evidence.variation.of(node.test)
            arguments = _settled_by(evidence, sources)
            if arguments and arguments == sources:
                share = evidence.shares.of([node])
                if share >= _NOTABLE:
                    words = f"chooses the branch on line {survey.unit.location(node).line}"
                    tests = (part for part in node.test.walk() if part in runs.operations)
                    yield _Use(node, arguments, words, share, dict.fromkeys(tests, 1))


def _arrays_left(evidence: Evidence, values: dict[str, int]) -> frozenset[str]:
    """Registers can hold a private array once the loops that index it are unrolled."""
    setting = evidence.setting()
    unrolling = Unrolling(setting, setting.parameters_in(values))
    return frozenset(
        array.variable.name
        for array in evidence.arrays_in_memory
        for access in setting.survey.accesses
        if array.variable in access.objects
        if (loops := unrolling.loops_for(access)) is None or unrolling.needs_request(loops)
    )


def _experiments(
    evidence: Evidence, values: dict[str, int], uses: list[_Use], gain: float | None
) -> Iterator[Attempt]:
    from clwhy.rules.measured.specialising import named, narrowest_path, specialisations
    from clwhy.transforms.ablations.fold_arguments import FoldArguments

    attempts = list(specialisations(evidence, values))
    yield from attempts
    divisors = {p.name: values[p.name] for use in uses if use.is_division for p in use.arguments}
    if divisors and divisors != values:  # unrolling can cost what cheap divisions gain
        yield from list(specialisations(evidence, dict(sorted(divisors.items()))))[-1:]
    if not isinstance(attempts[-1], Experiment) or evidence.measured.output_varies:
        change = f"Write in {named(values)}."
        yield evidence.attempt(change, FoldArguments(tuple(values)), decisive=True)
    else:
        others = _steady(evidence, with_strides=(gain or 1) < _MODEST)[1]
        yield narrowest_path(evidence, others | values)


def _weak_suspect(evidence: Evidence) -> Suspect | None:
    """Arguments steer or feed much of the work, but the counts do not show what they cost."""
    from clwhy.rules.measured import specialising

    if not is_profiled(evidence):
        return None
    runs, paths = Runs(evidence), _paths(evidence)
    if not paths and _are_named_as_costly(evidence, runs, [*_divisions(evidence, runs)]):
        return None
    if paths and paths != [len(evidence.chain.steps) - 1]:
        return None
    code, values = _steady(evidence, with_strides=bool(paths))
    if not values or (not paths and evidence.shares.of(code) < _NOTABLE):
        return None

    def experiments() -> Iterator[Attempt]:
        if paths:
            yield from specialising.narrower_paths(evidence, values)
        else:
            yield from list(specialising.specialisations(evidence, values))[:1]
            yield specialising.narrowest_path(evidence, values)

    return Suspect(
        RULE.id,
        runs.survey.unit.location(max(code, key=lambda node: evidence.shares.of([node]))),
        f"The compiler cannot know that {specialising.named(values)}. The code that depends on "
        f"that takes {evidence.share_in_words(evidence.shares.of(code))}. One launch cannot show "
        "that the arguments never change.",
        "If few values occur, build the kernel for each, or add a path for the usual.",
        needs_proof=True,
        experiments=experiments,
        share=evidence.shares.of(code),
    )


def _steady(evidence: Evidence, with_strides: bool) -> tuple[list[Node], dict[str, float]]:
    """The code that arguments rule, and the values of those that may well never change."""
    ruled = list(_ruled(evidence, Runs(evidence), with_strides))
    subject, used = evidence.subject, {one.name for _, arguments in ruled for one in arguments}
    return [*dict(ruled)], {
        name: value
        for name, value in evidence.chain.kernel.call.numbers.items()
        if name in used
        and (subject.keeps(name, value) if subject.peers else not _MOVING.search(name))
    }


def _ruled(
    evidence: Evidence, runs: Runs, with_strides: bool
) -> Iterator[tuple[Node, set[Variable]]]:
    """Code that a compiler could simplify, with the arguments that it would have to know."""
    variation = evidence.variation
    for node in runs.survey.nodes:
        operation, parts = runs.operations.get(node), []
        if node.kind in LOOPS:
            tests = (guard.test for guard in conjuncts(Guard(node.test, True)))
            parts = [*tests] * (1 <= runs.trips(node) <= _SHORT)
        elif node.kind in ("if", "switch", "conditional"):
            parts = [node.test]
        elif operation and operation.kind in ("divide", "math"):
            parts = node.children[-1:]
        elif operation and with_strides and operation.type == "int" and loops_around(node):
            parts = [node, *node.children, *(c for one in node.children for c in one.children)]
        for sources in map(variation.of, parts):
            arguments = {p for p in arguments_in(sources) if p.type.is_number and p.type.width == 1}
            if arguments and all(isinstance(s, Node) or s == GEOMETRY for s in sources - arguments):
                yield node, arguments


RULE = Rule(
    id="runtime-constant",
    title="An argument keeps the compiler from unrolling, or from cheap arithmetic",
    order=208,
    trial_order=240,
    measured=suspect,
)
