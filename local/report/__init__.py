"""The HTML report, plots, and exports of unit segmentations."""
