"""Holds transforms against the original kernels and their mutants, on the simulator Oclgrind.

    python scripts/fuzz_chains.py SEEDS [FIRST_SEED [MOST_SECONDS [DEVICE]]]

It prints each fault with its seed, then what was covered. With a device, such as `cpu`, the last
fix of each seed runs there too. The test suite runs a few of the seeds.
"""

import math
import sys
import time
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests" / "support"))

from hosts import ENVIRONMENT
from random_chains import Tally, campaign, keeping_transforms
from simulator import simulator

from clwhy.runtime.worker import Worker


def main(seeds, first=0, most_s=math.inf, device=None):
    tally, end = Tally(), time.monotonic() + float(most_s)
    other = Worker(device, timeout_s=120, environment=ENVIRONMENT) if device else nullcontext()
    with simulator() as judge, other as driver:
        for seed in range(int(first), int(first) + int(seeds)):
            if time.monotonic() > end:
                break
            known = len(tally.faults)
            for fault in campaign(judge, [seed], tally, driver).faults[known:]:
                print(fault, flush=True)
    print(f"{'transform':20} {'chains':>7} {'launches of the new code':>25}")
    for name in sorted(keeping_transforms()):
        print(f"{name:20} {tally.chains[name]:7} {tally.launches[name]:25}")
    print(", ".join(f"{what}: {count}" for what, count in tally.counts.items()))
    print(f"{len(tally.faults)} faults")
    return bool(tally.faults)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
