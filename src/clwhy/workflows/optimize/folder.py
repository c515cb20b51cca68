"""The folder of `clwhy optimize`. An earlier result stands until the new one is whole."""

import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from clwhy.records.base import Document
from clwhy.records.errors import InputError
from clwhy.records.files import write_whole
from clwhy.substitution.plan import ExecPlan, write_plan
from clwhy.substitution.plan_file import FOLDER
from clwhy.workflows.run.folder import ResultFolder, RunFolder

_TRIAL = ".clwhy-trial-"


class OptimizeFolder(ResultFolder):
    def __init__(self, path: Path, worded: Callable[[Document], Document]):
        super().__init__(path, worded)
        self.run, self.patches = RunFolder(path / "run", worded), path / "patches"

    @contextmanager
    def opened(self) -> Iterator[Path]:
        """Gives room for the trials. In /tmp, a library may not load, and a kill leaves litter."""
        with self.locked():
            self._prepare()
            with tempfile.TemporaryDirectory(prefix=_TRIAL, dir=self.path.absolute()) as scratch:
                yield Path(scratch)

    def _prepare(self) -> None:
        if self.path.joinpath("trace").is_dir():
            raise InputError(f"{self.path} holds a result of clwhy run. Name another with -o.")
        self.require_unchanged(self.report, self.patches, self.path / FOLDER)
        for left in self.path.glob(f"{_TRIAL}*"):
            shutil.rmtree(left, ignore_errors=True)
        self.manifest.file.touch(0o600)
        self.run.path.mkdir(mode=0o700, exist_ok=True)
        self.run.clear()

    def hand_over(self, plan: ExecPlan, patches: Mapping[str, bytes]) -> None:
        write_plan(self.path, plan, self.manifest)
        self.manifest.delete(self.report, self.patches)  # they spoke of the plan before
        for name, content in patches.items():
            self.patches.mkdir(mode=0o700, exist_ok=True)
            with self.manifest.writing(self.patches / name):
                write_whole(self.patches / name, content, private=True)
