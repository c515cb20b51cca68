"""Oclgrind as a judge. It builds in milliseconds, and reports races and stray accesses."""

import os
import pickle
import resource
import signal
import tempfile
from contextlib import suppress
from pathlib import Path

from hosts import ENVIRONMENT

from clwhy.runtime.worker import Worker

LIBRARY = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")  # of Debian's package oclgrind
_REPORT_BYTES = 700


def simulator():
    settings = {"DATA_RACES": "1", "NUM_THREADS": "1", "MAX_WGSIZE": "4096"}
    settings |= {"LOCAL_MEM_SIZE": str(1 << 20), "BUILD_OPTIONS": "-cl-opt-disable -w"}
    environment = {f"OCLGRIND_{name}": value for name, value in settings.items()}
    environment |= ENVIRONMENT | {"OCL_ICD_VENDORS": str(LIBRARY)}
    environment |= dict.fromkeys(("MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"), str(1 << 25))
    return Worker("oclgrind", timeout_s=600, environment=environment)


def watched(jobs):
    """Calls each (seconds, function) in one fork, which ends at the simulator's first report, or
    when a job has had its CPU time. Returns the results until then, and why the next failed."""
    reading, writing = os.pipe()
    with tempfile.TemporaryFile() as log:
        if not (child := os.fork()):
            try:
                os.dup2(log.fileno(), 2)
                signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_FSIZE, (_REPORT_BYTES,) * 2)
                with os.fdopen(writing, "wb") as pipe:
                    for seconds, function in jobs:
                        signal.setitimer(signal.ITIMER_PROF, seconds)
                        result = function()
                        if os.fstat(2).st_size:
                            break
                        pickle.dump(result, pipe)
                        pipe.flush()
            except Exception as error:
                os.write(2, repr(error).encode())
            finally:
                os._exit(0)
        os.close(writing)
        results = []
        with os.fdopen(reading, "rb") as pipe, suppress(EOFError):
            while True:
                results.append(pickle.load(pipe))
        status = os.waitpid(child, 0)[1]
        log.seek(0)
        report = log.read().decode(errors="replace").strip()
    return results, report or (status and signal.strsignal(os.WTERMSIG(status)))
