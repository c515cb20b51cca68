"""Finds clinfo's labelled lines in a paste.

Forums and logs collapse the columns, quote each line or join them all, so neither indentation nor
the gap after a label can be relied on: only the labels themselves can.
"""

import html
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from clwhy.hardware.clinfo.properties import LABELS

# Lines that give the listing its structure.
MARKERS = {
    "Number of platforms": "platforms",
    "#PLATFORMS": "platforms",
    "Platform Name": "platform",
    "CL_PLATFORM_NAME": "platform",
    "Platform Version": "platform_version",
    "CL_PLATFORM_VERSION": "platform_version",
    "Number of devices": "devices",
    "#DEVICES": "devices",
    "Number of offine devices (AMD)": "offline",  # clinfo's spelling
    "Number of offline devices (AMD)": "offline",
    "#OFFDEVICES": "offline",
    "NULL platform behavior": "recap",
    "clCreateContextFromType": "recap",
    "Platform #": "listed_platform",
    "Device #": "listed_device",
}

# Lines that begin like one that is read, or that follow one and so end its value.
_OTHERS = (
    "Device Vendor ID|Device Extensions with Version|Device UUID|Device Numeric Version|"
    "Device OpenCL C|Device Topology|Device PCI|Device Profile|Device Available|Device ID|"
    "Vendor ID|Platform Vendor|Platform Profile|Platform Extensions|Platform ID|Profile:|"
    "Driver UUID|Valid Device LUID|ICD loader"
)


def _any_of(labels: Iterable[str]) -> str:
    whole = (re.escape(label) + r"\b" * label[-1].isalnum() for label in labels)
    return "|".join(sorted(whole, key=len, reverse=True))


_LABEL = _any_of([*LABELS, *MARKERS, *_OTHERS.split("|")])
_LABELLED = re.compile(
    # Quote marks, bullets, line numbers, time stamps, tags such as [NV/0], and `name |` in logs.
    r"(?:[\w.-]{1,60} \|)??(?:\[[^\]]{0,80}\]|\d[\d:.TZ-]*+|#(?![A-Z])|[^\w#])*+"
    rf"(?P<label>{_LABEL})[ :=|]*(?P<value>.*)"
)
_NEXT_LABEL = re.compile(rf"(?<!\S)(?:{_LABEL}|CL_(?:DEVICE|DRIVER|PLATFORM)_(?!TYPE_)\w+)")
_MARKUP = re.compile(r"</?(?:pre|code|p|b|span|div|td|tr)\b[^<>]{0,200}>|\[/?code\]|\*\*")
_JOINED_LABELS = 4  # no value, and hardly any sentence, holds this many


class LabelledLine(NamedTuple):
    label: str | None
    value: str
    indent: int


def labelled_lines(text: str) -> Iterator[LabelledLine]:
    """Every line that is not blank. One that has no known label is all value."""
    text = _MARKUP.sub("", re.sub(r"<br ?/?>", "\n", text))
    text = re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), text)
    for raw in re.sub(r"\\([_#()\[\]])", r"\1", text).splitlines():
        indent = len(raw) - len(raw.lstrip())
        for line in _unjoined(" ".join(raw.split())):
            if found := _LABELLED.match(line):
                yield LabelledLine(found["label"], found["value"].strip(" |`"), indent)
            elif rest := line.strip("> "):
                yield LabelledLine(None, rest, indent)


def _unjoined(line: str) -> list[str]:
    broken, labels = _NEXT_LABEL.subn(r"\n\g<0>", line)
    if labels < _JOINED_LABELS:
        return [line]
    return [re.sub(r"(\[\w+/[\d*]+\]|[> ]{2,9}) $", "", part) for part in broken.split("\n")]
