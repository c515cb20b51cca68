"""Changes to a kernel and its launch, as values. `base` has their one signature."""
