"""What is asked of `optimize`, by its command or from Python."""

from dataclasses import dataclass
from typing import Annotated

import msgspec

from clwhy.workflows.session import Timeout


@dataclass(frozen=True, kw_only=True)
class OptimizeRequest:
    command: tuple[str, ...]
    budget_s: Annotated[float, msgspec.Meta(ge=0, le=1e9)]
    tolerance: Annotated[float, msgspec.Meta(ge=0, le=1e300)] | None
    compare: tuple[str, ...]  # files that the program writes
    capture_limit_mb: Annotated[int, msgspec.Meta(ge=0, le=1 << 30)]
    timeout_s: Timeout
    apply: bool
