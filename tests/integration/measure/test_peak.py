"""The command, and the reasoning that needs no device."""

import json

import jobs
import pytest
from support import clwhy, clwhy_json

from clwhy.hardware.targets import resolve_target
from clwhy.measure.microbenchmarks import limits, shapes, timing
from clwhy.measure.microbenchmarks.checks import WrongResultError
from clwhy.measure.microbenchmarks.working_units import last_that
from clwhy.records.peak import Measurement
from clwhy.runtime.energy import Meter, hwmon_meter, rapl_meter

MALI = ["--target", "mali-t628-mp6", "--clock-mhz", "533", "--measured", "33.27"]
KIB, MIB = 1 << 10, 1 << 20
# Nanoseconds from 4 KiB to 256 MiB, as measured on an H100.
H100_LATENCY = [19.8] * 12 + [69, 114, 127, 133, 139, 140] + [142] * 8
H100_LATENCY += [170, 202, 235, 274, 292, 346, 345]


def figure(name, value, unit):
    return Measurement(name=name, value=value, unit=unit, low=value, high=value)


def test_the_ladder_works_on_paper():
    result = clwhy_json("peak", *MALI, "--watts", 2)
    gflops = [rung["gflops"] for rung in result["ladder"]]
    assert gflops == pytest.approx([108.732, 72.488, 34.112, 33.27])
    assert result["measurements"][0]["joules_per_op"] == pytest.approx(2 / 33.27e9)
    assert "97.5%" in clwhy("peak", *MALI).stdout


def test_a_latency_is_set_against_the_hardwares():
    done = clwhy("peak", "--target", "radeon-hd-4870-x2", "--latency-ns", 19.2)
    report = " ".join(done.stdout.split())
    for expected in ("2,400", "1,280 work-items", "14.4 cycles at 750 MHz, against the 8"):
        assert expected in report


def test_no_boost_is_offered_for_an_absurd_figure():
    last = clwhy_json("peak", "--target", "h100-sxm", "--measured", 1e6)["ladder"][-1]
    assert "miscounted" in last["reason"]


def test_a_live_result_fits_the_terminal_and_serves_as_a_target(tmp_path):
    saved = tmp_path / "peak.json"
    done = clwhy("peak", "--device", "cpu", "--only", "fp32", "--only", "transfers", "-o", saved)
    assert done.returncode == 0, done.stderr
    report = done.stdout.partition("\nNext: ")[0].splitlines()
    assert max(map(len, report)) <= 80
    assert "\nNext: clwhy " in done.stdout
    assert "pinned.to_device" in done.stdout

    measured = json.loads(saved.read_text())["ceilings"]["fp32_gflops"]
    assert clwhy_json("peak", "--target", saved)["ladder"][-1]["gflops"] == measured


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only", "fp32,flops"], "No probe is called flops"),
        (["--only", ","], "names no probe"),
        (["--only", "fp32", "--all"], "not both"),
        (["--target", "rx-580", "--all"], "on paper"),
        (["--target", "rx-580", "--measured", "nan"], "--measured takes a number"),
        (["--watts", "0"], "--watts takes a number"),
        (["-o", "no/such/folder.json"], "a folder that exists"),
    ],
)
def test_bad_flags_are_explained(arguments, message):
    done = clwhy("peak", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_figure_above_the_physical_limit_is_no_result():
    found = [figure("fp32", 66_000, "GFLOPS"), figure("global.read.x4", 9_000, "GB/s")]
    sound, impossible = limits.judged(resolve_target("h100-sxm"), found, 1980)
    assert sound.limit == pytest.approx(66_908, abs=1)
    assert (impossible.name, impossible.kind) == ("global.read.x4", "impossible")


def test_an_unmeasured_clock_may_have_boosted():
    target, found = resolve_target("h100-sxm"), [figure("fp32", 75_000, "GFLOPS")]
    assert limits.judged(target, found, None)[0].value == 75_000
    assert limits.judged(target, found, 1980)[0].kind == "impossible"


def test_a_removed_loop_is_noticed(worker):
    with pytest.raises(WrongResultError, match="does not grow"):
        worker.call(timing.calibrate, jobs.no_longer_with_more_rounds, 0.008)
    assert worker.call(timing.calibrate, jobs.a_microsecond_a_round, 0.008) == 8000


@pytest.mark.parametrize("spike", [None, 5, 20])
def test_cache_levels_are_read_off_the_curve_despite_a_spike(spike):
    latencies = [ns * (4 if i == spike else 1) for i, ns in enumerate(H100_LATENCY)]
    points = list(zip(shapes.half_octaves(4 * KIB, 256 * MIB), latencies, strict=True))
    assert [level.size for level in shapes.cache_levels(points)] == [192 * KIB, 48 * MIB]


def test_a_flat_curve_has_no_cache_level_and_no_cliff():
    points = [(1 << power, 100 + power) for power in range(10, 20)]
    assert shapes.cache_levels(points) == []
    assert shapes.cliff(points) is None


def test_a_dip_is_not_the_cliff():
    assert shapes.cliff([(128, 60), (256, 30), (512, 65), (1024, 40), (2048, 35)]) == (512, 1024)


@pytest.mark.parametrize("units", [1, 2, 3, 64, 132, 2047])
def test_the_step_is_found_exactly(units):
    assert last_that(lambda groups: groups <= units, 2048) == units


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_rapl_sums_the_packages_and_not_their_parts(tmp_path):
    assert rapl_meter(tmp_path) is None
    for zone, name in {"0": "package-0", "1": "package-1", "0:0": "core"}.items():
        write(tmp_path / f"class/powercap/intel-rapl:{zone}/name", f"{name}\n")
        write(tmp_path / f"class/powercap/intel-rapl:{zone}/energy_uj", "1500000\n")
    assert rapl_meter(tmp_path).read() == 3


def test_hwmon_reads_the_card_at_the_devices_address(tmp_path):
    write(tmp_path / "bus/pci/devices/0000:03:00.0/hwmon/hwmon2/power1_average", "150000000\n")
    assert hwmon_meter(tmp_path, "0000:04:00.0") is None
    meter = hwmon_meter(tmp_path, "0000:03:00.0")
    assert (meter.read(), meter.counts_joules) == (150, False)


def test_a_counter_that_ticks_and_wraps_gives_the_true_power(monkeypatch):
    milliseconds = [0]

    def work():
        milliseconds[0] += 20

    monkeypatch.setattr("time.perf_counter", lambda: milliseconds[0] / 1000)
    ticking = Meter("300 W", lambda: milliseconds[0] // 100 * 30 % 200)
    assert ticking.watts(work, 1.0) == pytest.approx(300)
    assert Meter("stuck", lambda: 5.0).watts(work, 1.0) is None
