"""Devices that build nothing, and drivers that do not load."""

import re
import shutil
import subprocess

import pytest
from support import ROOT, clwhy, clwhy_json, with_fault

from clwhy.hardware.targets import resolve_target
from clwhy.runtime.drivers import broken_drivers
from clwhy.runtime.worker import Worker
from clwhy.workflows.explain.offloading.choice import choose_cpu
from clwhy.workflows.split.members import members_of

BROKEN = with_fault("builds_nothing")
CASE = (ROOT / "examples" / "smooth" / "smooth.toml", "--global", "4096,16")
TUNABLE = next(path for path in ROOT.glob("examples/*/*.toml") if "[tune" in path.read_text())
NO_PLATFORM = """
static int platforms(void) { return -1001; }
void *clGetExtensionFunctionAddress(const char *name) { return platforms; }
"""


@pytest.mark.parametrize("how", ["refuse", "crash"])
def test_devices_names_those_that_build_nothing(how):
    listed = clwhy_json("devices", env=BROKEN | {"CLWHY_TEST_BROKEN": how})
    found = [anomaly for anomaly in listed["oddities"] if anomaly["id"] == "builds-nothing"]
    assert [anomaly["devices"] for anomaly in found] == [[0], [1]]
    assert all(anomaly["remedy"] for anomaly in found)
    assert ("unknown target CPU" if how == "refuse" else "crashed") in found[0]["message"]


def test_no_choice_falls_on_a_device_that_builds_nothing(monkeypatch, caplog):
    for name, value in BROKEN.items():
        monkeypatch.setenv(name, value)
    with Worker() as worker:
        assert worker.device.index == worker.choose("cpu").index == 2
        assert choose_cpu(worker, resolve_target("h100-sxm"), "cpu").device.index == 2
        for wanted in ([], ["cpu"]):
            members = members_of(worker.devices, wanted, (), worker.working)
            assert {member.info.index for member in members} == {2}
    assert caplog.text.count("Broken GPU") == 1


def test_the_working_device_is_measured():
    assert clwhy_json("peak", "--only", "launch", env=BROKEN)["device"]["index"] == 2
    assert clwhy_json("devices", "--device", "cpu", env=BROKEN)["devices"][0]["index"] == 2


def test_the_added_workers_of_tune_follow_it_past_a_broken_device(tmp_path):
    (tmp_path / "k.cl").write_text("kernel void k(global int *out) { out[get_global_id(0)] = 1; }")
    (tmp_path / "k.toml").write_text('source = "k.cl"\nglobal = [2]\n')
    result = clwhy_json("tune", tmp_path / "k.toml", "--jobs", 2, env=BROKEN)
    assert result["device"]["index"] == 2
    assert all(candidate["time_s"] for candidate in result["candidates"])
    assert result["exhaustive"]


@pytest.mark.parametrize(
    "command", [("explain", *CASE), ("tune", TUNABLE), ("split", *CASE), ("peak",), ("occupancy",)]
)
def test_the_device_is_blamed_and_not_the_file(command):
    for flags, how in ((("--device", 1), "refuse"), ((), "alone")):
        environment = BROKEN | {"CLWHY_TEST_BROKEN": how}
        failure = clwhy_json(*command, *flags, env=environment, exit_code=3)
        assert failure["error"] == "device-failure"
        assert re.search(r"\bBroken [CG]PU\b", failure["message"])
        assert "unknown target CPU" in failure["message"]  # the driver's own log
        assert "smooth" not in failure["message"]


def test_a_device_that_builds_nothing_fails_the_health_test():
    listed = clwhy_json("devices", "--test", "--device", 0, env=BROKEN, exit_code=3)
    assert "builds-nothing" in {anomaly["id"] for anomaly in listed["oddities"]}


def library(path, source, *flags):
    command = ["gcc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", path, *flags]
    subprocess.run(command, input=source, text=True, check=True)
    return path


def test_each_driver_that_does_not_load_is_named_with_the_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.setenv("OCL_ICD_FILENAMES", "libnamed.so")
    helper = library(tmp_path / "libhelper.so", "void help(void) {}")
    needy = library(tmp_path / "needy.so", "void f() { help(); }", f"-L{tmp_path}", "-lhelper")
    idle = library(tmp_path / "idle.so", NO_PLATFORM)
    foreign = shutil.copy(idle, tmp_path / "foreign.so")
    with foreign.open("r+b") as file:
        file.seek(18)
        file.write(b"\x15\x00")  # PowerPC
    cases = {
        "gone": ("/opt/gone/libOpenCL.so", "does not exist"),
        "bare": ("libgone.so.1", "not on the library path"),
        "empty": ("", "does not hold"),
        "needy": (needy, "missing libhelper.so"),
        "foreign": (foreign, "another architecture"),
        "idle": (idle, "offers no platform"),
        "other": (helper, "no OpenCL driver"),
    }
    for name, (named, _) in cases.items():
        (tmp_path / f"{name}.icd").write_text(f"{named}\n")
    messages = [anomaly.message for anomaly in broken_drivers()]
    assert len(messages) == len(cases) + 1
    assert all(name in messages[-1] for name in ("OCL_ICD_FILENAMES", "libnamed.so"))
    for name, (_, cause) in cases.items():
        assert cause in next(message for message in messages if f"{name}.icd" in message)


def test_a_driver_that_crashes_the_loader_is_named(tmp_path):
    source = "__attribute__((constructor)) void start(void) { __builtin_trap(); }"
    (tmp_path / "fatal.icd").write_text(str(library(tmp_path / "fatal.so", source)))
    done = clwhy("devices", env={"OCL_ICD_VENDORS": str(tmp_path)})
    assert done.returncode == 3
    assert "fatal.icd" in done.stderr
