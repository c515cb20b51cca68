"""Holds random chains of transforms against the original kernels, on a CPU runtime.

    python scripts/fuzz_chains.py SEEDS [FIRST_SEED [MOST_SECONDS]]

It prints each fault with its seed, then what was covered. The test suite runs a few of the seeds.
"""

import math
import os
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

from hosts import ENVIRONMENT
from random_chains import Tally, campaign, keeping_transforms

from clwhy.runtime.worker import Worker


def main(seeds, first=0, most_s=math.inf):
    os.environ.update(ENVIRONMENT)
    tally, start = Tally(), time.monotonic()
    with Worker("cpu", timeout_s=120) as worker:
        for seed in range(first, first + seeds):
            if time.monotonic() - start > most_s:
                break
            known = len(tally.faults)
            for fault in campaign(worker, [seed], tally).faults[known:]:
                print(fault, flush=True)
    print(f"{'transform':20} {'chains':>7} {'launches of the new code':>25}")
    for name in sorted(keeping_transforms()):
        print(f"{name:20} {tally.chains[name]:7} {tally.passed[name]:25}")
    counts = {"kernels": len(tally.kernels), **tally.counts}
    print(", ".join(f"{what}: {count}" for what, count in counts.items()))
    print(f"{len(tally.faults)} faults")
    return bool(tally.faults)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
