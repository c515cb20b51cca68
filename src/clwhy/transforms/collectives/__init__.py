"""Reductions and scans within a group."""
