"""A power that a few multiplications, a root or an exponential would give."""

from collections.abc import Iterator

from clwhy.analysis.costly import POWERS, exponential_for, powers_of_constants, small_powers
from clwhy.rules.static.kernel import Diagnostic, KernelContext

_FORMS = {1: "x", 2: "x * x", 3: "x * x * x", -1: "1 / x", 0.5: "sqrt(x)", -0.5: "rsqrt(x)"}


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    if not any(node.op in POWERS for node in kernel.nodes):
        return
    forms = {call: f"{exponential_for(call)}(y)" for call in powers_of_constants(kernel.survey)}
    forms |= {power.call: _form(power.exponent) for power in small_powers(kernel.survey)}
    for call, form in forms.items():
        if kernel.paths.is_hot(call):
            yield Diagnostic(
                "costly-operation",
                call.start,
                f"{kernel.quoted(call)} is a general power: tens of instructions, unless the "
                "compiler happens to know this case.",
                f"Write this {call.op}(x, y) as {form}. The last bits may change.",
                kernel.paths.runs(call),
            )


def _form(exponent: float) -> str:
    parts = "multiplications" if exponent % 1 == 0 else "multiplications and a square root"
    return _FORMS.get(exponent, parts if exponent > 0 else f"the reciprocal of {parts}")
