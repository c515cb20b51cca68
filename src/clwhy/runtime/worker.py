"""Runs device work in a child process, because drivers hang and crash.

A job is a module-level function whose first argument is the open Device. Each step that the job
announces has the full deadline. After a hang or a crash, the next job gets a fresh process.
"""

from __future__ import annotations

import contextlib
import functools
import json
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar, cast

from clwhy.records.device import DeviceInfo
from clwhy.records.errors import CrashError, DeviceError, HangError
from clwhy.records.limits import DEFAULT_TIMEOUT_S
from clwhy.records.survey import Anomaly
from clwhy.runtime.choice import builds_nothing, ranked
from clwhy.runtime.scratch import describe_death, full_disk, scratch_folder

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

    from clwhy.runtime.device import Device
    from clwhy.runtime.head_start import HeadStart

_START_TIMEOUT_S = 30.0  # loading Python and the drivers is not the kernel's doing
_EXIT_S = 2.0

P = ParamSpec("P")
R = TypeVar("R")


class Worker:
    """Use as a context manager: leaving it, by Ctrl-C too, ends the process."""

    devices: list[DeviceInfo]
    notices: list[str]  # about the drivers, for the user

    def __init__(
        self,
        wanted: str | None = None,
        timeout_s: float = DEFAULT_TIMEOUT_S,
        on_step: Callable[[str], None] = lambda step: None,
        environment: Mapping[str, str] | None = None,
        head_start: HeadStart | None = None,
    ):
        self.timeout_s = timeout_s
        self.wanted = wanted
        self.on_step = on_step
        self._head_start = head_start
        self._environment = environment or {}
        self._step = ""
        self._faults: dict[int, Anomaly | None] = {}
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        if scratch := self.__dict__.pop("_scratch", None):
            scratch.cleanup()

    @functools.cached_property
    def _scratch(self) -> TemporaryDirectory[str]:
        return scratch_folder()

    @property
    def _log(self) -> Path:
        return Path(self._scratch.name, "worker.log")

    @property
    def device(self) -> DeviceInfo:
        return self.choose(self.wanted)

    def choose(self, wanted: str | None) -> DeviceInfo:
        """The best that `wanted` can mean, of those that build."""
        return next(self.working(ranked(self.devices, wanted)))

    def working(self, devices: Iterable[DeviceInfo]) -> Iterator[DeviceInfo]:
        """Those that build, each tried when it is its turn. Raises if there are only others."""
        passed_over: list[Anomaly] = []
        any_works = False
        for device in devices:
            if fault := self.fault_of(device):
                passed_over.append(fault)
                continue
            any_works = True
            _tell_of(passed_over)
            yield device
        if passed_over and not any_works:
            told = [f"{fault.message} {fault.remedy}" for fault in passed_over]
            raise DeviceError("\n".join([*told, *full_disk(self._log.parent)]))
        _tell_of(passed_over)

    def fault_of(self, device: DeviceInfo) -> Anomaly | None:
        """Why it builds nothing, if so. It is tried once."""
        if device.index not in self._faults:
            try:
                self._send(device, None, (), {})
                self._step = "building an empty kernel"
                said = self._reply(max(self.timeout_s, _START_TIMEOUT_S))
            except (CrashError, HangError) as error:
                said = " ".join(str(error).split())
            self._faults[device.index] = builds_nothing(device, said) if said else None
        return self._faults[device.index]

    def forget_faults(self) -> None:
        """Each device gets another trial, in a new process."""
        self.stop()
        self._faults.clear()

    def use(self, wanted: str) -> None:
        """Later jobs run on this device."""
        if self.choose(wanted) != self.device:
            self.stop()  # a process keeps the device of its first job
        self.wanted = wanted

    def call(
        self, job: Callable[Concatenate[Device, P], R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        self._send(self.device, job, args, kwargs)
        return cast("R", self._reply(self.timeout_s))

    @contextlib.contextmanager
    def deadline(self, most_s: float) -> Iterator[None]:
        """Shortens it for a while: a variant that hangs should not cost the whole of --timeout."""
        usual_s, self.timeout_s = self.timeout_s, min(self.timeout_s, most_s)
        try:
            yield
        finally:
            self.timeout_s = usual_s

    def stop(self) -> int:
        """Ends the process and whatever it started, such as a linker. Returns its status."""
        process, self._process = self._process, None
        if process is None:
            return 0
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):
            process.stdin.close()
        return process.wait()

    def spawn(self) -> subprocess.Popen[bytes]:
        """Starts the process, and does not wait for it. This may come ahead of entering."""
        early = json.dumps([self._head_start, self._head_start and self.wanted])
        with self._log.open("wb") as log:
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", "clwhy.runtime.serve", self._scratch.name, early],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                # A killed linker leaves files.
                env={**os.environ, **self._environment, "TMPDIR": self._scratch.name},
            )
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=_relay, args=(process.stdout, self._messages), daemon=True).start()
        return process

    def _start(self) -> subprocess.Popen[bytes]:
        process = self._process or self.spawn()
        self._step = "loading the OpenCL drivers"
        try:
            self.devices, self.notices = self._reply(max(self.timeout_s, _START_TIMEOUT_S))
        except (CrashError, HangError):
            if not self._head_start:
                raise
            self._head_start = None  # the device's own trial is to show what is wrong with it
            return self._start()
        return process

    def _send(self, device: DeviceInfo, *request: object) -> None:
        process = self._process or self._start()
        assert process.stdin
        # If it has died, the reply says how.
        with contextlib.suppress(BrokenPipeError):
            pickle.dump((device.index, *request), process.stdin)
            process.stdin.flush()

    def _reply(self, timeout_s: float) -> Any:
        while True:
            try:
                kind, payload = self._messages.get(timeout=timeout_s)
            except queue.Empty:
                self.stop()
                raise HangError(
                    f"No answer for {timeout_s:g} s while {self._step}: it hangs, or it needs a "
                    "longer --timeout. The worker process was stopped."
                ) from None
            if kind == "result":
                return payload
            if kind == "step":
                self._step = payload
                self.on_step(payload)
            elif kind == "warning":
                _warn(payload)
            elif kind == "closed":
                raise CrashError(describe_death(self._last_status(), self._step, self._log))
            else:
                if kind == "fatal":
                    self.stop()
                raise payload

    def _last_status(self) -> int:
        """Its pipe closes before it has ended, and killing it then would hide how it died."""
        if process := self._process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_EXIT_S)
        return self.stop()


def _tell_of(passed_over: Iterable[Anomaly]) -> None:
    for fault in passed_over:
        _warn(f"{fault.message} It is not used. `clwhy devices` gives the remedy.")


@functools.cache
def _warn(message: str) -> None:
    """Once, however many workers there are."""
    logging.getLogger("clwhy").warning("warning: %s", message)


def _relay(stream: IO[bytes], messages: queue.SimpleQueue[tuple[str, Any]]) -> None:
    with stream, contextlib.suppress(EOFError, pickle.UnpicklingError):
        while True:
            messages.put(pickle.load(stream))
    messages.put(("closed", None))
