"""The Python interface. Users reach it through `clwhy` itself."""

from clwhy.api.functions import explain, load, peak, split, tune, verify
from clwhy.api.results import (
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
)

__all__ = [
    "CheckResult",
    "CompareResult",
    "DevicesResult",
    "ExplainResult",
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
