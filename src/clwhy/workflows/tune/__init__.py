"""Searches launch shapes, macro values and build options for the fastest that is right."""
