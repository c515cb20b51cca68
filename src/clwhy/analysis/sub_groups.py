"""How a compiler tells of sub-groups, and the size of them that a kernel requires."""

import re

from clwhy.frontend.tree import Unit
from clwhy.records.hardware import Target

SUB_GROUP_MACROS = ("__opencl_c_subgroups", "cl_intel_subgroups")
_REQUIRED = re.compile(r"\b(intel|qcom)_reqd_sub_group_size \( ([^;{]*?) \) (?:\) \)|,)")
_VENDORS = {"intel": "Intel", "qcom": "Qualcomm"}


def sub_group_size(unit: Unit, kernel: str, target: Target) -> int | None:
    """What it requires, or else the target's wave. None: unknown."""
    found = _attribute(unit, kernel)
    required = found[2].strip("( )") if found else None
    if required and required.isdigit():
        return int(required)
    if target.wave_size and required in (None, '"half"', '"full"'):
        return target.wave_size * (2 if required == '"full"' else 1)  # Adreno's two waves
    return None


def required_wave(unit: Unit, kernel: str, target: Target) -> int | None:
    """On the GPUs of the attribute's vendor, a sub-group is a wave."""
    found, model = _attribute(unit, kernel), target.architecture
    is_heeded = found and model and model.vendor == _VENDORS[found[1]] and target.wave_size
    return sub_group_size(unit, kernel, target) if is_heeded else None


def _attribute(unit: Unit, kernel: str) -> re.Match[str] | None:
    heads = (f for f in unit.declarations if f.name == kernel)
    text = " ".join(unit.text[f.start : f.body.start if f.body else f.end] for f in heads)
    return _REQUIRED.search(text)
