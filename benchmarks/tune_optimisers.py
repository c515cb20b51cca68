"""Replays clwhy's optimiser, Optuna's TPE and chance over spaces that were measured in full.

    python benchmarks/tune_optimisers.py gemm/RTX_3090.json.gz convolution_milo/A100.json.gz

The files are Kernel Tuner's caches, such as those of AutoTuningAssociation/benchmark_hub on
GitHub. It needs optuna and no device. Only distinct, legal configurations count as tries, and
eight are in flight at a time, as in a parallel search.
"""

import argparse
import gzip
import json
import math
import statistics
from collections import deque
from pathlib import Path

import numpy as np
import optuna

from clwhy.model.optimiser import Optimiser

IN_FLIGHT = 8


def load(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        cache = json.load(file)
    rows = list(cache["cache"].values())
    columns = [[row[name] for row in rows] for name in cache["tune_params_keys"]]
    points = np.array([np.unique(column, return_inverse=True)[1] for column in columns]).T
    times = [row["time"] if isinstance(row["time"], float) else None for row in rows]
    return points[:, points.max(0) > 0], times


class Tpe:
    """An illegal proposal is told as the worst, a repeated one is answered from memory."""

    def __init__(self, points, seed):
        sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True)
        self.study = optuna.create_study(sampler=sampler)
        self.tops = points.max(0).tolist()
        self.rows = {tuple(point): row for row, point in enumerate(points.tolist())}
        self.trials, self.times = {}, {}
        self.chance = Chance(points, seed)

    def ask(self):
        for _ in range(20 if len(self.trials) >= 10 else 0):
            trial, row = self.propose()
            if row is not None and row not in self.trials:
                self.trials[row] = trial
                return row
            self.study.tell(trial, self.times.get(row, math.inf))
        # The first ten, and wherever it is stuck: a legal one at random.
        row = next(row for row in iter(self.chance.ask, None) if row not in self.trials)
        self.study.enqueue_trial({str(n): int(v) for n, v in enumerate(self.chance.points[row])})
        self.trials[row] = self.propose()[0]
        return row

    def propose(self):
        trial = self.study.ask()
        point = tuple(trial.suggest_int(str(n), 0, top) for n, top in enumerate(self.tops))
        return trial, self.rows.get(point)

    def tell(self, row, time):
        self.times[row] = time or math.inf
        self.study.tell(self.trials[row], self.times[row])


class Chance:
    def __init__(self, points, seed):
        self.points = points
        self.ask = np.random.default_rng(seed).permutation(len(points)).tolist().pop

    def tell(self, row, time):
        pass


def best_found(optimiser, times, tries):
    flying, best = deque(optimiser.ask() for _ in range(IN_FLIGHT)), math.inf
    for _ in range(tries):
        row = flying.popleft()
        optimiser.tell(row, times[row])
        best = min(best, times[row] or math.inf)
        flying.append(optimiser.ask())
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("caches", nargs="+", type=Path)
    parser.add_argument("--tries", type=int, default=100)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.seeds)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    makers = {
        "clwhy": lambda points, seed: Optimiser(points, [True] * points.shape[1], seed),
        "optuna": Tpe,
        "chance": Chance,
    }
    print(f"Best time after {arguments.tries} tries, over the best of all; median of the seeds")
    for path in arguments.caches:
        points, times = load(path)
        cells = []
        for name, make in makers.items():
            optimisers = (make(points, seed) for seed in seeds)
            found = statistics.median(best_found(o, times, arguments.tries) for o in optimisers)
            cells.append(f"{name} {found / min(filter(None, times)):.3f}")
        print(f"{path.name:<32} {len(times):>6} configurations  {'  '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
