"""Times, counts and checks launches, and measures devices."""
