"""Traces each host fault's program and its twin on a GPU. The tests do that on a CPU.

python benchmarks/trace_twins.py [FINDING ...] [--cpu]
"""

import argparse
import os
import tempfile
from pathlib import Path

from trace_support import build, clwhy_run

from clwhy.rules.registry import rules

PROGRAMS = Path(__file__).parents[1] / "tests" / "data" / "programs"
# The first splits a CPU; on a card, the others are no faults.
NOT_FOR_GPUS = ("serialized-devices", "needless-copy", "early-binary")


def check(id, scratch):
    program = build(PROGRAMS / f"{id.replace('-', '_')}.c", scratch)
    # That finding needs the kernel's time on the CPU.
    flags = ["--budget", 0.1] if id == "not-worth-offloading" else ["--capture-limit", 0]
    for how in ("fault", "twin"):
        done, report = clwhy_run(scratch / "out", flags, [program, how])
        own = [finding["message"] for finding in report["findings"] if finding["id"] == id]
        others = sorted({finding["id"] for finding in report["findings"]} - {id})
        verdict = "right" if bool(own) == (how == "fault") and not done.returncode else "WRONG"
        print(f"{id}, {how}: {verdict}.", *own, *(f"[{other}]" for other in others))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    every = [r.id for r in rules() if (PROGRAMS / f"{r.id.replace('-', '_')}.c").is_file()]
    parser.add_argument("ids", nargs="*", default=[id for id in every if id not in NOT_FOR_GPUS])
    parser.add_argument("--cpu", action="store_true")
    options = parser.parse_args()
    if not options.cpu:
        os.environ["TEST_ON_GPU"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        for id in options.ids:
            check(id, Path(folder))
