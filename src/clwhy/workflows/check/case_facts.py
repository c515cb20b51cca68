"""What a case file adds to the source: its launch, its integers and the sizes of its buffers."""

import dataclasses
import re

from clwhy.analysis.accesses import memory_type
from clwhy.records.case import Case
from clwhy.records.errors import InputError
from clwhy.rules.static.kernel import KernelContext

_COUNT = re.compile(r"\s*(?:random|zeros|arange|local)\s*:\s*([1-9][0-9_]{0,17})\s*(?::.*)?")


def with_case(kernel: KernelContext, case: Case) -> KernelContext:
    numbers, buffer_bytes = {}, {}
    for parameter in kernel.function.parameters:
        value, ctype = case.args.get(parameter.name), parameter.type
        if ctype.is_number and isinstance(value, str):
            raise InputError(f"Argument {parameter.name} takes a number, not the text {value!r}.")
        if (ctype.kind, ctype.width) == ("int", 1) and isinstance(value, int):
            numbers[parameter] = int(value)
        elif ctype.kind == "pointer" and (fill := _COUNT.fullmatch(str(value))):
            buffer_bytes[parameter] = int(fill[1].replace("_", "")) * memory_type(parameter).size
    return dataclasses.replace(
        kernel, launch=case.launch, numbers=numbers, buffer_bytes=buffer_bytes
    )
