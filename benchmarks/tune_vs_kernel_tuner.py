"""Tunes the example SGEMM with clwhy and with Kernel Tuner, on one device, in one run.

    python benchmarks/tune_vs_kernel_tuner.py --device H100 --size 2048 --save run.json

It needs kernel_tuner. The figure is the time until a tuner first tries a good configuration: one
that a sweep of the whole space puts within 3% of the best. Both check every output, and compiler
caches are off. clwhy's clock starts with its process; Kernel Tuner's, after its imports.

One live search says little about a strategy, so each of Kernel Tuner's is also replayed many times
over the sweep, in its simulation mode. A try there costs what one took in its live searches.
"""

import argparse
import contextlib
import itertools
import json
import math
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
import warnings
from pathlib import Path

import numpy as np

from clwhy.runtime.icd import register_hidden_nvidia

EXAMPLE = Path(__file__).parent.parent / "examples" / "sgemm"
TABLE = tomllib.loads((EXAMPLE / "4_blocked.toml").read_text())["tune"]
GOOD = 1.03
COLD = {"CUDA_CACHE_DISABLE": "1", "POCL_KERNEL_CACHE": "0", "PYOPENCL_NO_CACHE": "1"}
STRATEGIES = (
    *("brute_force", "random_sample", "bayes_opt", "genetic_algorithm", "dual_annealing"),
    *("simulated_annealing", "greedy_ils", "mls", "pso", "diff_evo"),
)


class FoundError(Exception):
    """Ends a search of Kernel Tuner's."""


def key(settings):
    return ",".join(str(settings[name]) for name in TABLE["defines"])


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


def run_peer(size, strategy, seed, good, **options):
    """Each try with its time since the start, until one is good."""
    import kernel_tuner

    a, b = np.random.default_rng(0).random((2, size, size), np.float32)
    arguments, answer = [a, b, np.zeros_like(a), np.int32(size)], [None, None, a @ b, None]
    random.seed(seed)
    np.random.seed(seed)
    tries, start = {}, time.perf_counter()

    def note(result):
        tries.setdefault(key(result), (time.perf_counter() - start, result["time"] / 1000))
        if key(result) in good:
            raise FoundError
        return 0

    with contextlib.suppress(FoundError), warnings.catch_warnings(action="ignore"):
        kernel_tuner.tune_kernel(
            *("sgemm", (EXAMPLE / "4_blocked.cl").read_text(), (size, size), arguments),
            dict(TABLE["defines"]),
            restrictions=list(TABLE["constraints"]),
            block_size_names=["GROUP_N", "GROUP_M"],
            grid_div_x=["GROUP_N", "WORK_N"],
            grid_div_y=["GROUP_M", "WORK_M"],
            answer=answer,
            atol=1e-4 * size / 4,  # clwhy's relative tolerance, at the size of these sums
            lang="OpenCL",
            strategy=strategy,
            metrics={"noted": note},
            quiet=True,
            **options,
        )
    return tries


def peer_device(device):
    import pyopencl

    return next(
        {"platform": p, "device": d}
        for p, platform in enumerate(pyopencl.get_platforms())
        for d, one in enumerate(platform.get_devices())
        if (one.name.strip(), one.driver_version) == (device["name"], device["driver_version"])
    )


def landscape(run):
    times = {key(c["settings"]): c["time_s"] for c in run["clwhy"][0]["candidates"] if c["time_s"]}
    best_s = min(times.values())
    return times, {name for name, time_s in times.items() if time_s <= GOOD * best_s}


def measure(arguments, folder):
    run = {"size": arguments.size, "strategy": arguments.strategy, "clwhy": [], "peer": []}
    case = write_case(folder, arguments.size)
    for seed, budget_s in enumerate([arguments.sweep, *[arguments.budget] * arguments.runs]):
        run["clwhy"].append(run_clwhy(case, arguments.device, budget_s, seed))
        arguments.save.write_text(json.dumps(run))
        print(f"clwhy, seed {seed}: {len(run['clwhy'][-1]['candidates'])} tries", file=sys.stderr)
    where, good = peer_device(run["clwhy"][0]["device"]), landscape(run)[1]
    import kernel_tuner.strategies.bayes_opt  # noqa: F401 - before its clock starts

    end = time.perf_counter() + arguments.peer_seconds
    while (left_s := end - time.perf_counter()) > 3:
        seed, limit = len(run["peer"]), {"time_limit": left_s, "max_fevals": 10**6}
        tries = run_peer(run["size"], run["strategy"], seed, good, strategy_options=limit, **where)
        run["peer"].append(tries)
        arguments.save.write_text(json.dumps(run))
    return run


