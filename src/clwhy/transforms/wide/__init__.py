"""Transforms that move adjacent elements with one aligned vector access."""
