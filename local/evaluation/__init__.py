"""Score files, calibration, metrics and results."""
