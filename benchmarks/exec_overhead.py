"""What `clwhy exec` adds to a launch and to a build, by the program's own clock.

python benchmarks/exec_overhead.py [--cpu]
"""

import argparse
import os
import re
import subprocess
import tempfile
from pathlib import Path

from clwhy.analysis.survey import Survey
from clwhy.frontend.flatten import flatten
from clwhy.frontend.program import read_program
from clwhy.records.launch import Launch
from clwhy.records.source import Source
from clwhy.runtime.device import Device
from clwhy.runtime.discovery import find_devices
from clwhy.runtime.icd import register_hidden_nvidia
from clwhy.substitution.loading import environment
from clwhy.substitution.log import read_log
from clwhy.substitution.plan import Binding, ExecPlan, KernelFix, write_plan
from clwhy.substitution.plan_file import digest
from clwhy.trace.manifest import Manifest
from clwhy.transforms.chain import Chain
from clwhy.transforms.formulas import Invocation
from clwhy.transforms.kernel import Kernel
from clwhy.transforms.packaging import package
from clwhy.transforms.registry import restored

TEXT = """kernel void k(global const float *a, global float *b, global const float *c, int n)
{
    int i = get_global_id(0);
    for (int j = 0; j < (n & 1); j++)
        b[i] += a[i] * c[j];
}
"""
STEPS = (
    {"name": "AddRestrict"},
    {"name": "Jam", "factors": [2]},
    {"name": "SetGroup", "shape": [32]},
)
LOOPS = "none set", "4 arguments set, 1 new", "4 set, 3 new", "turned away", "a kernel made anew"


def planned(folder, device):
    program = read_program(flatten(Source("k.cl", {"k.cl": TEXT})), {})
    call = Invocation(Launch((64,), (64,)), {"n": 64}, dict.fromkeys("abc", 512))
    kernel = Kernel(program, "k", Survey(program.unit, "k"), call, (64,))
    made = package(Chain.start(kernel).then(*map(restored, STEPS)))
    built = digest(b"k", digest(b"", digest(TEXT.encode())))
    binding = Binding((built,), {}, device.info.name, device.info.driver_version)
    binary = device.build(made.program.flat.for_driver).binary
    fix = KernelFix("k", binding, made, kernel.survey.parameters, binary=binary)
    write_plan(folder, ExecPlan((fix,)), Manifest(folder))
    return len(made.chain.guard)


def workloads(folder):
    """Linked to the loader that pyopencl has brought into this process."""
    loader = Path(re.search(r"/.*/libOpenCL.*", Path("/proc/self/maps").read_text())[0])
    source, program = Path(__file__).with_name("exec_workloads.c"), folder / "workloads"
    found = f"-Wl,--disable-new-dtags,-rpath,{loader.parent}"
    subprocess.run(["gcc", "-O2", "-w", source, loader, found, "-o", program], check=True)
    return program


def figures(command, added):
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, env=os.environ | added)
    return [*map(float, output.stdout.split())]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu", action="store_true")
    kind = "cpu" if parser.parse_args().cpu else "gpu"
    if kind == "gpu":
        os.environ["TEST_ON_GPU"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        register_hidden_nvidia(folder)
        found = next(one for one in find_devices()[0] if one[0].kind == kind)
        device = Device(*found, lambda _: None)
        (folder / "k.cl").write_text(TEXT)
        command = [workloads(folder), folder / "k.cl"]
        print(f"{device.info.name}; a fix with {planned(folder, device)} preconditions")
        ways = {}, environment(folder, folder, log=folder)
        (_, *plain), (_, *fixed) = (figures(command, way) for way in ways)
        use = read_log(folder)["k"]
        builds = [[figures([*command, "build"], way)[0] for way in ways] for _ in range(2)]
    print(f"{use.substituted:,} launches substituted, {sum(use.turned_away.values()):,} not")
    for label, before, after in zip(LOOPS, plain, fixed, strict=True):
        print(f"{label}: {(after - before) * 1e6:+.2f} µs a launch")
    before, after = (min(times) * 1e3 for times in zip(*builds, strict=True))
    print(f"a build: {before:.1f} ms, and {after:.1f} ms with the fix's")


if __name__ == "__main__":
    main()
