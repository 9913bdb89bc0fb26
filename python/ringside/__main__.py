"""The `ringside` command of a wheel. It becomes the real program, leaving no trace of Python."""

import os
import signal
import sys
from pathlib import Path

from ._installation import prefix


def main() -> None:
    # Python ignores these two, and in the C locale sets LC_CTYPE. The job would inherit both.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    at_start = (
        entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0")
    )
    environment = {name: value for name, _, value in at_start if name}
    program = str(prefix() / "bin/ringside")
    os.execve(program, [program, *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
