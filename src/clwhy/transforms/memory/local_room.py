"""Keeps a kernel's local memory within what every device has."""

from clwhy.analysis.accesses import memory_type
from clwhy.analysis.effects import declared_variables
from clwhy.frontend.editor import CannotRewriteError
from clwhy.transforms.formulas import bytes_of, number
from clwhy.transforms.preconditions import AtMost
from clwhy.transforms.setting import Setting

PORTABLE_LOCAL_BYTES = 32 << 10  # with more, some drivers refuse to build the whole program


def require_local_room(setting: Setting, nbytes: int) -> None:
    """For that much more, beside what the kernel declares and what its host passes."""
    own = (v.type.size for v in declared_variables(setting.body) if v.type.space == "local")
    left = PORTABLE_LOCAL_BYTES - nbytes - sum(own)
    if left < 0:
        raise CannotRewriteError("it would need too much local memory")
    passed = (bytes_of(p.name) for p in setting.parameters if memory_type(p).space == "local")
    setting.require(AtMost(sum(passed, number(0)), number(left)))
