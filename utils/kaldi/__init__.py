"""Finding, installing and running Kaldi."""
