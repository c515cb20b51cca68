"""Transforms to cheaper arithmetic."""
