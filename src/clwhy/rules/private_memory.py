"""A private array that registers cannot hold lies in the device's memory."""

from collections.abc import Iterator

from clwhy.analysis.private_arrays import PrivateArray, private_arrays
from clwhy.analysis.survey import Survey
from clwhy.frontend.tree import Variable
from clwhy.model.costs import private_accesses
from clwhy.records.units import amount, size
from clwhy.rules.measured.evidence import Attempt, Evidence, Experiment, RefusedChange, Suspect
from clwhy.rules.registry import Rule
from clwhy.rules.static.kernel import Diagnostic, KernelContext
from clwhy.rules.wording import other_lines

_LARGE_BYTES = 128
_MOSTLY_UNUSED = 4


def diagnostics(kernel: KernelContext) -> Iterator[Diagnostic]:
    if kernel.target.device.kind == "cpu":  # there it is a stack in the first cache
        return
    for array in private_arrays(kernel.survey):
        variable, size = array.variable, array.variable.type.size
        if size < _LARGE_BYTES or variable in kernel.unsized or variable not in kernel.declarations:
            continue
        late = [access.node for access in array.dynamic if kernel.frequency.is_hot(access.node)]
        if not late:
            continue
        unrolled = "or make every index a constant: give the loops constant bounds and unroll them"
        yield Diagnostic(
            kernel.declarations[variable].start,
            f"{variable.name} takes {size:,} bytes for each work-item, and the index in "
            f"{kernel.quoted(late[0])} (line {kernel.unit.location(late[0]).line}) is known only "
            "at run time. Such an array spills from registers to slow memory.",
            f"Use each value as it is made, {'with no array' if array.is_oversized else unrolled}.",
            size,
            variable.name,
        )


def suspect(evidence: Evidence) -> Suspect | None:
    survey = evidence.subject.survey
    traffic = {array: _traffic(evidence, array) for array in evidence.arrays_in_memory}
    arrays = sorted(filter(traffic.__getitem__, traffic), key=lambda array: -traffic[array])
    if survey is None or not arrays:
        return None
    worst, unit = arrays[0], survey.unit
    name, nbytes = worst.variable.name, worst.variable.type.size
    if worst.dynamic:
        reason = f"The index in {unit.spelling(worst.dynamic[0].node)} is known only at run time"
        advice = f"Use each value as it is made, or index {name} only in loops of constant length."
    elif worst.is_oversized:
        reason, advice = "It is too large for registers", f"Work on a part of {name} at a time."
    else:
        reason, advice = "Its loops are long", f"Put #pragma unroll on the loops that index {name}."
    places = [unit.expanded.location(array.variable.start) for array in arrays]
    count = sum(a.count for a in private_accesses(evidence.counts.accesses, [name]))
    message = (
        f"{name} takes {size(nbytes)} in each work-item. {reason}, so it spills to memory: "
        f"{amount(count)} accesses move {size(traffic[worst])}.{_driver_says(evidence)}"
        f"{other_lines(places)}"
    )
    return Suspect(
        RULE.id,
        places[0],
        message,
        advice,
        evidence.gain_with(arrays_in_memory=frozenset()),
        needs_proof=_stack_bytes(evidence) == 0,
        experiments=lambda: _experiments(evidence, survey, arrays),
    )


def _traffic(evidence: Evidence, array: PrivateArray) -> int:
    accesses = private_accesses(evidence.counts.accesses, [array.variable.name])
    return sum(access.count * access.bytes_each for access in accesses)


def _stack_bytes(evidence: Evidence) -> int | None:
    """PoCL reports one figure for every kernel, so only a GPU's counts."""
    resources = evidence.measured.resources
    return resources.stack_bytes if evidence.model.is_gpu else None


def _driver_says(evidence: Evidence) -> str:
    stack = _stack_bytes(evidence)
    return f" The compiler reports a stack of {size(stack)}." if stack else ""


