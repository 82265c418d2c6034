"""Running a graph over many pictures."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import tensorflow as tf

from skinedge.picture import Pixels

from ..data.store import Part
from .job import Job

RANGE_PICTURES = 256
BATCH = 16


def batches(pictures: Part | Iterable[Pixels]) -> Iterator[Pixels]:
    each = map(pictures.__getitem__, range(len(pictures))) if isinstance(pictures, Part) else iter(pictures)
    while batch := list(islice(each, BATCH)):
        yield np.stack(batch)


def representative(job: Job) -> Iterator[Pixels]:
    """Batches to measure the ranges of activations on, equally from all classes."""
    part, rng = job.train, np.random.default_rng(job.seed)
    by_class = [np.flatnonzero(part.labels == label) for label in np.unique(part.labels)]
    share = -(-min(RANGE_PICTURES, len(part)) // len(by_class))
    chosen = np.column_stack([rng.choice(indices, share) for indices in by_class]).ravel()
    return map(job.cut_out, batches(part[index] for index in chosen))


def traced(function: Callable[[tf.Tensor], Any], size: int) -> Callable[[Pixels], Any]:
    """`function` as one graph for batches of pictures of any length."""
    signature = [tf.TensorSpec((None, size, size, 3), tf.uint8)]
    return tf.function(function, input_signature=signature, autograph=False)
