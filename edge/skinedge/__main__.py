"""The process around the command line. It imports little, so that it is there in time for any Ctrl-C."""

import atexit
import gc
import os
import signal
import sys
from contextlib import suppress


def main() -> None:
    gc.disable()  # Until the command is loaded: imports make many objects and no garbage.
    interrupted, status = False, None

    @atexit.register  # The first to be registered runs last.
    def skip_teardown() -> None:
        """Freeing every module is a noticeable part of a one-picture run. `classify` leaves no file open."""
        if isinstance(status, int) and sys.argv[1:2] == ["classify"]:
            with suppress(OSError, ValueError, AttributeError):
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(status)

    def interrupt(*frame: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    def ignored(error: "sys.UnraisableHookArgs") -> None:
        if error.exc_type is KeyboardInterrupt:  # It came during a finalizer, which cannot pass it on.
            os._exit(130)
        sys.__unraisablehook__(error)

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
        sys.unraisablehook = ignored
    try:
        from . import cli

        cli.main()
    except SystemExit as end:
        status = end.code
        raise
    except BaseException:
        # An extension module that is interrupted while it loads raises an ImportError instead.
        if not interrupted:
            raise
        sys.stderr.write("\nInterrupted.\n")
        sys.exit(130)


if __name__ == "__main__":
    main()
