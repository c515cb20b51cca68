"""Explains the kernels that `clwhy run` captured from programs, and counts those that get a cause.

    python benchmarks/hot_kernels.py FOLDER... [--jobs N] [--json FILE] [flags for explain]

Each FOLDER is the output of `clwhy run --kernels 0 -o FOLDER -- PROGRAM`, which captures the
kernels that hold 2% of the device's time. The three hottest of each are explained.
"""

import argparse
import json
import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from explain_runs import Run, explain, gain_of

FAR_FROM_FLOOR = 3
MOST_OF_A_PROGRAM = 3


def hottest_cases(folder: Path) -> list[Path]:
    kernels = json.loads((folder / "report.json").read_text())["kernels"]
    cases = dict.fromkeys(folder.resolve() / "cases" / one["name"] / "case.toml" for one in kernels)
    return [case for case in cases if case.exists()][:MOST_OF_A_PROGRAM]


def name_of(run: Run) -> str:
    return f"{run.case.parents[2].name}/{run.case.parent.name}"


def times_floor(run: Run) -> float:
    return (run.result.get("verdict") or {}).get("times_floor") or 0


def is_measured(run: Run) -> bool:
    return any(line["basis"] != "model" for line in run.result.get("profile", []))


def cause_words(finding: dict) -> str:
    gain = finding["gain"]
    worth = f" {gain['factor']:.1f}x {gain['basis']}" if gain else ""
    return f"{finding['id']}:{finding['line']}{worth}"


def row(run: Run) -> str:
    if "error" in run.result:
        return f"{name_of(run):<40} exit {run.exit_code}: {run.result['message'][-200:]}"
    causes = ", ".join(map(cause_words, run.causes[:3]))
    figures = f"{run.seconds:>5.1f}{times_floor(run):>9.1f}x{run.model_ratio or 0:>7.2f}x"
    figures += f"{gain_of(run.best_fix(approximate=False)):>7.2f}x"
    return f"{name_of(run)[:40]:<40}{figures}  {causes}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("folders", type=Path, nargs="+", metavar="FOLDER")
    parser.add_argument("--jobs", type=int, default=1, help="runs that share the device")
    parser.add_argument("--json", type=Path, metavar="FILE", help="each result, one on a line")
    options, flags = parser.parse_known_args()
    cases = [case for folder in options.folders for case in hottest_cases(folder)]
    if not cases:
        parser.error("the folders hold no captured kernel")

    def measure(case: Path) -> Run:
        print(row(run := explain(case, flags)), flush=True)
        return run

    print(f"{'kernel':<40}{'s':>5}{'floor':>10}{'model':>8}{'fix':>8}  causes")
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = list(pool.map(measure, sorted(cases)))
    if options.json:
        entries = ({"case": name_of(run), "result": run.result} for run in runs)
        options.json.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    far = [run for run in runs if times_floor(run) > FAR_FROM_FLOOR]
    programs = {run.case.parents[2] for run in runs}
    print(f"\n{len(runs)} kernels of {len(programs)} programs")
    print(f"With a measured profile: {sum(map(is_measured, runs))}")
    print(f"Over {FAR_FROM_FLOOR} times their floor: {len(far)}")
    print(f"  with a cause: {sum(bool(run.causes) for run in far)}")
    print(f"  modelled within 2x: {sum(0.5 <= (run.model_ratio or 0) <= 2 for run in far)}")
    gains = [gain_of(run.best_fix(approximate=False)) for run in far]
    if gains:
        mean = statistics.geometric_mean(gains)
        print(f"  with an exact fix: {sum(gain > 1 for gain in gains)}; mean gain {mean:.2f}x")
    return int(any("error" in run.result for run in runs))


if __name__ == "__main__":
    sys.exit(main())
