"""Gives clwhy input past each stated limit, one whole command for each, with 2 GB of memory.

    python benchmarks/limits.py [PART OF A NAME ...]

Fails unless each is refused with exit code 2 and the right message, within 2 s at best.
"""

import argparse
import os
import resource
import runpy
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any, NamedTuple

LIMIT_S = 2.0
MEMORY_BYTES = 2 * 10**9
GIVE_UP_S = 20


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    resident_mb: float
    exit_code: int
    said: str


def cap_memory() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))


def run_once(arguments: list[str], folder: Path) -> Run:
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "clwhy", *arguments],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=cap_memory,
    ) as process:
        assert process.stderr
        deadline = threading.Timer(GIVE_UP_S, process.kill)
        deadline.start()
        said = " ".join(process.stderr.read().split())
        _, status, used = os.wait4(process.pid, 0)
        deadline.cancel()
        deadline.join()
    wall_s, cpu_s = time.perf_counter() - started, used.ru_utime + used.ru_stime
    return Run(wall_s, cpu_s, used.ru_maxrss / 1024, os.waitstatus_to_exitcode(status), said)


def is_refused(name: str, sample: Any, tries: int) -> bool:
    """Only a run over the limit is repeated: other load may have held it up."""
    with tempfile.TemporaryDirectory() as folder:
        arguments = sample.write(Path(folder))
        best = run_once(arguments, Path(folder))
        for _ in range(tries - 1):
            if best.exit_code == 2 and best.wall_s > LIMIT_S:
                best = min(best, run_once(arguments, Path(folder)))
    is_clear = best.exit_code == 2 and sample.message in best.said and "Traceback" not in best.said
    verdict = "slow" if best.wall_s > LIMIT_S else "ok"
    print(
        f"{name:30}{best.wall_s:6.2f} s{best.cpu_s:6.2f} s of CPU{best.resident_mb:6.0f} MB  "
        + (verdict if is_clear else f"exit code {best.exit_code}: {best.said[-200:]}"),
        flush=True,
    )
    return is_clear and best.wall_s <= LIMIT_S


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=[""])
    parser.add_argument("--tries", type=int, default=3)
    arguments = parser.parse_args()
    tables = runpy.run_path(str(Path(__file__).parent.parent / "tests/support/oversized.py"))
    results = [
        is_refused(name, sample, arguments.tries)
        for name, sample in (tables["SOURCES"] | tables["OTHERS"]).items()
        if any(part in name for part in arguments.parts)
    ]
    print(f"{sum(results)} of {len(results)} refused within {LIMIT_S:g} s")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
