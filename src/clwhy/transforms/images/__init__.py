"""Transforms that move data into and out of images."""