def _experiments(
    evidence: Evidence, survey: Survey, arrays: list[PrivateArray]
) -> Iterator[Attempt]:
    """Other arrays have their turn in a later round, except where one change frees them all."""
    from clwhy.transforms.ablations.remove_array import RemoveArray
    from clwhy.transforms.loops.fuse_loops import FuseLoops
    from clwhy.transforms.memory.private_to_local import PrivateToLocal
    from clwhy.transforms.memory.recompute import Recompute
    from clwhy.transforms.memory.shrink_private import ShrinkPrivate

    array, setting = arrays[0].variable, evidence.setting()
    declared = next(n for n in setting.nodes if n.kind == "variable" and n.variable is array)
    name, line = array.name, setting.site_of(declared).line
    change = f"Fuse the loops, so that {name} need hold only one value."
    yield evidence.attempt(change, FuseLoops(name, line))
    change = f"Drop {name}, and work each of its values out where it is read."
    yield evidence.attempt(change, Recompute(name, line))
    yield _in_registers(evidence, survey, [one.variable for one in arrays])
    if _fits_in_local_memory(evidence, array):
        change = f"Move {name} to local memory, with a column for each work-item."
        yield evidence.attempt(change, PrivateToLocal(name, line))
    ends = [f.end_bytes for f in evidence.counts.footprints if f.name == name]
    if ends and max(ends) * _MOSTLY_UNUSED <= array.type.size:
        length = -(-max(ends) // array.type.stride)
        change = f"Shorten {name} to the {length} elements that are used."
        yield evidence.attempt(change, ShrinkPrivate(name, length, line))
    is_all = len(evidence.arrays_in_memory) == 1
    change = f"Put one register in the place of {name}."
    yield evidence.attempt(change, RemoveArray(name, line), decisive=is_all)


def _fits_in_local_memory(evidence: Evidence, array: Variable) -> bool:
    device, used = evidence.target.device, evidence.measured.resources.local_memory_bytes or 0
    fits = used + array.type.size * evidence.launch.group_items <= (device.local_memory_bytes or 0)
    is_on_chip = evidence.model.geometry.banks or device.dedicated_local_memory
    return bool(fits and is_on_chip and evidence.model.is_gpu)


def _in_registers(evidence: Evidence, survey: Survey, wanted: list[Variable]) -> Attempt:
    from clwhy.transforms.memory.scalarise_arrays import ScalariseArrays

    values = {p.name: value for p, value in _needed_numbers(evidence, survey, wanted).items()}
    transform = ScalariseArrays(tuple(variable.name for variable in wanted), values)
    attempt = evidence.attempt(f"Keep {' and '.join(transform.arrays)} in registers.", transform)
    if isinstance(attempt, RefusedChange):
        return attempt
    freed = transform.freed(evidence.setting())
    named = " and ".join(f"{name} = {value}" for name, value in values.items())
    steps = [f"add a path for {named}"] if values else []
    steps += ["unroll the loops"] if any(array.loops for array in freed) else []
    steps += ["select elements by comparison"] if any(array.dynamic for array in freed) else []
    names = " and ".join(array.variable.name for array in freed)
    return Experiment(f"Keep {names} in registers: {', '.join(steps)}.", attempt.chain)


def _needed_numbers(
    evidence: Evidence, survey: Survey, wanted: list[Variable]
) -> dict[Variable, int]:
    """The fewest arguments that make as many indexes constant as all of them do."""

    def left(numbers: dict[Variable, int]) -> int:
        return sum(len(a.dynamic) for a in private_arrays(survey, numbers) if a.variable in wanted)

    numbers = evidence.numbers
    fewest = left(numbers)
    for variable in list(numbers):
        others = {other: value for other, value in numbers.items() if other is not variable}
        numbers = others if left(others) <= fewest else numbers
    return numbers


RULE = Rule(
    id="private-memory",
    title="A private array spills from registers to memory",
    order=180,
    trial_order=235,
    static=diagnostics,
    measured=suspect,
)
