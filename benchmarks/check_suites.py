"""Runs `clwhy check` on each kernel file of some folders, one whole command for each.

    python benchmarks/check_suites.py rodinia/opencl shoc/src polybench/OpenCL parboil

Fails if a command crashes, or if its best time is over the limit.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from clwhy.workflows.check.files import kernel_files

LIMIT_S = 1.0


class Run(NamedTuple):
    wall_s: float
    cpu_s: float
    path: Path
    result: dict[str, Any] | None  # None: it crashed


def cpu_seconds() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def run_once(path: Path) -> Run:
    command = [sys.executable, "-m", "clwhy", "check", str(path), "--json"]
    started, cpu = time.perf_counter(), cpu_seconds()
    done = subprocess.run(command, capture_output=True, text=True)
    wall_s = time.perf_counter() - started
    result = json.loads(done.stdout)["files"][0] if done.returncode == 0 else None
    return Run(wall_s, cpu_seconds() - cpu, path, result)


def best_run(path: Path, tries: int) -> Run:
    """Only a run over the limit is repeated: other load may have held it up."""
    best = run_once(path)
    for _ in range(tries - 1):
        if best.result and best.wall_s > LIMIT_S:
            best = min(best, run_once(path), key=lambda run: run.wall_s)
    return best


def report(runs: list[Run]) -> None:
    results = [run.result for run in runs if run.result]
    parsed = [result for result in results if result["parsed"]]
    print(f"{len(runs)} files, {len(runs) - len(results)} crashes, {len(parsed)} parsed")
    print(f"  {sum(bool(r['missing_macros']) for r in parsed)} of them with missing macros")
    print(f"  {sum(bool(r['assumed_options']) for r in parsed)} of them with assumed options")
    for run in runs:
        if not (run.result and run.result["parsed"]):
            print(f"  not checked: {run.result['problem'] if run.result else run.path}")
    for id, count in Counter(f["id"] for r in parsed for f in r["findings"]).most_common():
        print(f"{count:5} {id}")
    wall, cpu = (statistics.median(times) for times in zip(*(r[:2] for r in runs), strict=True))
    print(f"median {wall:.2f} s ({cpu:.2f} s of CPU); the slowest:")
    for run in sorted(runs, key=lambda run: -run.wall_s)[:5]:
        print(f"  {run.wall_s:.2f} s ({run.cpu_s:.2f} s of CPU)  {run.path}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--tries", type=int, default=3)
    arguments = parser.parse_args()
    paths = [path for folder in arguments.folders for path in kernel_files(folder)]
    runs = [best_run(path, arguments.tries) for path in paths]
    report(runs)
    return int(any(run.result is None or run.wall_s > LIMIT_S for run in runs))


if __name__ == "__main__":
    sys.exit(main())
