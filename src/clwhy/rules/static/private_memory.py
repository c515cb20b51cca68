"""A large private array with an index that only the running kernel knows."""

from collections.abc import Iterator

from clwhy.analysis.private_arrays import private_arrays
from clwhy.rules.static.kernel import Diagnostic, KernelContext

_LARGE_BYTES = 128


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    if kernel.target.device.kind == "cpu":  # there it is a stack in the first cache
        return
    for array in private_arrays(kernel.survey):
        variable, size = array.variable, array.variable.type.size
        if size < _LARGE_BYTES or variable in kernel.unsized or variable not in kernel.declarations:
            continue
        late = [access.node for access in array.dynamic if kernel.paths.is_hot(access.node)]
        if not late:
            continue
        unrolled = "or make every index a constant: give the loops constant bounds and unroll them"
        yield Diagnostic(
            "private-memory",
            kernel.declarations[variable].start,
            f"{variable.name} takes {size:,} bytes for each work-item, and the index in "
            f"{kernel.quoted(late[0])} (line {kernel.unit.location(late[0]).line}) is known only "
            "at run time. Such an array lies in slow memory, not in registers.",
            f"Use each value as it is made, {'with no array' if array.is_oversized else unrolled}.",
            size,
            variable.name,
        )
