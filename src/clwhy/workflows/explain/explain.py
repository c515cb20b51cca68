"""Explains a case: measure, suspect, experiment, report."""

import dataclasses
import time

from clwhy.measure.launch import measure
from clwhy.measure.subject import Subject, prepare, with_unordered_lists
from clwhy.records.case import Case
from clwhy.records.explanation import Explanation
from clwhy.records.hardware import Target
from clwhy.runtime.worker import Worker
from clwhy.workflows.explain.dispatching import fixed_case
from clwhy.workflows.explain.examine import Terms, examine
from clwhy.workflows.explain.offloading.choice import Cpu, choose_cpu
from clwhy.workflows.explain.remedies import Fix
from clwhy.workflows.explain.sequences.explain import explain_sequence

_GPU_BUDGET_S, _CPU_BUDGET_S = 18.0, 30.0  # CPU runtimes build and run more slowly
_TARGET_BUDGET_S = 18.0
_USUAL_MEASURING_S = 2.0


def explain(
    worker: Worker,
    case: Case,
    target: Target | None = None,
    budget_s: float | None = None,
    keep_accuracy: bool = False,
    cpu: str | None = None,
    tolerance: float | None = None,
) -> tuple[Explanation, Case | None]:
    """Also returns the case with all its fixes made, if there are any.

    With a target, fixes are verified here and their gains modelled: these times prove nothing.
    `cpu` names the device to set it against; "none" skips that.
    """
    rival = choose_cpu(worker, target, cpu)
    terms = terms_of(worker, target, budget_s, keep_accuracy, tolerance)
    if case.launches:
        return explain_sequence(worker, case, terms, rival)
    subject = prepare(worker, case, target)
    result, fix = explain_launch(worker, subject, terms, rival)
    return result, fixed_case(subject, fix.package) if fix else None


def terms_of(
    worker: Worker,
    target: Target | None,
    budget_s: float | None,
    keep_accuracy: bool = False,
    tolerance: float | None = None,
) -> Terms:
    is_gpu = worker.device.kind == "gpu" and not target
    usual_s = _TARGET_BUDGET_S if target else _GPU_BUDGET_S if is_gpu else _CPU_BUDGET_S
    given_s = usual_s if budget_s is None else budget_s
    return Terms(target, given_s, keep_accuracy, tolerance, is_gpu and budget_s is None)


def explain_launch(
    worker: Worker, subject: Subject, terms: Terms, rival: Cpu | None = None
) -> tuple[Explanation, Fix | None]:
    """With the best fix that the terms admit."""
    began, subject = time.monotonic(), with_unordered_lists(subject)
    measured = measure(worker, subject, terms.target, terms.timing_s)
    if terms.covers_measuring:  # verifying a fix takes about as long as measuring did
        overrun_s = max(2 * (time.monotonic() - began - _USUAL_MEASURING_S), 0)
        left_s = max(terms.budget_s - overrun_s, terms.budget_s / 2)
        terms = dataclasses.replace(terms, budget_s=left_s)
    result, remedies = examine(worker, subject, measured, terms, rival=rival)
    return result, remedies.combined
