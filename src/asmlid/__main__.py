"""The `asmlid` command."""

import os
import signal
import sys

from asmlid.utils.errors import AsmlidError
from asmlid.utils.limits import ONE_THREAD


def main() -> None:
    os.environ.update(ONE_THREAD)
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
