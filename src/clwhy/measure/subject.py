"""A case made ready to run: built, read, and with its arguments bound."""

import dataclasses
import difflib
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from clwhy.analysis.appends import unordered_buffers
from clwhy.analysis.sub_groups import SUB_GROUP_MACROS
from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import (
    Argument,
    Call,
    LocalArgument,
    Runnable,
    ScratchArgument,
    ValueArgument,
    ViewArgument,
    each_buffer,
)
from clwhy.cases.bind import bind, is_queue, marked_outputs, with_viewed_buffers
from clwhy.frontend.device_enqueue import launches_kernels
from clwhy.frontend.expand import tested_macros
from clwhy.frontend.flatten import flatten
from clwhy.frontend.options import compiler_options
from clwhy.frontend.program import Program, read_program
from clwhy.frontend.tree import Variable
from clwhy.hardware import predefined as on_paper
from clwhy.measure import child_launches as nesting
from clwhy.measure import target_build
from clwhy.records.case import Case, default_kernel
from clwhy.records.device import DeviceInfo
from clwhy.records.errors import BuildError, CrashError, DeviceError, InputError
from clwhy.records.hardware import Target
from clwhy.records.source import Location
from clwhy.records.units import size
from clwhy.runtime.macros import predefined_macros
from clwhy.runtime.signature import kernel_names, kernel_resources, reported_parameters
from clwhy.runtime.worker import Worker
from clwhy.transforms.formulas import Invocation
from clwhy.transforms.kernel import Kernel

MOST_PEERS = 0.75  # of a kernel's time in its program, that a fix must serve
_RESERVED_LOCAL_BYTES = 4  # drivers report a few for a kernel that declares none


@dataclass(frozen=True)
class Subject:
    case: Case
    program: Program
    predefined: dict[str, str]  # the device's macros that the source tests
    parameters: list[Variable]
    survey: Survey | None  # None: clang cannot read it, or it launches kernels
    runnable: Runnable
    keeps_group: bool = False  # a binary with local memory, which may be sized for its group
    obstacle: str | None = None  # why the target's code cannot run here
    peers: tuple[Invocation, ...] = ()  # its program's launches, each for a like share of the time
    is_for_exec: bool = False  # its fixes will be bound to this very build

    def share_of_peers(self, holds: Callable[[Invocation], object]) -> float:
        return sum(bool(holds(one)) for one in self.peers) / len(self.peers) if self.peers else 1

    def keeps(self, name: str, value: float) -> bool:
        """Whether its program mostly passes that value, as far as is known."""
        return self.share_of_peers(lambda one: one.numbers.get(name) == value) >= MOST_PEERS

    @property
    def kernel(self) -> str:
        return self.runnable.kernel

    @property
    def location(self) -> Location | None:
        """Of the kernel's name."""
        unit = self.program.unit
        function = unit.functions.get(self.kernel) if unit else None
        return unit.expanded.location(function.name_start) if unit and function else None

    def transformable(self, group: tuple[int, ...]) -> Kernel:
        """`group` is the local size, or what the driver chose."""
        call = invocation(self.runnable)
        return Kernel(self.program, self.kernel, self.survey, call, group, self.predefined)


@dataclass(frozen=True)
class Compiled:
    """A case's program, of which no kernel is chosen yet."""

    case: Case
    kernels: list[str]
    predefined: dict[str, str]
    program: Program
    runnable: Runnable
    obstacle: str | None = None


def prepare(worker: Worker, case: Case, target: Target | None = None) -> Subject:
    if case.launches:
        raise InputError(
            f"{case.path} is a sequence of launches, and this command takes a single one. "
            "`clwhy explain` and `clwhy tune` take sequences."
        )
    return with_arguments(worker, compile_case(worker, case, target))


def with_arguments(worker: Worker, compiled: Compiled) -> Subject:
    case = compiled.case
    subject = declare(worker, compiled, case.kernel)
    arguments = with_viewed_buffers(bind(case, subject.parameters, subject.survey))
    arguments = marked_outputs(arguments, case.outputs)
    runnable = dataclasses.replace(subject.runnable, arguments=arguments)
    check_memory(runnable, worker.device)
    keeps_group = subject.keeps_group or _is_binary_with_local_memory(worker, runnable)
    return dataclasses.replace(subject, runnable=runnable, keeps_group=keeps_group)


def with_unordered_lists(subject: Subject) -> Subject:
    """Only for changes that are proved: it cannot tell which bin an entry went to."""
    lists = unordered_buffers(subject.survey) if subject.survey else []
    names = {part.name: min(one.name for one in parts) for parts in lists for part in parts}
    arguments = each_buffer(
        subject.runnable.arguments,
        lambda one: dataclasses.replace(one, unordered=names.get(one.name, "")),
    )
    runnable = dataclasses.replace(subject.runnable, arguments=arguments)
    return dataclasses.replace(subject, runnable=runnable) if names else subject


