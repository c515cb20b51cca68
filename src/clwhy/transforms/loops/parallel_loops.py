"""Finds the loops that hold all of a kernel's work, and whose iterations may run in any order."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from clwhy.analysis import effects
from clwhy.analysis.accesses import Access, reaches_private_memory
from clwhy.analysis.jumps import exits
from clwhy.analysis.prover import dependence
from clwhy.analysis.values.loops import CountedLoop, counted_loop
from clwhy.analysis.values.polynomial import Polynomial
from clwhy.frontend.editor import CannotRewriteError
from clwhy.frontend.tree import LOOPS, Node, Variable
from clwhy.transforms.formulas import Formula, number
from clwhy.transforms.ndrange.ids import require_lone_items
from clwhy.transforms.preconditions import INT_MAX, AtMost
from clwhy.transforms.setting import Setting, Site


def steady_loops(facts: Setting, within: Node | None = None) -> Iterator[CountedLoop]:
    """The counted loops that step towards their end, and lie in no loop but the given one."""
    for node in facts.nodes:
        loop = counted_loop(node)
        if loop is None or loop.counter.type.size < 4 or _repeater(facts, node) is not within:
            continue
        step = facts.interval(loop.step_size(facts.polynomial))
        wraps = loop.sign < 0 and node.children[1].children[0].type.scalar.startswith("u")
        control = (loop.first, loop.bound, *filter(None, [loop.step]))
        acts = any(
            part.changes_operand for c in control for part in effects.with_callees(facts.survey, c)
        )
        if step.low >= 1 and loop.nears_bound and not (wraps or acts):
            yield loop


def parallel_loops(facts: Setting) -> list[CountedLoop]:
    """The outermost, then each that holds all the work of the one before."""
    found = [parallel_loop(facts)]
    with suppress(CannotRewriteError):
        while True:
            found.append(parallel_loop(facts, found[-1].node))
    return found


def parallel_loop(facts: Setting, within: Node | None = None) -> CountedLoop:
    """`within` must be free itself."""
    require_lone_items(facts)
    survey = facts.survey
    if survey.unseen:
        raise CannotRewriteError("the kernel has effects that cannot be followed")
    for loop in steady_loops(facts, within):
        sums = carried_variables(facts, loop)
        outside = [a for a in effects.accesses_outside(survey, [loop.body]) if a.space != "private"]
        totals = [access for access in outside if _adds_up(access, sums)]
        if any(a.stores or _follows(facts, a, loop) for a in outside if a not in totals):
            continue
        if _has_sibling(facts, loop):
            raise CannotRewriteError(
                "each share of the loop would repeat another loop in full", loop.node
            )
        if not all(_is_partial_sum(facts, variable, loop, totals) for variable in sums):
            raise CannotRewriteError("each iteration needs a value from the one before", loop.node)
        if totals and _leaves_more(facts, loop, sums):
            raise CannotRewriteError("the code behind the loop needs its last iteration", loop.node)
        for jump in exits(loop.node):
            skips_more = jump.kind == "return" and (totals or within)
            if skips_more or not _only_cuts_short(facts, jump, loop):
                raise CannotRewriteError("an iteration may end the loop for those after it", jump)
        require_progress(facts, loop)
        require_independent(facts, loop)
        return loop
    raise CannotRewriteError("no loop holds all the work")


def parallel_loop_at(facts: Setting, site: Site) -> CountedLoop:
    """With all those around it, since their proofs are part of its own."""
    wanted, loop = facts.at(site, "for"), parallel_loop(facts)
    while loop.node is not wanted:
        loop = parallel_loop(facts, loop.node)
    return loop


def require_progress(facts: Setting, loop: CountedLoop) -> None:
    towards_end = loop.step_size(facts.polynomial)
    if not facts.prover.is_nonnegative(towards_end - Polynomial.of(1)):
        raise CannotRewriteError("the loop's step may not be positive", loop.node)


def require_headroom(facts: Setting, loop: CountedLoop, strides: Formula | int) -> None:
    """A counter that takes so many steps at once must not overflow, from its start or its bound.

    An end that comes from memory or from an id is an index's, so within half of the range.
    """
    if loop.counter.type.size > 4:
        return
    step = facts.formula_if_known(loop.step_size(facts.polynomial))
    if step is None:
        return
    for end in (loop.first, loop.bound):
        far = facts.formula_if_known(facts.polynomial(end) * Polynomial.of(loop.sign))
        is_behind = far is not None and far.constant is not None and end is loop.first
        if not is_behind:
            facts.require(AtMost((far or number(INT_MAX // 2)) + step * strides, number(INT_MAX)))


def require_independent_iterations(
    facts: Setting, loop: CountedLoop, pairs: Iterable[tuple[Access, Access]]
) -> None:
    for first, second in pairs:
        if not facts.prover.iterations_are_independent(loop, first, second):
            name = first.objects[0].name
            raise CannotRewriteError(f"the loop may carry a dependence through {name}", first.node)


def require_independent(facts: Setting, loop: CountedLoop) -> None:
    parts = effects.with_callees(facts.survey, loop.body)
    own = {part.variable for part in parts if part.kind == "variable"}
    shared = [a for a in facts.survey.accesses if not own.issuperset(a.objects)]
    inside = set(effects.accesses_in(facts.survey, loop.body))
    pairs = (pair for pair in dependence.conflicting(shared) if inside.intersection(pair))
    require_independent_iterations(facts, loop, pairs)
    facts.require_no_alias()


def carried_variables(facts: Setting, loop: CountedLoop) -> set[Variable]:
    """The private variables through which an iteration may hear from an earlier one."""
    if any(node.kind in ("goto", "label") for node in facts.nodes):
        raise CannotRewriteError("the kernel jumps")
    own = effects.declared_variables(loop.body)
    outer = effects.used_variables(loop.node) - own
    for variable in outer:
        if reaches_private_memory(variable) and _stores_privately(facts, loop):
            raise CannotRewriteError(f"the loop may write through {variable.name}", loop.node)
    changed = effects.changed_variables(loop.body) - own
    return changed & effects.read_before_set(loop.body)


def _stores_privately(facts: Setting, loop: CountedLoop) -> bool:
    """Through a pointer, or by handing one on. Such stores name no variable."""
    for node in effects.with_callees(facts.survey, loop.body):
        target = node.children[0] if node.changes_operand else None
        pointers = [part.type for part in target.walk()] if target else []
        if node.kind == "call" and node.op not in facts.unit.functions:
            pointers = [child.type for child in node.children]
        if any(
            ctype.element and ctype.element.space in ("private", "generic")
            for ctype in pointers
            if ctype.kind == "pointer" or (ctype.kind == "array" and target is None)
        ):
            return True
    return False


def _repeater(facts: Setting, node: Node) -> Node | None:
    """The innermost loop around it, through calls too; or the helper, if that is called twice."""
    loop = next((outer for outer in node.ancestors() if outer.kind in LOOPS), None)
    function = facts.unit.function_of(node)
    if loop or function is facts.kernel:
        return loop
    calls = [call for call in facts.nodes if (call.kind, call.op) == ("call", function.name)]
    return _repeater(facts, calls[0]) if len(calls) == 1 else function.body


def _has_sibling(facts: Setting, loop: CountedLoop) -> bool:
    loops = (node for node in facts.nodes if node.kind in LOOPS and node is not loop.node)
    return any(_repeater(facts, node) is _repeater(facts, loop.node) for node in loops)


def _follows(facts: Setting, access: Access, loop: CountedLoop) -> bool:
    """Conservative for a loop in a helper: only the text of one function has a known order."""
    same = facts.unit.function_of(access.node) is facts.unit.function_of(loop.node)
    return not same or access.node.start >= loop.node.end


def _adds_up(access: Access, sums: set[Variable]) -> bool:
    call = access.node
    adds = access.atomic and call.op in ("atomic_add", "atom_add") and call.is_statement
    return adds and call.children[1].bare.variable in sums


def _is_partial_sum(
    facts: Setting, variable: Variable, loop: CountedLoop, totals: list[Access]
) -> bool:
    """It starts at zero, is only added to, and goes whole into one atomic sum."""
    declared = [n for n in facts.nodes if n.kind == "variable" and n.variable is variable]
    if [value.value for node in declared for value in node.children] != [0]:
        return False
    ours = [t.node for t in totals if t.node.children[1].bare.variable is variable]
    if variable.type.kind != "int" or len(ours) != 1 or ours[0].start < loop.node.end:
        return False
    if ours[0].children[1].type.size != variable.type.size:
        return False
    in_body = set(loop.body.walk())
    others = [use for use in facts.uses[variable] if use is not ours[0].children[1].bare]
    return all(use in in_body and _is_added_to(use) for use in others)


def _leaves_more(facts: Setting, loop: CountedLoop, sums: set[Variable]) -> bool:
    left = effects.changed_variables(loop.node) - sums
    return any(use.start >= loop.node.end for variable in left for use in facts.uses[variable])


def _is_added_to(use: Node) -> bool:
    change = use.parent
    if change is None or not change.is_statement or change.children[0] is not use:
        return False
    whole_numbers = all(child.bare.type.kind == "int" for child in change.children)
    return whole_numbers and change.op in ("+=", "-=", "++", "x++", "--", "x--")


def _only_cuts_short(facts: Setting, jump: Node, loop: CountedLoop) -> bool:
    """`if (i >= n) break;` ahead of all stores drops the same iterations in any order."""
    statements = loop.body.children if loop.body.kind == "block" else [loop.body]
    guard = next((statement for statement in statements if statement in jump.ancestors()), jump)
    if guard.kind != "if" or len(guard.children) > 2:
        return False
    test, arm = guard.children
    for earlier in statements[: statements.index(guard)]:
        if earlier.kind != "declare" or any(
            a.stores for a in effects.accesses_in(facts.survey, earlier)
        ):
            return False
    only_jumps = [node for node in arm.walk() if node.kind != "block"] == [jump]
    return only_jumps and _stays_true(facts, test, loop)


def _stays_true(facts: Setting, test: Node, loop: CountedLoop) -> bool:
    if test.kind != "binary" or test.op not in ("<", "<=", ">", ">="):
        return False
    left, right = map(facts.polynomial, test.children)
    moving = (side for side in (left, right) if loop.counter in side.symbols)
    subtracts = any(factor < 0 for side in moving for _, factor in side.terms)
    if subtracts and test.children[0].type.scalar.startswith("u"):
        return False  # it may wrap, as in `(uint)(i - low) >= count`
    excess = left - right
    growth = excess.coefficient(loop.counter)
    varying = excess.symbols & effects.declared_variables(loop.body)
    varying |= facts.unsteady(excess, test)
    if growth is None or varying or test.children[0].type.kind != "int":
        return False
    direction = Polynomial.of(loop.sign * (1 if test.op[0] == ">" else -1))
    return facts.prover.is_nonnegative(growth * direction)
