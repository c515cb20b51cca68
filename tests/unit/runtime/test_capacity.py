"""A container's limits count, however large the machine under it is."""

import os

import pytest

from clwhy.records.device import DeviceInfo
from clwhy.runtime import capacity


@pytest.mark.parametrize(
    ("limits", "workers"),
    [
        ({}, 12),
        ({"cpu.max": "max 100000", "memory.max": "max"}, 12),
        ({"cpu.max": "250000 100000"}, 2),
        ({"memory.max": str(2 << 30)}, 1),
    ],
)
def test_workers_fit_the_container(limits, workers, tmp_path, monkeypatch):
    monkeypatch.setattr(capacity, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(os, "sysconf", lambda _: 1 << 20)
    for name, text in limits.items():
        (tmp_path / name).write_text(f"{text}\n")
    assert capacity.affordable_workers(DeviceInfo(kind="gpu"), 0) == workers
