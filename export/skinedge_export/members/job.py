"""What a member's trainer is given."""

from dataclasses import dataclass, field
from pathlib import Path

from ..data.store import Part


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
