"""Runs `clwhy optimize` on public programs, then measures them under `clwhy exec`.

    python benchmarks/optimize_programs.py FOLDER [NAME...] [--jobs N] [--pairs N]

FOLDER/NAME holds each program of programs.toml, built, with its inputs. The fixes go to
FOLDER/NAME/optimized. The figures come from fresh runs, one at a time, in turn with plain ones:
kernel times under the tracer, and whole runs and the programs' own clocks without it.
"""

import argparse
import contextlib
import json
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from clwhy.rules.host.sources import Sources
from clwhy.substitution.loading import environment
from clwhy.substitution.plan_file import fix_names
from clwhy.trace.recording import Inherited
from clwhy.workflows.optimize.outputs import Outputs, Reference
from clwhy.workflows.optimize.run_times import RunTimes
from clwhy.workflows.optimize.runs import Runner

PROGRAMS = tomllib.loads(Path(__file__).with_name("programs.toml").read_text())
OUT = Path("optimized")
QUIET = Inherited(subprocess.DEVNULL, subprocess.DEVNULL, subprocess.DEVNULL)


def optimize(folder: Path) -> None:
    command = shlex.split(PROGRAMS[folder.name]["command"])
    with (folder / "optimize.log").open("w") as log:
        words = [sys.executable, "-m", "clwhy", "optimize", "-o", OUT, "--", *command]
        subprocess.run(words, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)


@contextlib.contextmanager
def runner_of(command: str):
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(shlex.split(command), QUIET, Path(scratch))
        runner.plan = OUT
        yield runner


def kernel_gain(command: str, pairs: int) -> float:
    def kernels_s(fixes: list[str]) -> float:
        with runner.run("", fixes) as run:
            return RunTimes.of(run.trace).kernels_s

    with runner_of(command) as runner:
        return statistics.median(kernels_s([]) / kernels_s(fix_names(OUT)) for _ in range(pairs))


def untraced(command: str, clock: str | None, pairs: int) -> tuple[list[float], list[float]]:
    """The gain of the whole run in each pair, and the fixed program's own figure over the plain."""

    def timed(words: list[str]) -> tuple[float, float]:
        began = time.perf_counter()
        done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        took_s, found = time.perf_counter() - began, clock and re.search(clock, done.stdout)
        return took_s, float(found[1]) if found else 1

    plain = ["env", *shlex.split(command)]
    with tempfile.TemporaryDirectory() as links:
        fixed = ["env", *map("=".join, environment(OUT, Path(links)).items()), *plain[1:]]
        runs = [(timed(plain), timed(fixed)) for _ in range(pairs)]
    return [a[0] / b[0] for a, b in runs], [b[1] / a[1] for a, b in runs]


def agreement(command: str) -> str:
    """Of all that the host reads back, and of the launches that ran both ways."""

    def outputs(fixes: list[str]) -> tuple[Outputs, int | None, list]:
        with runner.run("", fixes, checks=True) as run:
            return Outputs.of(run.trace, ()), run.ending, [*run.uses.values()]

    def parameters(process, code):
        survey = Sources(process, lambda *_: {}).survey(code)
        return survey.parameters if survey else ()

    def is_same(other: Outputs) -> bool:
        differences = reference.differences(other)
        return differences is not None and all(one.same for one in differences.values())

    with runner_of(command) as runner:
        (plain, ending, _), (fixed, fixed_ending, uses) = outputs([]), outputs(fix_names(OUT))
        reference = Reference(plain, parameters, None)
        both_ways = f"{sum(use.same for use in uses)}/{sum(use.checked for use in uses)}"
        if ending == fixed_ending and is_same(fixed):
            return f"{'close' if reference.differences(fixed) else 'same'} {both_ways}"
        time.sleep(1)  # some seed their generator with the time
        varies = ending == fixed_ending and not is_same(outputs([])[0])
        return f"{'varies' if varies else 'WRONG'} {both_ways}"


def measure(name: str, pairs: int) -> float:
    """Prints its row, and returns its gain in kernel time."""
    program, result = PROGRAMS[name], json.loads((OUT / "report.json").read_text())
    row = f"{name:<15}{result['took_s']:>5.0f} s {result['gain']['factor']:>6.2f}x"
    if not fix_names(OUT):
        print(f"{row}  no fix")
        return 1
    gain = kernel_gain(program["command"], pairs)
    other, _ = untraced(program["other"], None, pairs)
    row += f"{gain:>8.2f}x {min(other):>5.2f} to {max(other):.2f}x  {agreement(program['other'])}"
    if clock := program.get("clock"):
        own = statistics.median(untraced(program["command"], clock, pairs)[1])
        row += f"; its own figure is {own:.3f} times the plain one"
    print(row, flush=True)
    return gain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*PROGRAMS])
    parser.add_argument("--jobs", type=int, default=1, help="0: keep the fixes that are there")
    parser.add_argument("--pairs", type=int, default=3)
    given = parser.parse_args()
    folders = [given.folder.resolve() / name for name in given.names]
    if given.jobs:
        with ThreadPoolExecutor(given.jobs) as pool:
            list(pool.map(optimize, folders))
    print(f"{'':<14}optimize     run  kernels  on the other input: run, results, both ways")
    gains = []
    for folder in folders if given.pairs else ():
        with contextlib.chdir(folder):
            is_done = (OUT / "report.json").exists()
            gains.append(measure(folder.name, given.pairs) if is_done else 1)
            print(f"{folder.name:<15}failed: see its optimize.log\n" * (not is_done), end="")
    print(f"Kernel time, geometric mean: {statistics.geometric_mean(gains or [1]):.2f}x")


if __name__ == "__main__":
    main()
