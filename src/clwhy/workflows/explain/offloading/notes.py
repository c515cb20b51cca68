"""The notes on a comparison with the CPU."""

NO_DEVICE_TIME = "The kernel's time on the target is unknown."
ONLY_TOUCHED = "Only the bytes that it touches are counted. Whole buffers would be {size} to move."
NOT_RUN = "It could not be run on {cpu}: {error}"
FIX_NOT_RUN = "The fix could not be run on {cpu}: {error}"
NOT_COMPARED = "It could not be set against {cpu}: {error}"
NO_CPU = (
    "No CPU goes with this target. --cpu cpu measures the kernel on this machine's; "
    "--cpu FILE takes a saved peak result."
)
NO_DRIVER = "There is no OpenCL driver for the CPU. {advice}"
NOT_MODELLED = "Without full counts, the CPU's time cannot be modelled."
NOT_TRANSFERRED = "The transfers could not be timed: {error}"
WHOLE_SEQUENCE = "One launch here is the whole sequence."
ALL_COME_BACK = (
    "Every buffer that is written is taken to come back. If some only pass data on, name the "
    'results: outputs = ["NAME"].'
)
