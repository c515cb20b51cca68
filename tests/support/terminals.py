"""A real pseudo-terminal, and what a reader would see on it."""

import contextlib
import fcntl
import os
import re
import select
import signal
import subprocess
import sys
import termios
import time

CLWHY = [sys.executable, "-m", "clwhy"]
_DEADLINE_S = 180
_PIECES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\r\n]|[^\x1b\r\n]+")


class Terminal:
    """Wider than 80 columns, so that nothing fits only because the terminal says so."""

    def __init__(self, command, env=None, stdout=None, cwd=None):
        self._master, slave = os.openpty()
        termios.tcsetwinsize(slave, (50, 200))
        unset = ("NO_COLOR", "FORCE_COLOR", "COLUMNS")
        inherited = {name: value for name, value in os.environ.items() if name not in unset}
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=slave,
            stdout=stdout or slave,
            stderr=slave,
            cwd=cwd,
            env={**inherited, "TERM": "xterm", **(env or {})},
            start_new_session=True,
            preexec_fn=_take_the_terminal,
        )
        os.close(slave)
        self._bytes = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    @property
    def written(self):
        return self._bytes.decode(errors="replace")

    @property
    def screen(self):
        """The lines that stay, without styles."""
        lines = [""]
        for piece in _PIECES.findall(self.written):
            if piece == "\n":
                lines.append("")
            elif piece == "\x1b[2K":
                lines[-1] = ""
            elif piece == "\x1b[1A":
                lines.pop()
            elif piece[0] not in "\x1b\r":
                lines[-1] += piece
        return "\n".join(lines).strip("\n")

    def type(self, keys):
        os.write(self._master, keys.encode())

    def wait_for(self, pattern):
        deadline = time.monotonic() + _DEADLINE_S
        while not (found := re.search(pattern, self.written)):
            assert self._read(deadline), self.written
        return found

    def finish(self):
        deadline = time.monotonic() + _DEADLINE_S
        while self._read(deadline):
            pass
        return self.process.wait()

    def _read(self, deadline):
        ready, _, _ = select.select([self._master], [], [], max(deadline - time.monotonic(), 0))
        assert ready, self.written
        with contextlib.suppress(OSError):  # Linux's way to say that the other end has closed
            more = os.read(self._master, 65536)
            self._bytes += more
            return bool(more)
        return False


def on_terminal(*arguments, exit_code=0, **options):
    with Terminal([*CLWHY, *arguments], **options) as terminal:
        assert terminal.finish() == exit_code, terminal.screen
    return terminal


def _take_the_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it ignored
