"""Errors whose message is written for the user. The command line prints them without a traceback."""


class SkinedgeError(Exception):
    """Something that the user can mend: a bad file, option or install."""


class PictureError(SkinedgeError):
    """A picture cannot be read."""


class BundleError(SkinedgeError):
    """A bundle is incomplete, altered or too new."""


class BackendError(SkinedgeError):
    """A runtime is missing, or cannot run a graph."""
