"""The one judge of a changed kernel: its output, its bounds, its races and its speed."""
