"""Transforms that change which work-item does what."""
