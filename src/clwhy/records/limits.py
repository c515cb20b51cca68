"""Limits that every entry point sets. It imports nothing, so that they start fast."""

DEEPEST_CALL = 6000  # Python's recursion limit: a sum of a thousand terms is a tree as deep
DEFAULT_TIMEOUT_S = 60.0  # for each step on a device
DEFAULT_CAPTURE_TIMEOUT_S = 5.0  # of a traced program's pause, while no command ends
DEFAULT_OPTIMIZE_BUDGET_S = 70.0  # for the search, over all of a program's kernels
