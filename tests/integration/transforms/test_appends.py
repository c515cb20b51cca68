"""A list that groups fill through their queues holds the entries that it did, in any order."""

import numpy as np
import pytest
from jobs import outputs_of
from kernels import agreement, chain_of, is_refused, subject_of, transformable

from clwhy.analysis.appends import unordered_buffers
from clwhy.measure.subject import revise, with_unordered_lists
from clwhy.report.findings import output_words
from clwhy.transforms.memory.queue_appends import QueueAppends
from clwhy.verifier.kernels import Kernels
from clwhy.verifier.original import strays_of

STYLES = {
    "in the index": "if (x[i] > 0.5f) keys[atomic_inc(count)] = i;",
    "in a loop": """
    int at;
    for (int j = 0; j < 4; j++) {
        float v = x[(i + j) % n];
        if (v < 0.3f) continue;
        at = atomic_inc(&count[1]);
        keys[at] = i * 4 + j;
        values[at] = v + x[j];
    }""",
    "several places": """
    const int many = 1 + i % 3;
    const int first = atomic_add(count, many);
    for (int j = 0; j < many; j++)
        keys[first + j] = i * 4 + j;""",
    "bins": """
    int bin = x[i] * 8;
    keys[bin * 128 + atomic_inc(count + bin)] = i;""",
    "bins in a loop": """
    for (int j = i; j < n; j += 100) {
        int bin = x[j] * 8;
        keys[bin * 128 + atomic_inc(count + bin)] = j;
    }""",
    "both ends": """
    if (x[i] < 0.5f)
        keys[atomic_inc(&count[0])] = i;
    else
        keys[1023 - atomic_inc(&count[1])] = -i;""",
}


def subject(body):
    head = "kernel void k(global const float *x, global int *keys, global float *values, "
    start = "global int *count, int n)\n{\n    int i = get_global_id(0);\n    if (i >= n) return;"
    buffers = {"x": "random:256", "keys": "zeros:1024", "values": "zeros:1024", "count": "zeros:8"}
    return subject_of(f"{head}{start}\n    {body.strip()}\n}}\n", (256,), (32,), n=250, **buffers)


@pytest.mark.parametrize("style", STYLES)
def test_the_entries_stay_even_if_the_queue_overflows(worker, style):
    before = with_unordered_lists(subject(STYLES[style]))
    found = agreement(worker, before, chain_of(before, QueueAppends(24, 2)))
    assert found.level == "identical"
    assert "keys" in found.any_order
    assert "order in keys" in output_words(found)


def test_the_guarded_copy_of_a_nearly_empty_queue_stays_in_bounds(worker):
    text = """kernel void k(global const float *x, global int *list, global int *count, int n) {
    const int i = get_global_id(0);
    if (i < n && x[i] > 0.3f)
        list[atomic_inc(count)] = i;
}"""
    before = subject_of(text, (64,), (64,), x=[0.5] * 3, list="zeros:3", count="zeros:1", n=3)
    after = revise(before, chain_of(before, QueueAppends(128)).kernel)
    assert strays_of(worker, Kernels(after.runnable, {"k": after.survey})) == ()


def test_each_entry_stays_in_its_bin(worker):
    before = subject(STYLES["bins"])
    after = revise(before, chain_of(before, QueueAppends(24)).kernel)
    old, new = (worker.call(outputs_of, one.runnable)["keys"] for one in (before, after))
    assert np.array_equal(np.sort(old.reshape(8, -1)), np.sort(new.reshape(8, -1)))


@pytest.mark.parametrize(
    "body",
    [
        "for (int j = 0; j < 4; j++) { keys[i * 4 + atomic_inc(&count[i])] = j; }",
        "for (int j = 0; j < 4; j++) { keys[atomic_inc(&count[2 * i + (x[j] > 0)])] = j; }",
        "if (i == 0) for (int j = 0; j < n; j++) { keys[atomic_inc(count)] = j; }",
        "int b = x[i] * 8; for (int j = 0; j < 4; j++) { keys[atomic_inc(count + b)] = j; }",
        "keys[2 * i + atomic_inc(count + i)] = 1; keys[2 * i + atomic_inc(count + i)] = 2;",
    ],
)
def test_a_bin_that_one_work_item_may_fill_keeps_its_order(body):
    assert is_refused(QueueAppends(24), transformable(subject(body)))
    assert not unordered_buffers(subject(body).survey)


def test_lists_in_any_order_still_pair_their_entries(worker):
    before = with_unordered_lists(subject(STYLES["in a loop"]))
    other = subject(STYLES["in a loop"].replace("i * 4 + j", "(i * 4 + j) ^ 4"))
    chain = chain_of(other, QueueAppends(24))
    assert agreement(worker, before, chain).level == "different"


@pytest.mark.parametrize(
    "body",
    [
        "int at = atomic_inc(count); keys[at] = i; values[i] = keys[0];",
        "int at = atomic_inc(count); keys[at] = count[0];",
        "values[i] = 1; int at = atomic_inc(count); keys[at] = values[i]; ",
        "int at = -1; if (x[i] > 0.5f) at = atomic_inc(count); keys[i] = at;",
        "int at; while ((at = atomic_inc(count)) < n) keys[at] = 1;",
        "for (int j = 0; j < 2; j++) { int at = atomic_inc(count); keys[i] = at; }",
        "keys[atomic_inc(count)] = get_local_id(0);",
    ],
)
def test_stores_that_the_kernel_could_miss_are_not_put_off(body):
    assert is_refused(QueueAppends(24), transformable(subject(body)))


def test_a_ticket_that_picks_the_work_leaves_the_order_defined():
    survey = subject("int at = atomic_inc(count); values[at] = x[at]; keys[at] = i;").survey
    assert [[buffer.name for buffer in parts] for parts in unordered_buffers(survey)] == [["keys"]]
