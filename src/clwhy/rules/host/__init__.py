"""What trace detectors share: one process's calls, and its kernels' sources."""
