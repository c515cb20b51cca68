"""`peak`: measures a device's ceilings, or works them out on paper."""
