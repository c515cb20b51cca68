"""What measured detectors share: the evidence of a launch, and builders of experiments."""
