"""From a program's trace to a fusion that `exec` runs, and a patch."""

import itertools
import os
import subprocess

from substituted import planned, spied
from traced import ENVIRONMENT, PROGRAMS, compiled

from clwhy.records.finding import Gain
from clwhy.records.optimization import ProgramFix
from clwhy.runtime.worker import Worker
from clwhy.substitution.plan import HostFix
from clwhy.trace.manifest import Manifest
from clwhy.trace.read import read_trace
from clwhy.trace.recording import Inherited, TraceOptions, record
from clwhy.workflows.explain.sequences import fixes
from clwhy.workflows.home.patches import patches
from clwhy.workflows.optimize.candidate import FixOnTrial, kept, revive_displaced
from clwhy.workflows.optimize.fusing import captured_runs, fusion_candidates
from clwhy.workflows.optimize.launch_runs import launch_runs
from clwhy.workflows.run.case_source import CaseWriter
from clwhy.workflows.run.devices import Devices
from clwhy.workflows.run.recovery import Recovery


def test_only_the_patch_drops_stores(tmp_path, monkeypatch):
    factors = itertools.count(2)  # whatever the clock says, each change is faster than the last
    monkeypatch.setattr(fixes, "win", lambda *_: Gain(next(factors), "fix"))
    monkeypatch.chdir(tmp_path)
    source, out = str(PROGRAMS / "chained.cl"), tmp_path / "out"
    out.mkdir()
    command, manifest = [str(compiled("chained")), "handed_on", source], Manifest(out)

    def traced(name, only=()):
        inherited = Inherited(stdout=subprocess.DEVNULL, environment=os.environ | ENVIRONMENT)
        options = TraceOptions(10**7 * bool(only), False, 60, only, inherited)
        return read_trace(out / name, record(command, out / name, options, manifest))

    (run,) = launch_runs(traced("first").processes)
    assert run.private == {(1, 1), (2, 0)}
    with Devices(Worker) as devices, Recovery(print, []) as recovery:
        writer = CaseWriter(devices, manifest, recovery, goes_on=True)
        runs = [
            *captured_runs([run], traced("trace", run.launches), out / "cases", writer, devices)
        ]
        (candidate,) = fusion_candidates(runs, [], None, devices, 600, print)
    assert candidate.is_kept

    other = [command[0], "rounds", source]  # this one reads every buffer
    fixed = spied(other, planned(out, candidate.entry))
    assert fixed.stdout == spied(other).stdout
    assert fixed.uses[candidate.name].substituted == 5

    (patch,) = patches([candidate.for_source]).patches
    assert [name.rpartition("/")[2] for name in patch.files] == ["chained.cl"]
    added = "\n".join(row[1:] for row in patch.text.splitlines() if row.startswith("+"))
    heading, _, fused = added.partition(f"void {candidate.name}(")
    assert "nothing else reads or overlaps c," in " ".join(heading.replace("//", "").split())
    assert "b[i] = " in fused
    assert "c[i]" not in fused


def test_a_kernels_own_fix_returns_when_the_fusion_is_dropped():
    own, fusion = (
        FixOnTrial(HostFix(name, name), ProgramFix(name=name, causes=(), changes=()), len)
        for name in ("own", "fusion")
    )
    own.drop("no-gain", "displaced")
    fusion.displaced = [own]
    assert not revive_displaced([own, fusion])
    fusion.drop("wrong", "differs")
    assert revive_displaced([own, fusion])
    assert kept([own, fusion]) == [own]
    assert not revive_displaced([own, fusion])
