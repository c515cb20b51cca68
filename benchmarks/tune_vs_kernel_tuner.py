"""Tunes the example SGEMM with clwhy and with Kernel Tuner, on one device, in one run.

    python benchmarks/tune_vs_kernel_tuner.py --device H100 --size 2048 --save run.json

It needs kernel_tuner. The figure is the time until a tuner has tried a good configuration: one that
a sweep of the whole space puts within 3% of the best. Both check every output, compiler caches are
off, and each search is a new process. Two clocks are read for each: from the start of the process,
and from the start of the first try. clwhy's first try is the case as written.

A few live searches say little about a strategy, so each of Kernel Tuner's is also replayed many
times over the sweep, in its simulation mode, with the start and the cost of a try that it had live.
"""

import argparse
import contextlib
import importlib
import itertools
import json
import math
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tune_peer
from tune_peer import EXAMPLE, TABLE, key

from clwhy.runtime.icd import register_hidden_nvidia

GOOD = 1.03
COLD = {"CUDA_CACHE_DISABLE": "1", "POCL_KERNEL_CACHE": "0", "PYOPENCL_NO_CACHE": "1"}
STRATEGIES = (
    *("brute_force", "random_sample", "bayes_opt", "genetic_algorithm", "dual_annealing"),
    *("simulated_annealing", "greedy_ils", "mls", "pso", "diff_evo"),
)


class FoundError(Exception):
    """Ends a replay."""


def write_case(folder, size):
    text = (EXAMPLE / "4_blocked.toml").read_text()
    text = text.replace(":262144", f":{size * size}").replace("n = 512", f"n = {size}")
    (folder / "sgemm.toml").write_text(text.replace("[256, 256]", f"[{size // 2}, {size // 2}]"))
    shutil.copy(EXAMPLE / "4_blocked.cl", folder)
    return folder / "sgemm.toml"


def run_clwhy(case, device, budget_s, seed):
    command = [sys.executable, "-m", "clwhy", "tune", case, "--json", "--fresh"]
    command += ["--budget", budget_s, "--seed", seed, *(["--device", device] if device else [])]
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(map(str, command), stdout=output, stderr=subprocess.PIPE)
        lines = [(time.perf_counter() - start, line.decode()) for line in process.stderr]
        if process.wait():
            sys.exit("".join(line for _, line in lines))
        output.seek(0)
        result = json.load(output)
    result["whole_s"] = time.perf_counter() - start
    # Its first line of progress ties its own clock to this one.
    seen_s, tried = next((s, m) for s, line in lines if (m := re.match(r"tried (\d+)", line)))
    result["start_s"] = seen_s - result["candidates"][int(tried[1]) - 1]["at_s"]
    return result


def run_peer(size, strategy, seed, where, good, limit_s):
    """Each try with its moment and its time, until one is good."""
    command = [sys.executable, tune_peer.__file__, size, strategy, seed, *where]
    tries, start = {}, time.perf_counter()
    with subprocess.Popen(map(str, command), stdout=subprocess.PIPE, text=True) as process:
        for _, values, time_s in (x.split() for x in process.stdout if x.startswith("tried ")):
            tries.setdefault(values, (time.perf_counter() - start, float(time_s)))
            if values in good or tries[values][0] > limit_s:
                process.kill()
                return tries
    return tries if process.returncode == 0 else sys.exit("Kernel Tuner has failed.")


def replayed_tries(strategy, seed, good, cache):
    tried = set()

    def note(values, time_s):
        tried.add(values)
        if values in good:
            raise FoundError

    with contextlib.suppress(FoundError):
        tune_peer.search(4, strategy, seed, note, cache=str(cache), simulation_mode=True)
    return len(tried) if good & tried else math.inf


def peer_device(device):
    import pyopencl

    return next(
        (p, d)
        for p, platform in enumerate(pyopencl.get_platforms())
        for d, one in enumerate(platform.get_devices())
        if (one.name.strip(), one.driver_version) == (device["name"], device["driver_version"])
    )


def landscape(run):
    times = {key(c["settings"]): c["time_s"] for c in run["clwhy"][0]["candidates"] if c["time_s"]}
    best_s = min(times.values())
    return times, {name for name, time_s in times.items() if time_s <= GOOD * best_s}


def measure(arguments, folder):
    """After the sweep, the two take turns."""
    case, size, strategy = write_case(folder, arguments.size), arguments.size, arguments.strategy
    importlib.import_module("kernel_tuner")  # so that its first search need not wait for the disk
    sweep = run_clwhy(case, arguments.device, arguments.sweep, 0)
    run = {"size": size, "strategy": strategy, "clwhy": [sweep], "peer": []}
    where, good = peer_device(sweep["device"]), landscape(run)[1]
    for seed in range(arguments.runs):
        if seed:
            run["clwhy"].append(run_clwhy(case, arguments.device, arguments.budget, seed))
        run["peer"].append(run_peer(size, strategy, seed, where, good, arguments.peer_seconds))
        arguments.save.write_text(json.dumps(run))
    return run


