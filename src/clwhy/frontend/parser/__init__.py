"""From expanded text to our own tree, by way of libclang."""
