"""Asks the device's compiler which macros it predefines, so that we take the same branches."""

from collections.abc import Sequence
from importlib import resources

import numpy as np

from clwhy.records.launch import Launch
from clwhy.runtime.device import Device

_SLOT_BYTES = 32


def predefined_macros(device: Device, names: Sequence[str], options: str) -> dict[str, str]:
    """Each defined name with the start of its expansion."""
    device.announce("asking the compiler for its predefined macros")
    questions = "".join(
        f"#ifdef {name}\n_CW_SPELL({slot}, {name})\n#endif\n" for slot, name in enumerate(names)
    )
    template = resources.files(__package__).joinpath("macros.cl").read_text()
    text = template.replace("QUESTIONS", questions).replace("SLOT_BYTES", str(_SLOT_BYTES))
    answers = device.zeros(_SLOT_BYTES * len(names))
    device.build(text, options).kernel("spell", answers).start(Launch((1,))).wait()
    spelled = device.read(answers, np.dtype(f"S{_SLOT_BYTES}"))
    return {
        name: answer[1:].decode("ascii", "replace")
        for name, answer in zip(names, spelled.tolist(), strict=True)
        if answer
    }