def compile_case(worker: Worker, case: Case, target: Target | None = None) -> Compiled:
    """With a target, it is the code that the target's compiler would see."""
    source = target_build.source_for(case.source, target) if target else case.source
    flat, options = flatten(source), compiler_options(source.options)
    runnable = Runnable(flat.for_driver, options, case.kernel or "the program", case.launch, ())
    if case.source.binary:
        runnable = dataclasses.replace(runnable, binary=case.source.path)
    given = {option[2:].partition("=")[0] for option in source.options if option.startswith("-D")}
    tested = [name for name in tested_macros(flat) if name not in given]  # asking takes a build
    if not target and any(name.endswith("_subgroups") for name in worker.device.extensions):
        tested += [name for name in SUB_GROUP_MACROS if name not in {*tested, *given}]  # for fixes
    try:
        predefined = worker.call(predefined_macros, tested, options) if tested else {}
        theirs = (
            on_paper.predefined_macros(target, tested, source.options) if target else predefined
        )
        program = read_program(flat, theirs)  # first, so that the driver gets nothing past a limit
        if target and target_build.differs(program, theirs, predefined):
            return _for_target(worker, Compiled(case, [], theirs, program, runnable), target)
        names = worker.call(kernel_names, runnable)
    except (BuildError, CrashError) as error:
        hint = nesting.build_hint(worker, runnable, error)
        if isinstance(error, CrashError):
            raise
        failed = f"{case.source.path} does not build on {worker.device.name}:"
        raise BuildError(f"{failed}\n{error}{hint}") from None
    return Compiled(case, names, theirs, program, runnable)


def _for_target(worker: Worker, read: Compiled, target: Target) -> Compiled:
    case, unit = read.case, read.program.unit
    if unit is None or read.program.problem:
        raise InputError(
            f"{case.source.path} cannot be read for {target.name}: {read.program.problem}."
        )
    unread = {one.function: one for one in unit.skipped if one.is_kernel and one.function}
    names = [*(name for name, function in unit.functions.items() if function.is_kernel), *unread]
    asked = [stage.kernel for stage in case.launches] or [case.kernel]
    kernels = {_choose_kernel(replace(case, kernel=name), names) for name in asked}
    if lost := next((unread[name] for name in unread if name in kernels), None):
        raise InputError(f"{lost.function} cannot be read for {target.name}: {unit.why(lost)}.")
    compiled = dataclasses.replace(read, kernels=names)
    try:
        runnable = target_build.built(worker, read.runnable, unit, kernels, case, target)
    except target_build.NotEmulatedError as error:
        if case.launches:  # each needs the data of those before
            failed = f"The code for {target.name} cannot run on {worker.device.name}"
            raise DeviceError(f"{failed}: {error}.") from None
        return dataclasses.replace(compiled, obstacle=str(error))
    return dataclasses.replace(compiled, runnable=runnable)


def declare(worker: Worker, compiled: Compiled, wanted: str | None) -> Subject:
    """One kernel of the program, with no arguments yet."""
    kernel = _choose_kernel(replace(compiled.case, kernel=wanted), compiled.kernels)
    program, runnable = compiled.program, dataclasses.replace(compiled.runnable, kernel=kernel)
    function = program.unit.functions.get(kernel) if program.unit else None
    if function is None and program.problem is None:
        program = dataclasses.replace(program, problem=_why_absent(program, kernel))
    if function and function.valid_signature:
        parameters = function.parameters
    else:
        parameters = worker.call(reported_parameters, runnable)
    if launches_kernels(program, kernel) or any(map(is_queue, parameters)):
        runnable = dataclasses.replace(runnable, queue=nesting.device_queue(worker))
    case, survey = replace(compiled.case, kernel=kernel), _survey(program, runnable)
    keeps_group = _is_binary_with_local_memory(worker, runnable)
    macros, obstacle = compiled.predefined, compiled.obstacle
    return Subject(case, program, macros, parameters, survey, runnable, keeps_group, obstacle)


def invocation(runnable: Runnable) -> Invocation:
    """As its host sees it."""
    values = (a for a in runnable.arguments if isinstance(a, ValueArgument))
    pairs = itertools.combinations(runnable.buffers, 2)
    return Invocation(
        runnable.launch,
        {a.name: a.number for a in values if a.number is not None},
        runnable.sizes,
        frozenset(frozenset([a.name, b.name]) for a, b in pairs if a.overlaps(b)),
        {buffer.name: buffer.alignment for buffer in runnable.buffers},
        pixels={b.name: math.prod(b.image.shape) for b in runnable.buffers if b.image},
    )


