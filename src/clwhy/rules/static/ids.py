"""The findings that `check` can make, each with its title."""

TITLES = {
    "illegal-launch": "The device refuses this launch",
    "out-of-bounds": "An index leaves its array",
    "underfilled-device": "Too few work-items to keep the device busy",
    "small-work-group": "Groups too small to fill a wave",
    "low-occupancy": "Local memory keeps few waves on a compute unit",
    "uncoalesced-access": "Neighbouring work-items reach global memory far apart",
    "bank-conflict": "Neighbouring work-items meet in one bank of local memory",
    "repeated-access": "The same global memory is reached again and again",
    "atomic-contention": "Every work-item updates one address",
    "private-memory": "A private array cannot stay in registers",
    "divergence": "The lanes of a wave take different paths",
    "double-precision": "Double literals in single-precision arithmetic",
    "costly-operation": "An operation with a much cheaper form",
    "idle-vector-lanes": "Scalar arithmetic on a vector device",
}
