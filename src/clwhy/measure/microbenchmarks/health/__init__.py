"""Tests that a device and its driver work, every time."""

import os
import platform
import time
from importlib import metadata

from clwhy.measure.microbenchmarks.health.kernel_log import gpu_faults, log_between
from clwhy.measure.microbenchmarks.health.plan import cases_for
from clwhy.measure.microbenchmarks.health.requests import source
from clwhy.measure.microbenchmarks.health.trials import run_trials
from clwhy.records.health import Health
from clwhy.runtime.worker import Worker
from clwhy.version import __version__

# By name, not by prefix: the report is meant to be posted, and an environment holds secrets.
_DRIVER_VARIABLES = (
    "OCL_ICD_VENDORS",
    "OCL_ICD_FILENAMES",
    "OPENCL_LAYERS",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HSA_OVERRIDE_GFX_VERSION",
    "GPU_MAX_WORKGROUP_SIZE",
    "RUSTICL_ENABLE",
    "POCL_DEVICES",
    "POCL_MAX_PTHREAD_COUNT",
)


def check_health(worker: Worker) -> Health:
    info, start = worker.device, time.perf_counter()
    before = gpu_faults()
    trials = tuple(run_trials(worker, cases_for(info)))
    return Health(
        device=info.index,
        passed=all(trial.outcome == "passed" for trial in trials),
        trials=trials,
        kernel_log=log_between(before, gpu_faults()),
        host=_host(),
        elapsed_s=time.perf_counter() - start,
    )


def kernel_sources() -> str:
    return source("health.cl") + "\n" + source("attend.cl")


def _host() -> dict[str, str]:
    return {
        "system": platform.platform(),
        "python": platform.python_version(),
        "clwhy": __version__,
        "pyopencl": metadata.version("pyopencl"),
        **{name: os.environ[name] for name in _DRIVER_VARIABLES if name in os.environ},
    }
