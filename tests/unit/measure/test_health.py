"""What the health test reads in the kernel's log, and the groups that it tries."""

import pytest

from clwhy.measure.microbenchmarks.health.kernel_log import gpu_faults, is_gpu_fault, log_between
from clwhy.measure.microbenchmarks.health.requests import group_along
from clwhy.records.device import DeviceInfo


def test_an_unreadable_kernel_log_is_not_called_clean(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not log_between(gpu_faults(), gpu_faults()).readable


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("NVRM: Xid (PCI:0000:01:00): 31, pid=7, MMU Fault", True),
        ("amdgpu 0000:03:00.0: [gfxhub] page fault (src_id:0 ring:24 vmid:8)", True),
        ("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* ring comp_1.0.0 timeout", True),
        ("i915 0000:00:02.0: [drm] GPU HANG: ecode 12:1:0", True),
        ("   exception type 0xC1: TRANSLATION_FAULT at level 1", True),
        ("amdgpu 0000:03:00.0: using default power profile, change it later", False),
        ("amdgpu 0000:28:00.0: ring vcn_enc0 uses VM inv eng 1 on hub 8", False),
        ("python[77]: segfault at 0 ip 0 in libamdgpu.so", False),
        ("nvme0: I/O 3 timed out, resetting controller", False),
    ],
)
def test_gpu_faults_are_told_from_other_lines(line, fault):
    assert is_gpu_fault(line) == fault


@pytest.mark.parametrize(
    ("limit", "sides", "axis", "group"),
    [
        (1024, (1024, 1024, 64), 2, (16, 1, 64)),
        (12, (12, 12, 12), 1, (1, 12, 1)),
        (1024, (1024, 1, 1), 1, (1024, 1, 1)),
        (2**31 - 1, (2**31 - 1,) * 3, 0, (4096, 1, 1)),
    ],
)
def test_groups_keep_the_devices_limits(limit, sides, axis, group):
    info = DeviceInfo(
        max_work_group_size=limit, max_work_item_sizes=sides, local_memory_bytes=32768
    )
    assert group_along(axis, info) == group
