"""The library that `exec` loads into a program, its plan and its log."""
