"""The case file, and the record, of a fix that has an earlier launch."""

import dataclasses
import itertools
import math
from types import SimpleNamespace

import pytest
from pipelines import NORM, launch, series_of, top
from sequences import sequence
from staged_kernels import IN_LOCAL_MEMORY, TREE, longest_loop

from clwhy.cases.load import Flags, load_case
from clwhy.cases.patch import apply
from clwhy.records.finding import Gain
from clwhy.records.outputs import Agreement
from clwhy.records.verification import Policy, Verified
from clwhy.transforms.chain import Chain
from clwhy.transforms.packaging import package
from clwhy.transforms.setting import Setting
from clwhy.transforms.stages.split_fold import SplitFold
from clwhy.workflows.explain.dispatching import candidate_of, dispatched, fixed_case
from clwhy.workflows.explain.remedies import Fix, Remedies
from clwhy.workflows.explain.sequences import fixes
from clwhy.workflows.host_change import host_change


def split(subject):
    kernel = subject.transformable(subject.runnable.launch.local_size)
    return package(Chain.start(kernel).then(SplitFold(longest_loop(Setting(kernel)), 4, 4, 3)))


def launches(runnable):
    return [
        (call.kernel, call.launch, call.repeat, [getattr(a, "nbytes", a) for a in call.arguments])
        for call in runnable.launches
    ]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_single_launch_becomes_a_sequence(tmp_path, newline):
    args = top(values="random:4096", sums="zeros:3", slots="local:8", n=4096)
    subject = series_of(sequence(tmp_path, IN_LOCAL_MEMORY, args, launch("k", "[24]", "[8]"))).part(
        0
    )
    path = tmp_path / "k.toml"
    text = f'# Sums.\nsource = "k.cl"\nkernel = "k"\nglobal = [24]\nlocal = [8]\n{args}'
    path.write_text(text, newline=newline)
    subject = dataclasses.replace(subject, case=load_case(path, Flags()))
    fix = split(subject)
    apply(subject.case, fixed_case(subject, fix))
    again = series_of(path)
    assert launches(again.runnable) == launches(dispatched(subject.runnable, fix.program, [fix]))
    assert again.case.outputs == ("sums",)
    assert path.read_bytes().startswith(f"# Sums.{newline}".encode())


def test_each_launch_of_a_sequence_gets_its_earlier_one(tmp_path):
    args = top(a="random:999", b="random:999", first="zeros:1", second="zeros:1", n=999)
    one = launch("k", "[16]", "[16]", energy="a", total="first")
    other = launch("k", "[16]", "[16]", energy="b", total="second", n=500) + "\nrepeat = 3"
    path = sequence(
        tmp_path, TREE, args, one, launch("k", "[8]", "[8]", energy="a", total="b"), other
    )
    series = series_of(path)
    fix = split(series.part(0))
    after = series.launching(fix.source, [fix], {})
    apply(series.case, after)
    again = series_of(path).runnable
    assert [call.kernel for call in again.calls] == [*["k_fast_parts", "k_fast", "k"] * 2][:5]
    assert launches(again) == launches(dispatched(series.runnable, fix.program, [fix]))
    assert "k_fast_parts" in host_change(series.case, after)


def test_a_fusion_and_an_earlier_launch_go_together(tmp_path, monkeypatch):
    """Only the bookkeeping: the clock and the verifier say yes to all."""
    args = top(["total"], x="random:1024", t="zeros:1024", sums="zeros:64", total="zeros:1", n=64)
    last = launch("k", "[16]", "[16]", energy="sums")
    path = sequence(
        tmp_path, NORM + TREE, args, launch("square"), launch("sum", local="[16]"), last
    )
    series, gains = series_of(path), (Gain(factor, "fix") for factor in itertools.count(2))
    verified = Verified(Agreement("identical"), False, True, ())
    verifier = SimpleNamespace(on_the_case=lambda _: None, verify=lambda _: verified)
    monkeypatch.setattr(fixes, "win", lambda *_: next(gains))
    monkeypatch.setattr(fixes, "Verifier", lambda *_: verifier)
    whole, made = fixes.WholeFixes(None, series, Policy(), None), split(series.part(2))
    whole.fuse(math.inf)
    step = SimpleNamespace(cause="underfilled-device", experiment=SimpleNamespace(change="Split."))
    candidate = candidate_of(series.runnable, made.program, [made])
    whole.prove(2, Remedies(combined=Fix((step,), made, candidate, next(gains), verified)))
    whole.combine()
    fusion, staged = whole.combined.dispatch
    assert (fusion.fused_launches, fusion.dropped) == ((1, 2), ("t",))
    assert [(one.kernel, one.arguments) for one in staged.earlier] == [
        ("k_fast_parts", ("energy", "n", "v_parts"))
    ]
    apply(series.case, whole.best_case)
    kernels = [call.kernel for call in series_of(path).runnable.calls]
    assert kernels == ["square_sum_fused", "k_fast_parts", "k_fast"]
