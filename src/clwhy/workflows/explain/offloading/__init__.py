"""Is the device worth it? Its time, with transfers and launch, against a CPU's."""
