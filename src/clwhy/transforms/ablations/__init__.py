"""Variants that lack one cost and spoil the result. They bound a gain; nobody applies them."""
