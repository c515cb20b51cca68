"""One file for each finding id; see `registry`. The subpackages hold what they share."""
