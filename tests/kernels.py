"""Kernels given as text, made ready for transforms. The kernel is named k, and nothing is built."""

from clwhy.cases.arguments import Runnable
from clwhy.cases.bind import bind
from clwhy.diagnose.subject import Subject
from clwhy.records.case import Case
from clwhy.records.launch import Launch
from clwhy.records.source import Source
from clwhy.source.flatten import flatten
from clwhy.source.program import read_program
from clwhy.source.survey import Survey


def subject_of(text, global_size, local_size=None, offset=None, options=(), **args):
    launch = Launch(*(sizes and tuple(sizes) for sizes in (global_size, local_size, offset)))
    case = Case(Source("k.cl", {"k.cl": text}, tuple(options)), "k", launch, args)
    program = read_program(flatten(case.source), {})
    assert program.problem is None, f"{program.problem}\n{text}"
    survey, parameters = Survey(program.unit, "k"), program.unit.functions["k"].parameters
    runnable = Runnable(program.flat.for_driver, "", "k", launch, bind(case, parameters, survey))
    return Subject(case, program, {}, parameters, survey, runnable)


def kernel_of(*arguments, **args):
    subject = subject_of(*arguments, **args)
    launch = subject.case.launch
    return subject.transformable(launch.local_size or (1,) * len(launch.global_size))
