"""clwhy tells you why an OpenCL program is slow, on any device, and proves the fix.

    result = clwhy.explain(source, global_size=len(x), args=[x, y, 2.0])
    print(result)

The names here are the whole Python interface: `optimize`, `run`, `explain`, `check`, `tune`,
`verify`, `split`, `peak` and `load`, their results, and the errors.
Every subpackage is private.
"""

from clwhy.records.errors import (
    BuildError,
    ClwhyError,
    CrashError,
    DeviceError,
    HangError,
    InputError,
    LaunchError,
)
from clwhy.version import __version__ as __version__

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
    "OptimizeResult",
    "PeakResult",
    "Result",
    "RunResult",
    "SplitResult",
    "TuneResult",
    "VerifyResult",
    "check",
    "explain",
    "load",
    "optimize",
    "peak",
    "run",
    "split",
    "tune",
    "verify",
]

TYPE_CHECKING = False  # importing typing would delay `clwhy exec`
if TYPE_CHECKING:
    from clwhy.api.functions import check, explain, load, optimize, peak, run, split, tune, verify
    from clwhy.api.results import (
        CheckResult,
        CompareResult,
        DevicesResult,
        ExplainResult,
        OccupancyResult,
        OptimizeResult,
        PeakResult,
        Result,
        RunResult,
        SplitResult,
        TuneResult,
        VerifyResult,
    )
else:

    def __getattr__(name):
        """Loaded on first use, so that `import clwhy` and `clwhy --help` stay instant."""
        if name not in __all__:
            raise AttributeError(f"module 'clwhy' has no attribute '{name}'")
        from clwhy.api import functions, results

        return getattr(functions if name.islower() else results, name)

    def __dir__():
        return [*__all__, "__version__"]
