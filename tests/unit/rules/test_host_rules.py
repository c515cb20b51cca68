"""Host rules, on traces that are made up."""

import numpy as np
import pytest

from clwhy.rules.early_binary import early_binary
from clwhy.rules.host.host_trace import HostTrace
from clwhy.rules.ignored_error import ignored_error
from clwhy.rules.redundant_transfer import redundant_transfer
from clwhy.rules.unfinished_timing import unfinished_timing
from clwhy.trace.format import CHECKED, GEOMETRY, NO_EFFECT, ApiCall
from clwhy.trace.read import CALL, Process


def test_reads_from_the_same_line_are_not_counted_as_writes():
    calls = np.zeros(8, CALL)
    calls["call"] = [ApiCall.EnqueueWriteBuffer, ApiCall.EnqueueReadBuffer] * 4
    calls["flags"][2::2] = CHECKED | NO_EFFECT
    process = Process(1, "p", [], calls, np.zeros(0), np.zeros(0), [()])
    [finding] = redundant_transfer(HostTrace(process))
    assert finding.message.startswith("3 of 4 writes")


def test_failed_releases_matter_only_if_work_follows():
    for write_at, errors in ((0, 0), (4, 1)):
        calls = np.zeros(5, CALL)
        calls["index"], calls["call"], calls["status"] = range(5), ApiCall.ReleaseMemObject, -38
        calls["call"][write_at], calls["status"][write_at] = ApiCall.EnqueueWriteBuffer, 0
        process = Process(1, "p", [], calls, np.zeros(0, GEOMETRY), np.full(5, -1), [()])
        assert len(list(ignored_error(HostTrace(process, ended_well=True)))) == errors


@pytest.mark.parametrize(
    ("order", "basis"),
    [("fetch create", "estimate"), ("load create", "measured"), ("fetch create fetch", None)],
)
def test_a_driver_that_compiles_when_a_kernel_is_created(order, basis):
    kinds = {
        "fetch": ApiCall.GetProgramInfo,
        "load": ApiCall.CreateProgramWithBinary,
        "create": ApiCall.CreateKernel,
    }
    calls = np.zeros(len(order.split()), CALL)
    calls["call"], calls["start"] = [kinds[word] for word in order.split()], range(len(calls))
    calls["end"], calls["subject"], calls["detail"] = calls["start"] + 0.5, 7, 7
    process = Process(1, "p", [], calls, np.zeros(0, GEOMETRY), np.full(len(calls), -1), [()])
    found = [(one.cost_s, one.cost_basis) for one in early_binary(HostTrace(process))]
    assert found == [(0.5, basis)] * bool(basis)


def test_a_stopwatch_misses_all_the_work_up_to_a_read_that_does_not_block():
    calls = np.zeros(5, CALL)
    launch, clock = ApiCall.EnqueueNDRangeKernel, ApiCall.ClockReads
    calls["call"] = [clock, launch, launch, ApiCall.EnqueueReadBuffer, clock]
    calls["start"] = calls["end"] = np.arange(5) * 1e-6
    calls["ran_from"][1:4], calls["ran_to"][1:4], calls["took"][1:4] = (1, 2, 3), (2, 3, 4), 1
    process = Process(1, "p", [], calls, np.zeros(0, GEOMETRY), np.full(5, -1), [()])
    assert [one.cost_s for one in unfinished_timing(HostTrace(process))] == [3]


@pytest.mark.parametrize(("readings", "found"), [(1, 0), (2, 1)])
def test_one_reading_in_each_round_is_no_stopwatch(readings, found):
    calls = np.zeros(7, CALL)
    calls["call"][::2], calls["call"][1::2] = ApiCall.ClockReads, ApiCall.EnqueueNDRangeKernel
    calls["start"] = calls["end"] = np.arange(7) * 1e-6
    calls["amount"], calls["ran_from"], calls["took"] = readings, range(7), 1
    calls["ran_to"] = calls["ran_from"] + 1
    process = Process(1, "p", [], calls, np.zeros(0, GEOMETRY), np.full(7, -1), [()])
    assert len(list(unfinished_timing(HostTrace(process)))) == found


def test_an_early_query_costs_its_own_command_though_the_address_is_reused():
    calls = np.zeros(5, CALL)
    launch, query = ApiCall.EnqueueNDRangeKernel, ApiCall.GetEventProfilingInfo
    calls["call"] = [launch, launch, query, query, launch]
    calls["start"] = calls["end"] = range(5)
    calls["event"][[0, 1, 4]] = calls["subject"][2:4] = 0x1000
    calls["took"], calls["timed"], calls["status"][2:4] = [1, 2, 0, 0, 4], True, -7
    process = Process(1, "p", [], calls, np.zeros(0, GEOMETRY), np.full(5, -1), [()])
    [finding] = unfinished_timing(HostTrace(process))
    assert (finding.cost_s, finding.cost_basis) == (2, "measured")
