"""The `pilum` command, which is also `python -m pilum`."""

import signal
import sys

from . import _pilum


def main() -> None:
    if not hasattr(_pilum, "command"):
        sys.exit("pilum: this build has no command; build it with its default features")
    # Python would only note a Ctrl-C, and wait for the command to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_pilum.command(sys.argv))


if __name__ == "__main__":
    main()
