"""Explains a case: measure, suspect, experiment, report."""

from clwhy.measure.launch import measure
from clwhy.measure.subject import prepare, with_unordered_lists
from clwhy.records.case import Case
from clwhy.records.explanation import Explanation
from clwhy.records.hardware import Target
from clwhy.runtime.worker import Worker
from clwhy.workflows.explain.dispatching import fixed_case
from clwhy.workflows.explain.examine import Terms, examine
from clwhy.workflows.explain.offloading.choice import choose_cpu
from clwhy.workflows.explain.sequences.explain import explain_sequence

_GPU_BUDGET_S, _CPU_BUDGET_S = 20.0, 30.0  # CPU runtimes build and run more slowly
_TARGET_BUDGET_S = 20.0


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
    if budget_s is None and target:
        budget_s = _TARGET_BUDGET_S
    elif budget_s is None:
        budget_s = _GPU_BUDGET_S if worker.device.kind == "gpu" else _CPU_BUDGET_S
    terms = Terms(target, budget_s, keep_accuracy, tolerance)
    if case.launches:
        return explain_sequence(worker, case, terms, rival)
    subject = with_unordered_lists(prepare(worker, case, target))
    measured = measure(worker, subject, target, terms.timing_s)
    result, remedies = examine(worker, subject, measured, terms, rival=rival)
    return result, fixed_case(subject, remedies.combined.package) if remedies.combined else None
