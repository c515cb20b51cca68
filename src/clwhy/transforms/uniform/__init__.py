"""Work that a group does once, where each of its work-items did it."""
