"""What is odd in the drivers' account of their devices, and what to do about it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from clwhy.hardware.quirks import quirks_of
from clwhy.records.device import DeviceInfo
from clwhy.records.hardware import Target
from clwhy.records.launch import shape
from clwhy.records.survey import Anomaly
from clwhy.records.units import size

# Quirks that a rule here tells with the device's own figures.
_TOLD_AS = {
    "amd-default-group-size": "group-limits-disagree",
    "mali-core-groups": "split-core-groups",
}


def anomalies_of(targets: Sequence[Target]) -> list[Anomaly]:
    """An anomaly that several devices share is told once."""
    shared: dict[Anomaly, list[int]] = {}
    for target in targets:
        for anomaly in _of_one(target):
            shared.setdefault(anomaly, []).append(target.device.index)
    found = [replace(anomaly, devices=tuple(indices)) for anomaly, indices in shared.items()]
    devices = [target.device for target in targets]
    return [*found, *_listed_twice(devices), *_same_names(devices)]


def _of_one(target: Target) -> list[Anomaly]:
    device = target.device
    found = [
        *_group_limits(device),
        *_memory_limits(device),
        *_clock(target),
        *_units(target),
        *_split_hardware(target),
    ]
    told = {anomaly.id for anomaly in found}
    quirks = [quirk for quirk in quirks_of(device) if _TOLD_AS.get(quirk.id) not in told]
    return found + [Anomaly(q.id, q.message, q.remedy, source=q.source) for q in quirks]


def _group_limits(device: DeviceInfo) -> Iterator[Anomaly]:
    limit, sides = device.max_work_group_size, device.max_work_item_sizes
    if not limit:
        return
    vendor_limit = device.vendor_max_work_group_size
    if vendor_limit and vendor_limit > limit:
        yield Anomaly(
            "group-limits-disagree",
            f"The work-group limit is {limit:,}, but AMD's own query says {vendor_limit:,}. Some "
            "of these drivers accept a larger group and run only a part of it.",
            f"For larger groups, set GPU_MAX_WORKGROUP_SIZE={vendor_limit} and declare "
            "reqd_work_group_size. `clwhy devices --test` shows whether every work-item runs.",
        )
    elif sides and max(sides) > limit:
        remedy = f"Keep the product of the sides at {limit:,} or less."
        if device.kind == "gpu" and (device.platform or "").startswith("AMD"):
            remedy += f" On AMD's driver, try GPU_MAX_WORKGROUP_SIZE={max(sides)} to raise it."
        yield Anomaly(
            "group-limits-disagree",
            f"A group's sides may be {shape(sides)}, yet it may hold only {limit:,} work-items.",
            remedy,
        )
    elif sides and max(sides) < limit:
        yield Anomaly(
            "group-limits-disagree",
            f"A group may hold {limit:,} work-items, yet no side may pass {max(sides):,}.",
            f"A group of more than {max(sides):,} needs two or three dimensions.",
        )


def _memory_limits(device: DeviceInfo) -> Iterator[Anomaly]:
    largest, total = device.max_allocation_bytes, device.global_memory_bytes
    if largest and total and largest > total:
        yield Anomaly(
            "memory-limits-disagree",
            f"One buffer may take {size(largest)}, yet the device has only {size(total)}.",
            "Plan with the smaller figure, and check every allocation.",
        )
    if device.kind == "gpu" and device.dedicated_local_memory is False:
        yield Anomaly(
            "local-memory-is-global",
            "The driver says that local memory is ordinary global memory (type Global).",
            "Copying data into it may gain nothing here: time the kernel both ways.",
        )


def _clock(target: Target) -> Iterator[Anomaly]:
    reported, believed = target.device.clock_mhz, target.clock_mhz
    if reported is not None and reported != believed and not target.false_clock:
        instead = f" The catalogue gives {believed:,} MHz." if believed else ""
        yield Anomaly(
            "absurd-clock",
            f"The driver reports a clock of {reported:,} MHz, which cannot be right.{instead}",
            "Work out no peak from it. Give the true clock: clwhy peak --clock-mhz N",
        )


def _units(target: Target) -> Iterator[Anomaly]:
    reported, model, chip = target.device.compute_units, target.architecture, target.chip
    if reported is None:
        return
    if target.reported_units is None:
        instead = f" The catalogue gives {chip.compute_units}." if chip else ""
        message = f"The driver reports {reported:,} compute units, which cannot be right."
        yield Anomaly(
            "absurd-unit-count", message + instead, "`clwhy peak` counts those that work."
        )
    elif model and model.reported_per_unit > 1:
        yield Anomaly(
            "units-are-smaller",
            f"{model.reported_per_unit} of this driver's compute units make one {model.unit_name}, "
            "the block that holds a work-group and its local memory.",
            "Do not compare the count with other vendors'.",
        )


def _split_hardware(target: Target) -> Iterator[Anomaly]:
    chip, reported = target.chip, target.device.compute_units
    if chip and len(chip.core_groups) > 1:
        groups = " + ".join(map(str, chip.core_groups))
        message = f"The {chip.name}'s cores form groups of {groups}; an OpenCL device is one group."
        if reported and reported > max(chip.core_groups):
            yield Anomaly(
                "split-core-groups",
                f"{message} This driver reports {reported} compute units, but a launch runs on "
                f"{max(chip.core_groups)}.",
                "This driver is old. A newer one lists each group as a device, and `clwhy split` "
                "then uses them all.",
            )
        else:
            yield Anomaly("split-core-groups", message, "`clwhy split` shares a launch among them.")
    if chip and chip.chips > 1:
        yield Anomaly(
            "several-chips",
            f"The {chip.name} has {chip.chips} chips, and each is an OpenCL device of its own.",
            "The advertised peak needs all of them: `clwhy split` shares a launch.",
        )


def same_hardware(one: DeviceInfo, other: DeviceInfo) -> bool:
    """Whether they look like one processor, listed by two drivers. A host has one set of cores."""
    if one.kind == other.kind == "cpu":
        return True
    chip = _gpu_mark(one)
    return chip is not None and chip == _gpu_mark(other) and one.platform != other.platform


def _gpu_mark(device: DeviceInfo) -> tuple[str, int] | None:
    """Drivers spell names differently, so a vendor and a unit count have to do."""
    if not (device.kind == "gpu" and device.vendor and device.compute_units):
        return None
    vendor = re.split(r"\W", device.vendor.lower().replace("advanced micro", "amd"))[0]
    return vendor, device.compute_units


def _listed_twice(devices: Iterable[DeviceInfo]) -> Iterator[Anomaly]:
    alike: dict[tuple[str, int], list[DeviceInfo]] = {}
    for device in devices:
        if mark := _gpu_mark(device):
            alike.setdefault(mark, []).append(device)
    for group in alike.values():
        if len({device.platform for device in group}) > 1:
            yield Anomaly(
                "listed-twice",
                "These look like one GPU, listed by more than one driver.",
                "If so, using both gains nothing. To find the faster driver, save `clwhy peak "
                "--json` for each, and run `clwhy compare`.",
                tuple(device.index for device in group),
            )


def _same_names(devices: Sequence[DeviceInfo]) -> Iterator[Anomaly]:
    counts = Counter(device.name for device in devices if device.name)
    if repeated := tuple(device.index for device in devices if counts[device.name or ""] > 1):
        yield Anomaly(
            "same-name", "Several devices have one name.", "Give --device an index.", repeated
        )
