"""Loads the search's code and data while the drivers open, which takes a GPU's seconds."""

import importlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def loading_meanwhile() -> Iterator[None]:
    """Leaving it waits until all is loaded."""
    with ThreadPoolExecutor(1) as loader:
        loaded = loader.submit(_load)
        yield
        loaded.result()


def _load() -> None:
    from clwhy.hardware.catalogue import architectures

    importlib.import_module("clwhy.workflows.tune.tune")
    importlib.import_module("clwhy.workflows.tune.jobs").load_analysis()
    architectures()
