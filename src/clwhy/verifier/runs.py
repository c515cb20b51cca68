"""Runs a launch or a sequence on a harness, as it is or sanitized. This runs in the worker."""

import dataclasses
import math
import operator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from clwhy.cases.arguments import BufferArgument, Call, LocalArgument, Runnable, ScratchArgument
from clwhy.runtime.harness import Harness, built
from clwhy.verifier import sanitizer as words
from clwhy.verifier.sanitizer import Fault, Memory, Sanitized

NO_LIMIT = 2**32 - 1
_MOST_GRANULES = 8 << 20


@dataclass(frozen=True)
class Run:
    runnable: Runnable
    copies: tuple[Sanitized | None, ...] | None = None  # for each launch; None: as it is
    fuel: int = NO_LIMIT  # the iterations that a work-item may make


@dataclass(frozen=True)
class Findings:
    faults: tuple[Fault, ...] = ()
    trips: int = 0  # the most iterations that a work-item made
    watched: bool = False  # for races, in every launch
    seconds: float | None = None  # of a run that is not sanitized


def perform(harness: Harness, run: Run) -> Findings:
    """On the first contents. It ends with the first launch that has a wild store or no end."""
    runnable, device = run.runnable, harness.device
    if run.copies is None:
        return Findings(seconds=harness.run(runnable))
    harness.reset()
    faults: list[Fault] = []
    trips, watched = 0, True
    given = harness.arguments_of_launches(runnable)
    harness.spoil_scratch(runnable)
    launches = zip(runnable.launches, run.copies, given, strict=True)
    for call, copy, arguments in (launch for launch in launches if launch[0].repeat):
        assert copy
        text = runnable.emulation.of(copy.text) if runnable.emulation else copy.text
        program = built(device, dataclasses.replace(runnable, text=text))
        table, granules = _table(runnable, call, copy, run.fuel)
        book = device.zeros(4 * (words.FAULTS + len(copy.sites)))
        shadow = device.allocate(12 * max(granules, 1))
        kernel = program.kernel(call.kernel, *arguments, book, shadow, device.upload(table))
        device.announce(f"checking the accesses of {call.kernel}")
        for _ in range(call.repeat):
            device.clear(shadow)
            kernel.enqueue(call.launch)
        noted = device.read(book, np.uint32)
        trips, watched = max(trips, int(noted[words.TRIPS])), watched and bool(table[words.WATCHES])
        faults += [Fault("endless")] * (trips > run.fuel)
        faults += [
            Fault(kind, site)
            for kind, bit in words.FAULT_BITS.items()
            for site, bits in zip(copy.sites, noted[words.FAULTS :].tolist(), strict=True)
            if bits & bit
        ]
        if any(f.site is None or (f.kind == "outside" and f.site.stores) for f in faults):
            break
    return Findings(tuple(faults), trips, watched)


def _table(
    runnable: Runnable, call: Call, copy: Sanitized, fuel: int
) -> tuple[NDArray[np.uint32], int]:
    """Also the granules that the shadow needs. Races are looked for only in a small launch."""
    sized = BufferArgument | LocalArgument | ScratchArgument
    given = {a.name: a for a in call.arguments if isinstance(a, sized)}
    sizes = {
        one: given[one.name].nbytes if one.size is None and one.name in given else one.size or 0
        for one in copy.objects
    }
    shadows, granules = _shadows(runnable, call, sizes)
    launch = call.launch
    is_ragged = any(map(operator.mod, launch.global_size, launch.local_size or ()))
    fits = launch.items < 1 << words.ITEM_BITS and granules <= _MOST_GRANULES
    knows_groups = launch.local_size or all(one.space != "local" for one in copy.objects)
    watches = bool(fits and knows_groups and not is_ragged and fuel != NO_LIMIT)
    table = [fuel, watches]
    for one in copy.objects:
        shadow = shadows.get(one) if watches else None
        table += [sizes[one] % 2**32, sizes[one] >> 32, *(shadow or (0, 0, 0))]
    return np.array(table + [0] * words.ROW_WORDS, np.uint32), granules * watches


def _shadows(
    runnable: Runnable, call: Call, sizes: dict[Memory, int]
) -> tuple[dict[Memory, tuple[int, int, int]], int]:
    """Each watched object's first granule, the bytes of one, and those that a group has."""
    buffers = {buffer.name: buffer for buffer in runnable.buffers}
    taken = {
        a.name: buffers[runnable.key_of(a)] for a in call.arguments if isinstance(a, BufferArgument)
    }
    scratch = {a.name for a in call.arguments if isinstance(a, ScratchArgument)}
    stores: dict[str, list[Memory]] = {}
    shadows, total = {}, 0
    for one, size in sizes.items():
        if one.space == "local" and call.launch.local_size:
            each = -(-size // one.granule)
            shadows[one] = total, one.granule, each
            total += each * call.launch.groups
        elif one.space == "global" and one.stored and one.name in scratch:
            shadows[one] = total, one.granule, 0
            total += -(-size // one.granule)
        elif one.space == "global" and one.size is None and one.name in taken:
            stores.setdefault(taken[one.name].store or taken[one.name].name, []).append(one)
    for sharing in (group for group in stores.values() if any(one.stored for one in group)):
        granule = math.gcd(*(one.granule for one in sharing))
        starts = {one: taken[one.name].store_offset // granule for one in sharing}
        shadows |= {one: (total + start, granule, 0) for one, start in starts.items()}
        total += max(start + -(-sizes[one] // granule) for one, start in starts.items())
    return shadows, total