def row(name, tries, whole_s, trying_s, remark=""):
    print(f"{name:<30} {tries:>5.0f} {whole_s:>12.2f} {trying_s:>14.2f}  {remark}".rstrip())


def report_clwhy(run):
    (times, good), sweep = landscape(run), run["clwhy"][0]
    best_s, found = min(times.values()), []
    print(
        f"{sweep['device']['name']}, n = {run['size']}: {len(sweep['candidates'])} of "
        f"{sweep['configurations']} configurations swept, {len(times)} work, {len(good)} are good. "
        f"The best takes {best_s * 1e6:.0f} us.\n"
        f"{'Seconds until a good one':<30} tries from process from first try"
    )
    for result in run["clwhy"]:
        hits = ((n, c) for n, c in enumerate(result["candidates"], 1) if key(c["settings"]) in good)
        number, hit = next(hits, (math.inf, {"at_s": math.inf}))
        found.append((number, result["start_s"] + hit["at_s"], hit["at_s"]))
        winner_s = times.get(key(result["winner"]["settings"])) if result["winner"] else None
        ending = f"{(winner_s or math.nan) / best_s:.3f} of the best at {result['whole_s']:.1f} s"
        row(f"clwhy, {result['jobs']} processes", *found[-1], f"ended with {ending}")
    row("  median", *map(statistics.median, zip(*found, strict=True)))


def report_peer(run):
    """Returns the seconds ahead of its first try, and those of a try."""
    (times, good), searches, found = landscape(run), [*filter(None, run["peer"])], []
    moments = [[at_s for at_s, _ in tries.values()] for tries in searches]
    steps = [after - before for at in moments for before, after in itertools.pairwise(at)]
    try_s = statistics.median(steps or [0])
    for tries, at in zip(searches, moments, strict=True):
        found.append((len(tries), at[-1], at[-1] - at[0] + try_s))
        remark = "" if good & tries.keys() else "at least: it had found none"
        row(f"Kernel Tuner, {run['strategy']}", *found[-1], remark)
    row("  median", *map(statistics.median, zip(*found, strict=True)))
    ratios = [t / times[k] for tries in searches for k, (_, t) in tries.items() if k in times]
    low, middle, high = np.percentile(ratios or [math.nan], [5, 50, 95])
    print(f"Its kernel times over the sweep's: median {middle:.3f}, 90% in {low:.3f}..{high:.3f}.")
    return statistics.median(at[0] for at in moments) - try_s, try_s


def write_peer_cache(run, path):
    entries = {
        key(c["settings"]): c["settings"]
        | {"time": c["time_s"] * 1000 if c["time_s"] else "RuntimeFailedConfig"}
        | {"compile_time": 0, "verification_time": 0, "benchmark_time": 0}
        for c in run["clwhy"][0]["candidates"]
    }
    names = {"tune_params_keys": list(TABLE["defines"]), "tune_params": TABLE["defines"]}
    path.write_text(
        json.dumps({"device_name": "", "kernel_name": "sgemm", **names, "cache": entries})
    )


def report_replays(run, cache, replays, start_s, try_s):
    write_peer_cache(run, cache)
    good = landscape(run)[1]
    print(f"Medians of {replays} replays, with a start of {start_s:.2f} s and {try_s:.2f} s a try:")
    for strategy in STRATEGIES:
        tries = statistics.median(replayed_tries(strategy, n, good, cache) for n in range(replays))
        row(f"  {strategy}", tries, start_s + tries * try_s, tries * try_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device")
    parser.add_argument("--size", type=int, default=2048, help="a multiple of 128")
    parser.add_argument("--sweep", type=float, default=3600, help="most seconds for the sweep")
    parser.add_argument("--runs", type=int, default=5, help="of each; the sweep is one")
    parser.add_argument("--budget", type=float, default=10, help="seconds for each of clwhy's")
    parser.add_argument("--strategy", default="dual_annealing", help="for the live searches")
    parser.add_argument("--peer-seconds", type=float, default=60, help="most for each of those")
    parser.add_argument("--replays", type=int, default=21)
    parser.add_argument("--save", type=Path, default=Path(os.devnull), help="the measurements")
    parser.add_argument("--load", type=Path, help="report on saved measurements; needs no device")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ.update(COLD, CLWHY_CACHE_DIR=name)
        register_hidden_nvidia(folder)
        run = (
            json.loads(arguments.load.read_text()) if arguments.load else measure(arguments, folder)
        )
        report_clwhy(run)
        start_s, try_s = report_peer(run)
        if not run["clwhy"][0]["exhaustive"]:
            sys.exit("The sweep was cut short, so the best is not known.")
        if arguments.replays:
            report_replays(run, folder / "cache.json", arguments.replays, start_s, try_s)


if __name__ == "__main__":
    main()
