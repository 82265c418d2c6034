"""Running a graph's function over many pictures."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from skinedge.picture import Pixels

from ..data.store import Part
from ..recipe import INPUT_SIZE

CALIBRATION_PICTURES = 256


def batches(pictures: Part | list[Pixels], size: int = 16) -> Iterator[Pixels]:
    for start in range(0, len(pictures), size):
        yield np.stack([pictures[index] for index in range(start, min(start + size, len(pictures)))])


def calibration(part: Part, seed: int) -> Iterator[Pixels]:
    """Batches to measure activations on, equally from all classes."""
    by_class = [np.flatnonzero(part.labels == label) for label in np.unique(part.labels)]
    rng = np.random.default_rng(seed)
    share = -(-min(CALIBRATION_PICTURES, len(part)) // len(by_class))
    chosen = np.column_stack([rng.choice(indices, share) for indices in by_class]).ravel()
    return batches([part[index] for index in chosen])


def traced(function: Callable[[tf.Tensor], Any]) -> Callable[[Pixels], Any]:
    """`function` as one graph for batches of pictures of any length."""
    signature = [tf.TensorSpec((None, INPUT_SIZE, INPUT_SIZE, 3), tf.uint8)]
    return tf.function(function, input_signature=signature, autograph=False)
