"""Opens the device for a command, with progress and notices on stderr."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from clwhy.cli.messages import progress, tell
from clwhy.records.errors import DeviceError
from clwhy.records.explanation import Failure
from clwhy.records.json import to_json
from clwhy.runtime.worker import Worker


def open_worker(wanted: str | None, timeout_s: float) -> AbstractContextManager[Worker]:
    return attended(Worker(wanted, timeout_s))


@contextmanager
def attended(worker: Worker, on_start: Callable[[], None] = lambda: None) -> Iterator[Worker]:
    """Enters it. `on_start` is called before a device is chosen."""
    with progress("loading the OpenCL drivers") as worker.on_step, worker:
        for notice in worker.notices:
            tell(f"note: {notice}")
        on_start()
        kinds = {device.kind for device in worker.devices}
        if worker.wanted is None and kinds and worker.device.kind != "gpu":
            why = "works" if "gpu" in kinds else "was found"
            tell(f"note: No GPU {why}. Using {worker.device.name}.")
        yield worker


@contextmanager
def failure_as_json(as_json: bool) -> Iterator[None]:
    """With --json, a failure of the device is a document too."""
    try:
        yield
    except DeviceError as error:
        if as_json:
            print(to_json(Failure(error=error.kind, message=str(error))))
        raise
