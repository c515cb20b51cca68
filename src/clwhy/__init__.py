"""clwhy tells you why an OpenCL program is slow, on any device, and proves the fix.

    result = clwhy.explain(source, global_size=len(x), args=[x, y, 2.0])
    print(result)

The names here are the whole Python interface: `explain`, `tune`, `verify`, `split`, `peak` and
`load`, their results, and the errors. Every subpackage is private.
"""

from typing import TYPE_CHECKING

from clwhy.records.errors import (
    BuildError,
    ClwhyError,
    CrashError,
    DeviceError,
    HangError,
    InputError,
    LaunchError,
)

__version__ = "0.1.0"
__all__ = [
    "BuildError",
    "CheckResult",
    "ClwhyError",
    "CompareResult",
    "CrashError",
    "DeviceError",
    "DevicesResult",
    "ExplainResult",
    "HangError",
    "InputError",
    "LaunchError",
    "OccupancyResult",
    "PeakResult",
    "Result",
    "RunResult",
    "SplitResult",
    "TuneResult",
    "VerifyResult",
    "explain",
    "load",
    "peak",
    "split",
    "tune",
    "verify",
]

if TYPE_CHECKING:
    from clwhy.api import (
        CheckResult,
        CompareResult,
        DevicesResult,
        ExplainResult,
        OccupancyResult,
        PeakResult,
        Result,
        RunResult,
        SplitResult,
        TuneResult,
        VerifyResult,
        explain,
        load,
        peak,
        split,
        tune,
        verify,
    )
else:

    def __getattr__(name):
        """Loaded on first use, so that `import clwhy` and `clwhy --help` stay instant."""
        if name not in __all__:
            raise AttributeError(f"module 'clwhy' has no attribute '{name}'")
        import clwhy.api

        return getattr(clwhy.api, name)

    def __dir__():
        return [*__all__, "__version__"]
