"""`clwhy check`."""
