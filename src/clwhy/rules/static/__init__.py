"""What static detectors share: a kernel as its source shows it."""
