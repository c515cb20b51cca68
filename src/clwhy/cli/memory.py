"""Living under a cap on memory, such as `ulimit -v`."""

import os
import resource
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from clwhy.records.errors import BuildError, ClwhyError, DeviceError


def reserve_little(arguments: Sequence[str]) -> None:
    """NumPy's OpenBLAS takes 40 MB of addresses for each core, and its idle threads spin."""
    if not {*arguments[:1]} & {"run", "optimize", "exec"}:  # the user's program would inherit it
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@contextmanager
def shortage_explained() -> Iterator[None]:
    """A driver that cannot reserve addresses crashes or hides its devices, and names no cause."""
    try:
        yield
    except MemoryError:
        raise ClwhyError(f"clwhy ran out of memory.{_cap_note()}") from None
    except (DeviceError, ImportError) as error:
        if isinstance(error, BuildError) or not _cap_note():
            raise
        raise DeviceError(f"{error}{_cap_note()}") from None


def _cap_note() -> str:
    cap, _ = resource.getrlimit(resource.RLIMIT_AS)
    if cap == resource.RLIM_INFINITY:
        return ""
    return (
        f"\nMemory is capped at {cap / 1e6:,.0f} MB (ulimit -v), which may be the cause: "
        "drivers reserve far more addresses than they use."
    )
