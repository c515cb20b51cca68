"""Stored ceilings: which are kept, and for how long."""

import os
import time

import pytest

from clwhy.measure.microbenchmarks import store
from clwhy.measure.microbenchmarks.ceilings import ceilings_of
from clwhy.records.ceilings import Ceilings
from clwhy.records.device import DeviceInfo
from clwhy.records.peak import Curve, Measurement

DEVICE = DeviceInfo(name="Card", driver_version="1.0", compute_units=4)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CLWHY_CACHE_DIR", str(tmp_path))
    return tmp_path


def test_no_cache_level_is_given_as_slower_than_the_one_behind_it():
    sizes = [
        Measurement(name=f"cache.level{level}.size", value=size, unit="bytes", low=size, high=size)
        for level, size in enumerate((32, 512, 8192), 1)
    ]
    curve = Curve("cache.bandwidth", "bytes", "GB/s", ((16, 80), (256, 160), (4096, 70)))
    assert [level.read_gbs for level in ceilings_of([*sizes, curve]).caches] == [160, 160, 70]


@pytest.mark.parametrize("damage", [b"", b"{", b'{"fp32_gflops": "\xff"}', b"[1]"])
def test_a_damaged_cache_is_a_miss(cache, damage):
    store.save(DEVICE, Ceilings(fp32_gflops=1.0))
    [path] = cache.iterdir()
    path.write_bytes(damage)
    assert store.load(DEVICE) is None


def test_a_cache_that_cannot_be_written_is_no_failure(cache, monkeypatch):
    (cache / "file").touch()
    monkeypatch.setenv("CLWHY_CACHE_DIR", str(cache / "file" / "below"))
    store.save(DEVICE, Ceilings(fp32_gflops=1.0))
    assert store.load(DEVICE) is None


def test_another_driver_has_ceilings_of_its_own(cache):
    store.save(DEVICE, Ceilings(fp32_gflops=1.0))
    assert store.load(DeviceInfo(name="Card", driver_version="1.1", compute_units=4)) is None


@pytest.mark.parametrize("busy", [False, True])
def test_only_ceilings_from_a_busy_machine_expire(cache, busy):
    store.save(DEVICE, Ceilings(fp32_gflops=1.0, busy=busy))
    assert store.load(DEVICE)
    [path] = cache.iterdir()
    os.utime(path, (time.time() - 3600,) * 2)
    assert (store.load(DEVICE) is None) == busy
