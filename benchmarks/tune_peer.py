"""One search by Kernel Tuner, as its user would write it, for tune_vs_kernel_tuner.py.

    python benchmarks/tune_peer.py SIZE STRATEGY SEED PLATFORM DEVICE

It prints each try's values and seconds, as soon as it has them.
"""

import random
import sys
import tomllib
import warnings
from pathlib import Path

import numpy as np

EXAMPLE = Path(__file__).parent.parent / "examples" / "sgemm"
TABLE = tomllib.loads((EXAMPLE / "4_blocked.toml").read_text())["tune"]


class Absent:
    """Kernel Tuner loads these where it finds them, which takes seconds. OpenCL needs none."""

    def find_spec(self, name, path, target=None):
        if name in ("torch", "cupy", "ray"):
            raise ModuleNotFoundError(name)


sys.meta_path.insert(0, Absent())


def key(settings):
    return ",".join(str(settings[name]) for name in TABLE["defines"])


def search(size, strategy, seed, on_try, **options):
    import kernel_tuner

    a, b = np.random.default_rng(0).random((2, size, size), np.float32)
    arguments, answer = [a, b, np.zeros_like(a), np.int32(size)], [None, None, a @ b, None]
    random.seed(seed)
    np.random.seed(seed)
    with warnings.catch_warnings(action="ignore"):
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
            strategy_options={} if strategy == "brute_force" else {"max_fevals": 10**6},
            metrics={"noted": lambda result: on_try(key(result), result["time"] / 1000) or 0},
            quiet=True,
            **options,
        )


def tell(values, time_s):
    print("tried", values, time_s, flush=True)


if __name__ == "__main__":
    size, strategy, seed, platform, device = sys.argv[1:]
    search(int(size), strategy, int(seed), tell, platform=int(platform), device=int(device))
