"""`clwhy optimize`: finds fixes, and keeps those that are right and faster in the program."""
