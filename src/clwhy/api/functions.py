"""The public functions. docs/python.md is their manual."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray

from clwhy.api import requests, results
from clwhy.api.arguments import Arrays
from clwhy.api.isolation import Progress, call_isolated
from clwhy.api.outputs import check_receivers, deliver
from clwhy.api.requests import LaunchArguments, checked, device_name, listed
from clwhy.api.results import presented
from clwhy.api.streams import Stream, inherited
from clwhy.api.wording import with_keywords
from clwhy.records.errors import BuildError, ClwhyError, InputError
from clwhy.records.limits import (
    DEFAULT_CAPTURE_TIMEOUT_S,
    DEFAULT_OPTIMIZE_BUDGET_S,
    DEFAULT_TIMEOUT_S,
)
from clwhy.records.stored import read_result
from clwhy.runtime.scratch import scratch_folder
from clwhy.workflows.optimize.request import OptimizeRequest
from clwhy.workflows.peak.peak import PeakRequest
from clwhy.workflows.run.request import RunRequest

TextOrPath = str | os.PathLike[str]
Sizes = int | Sequence[int]
Args = Sequence[Any] | Mapping[str, Any]


def explain(
    source: TextOrPath,
    *,
    kernel: str | None = None,
    global_size: Sizes | None = None,
    local_size: Sizes | None = None,
    offset: Sizes | None = None,
    args: Args | None = None,
    options: str | Sequence[str] = "",
    device: int | str | None = None,
    target: TextOrPath | None = None,
    cpu: int | TextOrPath | None = None,
    budget_s: float | None = None,
    keep_accuracy: bool = False,
    tolerance: float | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    progress: Progress | None = None,
) -> results.ExplainResult:
    """Tells why one launch of a kernel is slow, and tries the fixes.

    Args:
        source: The kernel's text, or the path of a kernel file or a case file.
        kernel: Its name, if the source has several.
        global_size: The work-items. Like all the launch's keywords, it overrides a case file.
        local_size: The group. By default the driver picks.
        offset: The first global id.
        args: NumPy arrays and numbers, as a list in order or a dict by name. They are never
            changed. "local:N" gives N elements of local memory.
        options: Build options, such as "-DTILE=16".
        device: An index or part of a name. By default the best GPU, else the CPU.
        target: Answer for hardware that is not here: a catalogue name, or a file.
        cpu: The CPU to set the device against: an index, part of a name, a saved peak result,
            or "none".
        budget_s: For the profile and the experiments; 0 for none. By default 10 on a GPU, else 30.
        keep_accuracy: Try no change that trades accuracy.
        tolerance: Lets approximate fixes be combined, up to this relative error in each element.
        timeout_s: The deadline for each step on the device.
        progress: Called with a line of text at each step, such as `print`.

    Raises:
        InputError: The source, the launch or an argument is wrong.
        DeviceError: The kernel did not build, hung or crashed, or the driver failed.
    """
    asked = checked(
        requests.ExplainRequest,
        device=device_name(device),
        target=target,
        cpu=device_name(cpu),
        timeout_s=timeout_s,
        budget_s=budget_s,
        keep_accuracy=keep_accuracy,
        tolerance=tolerance,
    )
    launch = LaunchArguments(source, kernel, global_size, local_size, offset, args, options)
    return presented(_call("explain", [launch, asked], progress), results.ExplainResult)


def run(
    command: TextOrPath | Sequence[TextOrPath | float],
    *,
    out: TextOrPath = "clwhy-run",
    kernels: int = 3,
    budget_s: float | None = None,
    capture_limit_mb: int = 2000,
    capture_timeout_s: float = DEFAULT_CAPTURE_TIMEOUT_S,
    rerun: bool = False,
    trace_only: bool = False,
    target: TextOrPath | None = None,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    progress: Progress | None = None,
) -> results.RunResult:
    """Tells why a whole program is slow. If the program fails, see `result.exit_code`.

    Args:
        command: The program and its arguments, as a list. No shell reads them.
        out: The folder for the report, the trace and the cases.
        kernels: Explain so many of the hottest kernels.
        budget_s: For each kernel's profile and experiments; 0 for none.
        capture_limit_mb: For all the captured data.
        capture_timeout_s: Give up a capture after this wait.
        rerun: Allow a second run, to capture typical launches.
        trace_only: Never pause the program, and explain nothing.
        target: Explain the kernels for this device, by the model. The run's times stay measured.
        stdin: The program's: an open file, or `subprocess.DEVNULL`. By default your process's.
        stdout: Likewise.
        stderr: Likewise, or `subprocess.STDOUT`.
        timeout_s: The deadline for each of clwhy's own steps on the device. The program has none.
    """
    with _in_callers_terms():
        asked = checked(
            RunRequest,
            command=requests.command_words(command),
            kernels=kernels,
            budget_s=budget_s,
            capture_limit_mb=capture_limit_mb,
            capture_timeout_s=capture_timeout_s,
            timeout_s=timeout_s,
            trace_only=trace_only,
            rerun=rerun,
            for_page=False,
            target=target,
        )
    with inherited(stdin, stdout, stderr) as given:
        result = _call("run", [asked, _folder(out), given], progress, given.descriptors)
    return presented(result, results.RunResult)


def optimize(
    command: TextOrPath | Sequence[TextOrPath | float],
    *,
    out: TextOrPath = "clwhy-optimize",
    compare: TextOrPath | Sequence[TextOrPath] = (),
    tolerance: float | None = None,
    budget_s: float = DEFAULT_OPTIMIZE_BUDGET_S,
    apply: bool = False,
    capture_limit_mb: int = 2000,
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    progress: Progress | None = None,
) -> results.OptimizeResult:
    """Makes a program faster, and measures it there. It runs the program several times.

    Args:
        command: The program and its arguments, as a list. No shell reads them.
        out: The folder for the fixes, which `clwhy exec` takes, the patches and the report.
        compare: Files that the program writes, and that must stay the same.
        tolerance: Allow approximate changes, up to this relative error in each element.
        budget_s: For the search, over all kernels.
        apply: Make the patches in the program's own files.
        capture_limit_mb: For all the captured data.
        stdin: An open file, or `subprocess.DEVNULL`. Each run gets the same input.
        stdout: Likewise, for the first run. The output of the others is dropped.
        stderr: Likewise, or `subprocess.STDOUT`.
        timeout_s: The deadline for each of clwhy's own steps on the device.
    """
    with _in_callers_terms():
        asked = checked(
            OptimizeRequest,
            command=requests.command_words(command),
            budget_s=budget_s,
            tolerance=tolerance,
            compare=[compare] if isinstance(compare, str | os.PathLike) else compare,
            capture_limit_mb=capture_limit_mb,
            timeout_s=timeout_s,
            apply=apply,
        )
    with inherited(stdin, stdout, stderr) as given:
        result = _call("optimize", [asked, _folder(out), given], progress, given.descriptors)
    return presented(result, results.OptimizeResult)


def _folder(out: object) -> Path:
    if not isinstance(out, str | os.PathLike) or not os.fspath(out):
        raise InputError("out: it takes the path of a folder.")
    return Path(out)


def check(
    source: TextOrPath | Iterable[TextOrPath],
    *,
    target: TextOrPath | None = None,
    options: str | Sequence[str] = "",
    hosts: bool = False,
    join: bool = False,
    progress: Progress | None = None,
) -> results.CheckResult:
    """Tells what the source alone shows. It needs no device. See `result.findings`.

    Args:
        source: A kernel's text, or the paths of kernel files, hosts, case files and folders.
        target: The hardware to judge for: a catalogue name, or a file. By default any GPU.
        options: Build options, such as "-DTILE=16".
        hosts: In folders, also check the kernels in the strings of C, C++ and Python files.
        join: Check the files as one program, joined in their order.

    Raises:
        InputError: A file is absent, or is no text or no valid case. Code that does not parse
            raises nothing: its entry in `result.files` has the `problem`.
    """
    asked = requests.check_request(source, target, options, hosts=hosts, join=join)
    return presented(_call("check", [asked], progress), results.CheckResult)


def tune(
    source: TextOrPath,
    *,
    kernel: str | None = None,
    global_size: Sizes | None = None,
    local_size: Sizes | None = None,
    offset: Sizes | None = None,
    args: Args | None = None,
    options: str | Sequence[str] = "",
    space: Mapping[str, Any] | None = None,
    device: int | str | None = None,
    budget_s: float = 60.0,
    jobs: int | None = None,
    seed: int = 0,
    fresh: bool = False,
    tolerance: float | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    progress: Progress | None = None,
) -> results.TuneResult:
    """Searches launch shapes, -D values and build options. The launch is given as to `explain`.

    Args:
        space: What may change: a case file's [tune] table, as a dict. By default the case
            file's own, else the group's shape.
        budget_s: Time for the search.
        jobs: Processes that build. By default as cores and memory allow.
        seed: For the order of the search.
        fresh: Forget what earlier searches of this launch measured.
        tolerance: Allow approximate candidates, up to this relative error in each element.
    """
    asked = checked(
        requests.TuneRequest,
        space=space,
        device=device_name(device),
        timeout_s=timeout_s,
        budget_s=budget_s,
        jobs=jobs,
        seed=seed,
        fresh=fresh,
        tolerance=tolerance,
    )
    launch = LaunchArguments(source, kernel, global_size, local_size, offset, args, options)
    return presented(_call("tune", [launch, asked], progress), results.TuneResult)


def verify(
    old: TextOrPath | Mapping[str, Any],
    new: TextOrPath | Mapping[str, Any],
    *,
    kernel: str | None = None,
    global_size: Sizes | None = None,
    local_size: Sizes | None = None,
    offset: Sizes | None = None,
    args: Args | None = None,
    options: str | Sequence[str] = "",
    tolerance: float | None = None,
    device: int | str | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    progress: Progress | None = None,
) -> results.VerifyResult:
    """Checks that a rewrite gives the original's output, and times it. See `result.agrees`.

    The launch's keywords are those of `explain`, and hold for both.

    Args:
        old: The original: a kernel's text, or the path of a kernel file or a case file. Or a dict
            of "source" and any of the launch's keywords, which then hold for this one alone.
        new: The rewrite, in the same forms. It runs on the original's data.
        tolerance: Allow this relative error in each element.
    """
    asked = checked(
        requests.OnDevice, device=device_name(device), timeout_s=timeout_s, tolerance=tolerance
    )
    both = LaunchArguments(None, kernel, global_size, local_size, offset, args, options)
    sides = both.side("old", old), both.side("new", new)
    return presented(_call("verify", [*sides, asked], progress), results.VerifyResult)


def split(
    source: TextOrPath,
    *,
    kernel: str | None = None,
    global_size: Sizes | None = None,
    local_size: Sizes | None = None,
    offset: Sizes | None = None,
    args: Args | None = None,
    options: str | Sequence[str] = "",
    devices: Sequence[int | str] = (),
    sub_devices: int | Sequence[int] = (),
    out: Mapping[str, NDArray[Any]] | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    progress: Progress | None = None,
) -> results.SplitResult:
    """Shares one launch among devices. The launch is given as to `explain`.

    Args:
        devices: Indexes or parts of names. By default all distinct hardware.
        sub_devices: Divide one device: into so many equal parts, or into these numbers of units.
        out: Arrays that receive the merged output, by the name of the kernel's parameter.
            With it, a launch that cannot be split raises InputError; without it, the result's
            `refusal` says why.
    """
    check_receivers(out or {})
    asked = checked(
        requests.SplitRequest,
        devices=[device_name(device) for device in listed(devices) or ()],
        sub_devices=listed(sub_devices),
        timeout_s=timeout_s,
        keep_output=bool(out),
    )
    launch = LaunchArguments(source, kernel, global_size, local_size, offset, args, options)
    result, merged = _call("split", [launch, asked], progress)
    if out:
        deliver(result, merged, out)
    return presented(result, results.SplitResult)


def peak(
    *,
    probes: str | Sequence[str] | None = None,
    device: int | str | None = None,
    target: TextOrPath | None = None,
    watts: float | None = None,
    clock_mhz: float | None = None,
    measured_gflops: float | None = None,
    mix: Literal["multiply-add", "scalar", "add"] | None = None,
    threads: int | None = None,
    latency_ns: float | None = None,
    timeout_s: float = DEFAULT_TIMEOUT_S,
    progress: Progress | None = None,
) -> results.PeakResult:
    """Measures a device's ceilings, and explains why they fall short of the advertised peak.

    With `target`, `measured_gflops`, `mix`, `threads` or `latency_ns`, it answers on paper.

    Args:
        probes: Their names, such as ["fp32", "global"], or "all". By default the main ones.
        device: An index or part of a name. By default the best GPU, else the CPU.
        target: Hardware that is not here: a catalogue name, or a file.
        watts: The device's power, where no meter can be read.
        clock_mhz: The true clock, if you know it.
        measured_gflops: An fp32 figure of your own, to be explained.
        mix: What your kernel computes.
        threads: Its work-items, if each runs one dependent chain.
        latency_ns: Your time for one dependent multiply-add.
    """
    everything = isinstance(probes, str) and probes == "all"
    with _in_callers_terms():
        asked = checked(
            PeakRequest,
            only=() if everything or probes is None else listed(probes),
            everything=everything,
            watts=watts,
            clock_mhz=clock_mhz,
            measured_gflops=measured_gflops,
            mix=mix,
            threads=threads,
            latency_ns=latency_ns,
            device=device_name(device),
            target=target,
            timeout_s=timeout_s,
            for_page=True,
        )
    return presented(_call("peak", [asked], progress), results.PeakResult)


def load(path: TextOrPath) -> results.Result:
    """Opens what `Result.save` or any command's --json wrote, or the folder of `clwhy run`."""
    record = read_result(Path(path))
    return presented(record, results.result_class(record))


def _call(
    task: str, asked: list[object], progress: Progress | None, descriptors: Sequence[int] = ()
) -> Any:
    with scratch_folder() as folder:
        arrays = Arrays(Path(folder))
        with _in_callers_terms("devices" if task == "split" else "device", arrays.without_paths):
            sent = [
                one.request(arrays) if isinstance(one, LaunchArguments) else one for one in asked
            ]
            return call_isolated(task, sent, Path(folder), progress, descriptors)


@contextmanager
def _in_callers_terms(
    device_keyword: str = "device", cleaned: Callable[[str], str] = str
) -> Iterator[None]:
    try:
        yield
    except BuildError:  # a compiler's log stays as it is
        raise
    except ClwhyError as error:
        error.args = (with_keywords(cleaned(str(error)), device_keyword),)
        raise
