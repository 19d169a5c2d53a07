"""What surrounds run.sh: its options, their checks, and the names that its loops run over."""
