"""Errors whose message is written for the user. The command line prints them without a traceback."""


class SkinedgeError(Exception):
    """Something that the user can mend: a bad file, option or install."""


class PictureError(SkinedgeError):
    """A picture cannot be read.

    `code` is a result's `reason_code`: "unreadable", "too_large", or "missing_decoder" where a package
    that is not installed would read the file.
    """

    def __init__(self, message: str, code: str = "unreadable") -> None:
        super().__init__(message)
        self.code = code


class BundleError(SkinedgeError):
    """A bundle is incomplete, altered or too new."""


class BackendError(SkinedgeError):
    """A runtime is missing, or cannot run a graph."""
