"""Scalar arithmetic on a device whose work-items must each fill a vector or a VLIW bundle."""

from collections.abc import Iterator

from clwhy.analysis.chains import chains
from clwhy.frontend.tree import Node
from clwhy.rules.static.kernel import Diagnostic, KernelContext

_MUCH_ARITHMETIC = 16  # operations for each work-item
_NEARLY_SERIAL = 1.5  # instructions that can be under way at once


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    model = kernel.target.architecture
    if model is None or model.style not in ("vector", "vliw") or model.vector_lanes == 1:
        return
    work = [op for region in kernel.survey.regions for op in region.operations if op.flops]
    if any(operation.lanes > 1 for operation in work):
        return
    if sum(kernel.paths.runs(operation.node) for operation in work) < _MUCH_ARITHMETIC:
        return
    hottest = max(work, key=lambda operation: kernel.paths.runs(operation.node)).node
    name, lanes = kernel.target.name, model.vector_lanes
    if model.style == "vector":
        message = f"All the arithmetic is scalar, and each instruction of {name} has {lanes} lanes."
    elif _is_one_chain(kernel, hottest):
        message = (
            f"The loop is one chain of scalar operations, and {name} needs {lanes} independent "
            "ones in each work-item to fill an instruction."
        )
    else:
        return
    advice = f"Let each work-item compute several elements, as a float{16 if lanes > 8 else 4}."
    yield Diagnostic("idle-vector-lanes", hottest.start, message, advice)


def _is_one_chain(kernel: KernelContext, node: Node) -> bool:
    """A VLIW compiler packs independent scalars by itself, and here there are none."""
    around = set(node.ancestors())
    return any(c.loop in around and c.parallelism < _NEARLY_SERIAL for c in chains(kernel.survey))
