"""Changes that start fewer work-items which do nothing."""
