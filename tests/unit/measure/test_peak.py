"""What is concluded from the figures of the probes."""

import pytest

from clwhy.hardware.targets import resolve_target
from clwhy.measure.microbenchmarks import clock, limits, shapes
from clwhy.measure.microbenchmarks.working_units import last_that
from clwhy.records.peak import Measurement
from clwhy.runtime.energy import Meter, hwmon_meter, rapl_meter

KIB, MIB = 1 << 10, 1 << 20
# Nanoseconds from 4 KiB to 256 MiB, as measured on an H100.
H100_LATENCY = [19.8] * 12 + [69, 114, 127, 133, 139, 140] + [142] * 8
H100_LATENCY += [170, 202, 235, 274, 292, 346, 345]


def figure(name, value, unit):
    return Measurement(name=name, value=value, unit=unit, low=value, high=value)


def test_a_figure_above_the_physical_limit_is_no_result():
    found = [figure("fp32", 66_000, "GFLOPS"), figure("global.read.x4", 9_000, "GB/s")]
    sound, impossible = limits.judged(resolve_target("h100-sxm"), found, 1980)
    assert sound.limit == pytest.approx(66_908, abs=1)
    assert (impossible.name, impossible.kind) == ("global.read.x4", "impossible")


def test_an_unmeasured_clock_may_have_boosted():
    target, found = resolve_target("h100-sxm"), [figure("fp32", 75_000, "GFLOPS")]
    assert limits.judged(target, found, None)[0].value == 75_000
    assert limits.judged(target, found, 1980)[0].kind == "impossible"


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


def test_two_stalls_in_a_row_do_not_pass_for_a_slow_clock(monkeypatch):
    monkeypatch.setattr(clock.timing, "long_enough", lambda device, target_s: target_s)
    stalls = iter([0.004, 0.004])

    def run(rounds):
        return next(stalls, 0) + 20e-6 + rounds * 16e-9

    rounds, times = clock._sampled(None, run)
    assert min(times) / rounds == pytest.approx(16e-9, rel=0.05)
