"""What the traced kernels' sources prove about them."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from clwhy.analysis.footprint import Footprint, footprint
from clwhy.analysis.survey import Survey
from clwhy.frontend.expand import tested_macros
from clwhy.frontend.files import read_source
from clwhy.frontend.flatten import Flat, flatten
from clwhy.frontend.options import compiler_options, parse_options
from clwhy.frontend.program import read_program
from clwhy.frontend.tree import Unit
from clwhy.records.errors import ClwhyError
from clwhy.trace.notes import DeviceNote, KernelNote
from clwhy.trace.read import Process

# Of these names, those that a device defines under these options. None: it cannot be asked.
AskMacros = Callable[[DeviceNote, Sequence[str], str], Mapping[str, str] | None]

_OF_A_DEVICE = re.compile(r"__\w+|cl(es)?_\w+|CL_\w+|FP_FAST_\w+")


class Sources:
    """A source is read only when a rule needs it, and once."""

    def __init__(self, process: Process, ask_macros: AskMacros):
        self._process, self._ask_macros = process, ask_macros
        self._flats: dict[tuple[int, str], Flat | None] = {}
        self._units: dict[tuple[int, str, int], Unit | None] = {}

    def footprint(self, code: int) -> Footprint | None:
        """None: there is no source, or it cannot be read as the driver did."""
        kernel = self._process.kernels.get(code)
        launches = self._process.launches
        devices = set(launches["device"][launches["code"] == code].tolist())
        if not kernel or kernel.options_vary or not devices:
            return None
        units = [self._unit(kernel, device) for device in sorted(devices)]
        found = {
            footprint(u, kernel.name) if u and kernel.name in u.functions else None for u in units
        }
        return found.pop() if len(found) == 1 else None

    def survey(self, code: int) -> Survey | None:
        """As the device of its first launch compiled it."""
        kernel, launches = self._process.kernels.get(code), self._process.launches
        devices = launches["device"][launches["code"] == code][:1].tolist()
        unit = self._unit(kernel, devices[0]) if kernel and devices else None
        is_read = kernel and unit and not kernel.options_vary and kernel.name in unit.functions
        return Survey(unit, kernel.name) if kernel and unit and is_read else None

    def mentions(self, code: int, *words: str) -> bool | None:
        """In any branch of its program, headers included. Far cheaper than a footprint."""
        kernel = self._process.kernels.get(code)
        flat = self._flat(kernel) if kernel else None
        return any(word in flat.for_driver for word in words) if flat else None

    def _flat(self, kernel: KernelNote) -> Flat | None:
        key, noted = (kernel.source, kernel.options), self._process.sources.get(kernel.source)
        if noted and key not in self._flats:
            working = Path(noted.working_folder)
            try:
                options = parse_options(kernel.options, working)
                self._flats[key] = flatten(read_source(working / "<program>", options, noted.text))
            except ClwhyError:
                self._flats[key] = None
        return self._flats.get(key)

    def _unit(self, kernel: KernelNote, device: int) -> Unit | None:
        key = kernel.source, kernel.options, device
        if key not in self._units:
            flat = self._flat(kernel)
            self._units[key] = (
                self._parsed(flat, self._process.devices.get(device)) if flat else None
            )
        return self._units[key]

    def _parsed(self, flat: Flat, device: DeviceNote | None) -> Unit | None:
        tested = tested_macros(flat)
        predefined: Mapping[str, str] | None = {}
        if any(map(_OF_A_DEVICE.fullmatch, tested)):
            options = compiler_options(flat.source.options)
            predefined = self._ask_macros(device, tested, options) if device else None
        if predefined is None:
            return None
        try:
            program = read_program(flat, predefined)
        except ClwhyError:
            return None
        return None if program.problem or (program.unit and program.unit.skipped) else program.unit
