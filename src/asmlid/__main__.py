"""The `asmlid` command."""

import atexit
import gc
import os
import signal
import sys

from asmlid.utils.errors import AsmlidError
from asmlid.utils.limits import ONE_THREAD


def main() -> None:
    """Run the command line. A failure that the user can mend is printed without a traceback."""
    os.environ.update(ONE_THREAD)
    # Most steps are short, and collecting garbage among the objects of imports is a tenth of their time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    from asmlid.cli import make_app

    try:
        make_app("".join(sys.argv[1:2]))(prog_name="asmlid")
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
