"""Picks the devices and sub-devices that the user means."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from clwhy.hardware.anomalies import same_hardware
from clwhy.records.device import DeviceInfo
from clwhy.records.errors import InputError
from clwhy.runtime.choice import matching

_NO_HARDWARE = re.compile(r"emulat|simulat", re.IGNORECASE)


@dataclass(frozen=True)
class Member:
    name: str
    info: DeviceInfo
    partition: tuple[int, ...] = ()  # the compute units of each of the device's sub-devices
    position: int = 0  # in the partition
    optional: bool = False  # nobody named it, so it is left out if it cannot run the launch

    @property
    def units(self) -> int | None:
        return self.partition[self.position] if self.partition else None


def members_of(
    devices: Sequence[DeviceInfo],
    wanted: Sequence[str],
    sub_devices: Sequence[int],
    working: Callable[[Sequence[DeviceInfo]], Iterable[DeviceInfo]] = list,
) -> list[Member]:
    """The best device comes first. A lone one is halved. `working` leaves out the broken ones."""
    meant = [matching(devices, word) for text in wanted for word in _words(text)]
    named = [one for matches in meant for one in _distinct(working(matches))]
    chosen = list(dict.fromkeys(named)) or _distinct(_real([*working(matching(devices, None))]))
    chosen.sort(key=lambda device: device.rank, reverse=True)
    divided = None
    if sub_devices or len(chosen) == 1:
        divided = next((device for device in chosen if device.kind == "cpu"), chosen[0])
        chosen = chosen if named else [divided]
    members = []
    for device in chosen:
        if device is divided:
            members += _sub_devices(device, sub_devices or (2,))
        else:
            is_clear = device.name and [other.name for other in chosen].count(device.name) == 1
            name = str(device.name) if is_clear else f"device {device.index}"
            members.append(Member(name, device, optional=not named))
    return members


def _words(text: str) -> list[str]:
    """`0,1` or `gpu,cpu`. A comma with a space behind it belongs to a name, unless in `0, 1`."""
    return [word.strip() for word in re.split(r",(?! \D)", text) if word.strip()]


def _real(devices: Sequence[DeviceInfo]) -> list[DeviceInfo]:
    return [one for one in devices if not _NO_HARDWARE.search(one.name or "")] or list(devices)


def _distinct(devices: Iterable[DeviceInfo]) -> list[DeviceInfo]:
    kept: list[DeviceInfo] = []
    for device in devices:
        if not any(same_hardware(device, other) for other in kept):
            kept.append(device)
    return kept


def _sub_devices(device: DeviceInfo, asked: Sequence[int]) -> list[Member]:
    units = device.compute_units or 1
    if min(asked) < 1 or tuple(asked) == (1,):
        raise InputError(
            "--sub-devices takes the compute units of each, such as 4+2, or a number of equal "
            "ones, from 2 up."
        )
    if sum(asked) > units:
        raise InputError(
            f"Those sub-devices need {sum(asked):,} compute units, and {device.name} has "
            f"{units:,}. A split takes two devices, or two sub-devices of one."
        )
    partition = tuple(asked)
    if len(asked) == 1:
        partition = tuple(len(range(start, units, asked[0])) for start in range(asked[0]))
    return [Member(f"sub-device {at + 1}", device, partition, at) for at in range(len(partition))]
