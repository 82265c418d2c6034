"""Training, calibrating, exporting and evaluating skinedge models. Devices need none of it."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api import calibrate, train
    from .evaluation.evaluate import evaluate, rank
    from .exporting import export

__all__ = ["calibrate", "evaluate", "export", "rank", "train"]

_MODULES = {"evaluate": "evaluation.evaluate", "rank": "evaluation.evaluate", "export": "exporting"}


def __getattr__(name: str) -> Any:
    """Each function is imported when it is first asked for, since TensorFlow takes seconds."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # A third faster, but off by default on AMD.
    return getattr(importlib.import_module(f".{_MODULES.get(name, 'api')}", __name__), name)
