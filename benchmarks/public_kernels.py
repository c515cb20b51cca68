"""Runs `clwhy explain` on kernels of four public suites, and sums up the verified gains.

    python benchmarks/public_kernels.py SUITES [--jobs N] [--json FILE] [flags for explain]

SUITES holds clones of sgrauerg/polybenchGpu, yuhc/gpu-rodinia, yuhc/gpu-parboil and vetter/shoc,
under those names. It is only read. The cases are in public/. The exit code is 0 only if every run
finished; one whose only errors are out-of-bounds findings did, and they are listed.
"""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from explain_runs import Run, explain, gain_of
from public_inputs import write_inputs

PUBLIC = Path(__file__).resolve().parent / "public"
DEVICE_FAILED = 3


def name_of(case: Path) -> str:
    return f"{case.parent.name}/{case.stem}"


def source_files(case: Path, suites: Path) -> list[Path]:
    """The kernel's file, and the headers beside it and in its -I folders."""
    given = tomllib.loads(case.read_text())
    source = suites / given["source"]
    included = [word[2:] for word in given.get("options", "").split() if word.startswith("-I")]
    folders = [source.parent, *(suites / folder for folder in included)]
    return [source, *(header for folder in folders for header in folder.glob("*.h"))]


def assemble(case: Path, suites: Path, folder: Path) -> Path:
    """Puts a case with its sources and inputs into an empty folder."""
    for file in source_files(case, suites):
        copy = folder / file.relative_to(suites)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)
    write_inputs(name_of(case), folder)
    return shutil.copyfile(case, folder / case.name)


def run_case(case: Path, suites: Path, flags: list[str]) -> Run:
    with tempfile.TemporaryDirectory() as scratch:
        return explain(assemble(case, suites, Path(scratch)), flags)


def errors(run: Run) -> list[dict]:
    return [finding for finding in run.findings if finding["severity"] == "error"]


def finished(run: Run) -> bool:
    if run.exit_code == DEVICE_FAILED:
        return {error["id"] for error in errors(run)} == {"out-of-bounds"}
    return run.exit_code == 0


def instrumented_output(run: Run) -> str:
    if run.result.get("output_varies"):
        return "varies"
    return (run.result.get("instrumented_output") or {}).get("level", "unknown")


def row(name: str, run: Run) -> str:
    gains = (gain_of(run.best_fix(approximate=allowed)) for allowed in (False, True))
    remark = ", ".join(f"{error['id']} at line {error['line']}" for error in errors(run))
    if "error" in run.result:
        remark = f"exit {run.exit_code}: {' '.join(run.result['message'].split())[-200:]}"
    figures = "".join(f"{gain:>8.2f}x" for gain in gains)
    return f"{name:<24}{run.seconds:>8.1f}{figures}  {instrumented_output(run):<10}{remark}"


def suite_row(suite: str, runs: list[Run]) -> str:
    cells = [suite, len(runs)]
    for approximate in (False, True):
        fixes = [run.best_fix(approximate=approximate) for run in runs]
        cells += [sum(map(bool, fixes)), f"{statistics.geometric_mean(map(gain_of, fixes)):.2f}x"]
    return f"| {' | '.join(map(str, cells))} |"


def summary(runs: dict[str, Run]) -> str:
    every = list(runs.values())
    suites: dict[str, list[Run]] = {}
    for name, run in runs.items():
        suites.setdefault(name.partition("/")[0], []).append(run)
    outputs = [instrumented_output(run) for run in every]
    levels = ", ".join(f"{outputs.count(level)} {level}" for level in sorted(set(outputs)))
    ratios = [run.model_ratio for run in every if run.model_ratio]
    lines = [
        "| Suite | Kernels | Exact fix | Mean gain | Any fix | Mean gain |",
        *(suite_row(suite, some) for suite, some in (suites | {"All": every}).items()),
        f"Finished: {sum(map(finished, every))} of {len(every)}",
        f"Output of the instrumented copy: {levels}",
    ]
    if ratios:
        near = sum(0.5 <= ratio <= 2 for ratio in ratios)
        lines.append(
            f"Modelled time within a factor of two: {near} of {len(ratios)}; "
            f"{min(ratios):.2g} to {max(ratios):.2g} times the measured one"
        )
    return "\n".join(lines)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("suites", type=Path)
    parser.add_argument("--only", default="*/*", metavar="GLOB", help="such as 'shoc/*'")
    parser.add_argument("--jobs", type=int, default=1, help="runs that share the device")
    parser.add_argument("--json", type=Path, metavar="FILE", help="each result, one on a line")
    options, flags = parser.parse_known_args()
    cases = sorted(PUBLIC.glob(f"{options.only}.toml"))
    if not cases:
        parser.error(f"no case in {PUBLIC} matches {options.only}")
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    for case in cases:
        if not (source := source_files(case, options.suites)[0]).is_file():
            parser.error(f"{source} is missing")
    if options.json:
        options.json.write_text("")

    def measure(case: Path) -> Run:
        run, name = run_case(case, options.suites, flags), name_of(case)
        print(row(name, run).rstrip(), flush=True)
        if options.json:
            entry = {"case": name, "exit_code": run.exit_code, "seconds": run.seconds}
            line = json.dumps(entry | {"result": run.result}) + "\n"
            with options.json.open("ab", buffering=0) as file:
                file.write(line.encode())
        return run

    if options.jobs > 1:  # the ceilings must be measured while the device is idle
        run_case(cases[0], options.suites, [*flags, "--budget", "0"])
    print(f"{'kernel':<24}{'seconds':>8}{'exact':>9}{'any':>9}  {'copy':<10}errors", flush=True)
    with ThreadPoolExecutor(options.jobs) as pool:
        runs = dict(zip(map(name_of, cases), pool.map(measure, cases), strict=True))
    print(f"\n{summary(runs)}")
    return 0 if all(map(finished, runs.values())) else 1


if __name__ == "__main__":
    sys.exit(main())
