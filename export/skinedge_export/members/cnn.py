"""A fine-tuned network as a member."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from ..recipe import Cnn
from ..storage import Record
from . import quantize
from .finetune import finetune, strategy
from .job import Job
from .network import Network, batches, traced

CALIBRATION_PICTURES = 256


def train(settings: Cnn, job: Job) -> Record:
    trained, curve = finetune(settings, job, strategy())
    record = Record(trained.stored(), {"curve": curve})
    # An export needs from real pictures: measured activations, and logits to calibrate.
    network = _restored(settings, record)
    by_class = [np.flatnonzero(job.train.labels == label) for label in range(job.classes)]
    rng = np.random.default_rng(job.seed)
    share = -(-min(CALIBRATION_PICTURES, len(job.train)) // job.classes)
    chosen = np.column_stack([rng.choice(indices, share) for indices in by_class]).ravel()
    pictures = batches([job.train[index] for index in chosen])
    measured = quantize.measure(network.backbone, pictures, settings.sizes[-1])
    logits = traced(graph(settings, record, int8=False))
    validation = np.concatenate(
        [np.empty((0, job.classes), np.float32), *map(logits, batches(job.validation))]
    )
    return Record(record.arrays | measured | {"validation": validation}, record.facts)


def graph(settings: Cnn, record: Record, int8: bool) -> Callable[[tf.Tensor], tf.Tensor]:
    """The head stays in float, so that probabilities are not rounded to 256 steps."""
    embed, kernel = embedding(settings, record, int8), record.arrays["head.weight"].astype(np.float32)
    return lambda picture: embed(picture) @ kernel + record.arrays["head.bias"]


def embedding(settings: Cnn, record: Record, int8: bool) -> Callable[[tf.Tensor], tf.Tensor]:
    backbone, measured = _restored(settings, record).backbone, record.arrays if int8 else None
    return lambda picture: quantize.embed(backbone, picture, settings.sizes[-1], measured)


def _restored(settings: Cnn, record: Record) -> Network:
    network = Network(settings.backbone, len(record.arrays["head.bias"]))
    network.restore(record.arrays)
    return network
