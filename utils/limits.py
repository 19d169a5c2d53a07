"""Limits on input and on threads. The command line reads this before NumPy loads."""

# Input past these is refused at once. All are far above real use.
MAX_RECORDING_HOURS = 12
MAX_PIPED_GIGABYTES = 20
SAMPLE_RATES = (1_000, 768_000)
MAX_LINE_CHARACTERS = 1_000_000
MAX_LANGUAGES = 500
MAX_EXTERNAL_UNITS = 4096

# Cores are used by jobs, never by threads: sums then do not depend on --nj.
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
