"""Which of the host's time each of its fixes is measured by."""

from types import SimpleNamespace as Stub

from clwhy.workflows.optimize.host_fixes import host_fixes

RUN = Stub(host=Stub(setup_s=1, first_use_s=2, other_calls_s=4, transfers_s=8))


def costs(*findings):
    report = Stub(findings=[Stub(id=id, kernel=None, section="main") for id in findings])
    return {one.name: one.cost_s(RUN) for one in host_fixes(report, [])}


def test_the_pool_gets_no_credit_for_staged_transfers():
    assert costs("allocation-churn") == {"reuse-buffers": 15}
    both = costs("allocation-churn", "pageable-transfer")
    assert both == {"reuse-buffers": 7, "pinned-staging": 8}
