"""`clwhy compare`."""
