"""The process around the command line. It imports little, so that it is there in time for any Ctrl-C."""

import os
import signal
import sys


def main() -> None:
    interrupted = False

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
    except BaseException as error:
        # An extension module that is interrupted while it loads raises an ImportError instead.
        if not interrupted or isinstance(error, SystemExit):
            raise
        sys.stderr.write("\nInterrupted.\n")
        sys.exit(130)


if __name__ == "__main__":
    main()
