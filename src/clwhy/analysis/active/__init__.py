"""Which work-items of a launch can have an effect, as boxes of ids that a host can work out."""
