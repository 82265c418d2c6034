"""What a trainer is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from skinedge.picture import Pixels

from ..data.store import Part
from ..recipe import Teacher
from ..storage import Record


@dataclass(frozen=True)
class SoftLabels:
    teacher: Teacher
    logits: np.ndarray
    """(views, classes), under equal priors. The seed and its number make each view again."""


@dataclass(frozen=True)
class Job:
    classes: int
    train: Part
    validation: Part
    seed: int
    checkpoint: Path
    weights: Path | None = None
    """A folder of pretrained weights, or None to download them."""
    negatives: dict[str, list[Path]] = field(default_factory=dict)
    """For the gate: pictures in the training part's store, under "clinical" and "other"."""
    start: Record | None = None
    """A model to go on from, in place of ImageNet's weights, with a head for this run's classes."""
    soft_labels: SoftLabels | None = None
    cut_out: Callable[[Pixels], Pixels] = np.asarray
    """For a segmented member, what the segmenter makes of a batch. It comes after the augmentation."""
    cache: dict[Any, Any] = field(default_factory=dict)
    """Shared by a run's jobs, so that features are computed once."""
