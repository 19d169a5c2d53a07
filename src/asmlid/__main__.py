"""The `asmlid` command."""

import os
import signal
import sys

from asmlid.utils.errors import AsmlidError

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def main() -> None:
    # Cores are used by jobs, never by threads: sums then do not depend on --nj. Set before NumPy loads.
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    from asmlid.cli import app

    try:
        app(prog_name="asmlid")
    except AsmlidError as error:
        sys.exit(f"asmlid: error: {error}")
    except OSError as error:
        sys.exit(
            f"asmlid: error: {error.filename}: {error.strerror}"
            if error.filename
            else f"asmlid: error: {error}"
        )
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


if __name__ == "__main__":
    main()
