"""Every work-item makes an atomic update of one address in global memory."""

from collections.abc import Iterator

from clwhy.analysis.polynomial import Symbol, WorkItem
from clwhy.frontend.tree import Variable
from clwhy.rules.static.kernel import Diagnostic, KernelContext
from clwhy.rules.static.paths import Guard
from clwhy.rules.static.values import is_rounds


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    for access in kernel.accesses("global"):
        node = access.node
        if not access.atomic or "load" in node.op or not kernel.paths.is_hot(node):
            continue
        offset = kernel.values.offset(access)
        if offset is None or not all(_is_fixed(kernel, symbol) for symbol in offset.symbols):
            continue
        if not all(_lets_most_pass(kernel, guard) for guard in kernel.paths.guards(node)):
            continue
        if 2 * len(kernel.waves.active(node)) > len(kernel.waves.lanes):
            yield Diagnostic(
                "atomic-contention",
                node.start,
                f"Every work-item calls {node.op} on the same element of "
                f"{access.objects[0].name}, and such updates are made one after another.",
                "Combine the values within each group in local memory, and let one work-item of "
                "the group make the atomic update.",
                kernel.paths.runs(node),
            )


def _is_fixed(kernel: KernelContext, symbol: Symbol) -> bool:
    if isinstance(symbol, WorkItem):
        return not symbol.function.endswith("_id")
    if isinstance(symbol, Variable):
        return symbol not in kernel.values.changes and not kernel.values.varies(symbol)
    return not is_rounds(symbol) and not symbol.reads_memory


def _lets_most_pass(kernel: KernelContext, guard: Guard) -> bool:
    """A test of the data, as before an append to a list, may let very few through."""
    if guard.test is None:
        return False
    if guard.of_loop:
        return True
    value = kernel.paths.value(guard.test)
    picks = guard.test.op == ("==" if guard.holds else "!=") or guard.test.kind != "binary"
    of_ids = any(map(kernel.values.varies, value.symbols))
    return not kernel.waves.depends_on_data(value) and not (picks and of_ids)
