"""The occupancy model and the launch rules."""

import json
import tomllib

import pytest
from support import PLANTED

from clwhy.frontend.files import read_source
from clwhy.hardware.launch_rules import broken_rules
from clwhy.hardware.occupancy import occupancy
from clwhy.hardware.targets import identify, resolve_target
from clwhy.records.device import DeviceInfo, KernelResources
from clwhy.records.launch import Launch
from clwhy.records.occupancy import Occupancy
from clwhy.workflows.occupancy import Question, on_paper

H100, RX_580 = resolve_target("h100-sxm"), resolve_target("rx-580")


def rule_ids(target, global_size, local_size, **resources):
    rules = broken_rules(target, Launch(global_size, local_size), KernelResources(**resources), ())
    return [rule.id for rule in rules]


def test_h100_occupancy_equals_nsight_computes():
    truth = json.loads((PLANTED / "nsight.json").read_text())
    compared = 0
    for name, counts in truth.items():
        path = PLANTED / f"{name}.toml"
        case = tomllib.loads(path.read_text())
        if "local" not in case or "registers" not in counts:
            continue
        asked = Question(
            local_size=tuple(case["local"]),
            registers=int(counts["registers"]),
            source=read_source(path.parent / case["source"]),
            kernel=case["kernel"],
        )
        percent = 100 * on_paper(asked, H100, 60).occupancy.fraction
        assert percent == pytest.approx(counts["occupancy_limit_percent"], abs=0.01), name
        compared += 1
    assert compared >= 26


@pytest.mark.parametrize(
    ("key", "items", "registers", "local_bytes", "groups", "limiter"),
    [
        ("h100-sxm", 256, 32, 0, 8, "wave-slots"),
        ("h100-sxm", 256, 33, 0, 6, "registers"),
        ("h100-sxm", 32, 32, 0, 32, "group-slots"),
        ("h100-sxm", 768, 32, 0, 2, "group-size"),
        ("h100-sxm", 768, 40, 0, 2, "registers"),
        ("h100-sxm", 128, 32, 32768, 6, "local-memory"),
        ("tesla-k80", 608, 104, 0, 0, "registers"),
        ("rx-580", 64, 24, 0, 40, "wave-slots"),
        ("rx-580", 128, 24, 0, 16, "group-slots"),
        ("rx-7900-xtx", 128, 97, 0, 12, "registers"),
        ("arc-a770", 64, None, 17 << 10, 4, "local-memory"),
        ("mali-t628-mp6", 64, 5, 30000, 2, "registers"),
    ],
)
def test_each_limiter(key, items, registers, local_bytes, groups, limiter):
    found = occupancy(resolve_target(key), (items,), registers, local_bytes)
    assert (found.groups_per_unit, found.limited_by) == (groups, limiter)
    assert found.upper_bound == (registers is None)


def test_unknown_hardware_has_no_model_and_breaks_no_rule():
    unknown = identify(DeviceInfo(name="Novel", kind="gpu"))
    assert occupancy(unknown, (64,), 32, 0) == Occupancy()
    assert on_paper(Question(local_size=(9999,)), unknown, 60).legal is None


def test_each_launch_rule():
    assert rule_ids(H100, (4096, 4096), (64, 4)) == []
    assert rule_ids(H100, (4096, 4096), (64,)) == ["dimensions"]
    assert rule_ids(H100, (0,), (64,)) == ["empty"]
    assert rule_ids(H100, (1000,), (64,)) == ["divisibility"]
    assert rule_ids(H100, (2048,), (2048,)) == ["device-group-size"]
    assert rule_ids(H100, (1, 1, 128), (1, 1, 128)) == ["item-size"]
    assert rule_ids(H100, (1024,), (1024,), registers=65) == ["registers"]
    assert rule_ids(H100, (64,), (64,), required_group=(32, 1, 1)) == ["required-group"]
    assert rule_ids(H100, (64,), (32,), required_group=(32, 1, 1)) == []
    assert rule_ids(RX_580, (64,), (64,), local_memory_bytes=32769) == ["local-memory"]


def test_only_a_misreported_kernel_limit_is_left_to_a_trial():
    launch, resources = Launch((256,), (256,)), KernelResources(max_work_group_size=128)
    assert [rule.needs_trial for rule in broken_rules(H100, launch, resources)] == [True]
    assert [rule.needs_trial for rule in broken_rules(RX_580, launch, resources)] == [False]