def launched(runnable: Runnable, call: Invocation) -> Runnable:
    """With the call's launch, its sizes of local memory, and what it launches ahead."""
    views = [ViewArgument(one.name, one.buffer, one.order, one.type) for one in call.views]
    own = (a for a in runnable.arguments if not (isinstance(a, ScratchArgument) or a in views))
    given = (*own, *(ScratchArgument(name, call.sizes[name]) for name in call.scratch), *views)
    named = {argument.name: argument for argument in given}
    ahead = tuple(
        Call(
            runnable.kernel + one.suffix,
            one.launch,
            _resized((named[name] for name in one.parameters), dict(one.local_bytes)),
        )
        for one in call.earlier
    )
    arguments = _resized(given, call.sizes)
    return dataclasses.replace(runnable, launch=call.launch, arguments=arguments, ahead=ahead)


def _resized(arguments: Iterable[Argument], sizes: Mapping[str, int]) -> tuple[Argument, ...]:
    return tuple(
        LocalArgument(a.name, sizes.get(a.name, a.nbytes)) if isinstance(a, LocalArgument) else a
        for a in arguments
    )


def revise(subject: Subject, kernel: Kernel) -> Subject:
    """The subject as transforms left it. It keeps its buffers, and so their data."""
    survey, source = kernel.survey, kernel.source
    parameters = kernel.survey.parameters if kernel.survey else subject.parameters
    runnable = dataclasses.replace(
        launched(subject.runnable, kernel.call),
        kernel=kernel.name,
        text=kernel.program.flat.for_driver,
        options=compiler_options(source.options),
    )
    if kernel.takes_pixels:
        runnable = runnable.with_buffers(
            dataclasses.replace(buffer, image=None) for buffer in runnable.buffers
        )
    args = subject.case.args | local_arguments(subject.runnable, runnable, parameters)
    case = replace(
        subject.case, source=source, kernel=kernel.name, launch=runnable.launch, args=args
    )
    return dataclasses.replace(
        subject,
        case=case,
        program=kernel.program,
        parameters=parameters,
        survey=survey,
        runnable=runnable,
    )


def local_arguments(old: Runnable, new: Runnable, parameters: Sequence[Variable]) -> dict[str, str]:
    """Those whose size differs, as a case gives them."""
    return {
        parameter.name: f"local:{-(-now.nbytes // parameter.type.stride)}"
        for parameter, was, now in zip(parameters, old.arguments, new.arguments, strict=False)
        if isinstance(now, LocalArgument) and now != was
    }


def rebound(subject: Subject, case: Case, parameters: Sequence[Variable]) -> tuple[Argument, ...]:
    """The subject's arguments, but for those to which the case gives another value."""
    kept = {
        argument.name: argument
        for argument in subject.runnable.arguments
        if case.args.get(argument.name) == subject.case.args.get(argument.name)
    }
    changed = [parameter for parameter in parameters if parameter.name not in kept]
    values = {parameter.name: case.args[parameter.name] for parameter in changed}
    kept |= {
        argument.name: argument for argument in bind(replace(case, args=values), changed, None)
    }
    return tuple(kept[parameter.name] for parameter in parameters)


def _why_absent(program: Program, kernel: str) -> str:
    unit = program.unit
    reasons = (unit.why(one) for one in unit.skipped if one.function == kernel) if unit else ()
    return next(iter(reasons), f"it finds no kernel {kernel}")


def _survey(program: Program, runnable: Runnable) -> Survey | None:
    """What children do is beyond it, so a kernel that launches some gets none."""
    if program.unit is None or program.problem or runnable.queue:
        return None
    return Survey(program.unit, runnable.kernel)


def _is_binary_with_local_memory(worker: Worker, runnable: Runnable) -> bool:
    if not runnable.binary:
        return False
    return (worker.call(kernel_resources, runnable).local_memory_bytes or 0) > _RESERVED_LOCAL_BYTES


def _choose_kernel(case: Case, names: list[str]) -> str:
    path = case.source.path
    if not names:
        raise InputError(f"{path} has no kernel.")
    if (kernel := case.kernel or default_kernel(names)) and kernel in names:
        return kernel
    if case.kernel is None:
        how = f'kernel = "NAME" in {case.path}' if case.path else "--kernel NAME"
        raise InputError(f"{path} has several kernels: {', '.join(names)}. Pick one with {how}.")
    near = difflib.get_close_matches(case.kernel, names, 1)
    hint = f"Did you mean {near[0]}?" if near else f"It has: {', '.join(names)}."
    raise InputError(f"{path} has no kernel '{case.kernel}'. {hint}")


def check_memory(runnable: Runnable, device: DeviceInfo) -> None:
    for buffer in runnable.buffers:
        if device.max_allocation_bytes and buffer.nbytes > device.max_allocation_bytes:
            raise InputError(
                f"Argument {buffer.name} needs {size(buffer.nbytes)}; the largest buffer on "
                f"{device.name} is {size(device.max_allocation_bytes)}."
            )
    total = sum(buffer.nbytes for buffer in runnable.buffers)
    if device.global_memory_bytes and total > device.global_memory_bytes:
        raise InputError(
            f"The buffers need {size(total)}; {device.name} has {size(device.global_memory_bytes)}."
        )
