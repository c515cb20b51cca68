"""Transforms of functions and of build options."""
