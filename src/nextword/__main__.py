"""Where the `nextword` command starts."""

import atexit
import gc
import signal
import sys


def run() -> None:
    # Imports make many objects and no garbage. Searching them for it, then and at exit, is a fifth of a short command.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that half-written files are cleared on the way out.
    from nextword.cli import main

    main()


if __name__ == "__main__":
    run()
