"""An offline skin-lesion classifier. It supports a clinician's decision and never diagnoses."""

from typing import TYPE_CHECKING

from .errors import BackendError, BundleError, SkinedgeError

if TYPE_CHECKING:
    from .classifier import Classifier
    from .result import MemberResult, Result

__version__ = "0.2.0"
__all__ = ["BackendError", "BundleError", "Classifier", "MemberResult", "Result", "SkinedgeError"]


def __getattr__(name: str) -> object:
    """Import numpy and the rest on first use, so that the command line can set their threads first."""
    if name not in __all__:
        raise AttributeError(f"module 'skinedge' has no attribute {name!r}")
    from . import classifier

    return getattr(classifier, name)
