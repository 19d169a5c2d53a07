"""Kaldi's LID baseline (egs/lre07/v1, diagonal UBM), run by Kaldi's binaries."""
