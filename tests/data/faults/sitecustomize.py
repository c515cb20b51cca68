"""Injects a driver fault into clwhy's worker. Each fault is a module that patches pyopencl."""

import importlib
import os
import sys

if "clwhy.runtime.serve" in sys.orig_argv:
    importlib.import_module(os.environ["CLWHY_TEST_FAULT"])
