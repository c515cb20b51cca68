"""Counts a launch's work by running an instrumented copy of the kernel."""
