"""Tells where a tile can be fetched in runs of adjacent elements, each by one vector load."""

from collections.abc import Iterator

from clwhy.analysis.values.polynomial import Polynomial, Symbol, WorkItem
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.loops.staging import RUN, VECTOR_BYTES, MainLoop, Operand
from clwhy.transforms.preconditions import Aligned
from clwhy.transforms.setting import global_id


def run_alignment(operand: Operand) -> int:
    return min(RUN * operand.type.size, VECTOR_BYTES)


def aligning_arguments(main: MainLoop, operand: Operand) -> list[Variable] | None:
    """Each run is aligned while these are multiples of its length, as they are in this launch.

    A run starts at a multiple of that length, of the id or of the loop's turns.
    """
    setting, size = main.frame.setting, operand.type.size
    aligned = Aligned(operand.buffer.name, run_alignment(operand))
    offset = _offset(main, operand)
    is_scalar = operand.type.width == 1 and operand.buffer in setting.kernel.parameters
    if offset is None or offset.reads_memory or not (is_scalar and aligned.holds(setting.call)):
        return None
    (dimension,) = operand.dimensions
    moving: Symbol = main.loop.counter if operand.runs_along_loop else global_id(dimension)
    if offset.coefficient(moving) != Polynomial.of(size):
        return None
    start = setting.polynomial(main.loop.first) if operand.runs_along_loop else Polynomial()
    multiples = [p for p, value in setting.numbers.items() if value % RUN == 0]
    found: set[Variable] = set()
    for monomial, factor in offset.substituted({moving: start}).terms:
        if factor % (RUN * size):
            argument = next((p for p in multiples if p in dict(monomial)), None)
            if argument is None or factor % size:
                return None
            found.add(argument)
    node = operand.nodes[0]
    formulas = [main.formulas[v] for v in main.frame.needed([node], main.formulas)]
    addressing = [*node.children, *formulas]
    parts = (part for whole in addressing for part in _indexes(whole))
    if not all(map(setting.prover.is_exact, [main.loop.first, *parts])):
        return None
    setting.require(aligned)
    return [argument for argument in multiples if argument in found]


def _offset(main: MainLoop, operand: Operand) -> Polynomial | None:
    """In the global ids. The kernel reads its group's ids only to make those."""
    setting = main.frame.setting
    offset = setting.offset(next(a for a in setting.survey.accesses if a.operand in operand.nodes))
    if offset is None:
        return None
    of_groups = ("get_local_id", "get_local_size", "get_global_offset")
    symbols = (s for s in offset.symbols if isinstance(s, WorkItem) and s.function in of_groups)
    sizes: dict[Symbol, Polynomial] = {s: setting.evaluated(Polynomial.of(s)) for s in symbols}
    return offset.substituted(sizes)


def _indexes(node: Node) -> Iterator[Node]:
    """The whole integer expressions that an address or a formula is made of."""
    if node.type.kind == "int":
        yield node
    else:
        for child in node.children:
            yield from _indexes(child)
