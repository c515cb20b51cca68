"""Time from counts and ceilings."""
