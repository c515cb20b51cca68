"""What one step of a linear or a clamped recurrence does to the value that its run started from."""

from clwhy.analysis.carried import clamp_of
from clwhy.analysis.effects import used_variables
from clwhy.frontend.tree import Node, Variable
from clwhy.transforms.collectives.rewritten import Rewriter
from clwhy.transforms.ndrange.ids import operand


def factor(out: Rewriter, node: Node, variable: Variable) -> str:
    """The `a` of a step `v = a * v + b`, or of a part of one."""
    if node.variable is variable:
        return "1"
    if variable not in used_variables(node):
        return "0"
    if (node.kind, node.op) == ("assign", "="):
        return factor(out, node.children[1], variable)
    rates = [factor(out, child, variable) for child in node.children]
    values = [_typed(out, child, variable.type.scalar) for child in node.children]
    if node.kind == "conditional":
        return f"({operand(out.editor, node.test, out.texts)} ? {rates[1]} : {rates[2]})"
    symbol = node.op.removesuffix("=")
    if len(rates) == 1:
        return _sum("0", symbol, rates[0])
    if symbol in ("+", "-"):
        return _sum(rates[0], symbol, rates[1])
    if symbol in ("/", "<<"):
        return f"(({variable.type.scalar}){rates[0]} {symbol} {values[1]})"
    if symbol == "mix":
        return _sum(rates[0], "+", _times(_sum(rates[1], "-", rates[0]), values[2]))
    product = _sum(_times(rates[0], values[1]), "+", _times(rates[1], values[0]))
    return _sum(product, "+", rates[2]) if rates[2:] else product


def _typed(out: Rewriter, node: Node, scalar: str) -> str:
    cast = f"({scalar})" * (node.bare.type.scalar != scalar)
    return cast + operand(out.editor, node, out.texts)


def _sum(left: str, sign: str, right: str) -> str:
    if right == "0" or (left, sign) == ("0", "+"):
        return left if right == "0" else right
    return f"({left} {sign} {right})"


def _times(rate: str, value: str) -> str:
    return {"0": "0", "1": value}.get(rate, f"({rate} * {value})")


def term(out: Rewriter, step: Node, variable: Variable) -> str:
    """What a step of a clamped sum adds, if anything."""
    if step.kind == "unary":
        return "1" if "+" in step.op else "-1"
    clamp = clamp_of(step, variable)
    value = clamp.operand if clamp else step.children[1]
    if step.op != "=":
        return (
            out.text(value)
            if step.op == "+="
            else f"-(long){operand(out.editor, value, out.texts)}"
        )
    zeros = {node: "0L" for node in value.walk() if node.variable is variable}
    return "" if value in zeros else operand(out.editor, value, out.texts | zeros)
