"""Packaged fixes as a host that follows their code would run them, and as a report gives them."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from msgspec.structs import replace

from clwhy.analysis.survey import Survey
from clwhy.cases.arguments import Call, LocalArgument, Runnable, ScratchArgument
from clwhy.cases.bind import by_name
from clwhy.cases.patch import patch
from clwhy.frontend.options import compiler_options
from clwhy.frontend.program import Program
from clwhy.measure.subject import Subject, invocation, launched, local_arguments
from clwhy.records.case import Case, Stage
from clwhy.records.finding import Dispatch, EarlierKernel, Gain, Scratch
from clwhy.records.launch import Launch
from clwhy.records.note import Note
from clwhy.records.source import Source
from clwhy.records.verification import Verified
from clwhy.transforms.host_code import c_code, python_code
from clwhy.transforms.macro_guard import macro_words
from clwhy.transforms.packaging import SAME_SIZES, Package, launch_words
from clwhy.transforms.preconditions import worded
from clwhy.transforms.registry import stored
from clwhy.verifier.candidate import Exactness, Rewrite
from clwhy.workflows.host_change import host_change

_LOOSEST_FIRST: tuple[Exactness, ...] = ("approximate", "reordered", "identical")


def dispatched(
    original: Runnable, program: Program, packages: Sequence[Package]
) -> Runnable | None:
    """`program` holds all the packages. None if each launch is left to its original kernel."""
    rebuilt = built_from(original, program, packages)
    if original.calls is None:
        return _redirected(rebuilt, packages)
    calls, is_used = list[Call](), False
    for index, call in enumerate(original.calls):
        if new := _redirected(rebuilt.part(index), packages):
            calls += [dataclasses.replace(one, repeat=call.repeat) for one in new.launches]
            is_used = True
        else:
            calls.append(call)
    return dataclasses.replace(rebuilt, calls=tuple(calls)) if is_used else None


def built_from(runnable: Runnable, program: Program, packages: Sequence[Package]) -> Runnable:
    text, options = program.flat.for_driver, compiler_options(program.flat.source.options)
    if not (runnable.emulation and program.unit):
        return dataclasses.replace(runnable, text=text, options=options)
    # This device must see what the target would.
    names = program.unit.functions
    added = {name for name in names for one in packages if name.startswith(one.kernel)}
    emulation = dataclasses.replace(runnable.emulation, kernels=runnable.emulation.kernels | added)
    text = emulation.of(program.unit.expanded.text)
    return dataclasses.replace(runnable, text=text, options=options, emulation=emulation)


def _redirected(launch: Runnable, packages: Sequence[Package]) -> Runnable | None:
    for one in packages:
        if one.chain.original.name == launch.kernel and (call := one.dispatch(invocation(launch))):
            return launched(dataclasses.replace(launch, kernel=one.kernel), call)
    return None


def candidate_of(original: Runnable, program: Program, packages: Sequence[Package]) -> Rewrite:
    return rewrite_of(original, program, packages, lambda one: dispatched(one, program, packages))


def rewrite_of(
    original: Runnable,
    program: Program,
    packages: Sequence[Package],
    dispatch: Callable[[Runnable], Runnable | None],
) -> Rewrite:
    runnable = dispatch(original)
    assert runnable, "a fix's guard holds for the launch that it was made for"
    unit = None if program.problem else program.unit
    surveys = {
        call.kernel: Survey(unit, call.kernel) if unit and not call.nests else None
        for call in runnable.launches
    }
    levels = {one.chain.exactness for one in packages}
    exactness = next((level for level in _LOOSEST_FIRST if level in levels), _LOOSEST_FIRST[-1])
    return Rewrite(runnable, surveys, exactness, dispatch)


def fixed_case(subject: Subject, package: Package) -> Case:
    """The subject's case, launching the fix."""
    case, call = subject.case, package.chain.kernel.call
    fixed = launched(dataclasses.replace(subject.runnable, kernel=package.kernel), call)
    resized = local_arguments(subject.runnable, fixed, subject.parameters)
    launch = call.launch if package.chain.changes_launch else case.launch
    source = with_users_options(subject, package.source)
    alone = replace(case, source=source, kernel=package.kernel, launch=launch)
    if not fixed.ahead:
        return replace(alone, args=case.args | resized | _views(package))
    alone = replace(
        alone, args=by_name(case.args, subject.parameters) | subject.runnable.inferred_args
    )
    alone, stages = staged(alone, subject, package, Stage(package.kernel, launch))
    return replace(alone, launches=stages, outputs=outputs_of(case, subject.runnable))


def with_users_options(subject: Subject, fixed: Source) -> Source:
    """And a fix's own. For a target, others stood in for them on this device."""
    added = (one for one in fixed.options if one not in subject.program.flat.source.options)
    return replace(fixed, options=(*subject.case.source.options, *added))


