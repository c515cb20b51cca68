"""The worker process: reads jobs from its parent and runs them on a device."""

import functools
import importlib
import json
import logging
import os
import pickle
import queue
import shutil
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from clwhy.records.errors import BuildError, ClwhyError, DeviceError
from clwhy.runtime.head_start import HeadStart, open_early
from clwhy.runtime.icd import register_hidden_nvidia
from clwhy.runtime.scratch import full_disk


class _Relay(logging.Handler):
    def __init__(self, send: Callable[[str, object], None]):
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send("warning", record.getMessage().removeprefix("warning: "))


def main(scratch: Path, start: HeadStart | None, wanted: str | None) -> None:
    # Drivers and kernels print to stdout, so replies get a descriptor of their own.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def send(kind: str, payload: object) -> None:
        try:
            replies.write(pickle.dumps((kind, payload)))
            replies.flush()
        except BrokenPipeError:
            _end(scratch)

    logging.getLogger("clwhy").addHandler(_Relay(send))
    # pyopencl's own cache would hide build logs and build times.
    os.environ["PYOPENCL_NO_CACHE"] = "1"
    hidden_driver = register_hidden_nvidia(scratch)
    early = open_early(start, wanted) if start else None
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(jobs, scratch), daemon=True).start()

    # Imported late: the loader reads the environment once.
    from clwhy.runtime.build_trial import build_failure
    from clwhy.runtime.device import Device, DriverError, adopt_context, open_context
    from clwhy.runtime.discovery import find_devices

    if start:
        importlib.import_module(start.module)
    found, notices = find_devices()
    opened = early.result() if early else {}
    send("result", ([info for info, _ in found], [*filter(None, [hidden_driver]), *notices]))

    device, step = None, "opening the device"

    @functools.lru_cache(maxsize=1)  # a GPU's takes long to make
    def context_of(handle: Any) -> Any:
        is_open = opened and handle.int_ptr in opened
        return adopt_context(opened.pop(handle.int_ptr)) if is_open else open_context(handle)

    def announce(next_step: str) -> None:
        nonlocal step
        step = next_step
        send("step", step)

    while True:
        index, job, args, kwargs = jobs.get()
        try:
            info, handle = found[index]
            if job is None:  # a trial, which does not tie the process to this device
                send("result", build_failure(functools.partial(context_of, handle)))
                continue
            device = device or Device(info, handle, announce, context_of(handle))
            send("result", job(device, *args, **kwargs))
        except BuildError as error:
            send("error", BuildError("\n".join([str(error), *full_disk(scratch)])))
        except ClwhyError as error:
            send("error", error)
        except (DriverError, MemoryError) as error:
            # A fault poisons the context: every later call would fail too.
            cause = str(error) or "out of memory"
            send("fatal", DeviceError(f"The driver failed while {step}: {cause}"))
        except OSError as error:
            told = [f"A file could not be used while {step}: {error}.", *full_disk(scratch)]
            send("error", DeviceError(" ".join(told)))


def _listen(jobs: queue.SimpleQueue[Any], scratch: Path) -> None:
    """The pipe closes when the parent dies, however it dies. A hung kernel must not outlive it."""
    requests = os.fdopen(os.dup(0), "rb")
    try:
        while True:
            jobs.put(pickle.load(requests))
    except (EOFError, pickle.UnpicklingError):
        _end(scratch)
    finally:
        os.killpg(0, signal.SIGKILL)


def _end(scratch: Path) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    head_start, name = json.loads(sys.argv[2])
    main(Path(sys.argv[1]), head_start and HeadStart(*head_start), name)
