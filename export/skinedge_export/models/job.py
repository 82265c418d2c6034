"""What a graph's trainer is given, and what it gives back for an export."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tensorflow as tf

from ..data.store import Part
from ..storage import Record

Graph = Callable[[tf.Tensor], dict[str, tf.Tensor]]
"""From a uint8 picture to named outputs, of which the first is "scores"."""


@dataclass(frozen=True)
class Job:
    classes: int
    train: Part
    validation: Part
    seed: int
    checkpoint: Path
    weights: Path | None
    """A folder of pretrained weights, or None to download them."""
    negatives: dict[str, list[Path]] = field(default_factory=dict)
    """For the gate: pictures in the training part's store, under "clinical" and "other"."""
    start: Record | None = None
    """A network to go on from, in place of ImageNet's. It has no head if it knew other classes."""
    computed: dict[Any, Any] = field(default_factory=dict)
    """Shared by a run's jobs, so that features are computed once."""