def staged(
    case: Case, subject: Subject, package: Package, stage: Stage
) -> tuple[Case, tuple[Stage, ...]]:
    """What stands for one launch of the case, and the case with their scratch buffers."""
    was, survey = subject.runnable, package.chain.kernel.survey
    now, args, own = _redirected(was, [package]), dict(case.args), dict(stage.args)
    if now is None:
        return case, (stage,)
    own = by_name(own, subject.parameters) if now.ahead else own  # positions will differ
    strides = {p.name: p.type.stride for p in (survey.parameters if survey else subject.parameters)}
    for one in (a for a in now.arguments if isinstance(a, ScratchArgument)):
        names = (f"{one.name}{number or ''}" for number in itertools.count())
        name = next(name for name in names if name not in args)
        args[name] = f"zeros:{-(-one.nbytes // strides[one.name])}"
        own |= {one.name: {"same_as": name}} if name != one.name else {}
    stages = []
    for call in now.launches:
        resized = {
            one.name: f"local:{-(-one.nbytes // strides[one.name])}"
            for one in call.arguments
            if isinstance(one, LocalArgument) and one not in was.arguments
        }
        taken = {one.name for one in call.arguments}
        given = {name: own[name] for name in own if name in taken or not now.ahead}
        launch = stage.launch if call.launch == was.launch else call.launch
        stages.append(Stage(call.kernel, launch, given | resized | _views(package), stage.repeat))
    return replace(case, args=args), tuple(stages)


def _views(package: Package) -> dict[str, Any]:
    """As a case gives them."""
    views = package.chain.launch_map.views
    return {one.name: {"view": one.buffer, "order": one.order, "type": one.type} for one in views}


def outputs_of(case: Case, runnable: Runnable) -> tuple[str, ...] | None:
    """Named, so that a fix's scratch is none of them."""
    written = tuple(buffer.name for buffer in runnable.buffers if buffer.writes)
    return case.outputs or (written if all(name.isidentifier() for name in written) else None)


def fix_fields(
    before: Case,
    after: Case,
    made: Sequence[tuple[Subject, Package]],
    gain: Gain | None,
    verified: Verified,
    fusions: Sequence[tuple[Package, Dispatch]] = (),
) -> dict[str, Any]:
    """Those that a Finding and a Combined have in common."""
    diff = patch(before, after)
    dispatch = tuple(_dispatch(*pair) for pair in made if pair[1].needs_host)
    dispatch = (*(one for _, one in fusions), *dispatch)
    packages = [*(package for package, _ in fusions), *(package for _, package in made)]
    change = host_change(before, after)
    return {
        "gain": gain,
        "patch": diff.shown if diff else None,
        "patch_folder": diff.folder if diff else None,
        "host_change": Note("explain.guarded", change=change) if change and dispatch else change,
        "launch": _launch_of_old_name(*made[0]) if made else before.launch,
        "output": verified.output,
        "assumption": _assumption([package for _, package in made]),
        "trades_accuracy": verified.approximate,
        "admitted": verified.admitted,
        "dispatch": dispatch,
        "transforms": tuple(stored(step) for package in packages for step in package.chain.steps),
        "stress_tests": verified.stress_tests,
        "changes": None if fusions else _changes(made),
        "macros": tuple(macro_words([m for _, p in made if not p.needs_host for m in p.macros])),
    }


def _assumption(packages: Sequence[Package]) -> str | None:
    if any(not one.chain.original.survey for one in packages):
        return Note("explain.source-unread")
    return Note("explain.one-build") if any(one.is_for_one_build for one in packages) else None


def _launch_of_old_name(subject: Subject, package: Package) -> Launch:
    return subject.case.launch if package.is_beside else fixed_case(subject, package).launch


def _changes(made: Sequence[tuple[Subject, Package]]) -> str | None:
    if all(package.source == package.chain.kernel.source for _, package in made):
        return None
    bare = ((replace(subject.case, path=None), package.chain) for subject, package in made)
    diffs = (patch(case, replace(case, source=chain.kernel.source)) for case, chain in bare)
    return "".join(diff.shown for diff in diffs if diff) or None


def _dispatch(subject: Subject, package: Package) -> Dispatch:
    chain, call = package.chain, package.chain.kernel.call
    earlier = (
        EarlierKernel(
            package.kernel + one.suffix,
            one.parameters,
            made.launch,
            launch_words(chain, one.launch_map) or SAME_SIZES,
        )
        for one, made in zip(chain.launch_map.earlier, call.earlier, strict=True)
    )
    scratch = chain.launch_map.scratch
    return Dispatch(
        kernel=subject.kernel,
        fixed_kernel=package.kernel,
        launch=chain.kernel.call.launch,
        launch_map=launch_words(chain) or SAME_SIZES,
        guard=tuple(worded(chain.guard)),
        macros=tuple(macro_words(package.macros)),
        c=c_code(package, subject.parameters),
        python=python_code(package, subject.parameters),
        earlier=tuple(earlier),
        scratch=tuple(Scratch(name, call.sizes[name], str(size)) for name, size in scratch),
    )
