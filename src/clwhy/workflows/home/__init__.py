"""Finds the user's own source of a traced program, and writes fixes as patches against it."""
