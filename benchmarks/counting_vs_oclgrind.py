"""Counts one case with clwhy and with `oclgrind-kernel --inst-counts`, and compares the times.

    counting_vs_oclgrind.py CASE.toml [DEVICE]

clwhy's time covers all that counting adds to a built kernel: parsing, instrumenting, building the
copy with an empty compiler cache, filling the buffers, both runs and the analysis.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from clwhy.cases.arguments import LocalArgument, Runnable, ValueArgument
from clwhy.cases.load import Flags, load_case
from clwhy.hardware.targets import resolve_target
from clwhy.measure.counting.count import count
from clwhy.measure.geometry import geometry_of
from clwhy.measure.subject import prepare, revise
from clwhy.records.device import KernelResources
from clwhy.runtime.worker import Worker


def simulation(runnable: Runnable, source: Path) -> str:
    """Oclgrind's own description of the launch. Its buffers hold zeros."""
    launch = runnable.launch
    lines = [str(source), runnable.kernel]
    lines += [
        " ".join(map(str, (*sizes, 1, 1)[:3])) for sizes in (launch.global_size, launch.local_size)
    ]
    for argument in runnable.arguments:
        if isinstance(argument, ValueArgument):
            lines.append(f"<size={len(argument.data)} uchar> {' '.join(map(str, argument.data))}")
        else:
            fill = "" if isinstance(argument, LocalArgument) else " fill=0"
            lines.append(f"<size={argument.nbytes}{fill}>")
    return "\n".join(lines) + "\n"


def main(case: Path, device: str = "cpu") -> None:
    geometry = geometry_of(resolve_target("h100-sxm"), KernelResources())
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["POCL_CACHE_DIR"] = scratch
        with Worker(device) as worker:
            subject = prepare(worker, load_case(case, Flags()))
            start = time.perf_counter()
            kernel = subject.transformable(subject.runnable.launch.local_size)
            subject = revise(subject, kernel.with_macros({}))  # reading the source is timed too
            counts, _ = count(worker, subject.survey, subject.runnable, geometry)
            ours = time.perf_counter() - start
            print(f"clwhy on {worker.device.name}: {ours:.2f} s, {counts.memory['global']}")
        source, script = Path(scratch, "kernel.cl"), Path(scratch, "launch.sim")
        source.write_text(subject.runnable.text)
        script.write_text(simulation(subject.runnable, source))
        start = time.perf_counter()
        subprocess.run(["oclgrind-kernel", "--inst-counts", script], check=True)
        theirs = time.perf_counter() - start
    print(f"Oclgrind: {theirs:.1f} s. clwhy is {theirs / ours:.1f} times as fast.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
