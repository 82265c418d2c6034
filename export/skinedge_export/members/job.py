"""What a member's trainer is given."""

from dataclasses import dataclass, field
from pathlib import Path

from ..data.store import Part
from ..storage import Record


@dataclass(frozen=True)
class Job:
    classes: int
    train: Part
    validation: Part
    seed: int
    checkpoint: Path
    weights: Path | None
    """A folder of pretrained weights, or None for the model hub."""
    negatives: dict[str, list[Path]] = field(default_factory=dict)
    """For the gate: pictures in the training part's store, under "clinical" and "other"."""
    start: Record | None = None
    """A network to go on from, in place of ImageNet's. It has no head if it knew other classes."""
