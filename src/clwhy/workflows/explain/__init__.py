"""`clwhy explain`."""
