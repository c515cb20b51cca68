"""What a workflow is given by its caller, the command line or the Python interface."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Annotated

import msgspec

from clwhy.runtime.worker import Worker

Timeout = Annotated[float, msgspec.Meta(ge=0.1, le=86400)]
# Takes the device that the user named, and the deadline of each step.
OpenWorker = Callable[[str | None, float], AbstractContextManager[Worker]]
# Takes the first step's name, and yields the way to show the later ones.
ShowProgress = Callable[[str], AbstractContextManager[Callable[[str], None]]]
