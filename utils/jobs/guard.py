"""Clean-up that happens however this process ends, `kill -9` included."""

import subprocess
from pathlib import Path


class Guard:
    """A shell that waits on a pipe from this process, and runs `script` when the pipe closes.

    It leads a process group of its own. So Ctrl-C does not reach it, and `kill 0` in the script ends
    whatever has joined `group`. The script gets `arguments` as $1, $2, ...
    """

    def __init__(self, script: str, *arguments: str | Path) -> None:
        self._shell = subprocess.Popen(
            ["sh", "-c", f"trap '' HUP TERM; read -r _; {script}", "asmlid-guard", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )
        self.group = self._shell.pid

    def disown(self) -> None:
        """Call in a forked child, whose copy of the pipe would keep the guard waiting."""
        if self._shell.stdin:
            self._shell.stdin.close()

    def fire(self) -> None:
        """Run the script now, and wait for it."""
        self._shell.communicate(b"\n")

    def dismiss(self) -> None:
        """End without running the script."""
        self._shell.kill()
        self._shell.communicate()
