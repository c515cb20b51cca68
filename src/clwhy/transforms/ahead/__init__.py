"""Transforms that do the loads, or the tests, of a loop's next trips before their turn."""
