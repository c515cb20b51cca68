"""Work-items, or a loop's iterations, each compute a value that is the same for all of them."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from clwhy.analysis import costly
from clwhy.analysis.builtins import does
from clwhy.analysis.effects import accesses_in, with_callees
from clwhy.analysis.taint import SEED, Taint
from clwhy.analysis.variation import GEOMETRY, MEMORY, Axis, Calls, Sources, arguments_in
from clwhy.frontend.tree import Node
from clwhy.records.units import amount
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment, Suspect
from clwhy.rules.measured.savings import Runs, enclosing_loops, hottest, is_profiled
from clwhy.rules.registry import Rule
from clwhy.rules.wording import other_lines

_NOTABLE, _WORTH_A_TRY = 0.2, 0.08  # of the time
_SHARERS, _SHARERS_IN_GROUP, _REPEATS = 16, 4, 4
_WORTH_A_LOAD = 3  # instructions that a stored value must save
_FOLDED = 32  # iterations that a compiler may unroll, and then work out by itself
_BIT_MIXING = ("^", "^=", "|", "|=", "rotate", "mul_hi", "popcount")
_GROUPS = frozenset(Axis("group", d) for d in range(3))

_Shares = dict[tuple[Calls, Node], float]


@dataclass(frozen=True)
class _Repetition:
    loop: Node | None  # None: among work-items
    shares: _Shares
    holds: Callable[[Node, Calls | None], bool]  # whether a value is among the repeated ones


def suspect(evidence: Evidence) -> Suspect | None:
    if not is_profiled(evidence):
        return None
    runs = Runs(evidence)
    found = sorted(_repetitions(evidence, runs), key=lambda one: -sum(one.shares.values()))
    notable = (one for one in found if sum(one.shares.values()) >= _NOTABLE)
    strong = next(filter(None, (_suspect(evidence, runs, one) for one in notable)), None)
    return strong or _weak_suspect(evidence, next(one for one in found if one.loop is None))


def _weak_suspect(evidence: Evidence, found: _Repetition) -> Suspect | None:
    share = sum(found.shares.values())
    if share < _WORTH_A_TRY:
        return None
    unit = evidence.setting().unit
    worst = hottest(((node, part) for (_, node), part in found.shares.items()), evidence)[0]
    message = (
        f"{unit.spelling(worst)} is the same for many work-items, and each computes it. "
        f"Such work takes {evidence.share_in_words(share)}."
    )
    return Suspect(
        RULE.id,
        unit.location(worst),
        message,
        "Compute it once for each group, into local memory.",
        needs_proof=True,
        experiments=lambda: _hoistings(evidence, range(3)),
        saves_flops=True,
        share=share,
    )


def _repetitions(evidence: Evidence, runs: Runs) -> Iterator[_Repetition]:
    variation = evidence.variation
    paid = {key: share for key, share in runs.shares.items() if _is_paid(evidence, runs, *key)}

    def is_shared(node: Node, calls: Calls | None) -> bool:
        """With barriers, what differs within a group is likely the group's own table."""
        sources, count = variation.of(node, calls), runs.counts.get(node)
        active = count.items_per_group / evidence.launch.group_items if count else 1
        in_group = variation.sharers(sources | _GROUPS) * active >= _SHARERS_IN_GROUP
        is_wide = variation.sharers(sources) * active >= _SHARERS
        return is_wide and (in_group or not evidence.counts.barriers)

    yield _Repetition(None, _counted(runs, paid, is_shared), is_shared)
    named = {one.call for one in costly.repeated_calls(runs.survey)}  # costly-operation hoists them
    around = {key: enclosing_loops(key[1], key[0]) for key in paid if key[1] not in named}
    for loop in dict.fromkeys(loop for loops in around.values() for loop in loops):
        inside = {key: paid[key] for key, loops in around.items() if loop in loops}
        if runs.trips(loop) >= _REPEATS and sum(inside.values()) >= _NOTABLE:
            is_steady = _steady_in(evidence, runs, loop)
            yield _Repetition(loop, _counted(runs, inside, is_steady, loop), is_steady)


def _steady_in(evidence: Evidence, runs: Runs, loop: Node) -> Callable[[Node, Calls | None], bool]:
    inside = set(with_callees(runs.survey, loop))
    return lambda node, calls: node in inside and loop not in evidence.variation.of(node, calls)


