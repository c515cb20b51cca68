"""Micro-benchmarks that measure a device."""
