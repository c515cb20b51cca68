"""Projects whose kernels get a fix, as `optimize` would hand it to the patches."""

import contextlib
import dataclasses
import os
import subprocess
from pathlib import Path

import numpy as np
from kernels import chain_of, subject_of
from traced import ENVIRONMENT, first_cpu

from clwhy.analysis.survey import Survey
from clwhy.cases.load import Flags, load_case
from clwhy.frontend.layout import with_readable_lines
from clwhy.measure.subject import prepare
from clwhy.trace.captures import Saved, saved_launches
from clwhy.trace.format import ApiCall
from clwhy.trace.manifest import Manifest
from clwhy.trace.notes import CaptureNote, KernelNote, SiteNote, SourceNote
from clwhy.trace.read import CALL, Process, read_trace
from clwhy.trace.recording import Inherited, TraceOptions, record
from clwhy.transforms.packaging import package
from clwhy.workflows.home.patches import VerifiedFix


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def untraced_fix(folder, text, *steps, options=(), name="k", site=None, module=None, **args):
    """Of a kernel in that text, as if a program in that folder had launched it.

    `site` is the launch's frame: in Python, or in `module`.
    """
    subject = subject_of(with_readable_lines(text), (64,), (16,), None, options, **args)
    unit, runnable = subject.program.unit, dataclasses.replace(subject.runnable, kernel=name)
    subject = dataclasses.replace(subject, runnable=runnable, survey=Survey(unit, name))
    kernel = KernelNote(1, 1, name, " ".join(options), source=1)
    notes = [kernel, SourceNote(1, str(folder), text)]
    calls = np.zeros(1, CALL)
    calls["call"], calls["code"] = ApiCall.EnqueueNDRangeKernel, 1
    if site:
        notes.append(SiteNote(1, ((str(module), 0),)) if module else SiteNote(1, file=site.file))
    process = Process(1, "host", notes, calls, calls, calls, [(site,) if site else ()])
    capture = CaptureNote(1, 1, "", "program.cl", str(folder), (64,), (16,), (0,), ())
    return VerifiedFix(
        subject, package(chain_of(subject, *steps)), Saved(process, kernel, capture, folder)
    )


def traced(out, working, command, capture_bytes=0):
    """The trace and the output. `run` would drop the captures of kernels that take little time."""
    out.mkdir()
    with (out / "output").open("wb") as output, contextlib.chdir(working):
        inherited = Inherited(stdout=output.fileno(), environment=os.environ | ENVIRONMENT)
        options = TraceOptions(capture_bytes, capture_timeout_s=60, inherited=inherited)
        recording = record(command, out / "trace", options, Manifest(out))
    return read_trace(out / "trace", recording), (out / "output").read_bytes()


def traced_fixes(out, working, command, **steps):
    """Runs the program, and makes those steps on each kernel of that name."""
    trace, _ = traced(out, working, command, 10**8)
    captures = {saved.kernel.name: saved for saved, *_ in saved_launches(trace).values()}
    fixes = []
    for name, some in steps.items():
        saved = captures[name]
        case = load_case(saved.write(saved.folder, Manifest(out)), Flags())
        subject = prepare(first_cpu()[0], case)
        fixes.append(VerifiedFix(subject, package(chain_of(subject, *some)), saved))
    return fixes


def apply_with(tool, made):
    command = {"git": ["git", "apply"], "patch": ["patch", "-p1", "--binary"]}[tool]
    for patch in made.patches:
        text = made.files[patch.name]
        subprocess.run(command, input=text, cwd=patch.folder, check=True, capture_output=True)


def note_ids(fix):
    return [note.id.removeprefix("home.") for note in fix.notes]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