def _is_paid(evidence: Evidence, runs: Runs, calls: Calls, node: Node) -> bool:
    """Compilers fold constants, and hoist what holds still in its innermost loop, if they can."""
    sources, loops = evidence.variation.of(node, calls), enclosing_loops(node, calls)
    if not sources or not loops or loops[0] in sources:
        return bool(sources)
    operation = runs.operations.get(node)
    if operation is None or operation.kind not in ("math", "divide"):
        return False
    if node.op in costly.NOT_HOISTED:
        return True
    stores = (a for a in accesses_in(runs.survey, loops[0]) if a.stores and a.space == "global")
    unit = runs.survey.unit
    return MEMORY in sources and any(not unit.is_restricted(a.objects[0]) for a in stores)


def _counted(
    runs: Runs, shares: _Shares, holds: Callable[[Node, Calls], bool], outer: Node | None = None
) -> _Shares:
    """Loads, indexes and counters would stay, unless their whole loop goes."""
    needed, computing = {outer}, set()
    for calls, node in shares:
        if not holds(node, calls):
            needed.update(enclosing_loops(node, calls))
        elif _computes(runs, node) or _sums_loads(runs, node):
            computing.update(enclosing_loops(node, calls))
    for access in runs.survey.accesses:
        if access.stores and access.space != "private":
            needed.update(access.node.ancestors())
    whole = computing - needed
    return {
        (calls, node): share
        for (calls, node), share in shares.items()
        if holds(node, calls)
        and (_computes(runs, node) or whole.intersection(enclosing_loops(node, calls)[:1]))
    }


def _sums_loads(runs: Runs, node: Node) -> bool:
    """Such as `total += counts[j]`. A mere copy would be needed all the same."""
    is_folding = node in runs.operations and node.kind in ("assign", "call")
    return is_folding and any(_loads(runs, part) for part in node.walk())


def _loads(runs: Runs, node: Node) -> bool:
    access = runs.survey.access_at.get(node)
    return access is not None and access.space != "private" and not access.stores


def _computes(runs: Runs, node: Node) -> bool:
    operation = runs.operations.get(node)
    if operation is None or operation.kind == "barrier" or does(node, "image", "fence"):
        return False
    return operation.type != "int" or node.op in _BIT_MIXING


def _suspect(evidence: Evidence, runs: Runs, found: _Repetition) -> Suspect | None:
    survey, variation = runs.survey, evidence.variation
    nodes = {node for _, node in found.shares}
    results = _results(runs, found, nodes)
    instructions = sum(map(runs.instructions, nodes))
    fetched = sum(_fetches(evidence, runs, result) for result in results)
    if not results or instructions < _WORTH_A_LOAD * fetched:
        return None

    def outermost(calls: Calls, node: Node) -> Node:
        whole = (c for n, c in enumerate(calls) if c.type.size and found.holds(c, calls[:n]))
        return next(whole, node)

    named = hottest(((outermost(*key), share) for key, share in found.shares.items()), evidence)
    worst, unit = named[0], survey.unit
    contexts = [key for key in found.shares if outermost(*key) is worst]
    calls = contexts[0][0]
    sources = variation.of(worst, calls[: calls.index(worst)] if worst in calls else calls)
    is_table = any(isinstance(s, Node) for result in results for s in variation.of(result))
    scope, advice = _scope(evidence, runs, sources, found.loop, is_table)
    message = (
        f"{unit.spelling(worst)} is computed {amount(runs.counts[worst].count)} times, yet is the "
        f"same {scope}. Such work takes {evidence.share_in_words(sum(found.shares.values()))}."
        f"{other_lines(map(unit.location, named))}"
    )
    saved = _saved(evidence, runs, found, 1 - fetched / instructions)
    made_of = frozenset().union(*(variation.of(node, calls) for calls, node in found.shares))
    return Suspect(
        RULE.id,
        unit.location(worst),
        message,
        advice,
        runs.gain_without(saved),
        experiments=lambda: _experiments(evidence, runs, results, made_of),
        symptoms=("costly-operation",),
        saves_flops=True,
        share=sum(found.shares.values()),
    )


def _results(runs: Runs, found: _Repetition, nodes: set[Node]) -> list[Node]:
    """Where repeated values enter work that is not repeated. A table would hold these."""
    taint = Taint(runs.survey, (n for n in nodes if _computes(runs, n) or _loads(runs, n)))
    return [
        node
        for node in runs.survey.nodes
        if node.type.is_number and node.value is None and (user := node.parent)
        if user.type.size or user.kind in ("call", "return")
        if not (user.changes_operand or user.takes_address) or node is not user.children[0]
        if user.kind not in ("member", "swizzle") and not node.is_statement
        if found.holds(node, None) and not found.holds(user, None) and SEED in taint.of(node)
    ]


