"""A sequence made ready to run, and what a change to it or to one launch makes of it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from msgspec.structs import replace

from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import Call, Runnable
from clwhy.cases.bind import by_name
from clwhy.cases.load import blamed_on
from clwhy.cases.sequence import Signature, bind_sequence
from clwhy.frontend.flatten import flatten
from clwhy.frontend.options import compiler_options
from clwhy.frontend.program import read_program
from clwhy.frontend.tree import Variable
from clwhy.measure.subject import (
    Subject,
    check_memory,
    compile_case,
    declare,
    invocation,
    rebound,
)
from clwhy.records.case import Case, Stage
from clwhy.records.hardware import Target
from clwhy.records.source import Source
from clwhy.runtime.signature import kernel_resources
from clwhy.runtime.worker import Worker
from clwhy.transforms.packaging import Package
from clwhy.workflows.explain.dispatching import outputs_of, staged, with_users_options

NAME = "the sequence"


@dataclass(frozen=True)
class Series:
    case: Case
    runnable: Runnable  # the whole
    declared: tuple[Subject, ...]  # each launch's kernel, with no arguments yet

    def __len__(self) -> int:
        return len(self.declared)

    def part(self, index: int) -> Subject:
        """Its case has no file: a change to it is written through `launching`."""
        subject, runnable = self.declared[index], self.runnable.part(index)
        args = _args_of(self.case, self.case.launches[index], subject.parameters)
        case = Case(self.case.source, subject.kernel, runnable.launch, args)
        return dataclasses.replace(subject, case=case, runnable=runnable)

    @property
    def running(self) -> list[int]:
        return [index for index, stage in enumerate(self.case.launches) if stage.repeat]

    def siblings(self, index: int) -> list[int]:
        """The other launches of the same kernel."""
        kernel = self.declared[index].kernel
        return [at for at, one in enumerate(self.declared) if one.kernel == kernel and at != index]

    def changed(self, case: Case) -> Runnable:
        """It keeps the buffers."""
        calls = []
        for index, stage in enumerate(case.launches):
            part, call = self.part(index), (self.runnable.calls or ())[index]
            parameters = part.parameters
            alone = replace(part.case, args=_args_of(case, stage, parameters))
            is_as_written = stage.launch == self.case.launches[index].launch
            launch = call.launch if is_as_written else stage.launch
            arguments = rebound(part, alone, parameters)
            calls.append(Call(call.kernel, launch, arguments, stage.repeat, call.nests))
        return dataclasses.replace(
            self.runnable,
            text=flatten(case.source).for_driver,
            options=compiler_options(case.source.options),
            calls=tuple(calls),
        )

    def launching(
        self, source: Source, packages: Sequence[Package], fused: Mapping[int, Stage | None]
    ) -> Case:
        """The case whose launches are those that a host makes with these fixes.

        `fused` has what stands for some of the launches, by their index.
        """
        source = with_users_options(self.declared[0], source)
        case, stages = replace(self.case, source=source), list[Stage]()
        for index, stage in enumerate(self.case.launches):
            part = self.part(index)
            made: tuple[Stage, ...] = (stage,)
            own = (one for one in packages if one.chain.original.name == part.kernel)
            if index in fused:
                made = tuple(filter(None, [fused[index]]))
            elif fix := next((one for one in own if one.dispatch(invocation(part.runnable))), None):
                case, made = staged(case, part, fix, stage)
            stages += made
        if case.args != self.case.args:
            case = replace(case, outputs=outputs_of(case, self.runnable))
        case = replace(case, launches=tuple(stages))
        return _without_unused(case, self.declared[0].predefined) if fused else case

    @property
    def surveys(self) -> dict[str, Survey | None]:
        return {one.kernel: one.survey for one in self.declared}

    def with_margins(self, part: Runnable) -> Self:
        """The buffers get the spare bytes that this launch was found to need."""
        needed = {buffer.shared: buffer.margin for buffer in part.buffers}
        margins = {b.name: max(b.margin, needed.get(b.name, 0)) for b in self.runnable.buffers}
        return dataclasses.replace(self, runnable=self.runnable.with_margins(margins))


def prepare_series(worker: Worker, case: Case, target: Target | None = None) -> Series:
    compiled = compile_case(worker, replace(case, kernel=None), target)
    by_kernel: dict[str | None, Subject] = {}
    for number, stage in enumerate(case.launches, 1):
        if stage.kernel not in by_kernel:
            with blamed_on(number):
                by_kernel[stage.kernel] = declare(worker, compiled, stage.kernel)
    declared = tuple(by_kernel[stage.kernel] for stage in case.launches)
    buffers, calls = bind_sequence(
        case, [Signature(one.kernel, one.parameters, one.survey) for one in declared]
    )
    runnable = dataclasses.replace(
        compiled.runnable,
        kernel=NAME,
        arguments=buffers,
        calls=tuple(_settled(worker, *pair) for pair in zip(calls, declared, strict=True)),
        queue=next((one.runnable.queue for one in declared if one.runnable.queue), None),
    )
    check_memory(runnable, worker.device)
    return Series(case, runnable, declared)


def _without_unused(case: Case, predefined: Mapping[str, str]) -> Case:
    """A case may hold no argument that none of its kernels takes."""
    unit = read_program(flatten(case.source), predefined).unit
    assert unit
    functions = (unit.functions.get(str(stage.kernel)) for stage in case.launches)
    used = {p.name for function in functions if function for p in function.parameters}
    values = [*case.args.values(), *(v for stage in case.launches for v in stage.args.values())]
    used |= {str(value.get("same_as")) for value in values if isinstance(value, dict)}
    return replace(case, args={name: value for name, value in case.args.items() if name in used})


def _settled(worker: Worker, call: Call, declared: Subject) -> Call:
    """Some drivers refuse to pick the group of a kernel that requires one."""
    launch = call.launch
    if not launch.local_size:
        launch = launch.or_in_groups(
            worker.call(kernel_resources, declared.runnable).required_group
        )
    return dataclasses.replace(call, launch=launch, nests=declared.runnable.queue is not None)


def _args_of(case: Case, stage: Stage, parameters: Sequence[Variable]) -> dict[str, Any]:
    shared = {p.name: case.args[p.name] for p in parameters if p.name in case.args}
    return shared | by_name(stage.args, parameters)
