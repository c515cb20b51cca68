"""Deals out interleaved elements to work-items that each walked a chunk of their own."""

from clwhy.analysis.effects import accesses_in, declared_variables, used_variables
from clwhy.analysis.jumps import exits
from clwhy.analysis.pointers import root_lvalue
from clwhy.analysis.values.facts import least_of
from clwhy.analysis.values.loops import CountedLoop
from clwhy.analysis.values.polynomial import Opaque, Polynomial, WorkItem
from clwhy.frontend.editor import CannotRewriteError, Editor
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.base import Applied, Transform
from clwhy.transforms.formulas import global_size, number
from clwhy.transforms.loops.parallel_loops import parallel_loop
from clwhy.transforms.ndrange.ids import as_global, escapes, operand, replace_all, spellings, typed
from clwhy.transforms.preconditions import INT_MAX, AtMost, NoOffset
from clwhy.transforms.setting import Setting
from clwhy.transforms.written_types import point_alike

_ID = WorkItem("get_global_id", 0)


class InterleaveChunks(Transform, frozen=True):
    """Element `id * chunk + k` becomes element `id + k * work-items`: the same ones in all."""

    def rewrite(self, setting: Setting) -> Applied:
        loop, editor = parallel_loop(setting), Editor(setting.unit)
        if setting.step(loop).constant != 1 or loop.comparison != "<":
            raise CannotRewriteError("the loop does not walk a chunk", loop.node)
        setting.require(NoOffset())
        is_from_zero = loop.first.value == 0
        texts = _by_index(setting, loop) if is_from_zero else _by_header(setting, editor, loop)
        replace_all(setting, editor, texts)
        return Applied(editor.source(), setting.same_launch.with_group(None))


def _by_index(facts: Setting, loop: CountedLoop) -> dict[Node, str]:
    """`for (k = 0; k < chunk; k++)`, with `id * chunk + k` inside."""
    chunk = facts.polynomial(loop.bound)
    element = Polynomial.of(_ID) * chunk + Polynomial.of(loop.counter)
    pointed = _through_pointers(facts, loop, element)
    places = [*spellings(facts, element), *pointed]
    start, test, step, _ = loop.node.children
    header = [start, test.children[0], step]
    in_reach = all(loop.body in place.ancestors() for place in places)
    if not (places and in_reach and _is_uniform(facts, chunk)):
        raise CannotRewriteError("the loop does not walk a chunk", loop.node)
    if escapes(facts, [_ID, loop.counter], [*places, *header]):
        raise CannotRewriteError("the id or the counter has another use")
    _require_rising_exits(facts, loop)
    text = f"get_global_id(0) + {loop.counter.name} * get_global_size(0)"
    return {p: f"{pointed[p]}[{text}]" if p in pointed else typed(text, p) for p in places}


def _through_pointers(facts: Setting, loop: CountedLoop, element: Polynomial) -> dict[Node, str]:
    """Each `p[k]` where `p = buffer + id * chunk`, with the name of its buffer."""
    hidden, found = {variable.name for variable in declared_variables(facts.body)}, {}
    for access in accesses_in(facts.survey, loop.body):
        node, offset = root_lvalue(access.node), facts.offset(access)
        if node.kind != "index" or offset is None or facts.body not in node.ancestors():
            continue
        buffer, (pointer, index) = access.objects[0], node.children
        is_plain = pointer.kind == "name" and index.bare.variable is loop.counter
        is_alike = buffer.is_parameter and point_alike(pointer.type, buffer.type)
        first = (element - Polynomial.of(loop.counter)) * Polynomial.of(buffer.type.stride)
        is_own = as_global(facts.polynomial(pointer)) == Polynomial.of(buffer) + first
        is_as_passed = buffer.name not in hidden and buffer not in facts.changed
        if is_plain and is_alike and is_own and is_as_passed:
            found[node] = buffer.name
    return found


def _by_header(facts: Setting, editor: Editor, loop: CountedLoop) -> dict[Node, str]:
    """`for (i = id * chunk; i < min(id * chunk + chunk, n); i++)`."""
    first = as_global(facts.polynomial(loop.first))
    chunk = first.coefficient(_ID)
    if chunk is None or first != chunk * Polynomial.of(_ID) or not _is_uniform(facts, chunk):
        raise CannotRewriteError("the loop does not walk a chunk", loop.node)
    limits = set(least_of(as_global(facts.polynomial(loop.bound))))
    if first + chunk not in limits or escapes(facts, [_ID], [loop.first, loop.bound]):
        raise CannotRewriteError("the chunks are uneven, or the id has another use")
    _require_rising_exits(facts, loop)
    counter = loop.counter.type.scalar
    if loop.counter.type.size <= 4 and (length := facts.formula_if_known(chunk)):
        # The counter now steps past the last chunk's end.
        facts.require(AtMost((length + 1) * global_size(0), number(INT_MAX)))
    if not facts.prover.is_nonnegative(chunk):
        raise CannotRewriteError("the chunk's size may be negative", loop.node)
    ends = [_named(facts, editor, limit, loop) for limit in limits - {first + chunk}]
    ends.append(f"{_named(facts, editor, chunk, loop)} * ({counter})get_global_size(0)")
    test = " && ".join(f"{loop.counter.name} < {end}" for end in ends)
    step = f"{loop.counter.name} += get_global_size(0)"
    return {
        loop.first: "get_global_id(0)",
        loop.node.children[1]: test,
        loop.node.children[2]: step,
    }


def _require_rising_exits(facts: Setting, loop: CountedLoop) -> None:
    """An exit must cut off the same elements, whoever holds them."""
    for jump in exits(loop.node):
        guard = next(outer for outer in jump.ancestors() if outer.kind == "if")
        if loop.counter not in facts.polynomial(guard.children[0]).symbols:
            raise CannotRewriteError("the loop ends for a reason of its own")


def _is_uniform(facts: Setting, value: Polynomial) -> bool:
    """The same for every work-item, all along."""
    return all(
        symbol in facts.known or (isinstance(symbol, Opaque) and not symbol.reads_memory)
        for symbol in value.symbols
    )


def _named(facts: Setting, editor: Editor, value: Polynomial, loop: CountedLoop) -> str:
    """The user's shortest words for a uniform value, that are still valid at the loop."""
    function = facts.unit.function_of(loop.node)
    scopes = set(loop.node.ancestors())
    visible: set[Variable | None] = {*function.parameters, *facts.unit.constants}
    for node in facts.nodes:
        holder = node.parent.parent if node.kind == "variable" and node.parent else None
        if holder in scopes and node.start < loop.node.start:
            visible.add(node.variable)
    texts = [
        operand(editor, node, {})
        for node in facts.nodes
        if function.start <= node.start < loop.body.start
        and node.type.kind == "int"
        and used_variables(node) <= visible
        and facts.polynomial(node) == value
    ]
    if not (texts and _is_uniform(facts, value)):
        raise CannotRewriteError("the chunk's size has no name")
    return min(texts, key=lambda text: (not text.isidentifier(), len(text)))