def _fetches(evidence: Evidence, runs: Runs, result: Node) -> float:
    """Loads by all waves. One that holds still in its loop stays in a register."""
    count = next((runs.counts[n] for n in (result, *result.ancestors()) if n in runs.counts), None)
    issues, sources = count.issues if count else 0, evidence.variation.of(result)
    for loop in enclosing_loops(result, ()):
        if loop in sources:
            break
        issues /= max(runs.trips(loop), 1)
    return issues


def _saved(evidence: Evidence, runs: Runs, found: _Repetition, net: float) -> dict[Node, float]:
    """A helper's operation may be repeated for some of its callers only."""
    totals, saved = dict[Node, float](), dict[Node, float]()
    for (_, node), share in runs.shares.items():
        totals[node] = totals.get(node, 0) + share
    for (calls, node), share in found.shares.items():
        if share and not _may_be_folded(evidence, runs, evidence.variation.of(node, calls)):
            saved[node] = saved.get(node, 0) + net * share / totals[node]
    return saved


def _may_be_folded(evidence: Evidence, runs: Runs, sources: Sources) -> bool:
    iterations = 1.0
    for loop in sources:
        if not isinstance(loop, Node) or not evidence.variation.of(loop) <= sources:
            return False
        iterations *= runs.trips(loop)
    return iterations <= _FOLDED


def _scope(
    evidence: Evidence, runs: Runs, sources: Sources, loop: Node | None, is_table: bool
) -> tuple[str, str]:
    """Among whom the value is the same, and what to do about that."""
    if loop:
        line = runs.survey.unit.location(loop).line
        scope = f"in each of the {runs.trips(loop):,.0f} iterations of the loop on line {line}"
        return scope, "Compute it once, ahead of that loop, and keep it in private variables."
    variation, launch = evidence.variation, evidence.launch
    sharers, in_loop = variation.sharers(sources), any(isinstance(s, Node) for s in sources)
    it = "the values" if is_table else "the loop's result" if in_loop else "it"
    in_group = f"once for each group, into local memory{', a part each' * (in_loop or is_table)}"
    if sharers >= launch.items:
        where = "in an earlier kernel" if MEMORY in sources else "on the host"
        how = "in a small buffer" if is_table or MEMORY in sources else "as an argument"
        return (
            f"for all {sharers:,} work-items",
            f"Compute {it} {where} and pass {'them' if is_table else 'it'} {how}; or {in_group}.",
        )
    axes = [source for source in sources if isinstance(source, Axis)]
    if all(axis.part == "group" for axis in axes):
        return f"for all {launch.group_items:,} work-items of a group", f"Compute {it} {in_group}."
    if all(axis.part == "local" for axis in axes):
        return "in every group", f"Compute {it} once, into a table that the local id indexes."
    is_row = all(axis.dimension or axis.part in ("quotient", "group") for axis in axes)
    part = "row" if is_row else "column"
    return (
        f"for the {sharers:,} work-items of a {part}",
        f"Compute {it} once for each {part}, into a table; or give each work-item several "
        f"elements of one {part}.",
    )


def _hoistings(evidence: Evidence, varying: Collection[int]) -> Iterator[Attempt]:
    from clwhy.rules.measured.hoisting import hoistings

    return hoistings(evidence, varying)


def _experiments(
    evidence: Evidence, runs: Runs, results: list[Node], made_of: Sources
) -> Iterator[Attempt]:
    """Where the values steer the kernel, only a compiler that knows them can drop their work."""
    from clwhy.rules.measured.jamming import jammed_along
    from clwhy.transforms.ablations.fold_arguments import FoldArguments
    from clwhy.transforms.ablations.stand_in import StandIn

    varying = {source.dimension for source in made_of if isinstance(source, Axis)}
    yield from _hoistings(evidence, varying)
    sizes = enumerate(evidence.launch.global_size)
    for dimension in [d for d, size in sizes if size > 1 and d not in varying][:1]:
        yield from jammed_along(evidence, dimension)
    ranks = {node: rank for rank, node in enumerate(runs.survey.nodes)}
    stand_in = StandIn(tuple(ranks[node] for node in results))
    attempt = evidence.attempt("Use ready values in place of that work.", stand_in, decisive=True)
    yield attempt
    arguments = arguments_in(made_of)
    if not isinstance(attempt, Experiment) and arguments and made_of - arguments <= {GEOMETRY}:
        names = tuple(sorted(argument.name for argument in arguments))
        change = f"Make {', '.join(names)} constant."
        yield evidence.attempt(change, FoldArguments(names))


RULE = Rule(
    id="redundant-work",
    title="Work-items or iterations each compute the same value",
    order=195,
    measured=suspect,
)
