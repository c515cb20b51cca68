"""Starts a program that cannot outlive clwhy. `subprocess` would take 10 ms to import."""

import ctypes
import errno
import os
import signal
from collections.abc import Sequence

_PR_SET_PDEATHSIG = 1


def start_bound(command: Sequence[str], environment: dict[str, str]) -> int:
    """Its process id. The caller has no other thread."""
    parent, (errors, to_parent) = os.getpid(), os.pipe()
    on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if ignored, the status is lost
    if pid := os.fork():
        os.close(to_parent)
        error = os.read(errors, 1)
        os.close(errors)
        if not error:
            return pid
        os.waitpid(pid, 0)
        raise OSError(error[0], os.strerror(error[0]))
    try:
        signal.signal(signal.SIGCHLD, on_child)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
            signal.signal(number, signal.SIG_DFL)
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() == parent:
            os.execvpe(command[0], [*command], environment)
    except (OSError, ValueError) as failure:  # the latter: its name is empty
        os.write(to_parent, bytes([getattr(failure, "errno", errno.ENOENT)]))
    finally:
        os._exit(127)
