"""Kaldi's i-vector baselines, egs/lre07/v1 and v2, run by Kaldi's binaries."""
