"""Fixes that change the number of launches."""