def report_live(run):
    """Returns clwhy's median time, and what one try costs Kernel Tuner."""
    (times, good), sweep = landscape(run), run["clwhy"][0]
    best_s = min(times.values())
    print(
        f"{sweep['device']['name']}, n = {run['size']}: {len(sweep['candidates'])} of "
        f"{sweep['configurations']} configurations swept, {len(times)} work, {len(good)} are good. "
        f"The best takes {best_s * 1e6:.0f} us."
    )
    reached = []
    for result in run["clwhy"]:
        hits = ((n, c) for n, c in enumerate(result["candidates"], 1) if key(c["settings"]) in good)
        number, hit = next(hits, (None, {"at_s": math.inf}))
        reached.append(result["start_s"] + hit["at_s"])
        winner_s = times.get(key(result["winner"]["settings"])) if result["winner"] else None
        print(
            f"clwhy, {result['jobs']} processes: good after {reached[-1]:.1f} s, try {number} of "
            f"{len(result['candidates'])}. Ended after {result['whole_s']:.1f} s with a winner at "
            f"{(winner_s or math.nan) / best_s:.3f} of the best."
        )
    for tries in filter(None, run["peer"]):
        last, (at_s, _) = list(tries.items())[-1]
        verdict = "good" if last in good else "nothing good"
        print(f"Kernel Tuner, {run['strategy']}: {verdict} after {at_s:.1f} s, {len(tries)} tries.")
    ratios = [t / times[k] for tries in run["peer"] for k, (_, t) in tries.items() if k in times]
    low, middle, high = np.percentile(ratios or [math.nan], [5, 50, 95])
    print(f"Its kernel times over the sweep's: median {middle:.3f}, 90% in {low:.3f}..{high:.3f}.")
    moments = [[at_s for at_s, _ in tries.values()] for tries in run["peer"]]
    first_s = statistics.median([at[0] for at in moments if at] or [math.nan])
    print(f"Its first try ends after {first_s:.1f} s. Replays leave out that start.")
    steps = [after - before for at in moments for before, after in itertools.pairwise(at)]
    return statistics.median(reached), statistics.median(steps or [math.nan])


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


def report_replays(run, folder, replays, clwhy_s, try_s):
    write_peer_cache(run, folder / "cache.json")
    good = landscape(run)[1]
    options = {"cache": str(folder / "cache.json"), "simulation_mode": True}
    print(
        f"Median of {replays} replays at {try_s:.2f} s a try; clwhy's live median: {clwhy_s:.1f} s"
    )
    for strategy in STRATEGIES:
        counts = []
        for seed in range(replays):
            limit = {} if strategy == "brute_force" else {"max_fevals": 10**6}
            tries = run_peer(4, strategy, seed, good, strategy_options=limit, **options)
            counts.append(len(tries) if good & tries.keys() else math.inf)
        count = statistics.median(counts)
        share = clwhy_s / (count * try_s)
        print(f"  {strategy:<20} {count:>5.0f} tries {count * try_s:>6.1f} s clwhy: {share:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device")
    parser.add_argument("--size", type=int, default=2048, help="a multiple of 128")
    parser.add_argument("--sweep", type=float, default=3600, help="most seconds for the sweep")
    parser.add_argument("--runs", type=int, default=4, help="of clwhy, beside the sweep")
    parser.add_argument("--budget", type=float, default=10, help="seconds for each of those")
    parser.add_argument("--strategy", default="bayes_opt", help="for Kernel Tuner's live searches")
    parser.add_argument("--peer-seconds", type=float, default=120, help="for all of those")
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
        clwhy_s, try_s = report_live(run)
        if not run["clwhy"][0]["exhaustive"]:
            sys.exit("The sweep was cut short, so the best is not known.")
        if arguments.replays:
            report_replays(run, folder, arguments.replays, clwhy_s, try_s)


if __name__ == "__main__":
    main()
