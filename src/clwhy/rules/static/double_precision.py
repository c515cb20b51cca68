"""Double literals that drag single-precision arithmetic into double precision."""

from collections import defaultdict
from collections.abc import Iterator

from clwhy.analysis.doubles import is_narrowed, promoting_literals
from clwhy.frontend.tree import Node
from clwhy.records.source import Location
from clwhy.rules.static.kernel import Diagnostic, KernelContext


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    rates = kernel.target.rates
    if rates.fp64 == 0:  # its compiler reads the literals as floats
        return
    by_line: defaultdict[Location, list[Node]] = defaultdict(list)
    for literal in promoting_literals(kernel.unit, kernel.name):
        if _computes(literal):
            by_line[kernel.unit.location(literal)].append(literal)
    slower = ""
    if rates.fp32 and rates.fp64 and rates.fp32 > rates.fp64:
        slower = f", at 1/{rates.fp32 / rates.fp64:.0f} of the rate on {kernel.target.name}"
    for literals in by_line.values():
        names = list(dict.fromkeys(map(kernel.unit.spelling, literals)))[:3]
        verb = "is a double" if len(names) == 1 else "are doubles"
        message = (
            f"{', '.join(names)} {verb}, so the other operands are converted and the arithmetic "
            f"is in double precision{slower}."
        )
        weight = kernel.paths.runs(literals[0]) * len(literals)
        advice = "Give the literals an f suffix, or build with -cl-single-precision-constant."
        if builtin := next((name for name in names if name.startswith("M_")), None):
            advice = f"Write {builtin}_F, and give any literals an f suffix."
        yield Diagnostic(
            "double-precision", min(n.start for n in literals), message, advice, weight
        )


def _computes(literal: Node) -> bool:
    """Not where it is only chosen, nor where compilers narrow the operation by themselves."""
    user = next((outer for outer in literal.ancestors() if outer.value is None), literal)
    if user.kind == "conditional":
        return user.parent is not None and user.parent.type.scalar == "double"
    return not is_narrowed(user)
