"""Whether a device builds anything at all. One that does not would seem to refuse every kernel."""

import contextlib
import warnings
from collections.abc import Callable

import pyopencl as cl

from clwhy.records.errors import BuildError

_EMPTY = "kernel void empty(void) {}"
_TRIES = 3  # a failure that comes and goes is for the health test to show


def build_failure(open_context: Callable[[], cl.Context]) -> str | None:
    """What the driver says, if it refuses an empty kernel."""
    for _ in range(_TRIES):
        try:
            _build(open_context())
        except (BuildError, cl.Error) as error:
            said = BuildError(str(error).strip()).summary
        else:
            return None
    return said


def _build(context: cl.Context) -> None:
    program = cl.Program(context, _EMPTY)
    try:
        with warnings.catch_warnings(action="ignore"):
            program.build()
    except cl.Error as error:
        log = program.get_build_info(context.devices[0], cl.program_build_info.LOG)  # type: ignore[no-untyped-call]
        raise BuildError(log.strip() or str(error)) from None
    with contextlib.suppress(cl.Error):
        program.get_info(cl.program_info.BINARIES)  # only now does PoCL run its linker
